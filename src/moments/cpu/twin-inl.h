// Two vectors that go through a formula side by side. An inversion is one long chain of divisions and roots, too long
// for the processor to overlap with the next by itself. Included inside a target's namespace.

template <class Part>
struct Twin {
  static constexpr int kLanes = 2 * Pack<typename Part::Lane>::kLanes;

  Part low;
  Part high;

  HWY_INLINE Twin() {}  // NOLINT(modernize-use-equals-default): an implicit one would lack the SIMD target
  HWY_INLINE Twin(Part low, Part high) : low(low), high(high) {}
  HWY_INLINE explicit Twin(double value) : low(value), high(value) {}
  static HWY_INLINE Twin load(const typename Part::Lane* from) {
    return {Part::load(from), Part::load(from + Part::kLanes)};
  }
  HWY_INLINE void store(typename Part::Lane* out) const {
    low.store(out);
    high.store(out + Part::kLanes);
  }
};

template <class Mask>
struct TwinMask {
  Mask low;
  Mask high;
};

template <class Part>
inline constexpr bool kSingle<Twin<Part>> = kSingle<Part>;

#define HR_FOR_BOTH(name)                                          \
  template <class Part, class... Rest>                             \
  HWY_INLINE Twin<Part> name(Twin<Part> a, Twin<Rest>... rest) {   \
    return {name(a.low, rest.low...), name(a.high, rest.high...)}; \
  }
HR_FOR_BOTH(fma)
HR_FOR_BOTH(abs)
HR_FOR_BOTH(max)
HR_FOR_BOTH(min)
HR_FOR_BOTH(with_sign)
HR_FOR_BOTH(root)
HR_FOR_BOTH(inverse)
HR_FOR_BOTH(root_binade)
HR_FOR_BOTH(inverse_of_power)
HR_FOR_BOTH(exp)
HR_FOR_BOTH(log)
HR_FOR_BOTH(pow)
#undef HR_FOR_BOTH

#define HR_FOR_BOTH(symbol, Result)                               \
  template <class Part>                                           \
  HWY_INLINE Result operator symbol(Twin<Part> a, Twin<Part> b) { \
    return {a.low symbol b.low, a.high symbol b.high};            \
  }
HR_FOR_BOTH(+, Twin<Part>)
HR_FOR_BOTH(-, Twin<Part>)
HR_FOR_BOTH(*, Twin<Part>)
HR_FOR_BOTH(/, Twin<Part>)
HR_FOR_BOTH(<, TwinMask<typename Part::Mask>)
HR_FOR_BOTH(<=, TwinMask<typename Part::Mask>)
#undef HR_FOR_BOTH

template <class Part>
HWY_INLINE Twin<Part> operator-(Twin<Part> a) {
  return {-a.low, -a.high};
}
template <class Part>
HWY_INLINE Twin<Part> select(TwinMask<typename Part::Mask> mask, Twin<Part> yes, Twin<Part> no) {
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

/// The fallback is not worth the time to compile it twice over.
template <class T>
using Wide = std::conditional_t<HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2, Twin<Pack<T>>, Pack<T>>;
