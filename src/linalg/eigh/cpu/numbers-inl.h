// The shared formulas on vector registers. Highway's foreach_target.h includes this once for each target.
#if defined(HEADRACE_EIGH_NUMBERS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef HEADRACE_EIGH_NUMBERS_INL_H
#undef HEADRACE_EIGH_NUMBERS_INL_H
#else
#define HEADRACE_EIGH_NUMBERS_INL_H
#endif

#include "runtime/cpu/twin-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hr::HWY_NAMESPACE {

using linalg::EighStatus;
using linalg::spectral::Givens;

template <class T>
HWY_INLINE Pack<T> quotient(Pack<T> a, Pack<T> b) {
  return a / b;
}
template <class T>
HWY_INLINE Pack<T> rough_reciprocal(Pack<T> a) {
  return Pack<T>(1.0) / a;
}
template <class Mask>
HWY_INLINE bool any_lane(Mask mask) {
  return any(mask);
}

template <class T>
HWY_INLINE Givens<Pack<T>> givens(Pack<T> a, Pack<T> b) {
  const Pack<T> r = sqrt(fma(a, a, b * b));
  return {a / r, b / r, r};
}

HR_FOR_TWINS(quotient)
template <class T>
HWY_INLINE Givens<Twin<T>> givens(Twin<T> a, Twin<T> b) {
  const Givens<Pack<T>> low = givens(a.low, b.low);
  const Givens<Pack<T>> high = givens(a.high, b.high);
  return {{low.c, high.c}, {low.s, high.s}, {low.r, high.r}};
}

#pragma push_macro("HR_MATH")
#undef HR_MATH
#define HR_MATH HWY_INLINE
#include "linalg/eigh/number_math-inl.h"
#include "linalg/eigh/transform_math-inl.h"
// After the formulas that they use.
#include "linalg/eigh/merge_math-inl.h"
#include "linalg/eigh/small_math-inl.h"
#pragma pop_macro("HR_MATH")

}  // namespace hr::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
