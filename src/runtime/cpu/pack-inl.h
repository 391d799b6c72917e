// One vector register with a number's syntax, so that formulas are written once for SIMD lanes and CUDA threads.
// Highway's foreach_target.h includes this once for each target.
#if defined(HEADRACE_PACK_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef HEADRACE_PACK_INL_H
#undef HEADRACE_PACK_INL_H
#else
#define HEADRACE_PACK_INL_H
#endif

#include <hwy/highway.h>

#include <cmath>
#include <limits>

#ifndef HR_MATH
#define HR_MATH HWY_INLINE
#endif

HWY_BEFORE_NAMESPACE();
namespace hr::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

template <class T>
struct Pack {
  using Lane = T;
  using Tag = hn::ScalableTag<T>;
  using Mask = hn::Mask<Tag>;
  static constexpr int kLanes = hn::MaxLanes(Tag());

  hn::Vec<Tag> lanes;

  HWY_INLINE Pack() : lanes(hn::Zero(Tag())) {}
  HWY_INLINE explicit Pack(hn::Vec<Tag> vector) : lanes(vector) {}
  HWY_INLINE explicit Pack(double value) : lanes(hn::Set(Tag(), static_cast<T>(value))) {}
  static HWY_INLINE Pack broadcast(T value) { return Pack(hn::Set(Tag(), value)); }
  static HWY_INLINE Pack load(const T* from) { return Pack(hn::LoadU(Tag(), from)); }
  HWY_INLINE void store(T* out) const { hn::StoreU(lanes, Tag(), out); }
  HWY_INLINE T sum() const { return hn::GetLane(hn::SumOfLanes(Tag(), lanes)); }
  static HWY_INLINE bool all(Mask mask) { return hn::AllTrue(Tag(), mask); }
  static HWY_INLINE bool any(Mask mask) { return !hn::AllFalse(Tag(), mask); }
};

// Not hidden friends: g++ does not apply the target's attributes to those.
template <class T>
HWY_INLINE Pack<T> operator+(Pack<T> a, Pack<T> b) {
  return Pack<T>(hn::Add(a.lanes, b.lanes));
}
template <class T>
HWY_INLINE Pack<T> operator-(Pack<T> a, Pack<T> b) {
  return Pack<T>(hn::Sub(a.lanes, b.lanes));
}
template <class T>
HWY_INLINE Pack<T> operator-(Pack<T> a) {
  return Pack<T>(hn::Neg(a.lanes));
}
template <class T>
HWY_INLINE Pack<T> operator*(Pack<T> a, Pack<T> b) {
  return Pack<T>(hn::Mul(a.lanes, b.lanes));
}
template <class T>
HWY_INLINE Pack<T> operator/(Pack<T> a, Pack<T> b) {
  return Pack<T>(hn::Div(a.lanes, b.lanes));
}
template <class T>
HWY_INLINE typename Pack<T>::Mask operator<(Pack<T> a, Pack<T> b) {
  return hn::Lt(a.lanes, b.lanes);
}
template <class T>
HWY_INLINE typename Pack<T>::Mask operator<=(Pack<T> a, Pack<T> b) {
  return hn::Le(a.lanes, b.lanes);
}
template <class T>
HWY_INLINE Pack<T> select(typename Pack<T>::Mask mask, Pack<T> yes, Pack<T> no) {
  return Pack<T>(hn::IfThenElse(mask, yes.lanes, no.lanes));
}
template <class T>
HWY_INLINE Pack<T> fma(Pack<T> a, Pack<T> b, Pack<T> c) {
  return Pack<T>(hn::MulAdd(a.lanes, b.lanes, c.lanes));
}
template <class T>
HWY_INLINE Pack<T> max(Pack<T> a, Pack<T> b) {
  return Pack<T>(hn::Max(a.lanes, b.lanes));
}
template <class T>
HWY_INLINE Pack<T> min(Pack<T> a, Pack<T> b) {
  return Pack<T>(hn::Min(a.lanes, b.lanes));
}
template <class T>
HWY_INLINE Pack<T> abs(Pack<T> a) {
  return Pack<T>(hn::Abs(a.lanes));
}
template <class T>
HWY_INLINE Pack<T> sqrt(Pack<T> a) {
  return Pack<T>(hn::Sqrt(a.lanes));
}
/// For formulas whose roots a GPU takes in a quicker way.
template <class T>
HWY_INLINE Pack<T> root(Pack<T> a) {
  return sqrt(a);
}

/// The largest power of two up to a normal |a|.
template <class T>
HWY_INLINE Pack<T> binade(Pack<T> a) {
  return Pack<T>(hn::And(a.lanes, Pack<T>::broadcast(std::numeric_limits<T>::infinity()).lanes));
}
template <class Mask>
HWY_INLINE auto both(Mask a, Mask b) -> decltype(hn::And(a, b)) {
  return hn::And(a, b);
}
template <class Mask>
HWY_INLINE auto either(Mask a, Mask b) -> decltype(hn::Or(a, b)) {
  return hn::Or(a, b);
}
template <class Mask>
HWY_INLINE auto opposite(Mask a) -> decltype(hn::Not(a)) {
  return hn::Not(a);
}
HWY_INLINE bool any(Pack<float>::Mask mask) { return Pack<float>::any(mask); }
HWY_INLINE bool any(Pack<double>::Mask mask) { return Pack<double>::any(mask); }

