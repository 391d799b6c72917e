// The operations that are calls into a library, over lists of numbers.
// Highway's foreach_target.h includes this once for each target.
#if defined(HEADRACE_LIBRARY_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef HEADRACE_LIBRARY_INL_H
#undef HEADRACE_LIBRARY_INL_H
#else
#define HEADRACE_LIBRARY_INL_H
#endif

#include <algorithm>

#include "expr/operations.h"
#include "runtime/cpu/functions-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hr::expr::HWY_NAMESPACE {

namespace vectors = hr::HWY_NAMESPACE;
using Wide = vectors::Pack<double>;

/// SLEEF's other functions overflow before their results do, so those come from the C library.
template <Op Kind>
HWY_INLINE auto vector_function(Wide a, Wide b) {
  if constexpr (Kind == Op::exp) return vectors::exp(a);
  if constexpr (Kind == Op::expm1) return vectors::expm1(a);
  if constexpr (Kind == Op::log) return vectors::log(a);
  if constexpr (Kind == Op::sin) return vectors::sin(a);
  if constexpr (Kind == Op::cos) return vectors::cos(a);
  if constexpr (Kind == Op::tan) return vectors::tan(a);
  if constexpr (Kind == Op::tanh) return vectors::tanh(a);
  if constexpr (Kind == Op::arcsin) return vectors::asin(a);
  if constexpr (Kind == Op::arccos) return vectors::acos(a);
  if constexpr (Kind == Op::arctan) return vectors::atan(a);
  if constexpr (Kind == Op::power) return vectors::pow(a, b);
}

/// Only an operation of two operands reads `b`. `out` may be either.
template <Op Kind, class T>
void call_library(const T* a, const T* b, T* out, int count) {
  if (operands_of(Kind) == 1) b = a;
  if constexpr (std::is_void_v<decltype(vector_function<Kind>(Wide(), Wide()))>) {
    for (int i = 0; i < count; ++i) out[i] = apply<Kind>(a[i], b[i], T(0), T(0), T(1), T(1));
  } else {
    int i = 0;
    if constexpr (std::is_same_v<T, double>) {
      for (; i + Wide::kLanes <= count; i += Wide::kLanes) {
        vector_function<Kind>(Wide::load(a + i), Wide::load(b + i)).store(out + i);
      }
    }
    constexpr int kPiece = 64;
    for (double lanes[2][kPiece]; i < count; i += kPiece) {
      const int length = std::min(kPiece, count - i);
      const Index whole = round_up(length, Wide::kLanes);
      std::fill(std::copy_n(a + i, length, lanes[0]), lanes[0] + whole, 1.0);
      if (operands_of(Kind) == 2) std::fill(std::copy_n(b + i, length, lanes[1]), lanes[1] + whole, 1.0);
      for (int k = 0; k < length; k += Wide::kLanes) {
        vector_function<Kind>(Wide::load(lanes[0] + k), Wide::load(lanes[operands_of(Kind) - 1] + k))
            .store(lanes[0] + k);
      }
      for (int k = 0; k < length; ++k) out[i + k] = static_cast<T>(lanes[0][k]);
    }
  }
}

}  // namespace hr::expr::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
