// From a `DType` to its C++ type, and the scales of the float types.
#pragma once

#include <algorithm>
#include <cmath>

#include "headrace/array.h"

namespace hr {

/// Calls `use` with a number of that type: a float, an integer or a byte. complex64 passes for an int64, of its size.
template <class Use>
void with_element(DType dtype, const Use& use) {
  if (dtype == DType::float32) return use(float{});
  if (dtype == DType::float64) return use(double{});
  if (dtype == DType::int32) return use(std::int32_t{});
  if (dtype == DType::uint8) return use(std::uint8_t{});
  use(Index{});
}

template <class Use>
void with_float(DType dtype, const Use& use) {
  dtype == DType::float32 ? use(float{}) : use(double{});
}

inline double epsilon_of(DType dtype) { return dtype == DType::float32 ? 0x1p-23 : 0x1p-52; }

/// A power of two, which scales without rounding, near the inverse of `size`.
inline double inverse_binade(double size) { return std::ldexp(1.0, std::clamp(-std::ilogb(size), -1000, 1000)); }

}  // namespace hr