#include "runtime/exp2_math-inl.h"

/// 2^x for x up to about 100, and zero where that is subnormal. Not for users' values: a NaN is lost.
template <class T>
HWY_INLINE Pack<T> exp2(Pack<T> x) {
  using Tag = typename Pack<T>::Tag;
  constexpr int kBias = std::numeric_limits<T>::max_exponent - 1;
  constexpr int kFractionBits = std::numeric_limits<T>::digits - 1;
  // Adding this rounds x to an integer, and leaves that integer's biased exponent in the lowest bits.
  const Pack<T> rounder(static_cast<double>(std::int64_t{1} << kFractionBits) + kBias);
  x = max(x, Pack<T>(-kBias));
  const Pack<T> rounded = x + rounder;
  const Pack<T> r = x - (rounded - rounder);
  const auto bits = hn::BitCast(hn::RebindToUnsigned<Tag>(), rounded.lanes);
  const Pack<T> power(hn::BitCast(Tag(), hn::ShiftLeft<kFractionBits>(bits)));
  if constexpr (sizeof(T) == 4) {
    return power * exp2_reduced_float32(r);
  } else {
    return power * exp2_reduced_float64(r);
  }
}

// SLEEF's header declares only the functions of the instruction set that the whole file is compiled for.
// NOLINTBEGIN(readability-identifier-naming)
#if HWY_TARGET == HWY_AVX3
extern "C" __m512 Sleef_tanhf16_u10avx512f(__m512);
extern "C" __m512d Sleef_tanhd8_u10avx512f(__m512d);
extern "C" __m512 Sleef_powf16_u10avx512f(__m512, __m512);
extern "C" __m512d Sleef_powd8_u10avx512f(__m512d, __m512d);
HWY_INLINE Pack<float> tanh(Pack<float> a) {
  a.lanes.raw = Sleef_tanhf16_u10avx512f(a.lanes.raw);
  return a;
}
HWY_INLINE Pack<double> tanh(Pack<double> a) {
  a.lanes.raw = Sleef_tanhd8_u10avx512f(a.lanes.raw);
  return a;
}
HWY_INLINE Pack<float> pow(Pack<float> a, Pack<float> b) {
  a.lanes.raw = Sleef_powf16_u10avx512f(a.lanes.raw, b.lanes.raw);
  return a;
}
HWY_INLINE Pack<double> pow(Pack<double> a, Pack<double> b) {
  a.lanes.raw = Sleef_powd8_u10avx512f(a.lanes.raw, b.lanes.raw);
  return a;
}
#elif HWY_TARGET == HWY_AVX2
extern "C" __m256 Sleef_tanhf8_u10avx2(__m256);
extern "C" __m256d Sleef_tanhd4_u10avx2(__m256d);
extern "C" __m256 Sleef_powf8_u10avx2(__m256, __m256);
extern "C" __m256d Sleef_powd4_u10avx2(__m256d, __m256d);
HWY_INLINE Pack<float> tanh(Pack<float> a) {
  a.lanes.raw = Sleef_tanhf8_u10avx2(a.lanes.raw);
  return a;
}
HWY_INLINE Pack<double> tanh(Pack<double> a) {
  a.lanes.raw = Sleef_tanhd4_u10avx2(a.lanes.raw);
  return a;
}
HWY_INLINE Pack<float> pow(Pack<float> a, Pack<float> b) {
  a.lanes.raw = Sleef_powf8_u10avx2(a.lanes.raw, b.lanes.raw);
  return a;
}
HWY_INLINE Pack<double> pow(Pack<double> a, Pack<double> b) {
  a.lanes.raw = Sleef_powd4_u10avx2(a.lanes.raw, b.lanes.raw);
  return a;
}
#else
template <class T, class Function>
HWY_INLINE Pack<T> by_lane(Pack<T> a, Pack<T> b, Function function) {
  T first[Pack<T>::kLanes];
  T second[Pack<T>::kLanes];
  a.store(first);
  b.store(second);
  for (int lane = 0; lane < Pack<T>::kLanes; ++lane) first[lane] = function(first[lane], second[lane]);
  return Pack<T>::load(first);
}
template <class T>
HWY_INLINE Pack<T> tanh(Pack<T> a) {
  return by_lane(a, a, [](T x, T /*unused*/) { return std::tanh(x); });
}
template <class T>
HWY_INLINE Pack<T> pow(Pack<T> a, Pack<T> b) {
  return by_lane(a, b, [](T x, T y) { return std::pow(x, y); });
}
#endif
// NOLINTEND(readability-identifier-naming)

}  // namespace hr::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
