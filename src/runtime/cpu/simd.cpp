#include "runtime/cpu/simd.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "headrace/error.h"
#include "headrace/info.h"

#ifdef __SSE__
#include <xmmintrin.h>
#endif

namespace hr {
namespace {

const std::vector<std::int64_t>& runnable_targets() {
  static const std::vector<std::int64_t> targets = hwy::SupportedAndGeneratedTargets();
  return targets;
}

std::string target_name(std::int64_t target) {
  if (target == HWY_AVX3) return "avx512";
  if (target == HWY_AVX2) return "avx2";
  return target == HWY_EMU128 || target == HWY_SCALAR ? "fallback" : hwy::TargetName(target);
}

}  // namespace

std::vector<std::string> simd_targets() {
  std::vector<std::string> names(runnable_targets().size());
  std::ranges::transform(runnable_targets(), names.begin(), target_name);
  return names;
}

std::string simd_target() { return target_name(hwy::SupportedAndGeneratedTargets().front()); }

void set_simd_target(std::string_view name) {
  const auto found = std::ranges::find(runnable_targets(), name, target_name);
  if (!name.empty() && found == runnable_targets().end()) {
    throw InputError(fmt::format("this CPU has no target \"{}\"; it runs {}.", name, fmt::join(simd_targets(), ", ")));
  }
  hwy::SetSupportedTargetsForTest(name.empty() ? 0 : *found);
  hwy::GetChosenTarget().Update(hwy::SupportedTargets());
}

#ifdef __SSE__
FlushToZero::FlushToZero() : saved_(_mm_getcsr()) { _mm_setcsr(saved_ | _MM_FLUSH_ZERO_ON); }
FlushToZero::~FlushToZero() { _mm_setcsr(saved_); }
#else
FlushToZero::FlushToZero() = default;
FlushToZero::~FlushToZero() = default;
#endif

}  // namespace hr
