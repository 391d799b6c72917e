// The shared formulas on vector registers. Highway's foreach_target.h includes this once for each target.
#if defined(HEADRACE_EIGH_NUMBERS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef HEADRACE_EIGH_NUMBERS_INL_H
#undef HEADRACE_EIGH_NUMBERS_INL_H
#else
#define HEADRACE_EIGH_NUMBERS_INL_H
#endif

#include "runtime/cpu/pack-inl.h"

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
template <class T>
HWY_INLINE Pack<T> root(Pack<T> a) {
  return sqrt(a);
}
HWY_INLINE bool any_lane(Pack<float>::Mask mask) { return Pack<float>::any(mask); }
HWY_INLINE bool any_lane(Pack<double>::Mask mask) { return Pack<double>::any(mask); }

template <class T>
HWY_INLINE Givens<Pack<T>> givens(Pack<T> a, Pack<T> b) {
  const Pack<T> r = sqrt(fma(a, a, b * b));
  return {a / r, b / r, r};
}

/// Two registers as one number. While one waits on a chain of roots and divisions, the other moves.
template <class T>
struct Twin {
  using Lane = T;
  struct Mask {
    typename Pack<T>::Mask low, high;
  };
  static constexpr int kLanes = 2 * Pack<T>::kLanes;

  Pack<T> low, high;

  HWY_INLINE Twin() : Twin(0.0) {}
  HWY_INLINE Twin(Pack<T> low, Pack<T> high) : low(low), high(high) {}
  HWY_INLINE explicit Twin(double value) : low(value), high(value) {}
  static HWY_INLINE Twin broadcast(T value) { return Twin(value); }
};

template <class T>
HWY_INLINE Twin<T> fma(Twin<T> a, Twin<T> b, Twin<T> c) {
  return {fma(a.low, b.low, c.low), fma(a.high, b.high, c.high)};
}
template <class T>
HWY_INLINE Twin<T> max(Twin<T> a, Twin<T> b) {
  return {max(a.low, b.low), max(a.high, b.high)};
}
template <class T>
HWY_INLINE Twin<T> abs(Twin<T> a) {
  return {abs(a.low), abs(a.high)};
}
template <class T>
HWY_INLINE Twin<T> sqrt(Twin<T> a) {
  return {sqrt(a.low), sqrt(a.high)};
}
template <class T>
HWY_INLINE Twin<T> root(Twin<T> a) {
  return {root(a.low), root(a.high)};
}
template <class T>
HWY_INLINE Twin<T> quotient(Twin<T> a, Twin<T> b) {
  return {quotient(a.low, b.low), quotient(a.high, b.high)};
}
template <class T>
HWY_INLINE Twin<T> binade(Twin<T> a) {
  return {binade(a.low), binade(a.high)};
}
template <class T>
HWY_INLINE Twin<T> operator+(Twin<T> a, Twin<T> b) {
  return {a.low + b.low, a.high + b.high};
}
template <class T>
HWY_INLINE Twin<T> operator-(Twin<T> a, Twin<T> b) {
  return {a.low - b.low, a.high - b.high};
}
template <class T>
HWY_INLINE Twin<T> operator-(Twin<T> a) {
  return {-a.low, -a.high};
}
template <class T>
HWY_INLINE Twin<T> operator*(Twin<T> a, Twin<T> b) {
  return {a.low * b.low, a.high * b.high};
}
template <class T>
HWY_INLINE Twin<T> operator/(Twin<T> a, Twin<T> b) {
  return {a.low / b.low, a.high / b.high};
}
template <class T>
HWY_INLINE typename Twin<T>::Mask operator<(Twin<T> a, Twin<T> b) {
  return {a.low < b.low, a.high < b.high};
}
template <class T>
HWY_INLINE Twin<T> select(typename Twin<T>::Mask mask, Twin<T> yes, Twin<T> no) {
  return {select(mask.low, yes.low, no.low), select(mask.high, yes.high, no.high)};
}
template <class Mask>
HWY_INLINE auto both(Mask a, Mask b) -> decltype(Mask{both(a.low, b.low), both(a.high, b.high)}) {
  return {both(a.low, b.low), both(a.high, b.high)};
}
template <class Mask>
HWY_INLINE auto any_lane(Mask mask) -> decltype(any_lane(mask.low)) {
  return any_lane(hn::Or(mask.low, mask.high));
}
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
