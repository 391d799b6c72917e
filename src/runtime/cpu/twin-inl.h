// Two vectors that go through a formula side by side: while one waits on a chain of roots and divisions, the other
// moves. Highway's foreach_target.h includes this once for each target.
#if defined(HEADRACE_TWIN_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef HEADRACE_TWIN_INL_H
#undef HEADRACE_TWIN_INL_H
#else
#define HEADRACE_TWIN_INL_H
#endif

#include "runtime/cpu/pack-inl.h"

/// Extends a function of `Pack`s to `Twin`s. A macro, because an overloaded name cannot be a template's argument.
#define HR_FOR_TWINS(name)                                         \
  template <class T, class... Rest>                                \
  HWY_INLINE Twin<T> name(Twin<T> a, Twin<Rest>... rest) {         \
    return {name(a.low, rest.low...), name(a.high, rest.high...)}; \
  }

HWY_BEFORE_NAMESPACE();
namespace hr::HWY_NAMESPACE {

template <class Mask>
struct TwinMask {
  Mask low;
  Mask high;
};

template <class T>
struct Twin {
  using Lane = T;
  using Mask = TwinMask<typename Pack<T>::Mask>;
  static constexpr int kLanes = 2 * Pack<T>::kLanes;

  Pack<T> low;
  Pack<T> high;

  HWY_INLINE Twin() : Twin(0.0) {}
  HWY_INLINE Twin(Pack<T> low, Pack<T> high) : low(low), high(high) {}
  HWY_INLINE explicit Twin(double value) : low(value), high(value) {}
#ifndef __clang__
  // By default g++ 12 copies AVX2 vectors by halves, and the next load of a whole one stalls.
  HWY_INLINE Twin(const Twin& other) : low(other.low), high(other.high) {}
  HWY_INLINE Twin& operator=(const Twin& other) {
    low = other.low;
    high = other.high;
    return *this;
  }
#endif
  static HWY_INLINE Twin broadcast(T value) { return Twin(value); }
  static HWY_INLINE Twin load(const T* from) { return {Pack<T>::load(from), Pack<T>::load(from + Pack<T>::kLanes)}; }
  HWY_INLINE void store(T* out) const {
    low.store(out);
    high.store(out + Pack<T>::kLanes);
  }
};

HR_FOR_TWINS(fma)
HR_FOR_TWINS(abs)
HR_FOR_TWINS(max)
HR_FOR_TWINS(min)
HR_FOR_TWINS(sqrt)
HR_FOR_TWINS(root)
HR_FOR_TWINS(binade)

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
HWY_INLINE typename Twin<T>::Mask operator<=(Twin<T> a, Twin<T> b) {
  return {a.low <= b.low, a.high <= b.high};
}
template <class T>
HWY_INLINE Twin<T> select(typename Twin<T>::Mask mask, Twin<T> yes, Twin<T> no) {
  return {select(mask.low, yes.low, no.low), select(mask.high, yes.high, no.high)};
}
template <class Mask>
HWY_INLINE TwinMask<Mask> both(TwinMask<Mask> a, TwinMask<Mask> b) {
  return {both(a.low, b.low), both(a.high, b.high)};
}
template <class Mask>
HWY_INLINE TwinMask<Mask> either(TwinMask<Mask> a, TwinMask<Mask> b) {
  return {either(a.low, b.low), either(a.high, b.high)};
}
template <class Mask>
HWY_INLINE TwinMask<Mask> opposite(TwinMask<Mask> a) {
  return {opposite(a.low), opposite(a.high)};
}
template <class Mask>
HWY_INLINE bool any(TwinMask<Mask> mask) {
  return any(either(mask.low, mask.high));
}

}  // namespace hr::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
