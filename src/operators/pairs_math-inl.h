// The kernel and its derivatives, for a number or a `Pack` of inner sites. Included inside the namespace of each
// target, which has `load`, `store` and `exp_of` for them.

/// Wendland's C4 function, of t up to 1.
template <class T>
HR_MATH T wendland(T t) {
  const T rest = T(1) - t;
  const T cube = rest * rest * rest;
  return cube * cube * fma(t, fma(t, T(35.0 / 3), T(6)), T(1));
}

/// -w'(t) / t.
template <class T>
HR_MATH T wendland_slope(T t) {
  const T rest = T(1) - t;
  const T square = rest * rest;
  return T(56.0 / 3) * square * square * rest * fma(t, T(5), T(1));
}

/// Matern's 5/2 function, over exp(-s).
template <class T>
HR_MATH T matern_polynomial(T s) {
  return fma(s, fma(s, T(1.0 / 3), T(1)), T(1));
}

/// Inner sites, to be met by one outer site after another.
template <class T>
class Visitor {
 public:
  T sums[kSums] = {};

  HR_MATH Visitor(const Pairs& pairs, Index inner)
      : pairs_(pairs),
        z_{load<T>(pairs.inner[0] + inner), load<T>(pairs.inner[1] + inner), load<T>(pairs.inner[2] + inner)},
        square_(load<T>(pairs.inner[kSquare] + inner)),
        weight_(load<T>(pairs.inner[kGate] + inner) * load<T>(pairs.inner[kAmplitude] + inner)) {}

  /// The pair's place in the arrays is `offset`. `tally(mask, squares)` gets what is due to the histogram's bins.
  template <Sweep Kind, class Tally>
  HR_MATH void meet(Index outer, Index offset, const Tally& tally) {
    const Profile& profile = pairs_.profile;
    if (outer >= pairs_.outer.count) {
      if (Kind == Sweep::fill) store(T(0), pairs_.values + offset);
      return;
    }
    T parts[kPrincipal];
    for (int k = 0; k < kPrincipal; ++k) parts[k] = (z_[k] - T(pairs_.outer[k][outer])) * T(profile.scales[k]);
    const T t2 = fma(parts[2], parts[2], fma(parts[1], parts[1], parts[0] * parts[0]));
    // M is flat at zero, so what cancels here costs it nothing.
    const T dot = pairs_.dots != nullptr ? load<T>(pairs_.dots + offset) : T(0);
    const T s2 = max(fma(T(-2), dot, square_ + T(pairs_.outer[kSquare][outer])), T(0)) * T(profile.decay);

    if constexpr (Kind == Sweep::histogram) {
      const T square = select(T(0) < weight_, t2 + s2, T(HUGE_VAL));
      sums[0] = sums[0] + select(square < T(pairs_.low), T(1), T(0));
      tally(both(T(pairs_.low) <= square, square < T(pairs_.high)), square);
    } else if constexpr (Kind == Sweep::soften) {
      constexpr double kWidth = 0.03;
      const T t = sqrt(t2);
      const T odds = exp_of((T(1) - t) * T(1 / kWidth));
      const T outside = T(1) / (T(1) + odds);
      const T inside = odds * outside * weight_;
      add_slopes(select(T(0) < t, inside * outside / (T(kWidth) * t), T(0)), parts);
      sums[kPrincipal] = sums[kPrincipal] + inside;
    } else {
      constexpr double kFar = 1e6;  // Beyond it exp(-s) is zero, and the polynomial must not overflow.
      const T t = sqrt(min(t2, T(1)));
      const T s = sqrt(min(s2, T(kFar)));
      const T fade = exp_of(-s) * weight_;
      if constexpr (Kind == Sweep::fill) {
        store(wendland(t) * matern_polynomial(s) * fade, pairs_.values + offset);
        const T counts = pairs_.is_symmetric() ? weight_ : T(1);
        sums[0] = sums[0] + select(both(t2 < T(1), min(s2, T(kFar)) < T(profile.reach)), counts, T(0));
      } else {
        const T share = load<T>(pairs_.values + offset) * fade;
        add_slopes(share * wendland_slope(t) * matern_polynomial(s), parts);
        sums[kPrincipal] = fma(share * wendland(t), s * s * fma(s, T(-1.0 / 3), T(-1.0 / 3)), sums[kPrincipal]);
      }
    }
  }

 private:
  HR_MATH void add_slopes(T slope, const T (&parts)[kPrincipal]) {
    for (int k = 0; k < kPrincipal; ++k) sums[k] = fma(-slope * parts[k], parts[k], sums[k]);
  }

  const Pairs& pairs_;
  T z_[kPrincipal];
  T square_;
  T weight_;
};
