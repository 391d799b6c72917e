// The formulas of `hr::moments` for vectors. Highway's foreach_target.h includes this once for each target.
#if defined(HEADRACE_MOMENTS_LANES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef HEADRACE_MOMENTS_LANES_INL_H
#undef HEADRACE_MOMENTS_LANES_INL_H
#else
#define HEADRACE_MOMENTS_LANES_INL_H
#endif

#include <algorithm>

#include "moments/cpu/engine.h"
#include "runtime/cpu/functions-inl.h"
#include "runtime/cpu/twin-inl.h"

#undef HR_CELL
#define HR_CELL HWY_INLINE

HWY_BEFORE_NAMESPACE();
namespace hr::moments::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using hr::HWY_NAMESPACE::any;
using hr::HWY_NAMESPACE::both;
using hr::HWY_NAMESPACE::either;
using hr::HWY_NAMESPACE::opposite;
using hr::HWY_NAMESPACE::Pack;
using hr::HWY_NAMESPACE::root;
using hr::HWY_NAMESPACE::Twin;
using hr::HWY_NAMESPACE::TwinMask;
using scalars::abs;
using scalars::max;
using scalars::min;

template <class T>
inline constexpr bool kSingle = sizeof(T) == 4;
template <class T>
inline constexpr bool kSingle<Pack<T>> = kSingle<T>;
template <class T>
inline constexpr bool kSingle<Twin<T>> = kSingle<T>;

/// An inversion is one chain of divisions and roots, too long for the processor to overlap with the next by itself.
/// The fallback is not worth the time to compile it twice over.
template <class T>
using Wide = std::conditional_t<HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2, Twin<T>, Pack<T>>;

template <class T>
HWY_INLINE Pack<T> with_sign(Pack<T> size, Pack<T> sign) {
  return Pack<T>(hn::CopySign(size.lanes, sign.lanes));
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

HR_FOR_TWINS(with_sign)
HR_FOR_TWINS(inverse)
HR_FOR_TWINS(root_binade)
HR_FOR_TWINS(inverse_of_power)
HR_FOR_TWINS(exp)
HR_FOR_TWINS(log)
HR_FOR_TWINS(pow)

// The formulas see only what is declared before them.
#include "headrace/detail/moments_math-inl.h"
#include "moments/wheeler_math-inl.h"

/// Out of line, since it is rare and would be repeated for every row.
template <class T, class Out>
HWY_NOINLINE void copy_few(const T* from, Index count, Out* out, Index room) {
  for (Index i = 0; i < room; ++i) out[i] = i < count ? static_cast<Out>(from[i]) : 0;
}

/// Up to `count` numbers. Further lanes are zero, which is a vacuum.
template <class V, class T>
HWY_INLINE V load_lanes(const T* from, Index count) {
  if (HWY_LIKELY(count >= V::kLanes)) return V::load(from);
  T padded[V::kLanes];
  copy_few(from, count, padded, V::kLanes);
  return V::load(padded);
}

/// The first `count` lanes, converted.
template <class T, class Out>
HWY_INLINE void store_lanes(Pack<T> values, Out* out, Index count) {
  T lanes[Pack<T>::kLanes];
  if (HWY_UNLIKELY(count < Pack<T>::kLanes)) {
    values.store(lanes);
    return copy_few(lanes, count, out, count);
  }
  const hn::Rebind<Out, typename Pack<T>::Tag> narrow;
  const hn::Rebind<std::int32_t, typename Pack<T>::Tag> whole;
  if constexpr (std::is_same_v<T, Out>) {
    values.store(out);
  } else if constexpr (sizeof(Out) > 1) {
    hn::StoreU(hn::DemoteTo(narrow, values.lanes), narrow, out);
  } else if constexpr (kSingle<T>) {
    hn::StoreU(hn::DemoteTo(narrow, hn::ConvertTo(whole, values.lanes)), narrow, out);
  } else {
    hn::StoreU(hn::DemoteTo(narrow, hn::DemoteTo(whole, values.lanes)), narrow, out);
  }
}

template <class T, class Out>
HWY_INLINE void store_lanes(Twin<T> values, Out* out, Index count) {
  store_lanes(values.low, out, count);
  store_lanes(values.high, out + Pack<T>::kLanes, count - Pack<T>::kLanes);
}

}  // namespace hr::moments::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
