// The choice of instruction set. Include this before any Highway header, so that all files agree on the targets.
#pragma once

// AVX-512, AVX2 and one fallback: each further target costs build time and gains nothing.
#define HWY_DISABLED_TARGETS \
  (~(HWY_AVX3 | HWY_AVX2 | HWY_EMU128 | HWY_SCALAR) & ((1LL << (HWY_HIGHEST_TARGET_BIT_X86 + 1)) - 1))

#include <hwy/targets.h>

#include <string>
#include <vector>

namespace hr {

/// The targets that were compiled and that this CPU runs, best first.
std::vector<std::string> simd_targets();
std::string simd_target();

/// While it lives, this thread's results flush to zero where they would be subnormal, which can cost 100 clocks each.
class FlushToZero {
 public:
  FlushToZero();
  FlushToZero(const FlushToZero&) = delete;
  FlushToZero& operator=(const FlushToZero&) = delete;
  ~FlushToZero();

 private:
  unsigned saved_ = 0;
};

}  // namespace hr
