// The formulas of `hr::moments` for vectors. Highway's foreach_target.h includes this once for each target.
#if defined(HEADRACE_MOMENTS_LANES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef HEADRACE_MOMENTS_LANES_INL_H
#undef HEADRACE_MOMENTS_LANES_INL_H
#else
#define HEADRACE_MOMENTS_LANES_INL_H
#endif

#include <algorithm>
#include <cstring>

#include "moments/cpu/engine.h"
#include "runtime/cpu/functions-inl.h"

#undef HR_CELL
#define HR_CELL HWY_INLINE

HWY_BEFORE_NAMESPACE();
namespace hr::moments::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using hr::HWY_NAMESPACE::both;
using hr::HWY_NAMESPACE::Pack;
using scalars::abs;
using scalars::max;
using scalars::min;

template <class T>
inline constexpr bool kSingle = sizeof(T) == 4;
template <class T>
inline constexpr bool kSingle<Pack<T>> = kSingle<T>;

template <class Mask>
HWY_INLINE Mask either(Mask a, Mask b) {
  return hn::Or(a, b);
}
template <class Mask>
HWY_INLINE Mask opposite(Mask a) {
  return hn::Not(a);
}
HWY_INLINE bool any(Pack<float>::Mask mask) { return Pack<float>::any(mask); }
HWY_INLINE bool any(Pack<double>::Mask mask) { return Pack<double>::any(mask); }

template <class T>
HWY_INLINE Pack<T> with_sign(Pack<T> size, Pack<T> sign) {
  return Pack<T>(hn::CopySign(size.lanes, sign.lanes));
}
template <class T>
HWY_INLINE Pack<T> root(Pack<T> a) {
  return sqrt(a);
}
template <class T>
HWY_INLINE Pack<T> inverse(Pack<T> a) {
  return Pack<T>(1) / a;
}

/// As for scalars, which describes them.
template <class T>
HWY_INLINE Pack<T> root_binade(Pack<T> a) {
  const hn::RebindToUnsigned<typename Pack<T>::Tag> bits;
  constexpr hwy::MakeUnsigned<T> kOne = hwy::MakeUnsigned<T>{1} << (std::numeric_limits<T>::digits - 1);
  constexpr int kRange = std::numeric_limits<T>::max_exponent;
  const auto halved = hn::And(hn::ShiftRight<1>(hn::BitCast(bits, a.lanes)), hn::Set(bits, (kRange - 1) * kOne));
  return Pack<T>(hn::BitCast(typename Pack<T>::Tag(), hn::Add(halved, hn::Set(bits, kRange / 2 * kOne))));
}
template <class T>
HWY_INLINE Pack<T> inverse_of_power(Pack<T> p) {
  const hn::RebindToUnsigned<typename Pack<T>::Tag> bits;
  constexpr hwy::MakeUnsigned<T> kOne = hwy::MakeUnsigned<T>{1} << (std::numeric_limits<T>::digits - 1);
  const auto twice_bias = hn::Set(bits, (2 * std::numeric_limits<T>::max_exponent - 2) * kOne);
  return Pack<T>(hn::BitCast(typename Pack<T>::Tag(), hn::Sub(twice_bias, hn::BitCast(bits, p.lanes))));
}

#include "headrace/detail/moments_math-inl.h"
#include "moments/wheeler_math-inl.h"

/// Up to `count` numbers. Further lanes are zero, which is a vacuum.
template <class T>
HWY_INLINE Pack<T> load_lanes(const T* from, Index count) {
  if (HWY_LIKELY(count >= Pack<T>::kLanes)) return Pack<T>::load(from);
  T padded[Pack<T>::kLanes] = {};
  std::memcpy(padded, from, count * sizeof(T));
  return Pack<T>::load(padded);
}

/// The first `count` lanes, converted.
template <class T, class Out>
HWY_INLINE void store_lanes(Pack<T> values, Out* out, Index count) {
  T lanes[Pack<T>::kLanes];
  values.store(lanes);
  if (HWY_LIKELY(count >= Pack<T>::kLanes)) {
    for (int lane = 0; lane < Pack<T>::kLanes; ++lane) out[lane] = static_cast<Out>(lanes[lane]);
  } else {
    for (Index lane = 0; lane < count; ++lane) out[lane] = static_cast<Out>(lanes[lane]);
  }
}

}  // namespace hr::moments::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
