// What the shared formulas ask of a vector. Highway's foreach_target.h includes this once for each target.
#if defined(HEADRACE_PERIOD_NUMBERS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef HEADRACE_PERIOD_NUMBERS_INL_H
#undef HEADRACE_PERIOD_NUMBERS_INL_H
#else
#define HEADRACE_PERIOD_NUMBERS_INL_H
#endif

#include <hwy/contrib/math/math-inl.h>

#include <bit>

#include "period/arithmetic.h"
#include "period/layout.h"
#include "period/least_squares.h"
#include "runtime/cpu/pack-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hr::period::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using hr::HWY_NAMESPACE::Pack;

using Doubles = Pack<double>;
using LongTag = hn::ScalableTag<std::uint64_t>;
using WordTag = hn::ScalableTag<std::int32_t>;
using Longs = hn::Vec<LongTag>;
using Words = hn::Vec<WordTag>;

/// The vectors of float64 that have as many lanes as one of R.
template <class R>
constexpr int kParts = Pack<R>::kLanes / Doubles::kLanes;  // NOLINT(misc-redundant-expression): for double

HWY_INLINE Longs bits_of(Doubles x) { return hn::BitCast(LongTag(), x.lanes); }

/// Each lane's low 32 bits times `factor`.
HWY_INLINE Longs low_product(Longs x, std::uint32_t factor) {
#if HWY_TARGET == HWY_SCALAR
  return hn::Set(LongTag(), (hn::GetLane(x) & 0xffffffffU) * factor);
#else
  const hn::ScalableTag<std::uint32_t> tag;
  return hn::MulEven(hn::BitCast(tag, x), hn::Set(tag, factor));
#endif
}

HWY_INLINE Words low_words(const Longs (&parts)[kParts<float>]) {
#if HWY_TARGET == HWY_SCALAR
  return hn::Set(WordTag(), static_cast<std::int32_t>(hn::GetLane(parts[0])));
#else
  return hn::ConcatEven(WordTag(), hn::BitCast(WordTag(), parts[1]), hn::BitCast(WordTag(), parts[0]));
#endif
}

HWY_INLINE Pack<float> to_floats(Words words) { return Pack<float>(hn::ConvertTo(Pack<float>::Tag(), words)); }

/// Of whole numbers from 0 up to 2^52.
HWY_INLINE Longs to_longs(Doubles x) { return hn::Xor(bits_of(x + Doubles(0x1p52)), bits_of(Doubles(0x1p52))); }

template <class R>
HWY_INLINE Pack<R> less_nearest(Pack<R> x) {
  return x - Pack<R>(hn::Round(x.lanes));
}
HWY_INLINE Doubles floor(Doubles x) { return Doubles(hn::Floor(x.lanes)); }

/// The fallback target's own multiply-add rounds twice.
HWY_INLINE Doubles exact_fma(Doubles a, Doubles b, Doubles c) {
#if HWY_NATIVE_FMA
  return fma(a, b, c);
#else
  double lanes[3][Doubles::kLanes];
  a.store(lanes[0]), b.store(lanes[1]), c.store(lanes[2]);
  for (int i = 0; i < Doubles::kLanes; ++i) lanes[0][i] = std::fma(lanes[0][i], lanes[1][i], lanes[2][i]);
  return Doubles::load(lanes[0]);
#endif
}

HWY_INLINE Doubles turn_of(Doubles f, double tau) {
  return exact_fma(f, Doubles(tau), -Doubles(hn::Round((f * Doubles(tau)).lanes)));
}

/// Turns of a few cycles at most, as R's lanes. In float32 they are first reduced.
template <class R>
HWY_INLINE Pack<R> narrowed(const Doubles (&turns)[kParts<R>]) {
  if constexpr (sizeof(R) == 8) {
    return less_nearest(turns[0]);
  } else {
    Longs bits[kParts<R>];
    for (int part = 0; part < kParts<R>; ++part) bits[part] = bits_of(turns[part] + Doubles(kRounder));
    return to_floats(low_words(bits)) * Pack<R>(0x1p-32);
  }
}

template <class R>
HWY_INLINE Pack<R> quick_sqrt(Pack<R> x) {
  return sqrt(x);
}
template <class R>
HWY_INLINE Pack<R> quick_exp2(Pack<R> x) {
  return exp2(x);
}
template <class R>
HWY_INLINE Pack<R> quick_reciprocal(Pack<R> x) {
  return Pack<R>(1.0) / x;
}
/// Of positive normal numbers, on which Highway's is right.
template <class R>
HWY_INLINE Pack<R> quick_log2(Pack<R> x) {
  return Pack<R>(hn::Log2(typename Pack<R>::Tag(), x.lanes));
}

template <class R>
HWY_INLINE Pack<R> look_up(const double* table, Pack<R> places) {
  R lanes[Pack<R>::kLanes];
  places.store(lanes);
  for (R& lane : lanes) lane = static_cast<R>(table[static_cast<Index>(lane)]);
  return Pack<R>::load(lanes);
}

template <class T>
struct Complex;

/// exp(2 pi i turn), for |turn| up to 1/2: Taylor series at half the angle, which is then doubled.
template <class R>
HWY_INLINE Complex<Pack<R>> circle(Pack<R> turn) {
  using T = Pack<R>;
  constexpr int kTerms = sizeof(R) == 4 ? 6 : 11;
  constexpr auto kSeries = [] {
    std::array<double, 2 * kTerms + 1> series{1};
    for (int i = 1; i <= 2 * kTerms; ++i) series[i] = series[i - 1] * (i % 2 == 0 ? -M_PI : M_PI) / i;
    return series;
  }();
  const T square = turn * turn;
  T cosine(kSeries[2 * kTerms]);
  T sine(0.0);
  HR_UNROLL_EVERYWHERE
  for (int i = kTerms - 1; i >= 0; --i) {
    cosine = fma(cosine, square, T(kSeries[2 * i]));
    sine = i == kTerms - 1 ? T(kSeries[2 * i + 1]) : fma(sine, square, T(kSeries[2 * i + 1]));
  }
  sine = sine * turn;
  return {(cosine - sine) * (cosine + sine), (sine + sine) * cosine};
}

#include "period/harmonics_math-inl.h"

}  // namespace hr::period::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
