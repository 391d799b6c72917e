// HyQMOM with 2 and 3 nodes and CHyQMOM with 4, 9 and 27, as one algorithm: v = u + L xi, where L is the covariance's
// Cholesky factor and the xi are independent variables of P points each, with skewness q and excess kurtosis k.
// T is a number or a vector of them. Included inside a namespace that has T's functions, with HR_CELL defined.

template <class T>
using MaskOf = decltype(T() < T());

template <class T>
inline constexpr double kEpsilon = kSingle<T> ? 0x1p-23 : 0x1p-52;
template <class T>
inline constexpr double kLargest = kSingle<T> ? 0x1.fffffep127 : 0x1.fffffffffffffp1023;
/// The smallest normal number over epsilon: no smaller mass has all its digits in every weight.
template <class T>
inline constexpr double kLeastMass = kSingle<T> ? 0x1p-103 : 0x1p-970;

template <class T>
HR_CELL T not_a_number() {
  const T infinite = T(kLargest<T>) * T(2);
  return infinite * T(0);
}

/// Where the moments lie, for D directions. The factored form has u, L, q and k in the places of the four orders.
template <int D, int P>
struct Order {
  static constexpr int kDims = D;
  static constexpr int kPoints = P;
  static constexpr int kNodes = D == 1 ? P : D == 2 ? P * P : P * P * P;
  static constexpr int kThird = 1 + D + D * (D + 1) / 2;
  static constexpr int kFourth = kThird + D;
  static constexpr int kMoments = P == 2 ? kThird : kFourth + D;
  // A rule is the factored form, then each direction's points, and then their probabilities.
  static constexpr int kPoint = kMoments;
  static constexpr int kShare = kPoint + D * P;
  static constexpr int kRule = kShare + D * P;

  /// For j <= i, as is `factor`.
  static HR_CELL constexpr int second(int i, int j) { return 1 + D + j * D - j * (j - 1) / 2 + i - j; }
  static HR_CELL constexpr int factor(int i, int j) { return 1 + D + i * (i + 1) / 2 + j; }
  /// The power of direction i in a moment.
  static HR_CELL constexpr int exponent(int moment, int i) {
    int power = moment == 1 + i ? 1 : moment == kThird + i ? 3 : moment == kFourth + i ? 4 : 0;
    for (int j = 0; j < D; ++j) power += moment != (j < i ? second(i, j) : second(j, i)) ? 0 : i == j ? 2 : 1;
    return power;
  }
  /// So many nodes in a row share their points of directions 0 to i.
  static HR_CELL constexpr int period(int i) { return i == D - 1 ? 1 : i == D - 2 ? P : P * P; }
};

template <class T>
struct Thresholds {
  T max_skewness;
  T floor;  ///< Of the mass.

  HR_CELL Thresholds(double skewness, double min_mass)
      : max_skewness(skewness), floor(min_mass > kLeastMass<T> ? min_mass : kLeastMass<T>) {}
};

/// Zero if all the values are finite, and otherwise NaN.
template <class T>
HR_CELL T probe(const T* values, int count) {
  T sum(0);
  for (int i = 0; i < count; ++i) sum = fma(values[i], T(0), sum);
  return sum;
}

/// A cell's distribution. Each direction has a unit of its own, a power of two near its root mean square: powers up to
/// the fourth then stay in range, and a change of the caller's units changes no digit.
template <class T, int D, int P>
struct Factors {
  using Places = Order<D, P>;

  T mass;
  T mean[D];  ///< In the caller's units, unlike `u` and `l`.
  T unit[D];
  T u[D];
  T l[D][D];
  T q[D];
  T k[D];
  MaskOf<T> vacuum, invalid, degenerate, covariance, shape, capped;

  HR_CELL Factors(const T* m, const Thresholds<T>& thresholds) : mass(m[0]) {
    const T zero(0);
    const T tau(32 * kEpsilon<T>);
    degenerate = covariance = shape = capped = T(1) < zero;

    const T mass_root = root_binade(mass);
    const T over_mass_root = inverse_of_power(mass_root);
    const T over_mass = inverse(mass * over_mass_root * over_mass_root);
    T over_root[D];
    T d2[D];
    T over_spread[D];
    T extent = zero;
    T tails(3);
    for (int i = 0; i < D; ++i) {
      mean[i] = m[1 + i] * over_mass_root * (over_mass_root * over_mass);
      const T size = max(abs(m[Places::second(i, i)]), abs(m[1 + i] * mean[i]));
      const T size_root = root_binade(select(zero < size, size, mass));
      over_root[i] = inverse_of_power(size_root);
      unit[i] = size_root * over_mass_root;
      const T over_unit = over_root[i] * mass_root;
      const T last = over_root[i] * over_mass;
      u[i] = mean[i] * over_unit;
      d2[i] = m[Places::second(i, i)] * over_root[i] * last;

      const T noise = tau * abs(d2[i]);
      T variance = fma(-u[i], u[i], d2[i]);
      covariance = either(covariance, variance < -tau * d2[i]);
      variance = select(noise < variance, variance, zero);

      // A repair keeps the variance, which is the energy, and gives up correlation.
      T rest = variance;
      for (int j = 0; j < i; ++j) {
        T cross = fma(-u[i], u[j], m[Places::second(i, j)] * over_root[j] * last);
        for (int n = 0; n < j; ++n) cross = fma(-l[i][n], l[j][n], cross);
        T slope = select(zero < l[j][j], cross * over_spread[j], zero);
        const T left = fma(-slope, slope, rest);
        if (any(left < zero)) slope = select(left < zero, with_sign(root(rest), slope), slope);
        rest = select(left < zero, zero, left);
        l[i][j] = slope;
        const T lost = fma(-slope, l[j][j], cross);
        covariance = either(covariance, opposite(lost * lost <= noise * abs(d2[j])));
      }

      MaskOf<T> spread = noise < rest;
      q[i] = k[i] = zero;
      if constexpr (P == 3) {
        const T d3 = m[Places::kThird + i] * over_unit * over_root[i] * last;
        const T d4 = m[Places::kFourth + i] * over_unit * over_unit * over_root[i] * last;
        const T square = u[i] * u[i];
        T third = fma(u[i], fma(T(-3), d2[i], square + square), d3);
        T fourth = fma(u[i], fma(u[i], fma(T(-3), square, T(6) * d2[i]), T(-4) * d3), d4);
        fourth = fma(T(-3) * variance, variance, fourth);
        for (int j = 0; j < i; ++j) {
          const T cube = l[i][j] * l[i][j] * l[i][j];
          third = fma(-cube, q[j], third);
          fourth = fma(-cube * l[i][j], k[j], fourth);
        }
        // A spread that is below rounding beside the fourth moment is none, as when a beam's last trace leaves gas at
        // rest. Its node would overflow.
        spread = both(spread, abs(fourth) < rest * rest * T(kSingle<T> ? 0x1p56 : 0x1p480));
        set_spread(i, spread, rest, over_spread[i]);
        set_shape(i, over_spread[i], third, fourth, noise * tau * abs(d4), tau * abs(d4), thresholds.max_skewness);
        tails = tails + fma(q[i], q[i], abs(k[i]));
      } else {
        set_spread(i, spread, rest, over_spread[i]);
      }
      extent = extent + (unit[i] + abs(mean[i]));
    }

    const MaskOf<T> sound = -thresholds.floor <= mass + probe(m, Places::kMoments);
    const MaskOf<T> in_range = fma(tails, zero, extent * root_binade(tails)) < T(kLargest<T> / 16);
    vacuum = both(sound, mass <= thresholds.floor);
    invalid = opposite(either(vacuum, both(sound, in_range)));
    if (any(either(vacuum, invalid))) blank();
  }

  HR_CELL T status() const {
    const auto zero = T(0);
    const T repairs = select(degenerate, T(Status::kDegenerate), zero) +
                      select(covariance, T(Status::kCovariance), zero) + select(shape, T(Status::kShape), zero) +
                      select(capped, T(Status::kCapped), zero);
    return select(invalid, T(Status::kInvalid), select(vacuum, T(Status::kVacuum), repairs));
  }

  /// The factored form, in the caller's units.
  HR_CELL void write(T* out) const {
    out[0] = mass;
    for (int i = 0; i < D; ++i) {
      out[1 + i] = mean[i];
      for (int j = 0; j <= i; ++j) out[Places::factor(i, j)] = l[i][j] * unit[i];
      if constexpr (P == 3) {
        out[Places::kThird + i] = q[i];
        out[Places::kFourth + i] = k[i];
      }
    }
  }

 private:
  HR_CELL void set_spread(int i, MaskOf<T> spread, T variance, T& over_spread) {
    degenerate = either(degenerate, opposite(spread));
    const T deviation = root(select(spread, variance, T(1)));
    l[i][i] = select(spread, deviation, T(0));
    over_spread = inverse(deviation);
  }

  /// From the cumulants of the direction's own variable. What rounding hides is taken as Gaussian, and what is not
  /// realizable slides straight towards the Gaussian.
  HR_CELL void set_shape(int i, T over_spread, T third, T fourth, T third_noise_squared, T fourth_noise, T cap) {
    const T zero(0);
    const T s = l[i][i];
    const T over_cube = over_spread * over_spread * over_spread;
    const T skewness = select(both(zero < s, third_noise_squared < third * third), third * over_cube, zero);
    const T excess = select(both(zero < s, fourth_noise < abs(fourth)), fourth * over_cube * over_spread, zero);

    T share(1);
    if (const MaskOf<T> beyond = excess + T(2) < skewness * skewness; any(beyond)) {
      // The positive root t of skewness^2 t^2 - excess t - 2, scaled so that no square overflows.
      const T half_scale = inverse_of_power(root_binade(max(abs(excess), abs(skewness))));
      const T scale = half_scale * half_scale;
      const T y = scale * skewness;
      const T z = scale * excess;
      const T sum = root(fma(z, z, T(8) * y * y)) + abs(z);
      const MaskOf<T> peaked = zero < excess;
      share =
          select(beyond, select(peaked, sum, T(4) * scale) * inverse(select(peaked, (y + y) * skewness, sum)), share);
    }
    q[i] = share * skewness;
    if (const MaskOf<T> beyond = cap < abs(q[i]); any(beyond)) {
      share = select(beyond, cap * inverse(abs(skewness)), share);
      q[i] = select(beyond, with_sign(cap, skewness), q[i]);
      capped = either(capped, beyond);
    }
    k[i] = max(share * excess, q[i] * q[i] - T(2));

    const T cube = s * s * s;
    const T third_lost = fma(q[i], cube, -third);
    const T fourth_lost = fma(k[i], cube * s, -fourth);
    shape = either(shape, opposite(both(fma(third_lost, third_lost, T(-64) * third_noise_squared) <= zero,
                                        fma(T(-8), fourth_noise, abs(fourth_lost)) <= zero)));
  }

  HR_CELL void blank() {
    const MaskOf<T> gone = either(vacuum, invalid);
    const T fill = select(invalid, not_a_number<T>(), T(0));
    mass = select(either(invalid, mass <= T(0)), fill, mass);
    for (int i = 0; i < D; ++i) {
      mean[i] = select(gone, fill, mean[i]);
      unit[i] = select(gone, fill, unit[i]);
      u[i] = select(gone, fill, u[i]);
      for (int j = 0; j <= i; ++j) l[i][j] = select(gone, fill, l[i][j]);
      q[i] = select(gone, fill, q[i]);
      k[i] = select(gone, fill, k[i]);
    }
  }
};

/// The P ascending points of a variable with mean 0 and variance 1, and their probabilities.
template <class T, int P>
HR_CELL void standard_rule(T q, T k, T deviation, T* point, T* share) {
  if constexpr (P == 2) {
    point[0] = T(-1);
    point[1] = T(1);
    share[0] = share[1] = T(0.5);
  } else {
    const T zero(0);
    const T product = max(k - q * q + T(3), T(1));  // Of the two outer points' distances from zero.
    const T gap = root(fma(q, q, T(4) * product));
    const T outer = T(0.5) * (abs(q) + gap);
    const T outer_share = inverse(outer * gap);
    const T over_product = inverse(product);
    const T inner = product * (gap * outer_share);
    const T inner_share = outer * outer_share * outer * over_product;
    const MaskOf<T> leans_left = q < zero;
    const MaskOf<T> spread = zero < deviation;
    point[0] = -select(leans_left, outer, inner);
    point[1] = zero;
    point[2] = select(leans_left, inner, outer);
    share[0] = select(spread, select(leans_left, outer_share, inner_share), zero);
    share[1] = select(spread, T(1) - over_product, T(1));
    share[2] = select(spread, select(leans_left, inner_share, outer_share), zero);
  }
}

/// Makes a rule of the factored form at its start.
template <int D, int P, class T>
HR_CELL void complete_rule(T* rule) {
  using Places = Order<D, P>;
  for (int i = 0; i < D; ++i) {
    standard_rule<T, P>(rule[P == 3 ? Places::kThird + i : 0], rule[P == 3 ? Places::kFourth + i : 0],
                        rule[Places::factor(i, i)], rule + Places::kPoint + i * P, rule + Places::kShare + i * P);
  }
}

/// `rule` is whatever gives a rule's numbers by their places.
template <int D, int P, class Rule>
HR_CELL auto node_weight(const Rule& rule, int node) {
  using Places = Order<D, P>;
  auto product = rule[0];
  for (int i = 0; i < D; ++i) product = product * rule[Places::kShare + i * P + node / Places::period(i) % P];
  return product;
}

template <int D, int P, class Rule>
HR_CELL auto node_abscissa(const Rule& rule, int i, int node) {
  using Places = Order<D, P>;
  auto sum = rule[1 + i];
  for (int j = 0; j <= i; ++j) {
    sum = fma(rule[Places::factor(i, j)], rule[Places::kPoint + j * P + node / Places::period(j) % P], sum);
  }
  return sum;
}

/// The central moments that the variables from `First` on give, in the directions' own units. Cumulants add.
template <class T, int D, int P, int First>
struct Central {
  using Places = Order<D, P>;

  T second[D][D];
  T third[D];
  T fourth[D];

  HR_CELL explicit Central(const Factors<T, D, P>& f) {
    for (int i = First; i < D; ++i) {
      for (int j = First; j <= i; ++j) {
        for (int n = First; n <= j; ++n) {
          second[i][j] = n == First ? f.l[i][n] * f.l[j][n] : fma(f.l[i][n], f.l[j][n], second[i][j]);
        }
      }
      third[i] = T(0);
      fourth[i] = T(3) * second[i][i] * second[i][i];
      for (int j = First; j <= i; ++j) {
        const T cube = f.l[i][j] * f.l[i][j] * f.l[i][j];
        third[i] = fma(cube, f.q[j], third[i]);
        fourth[i] = fma(cube * f.l[i][j], f.k[j], fourth[i]);
      }
    }
  }

  /// The raw moments of a unit mass with these about `center`.
  HR_CELL void shift(const T* center, T* out) const {
    out[0] = T(1);
    for (int i = 0; i < D; ++i) {
      const T c = center[i];
      out[1 + i] = c;
      for (int j = 0; j <= i; ++j) {
        out[Places::second(i, j)] = j < First ? c * center[j] : fma(c, center[j], second[i][j]);
      }
      if constexpr (P == 3) {
        if (i < First) {
          out[Places::kThird + i] = c * c * c;
          out[Places::kFourth + i] = c * c * c * c;
        } else {
          out[Places::kThird + i] = fma(c, fma(c, c, T(3) * second[i][i]), third[i]);
          out[Places::kFourth + i] = fma(c, fma(c, fma(c, c, T(6) * second[i][i]), T(4) * third[i]), fourth[i]);
        }
      }
    }
  }
};

/// What turns each moment of a unit mass, in the directions' units, into the caller's.
template <class T, int D, int P>
HR_CELL void moment_units(const Factors<T, D, P>& f, T* out) {
  using Places = Order<D, P>;
  out[0] = f.mass;
  for (int i = 0; i < D; ++i) {
    out[1 + i] = f.mass * f.unit[i];
    for (int j = 0; j <= i; ++j) out[Places::second(i, j)] = out[1 + i] * f.unit[j];
    if constexpr (P == 3) {
      out[Places::kThird + i] = out[Places::second(i, i)] * f.unit[i];
      out[Places::kFourth + i] = out[Places::kThird + i] * f.unit[i];
    }
  }
}

/// The moments of the nodes, which are never formed. Those up to order two that need no repair are copied from `m`, so
/// that a long run of projections does not let mass, momentum or energy drift. `out` may be `m`.
template <class T, int D, int P>
HR_CELL void realize_factors(const Factors<T, D, P>& f, const T* m, T* out) {
  using Places = Order<D, P>;
  T units[Places::kMoments];
  T raw[Places::kMoments];
  moment_units(f, units);
  Central<T, D, P, 0>(f).shift(f.u, raw);
  const MaskOf<T> gone = either(f.vacuum, f.invalid);
  const MaskOf<T> changed = either(gone, either(f.covariance, f.degenerate));
  out[0] = f.mass;
  for (int a = 1; a < Places::kMoments; ++a) {
    const T value = raw[a] * units[a];
    out[a] = a >= Places::kThird ? value : select(a <= D ? gone : changed, value, m[a]);
  }
}

/// `realize_factors`, but NaN throughout if a moment overflows. Says where the result is NaN.
template <class T, int D, int P>
HR_CELL MaskOf<T> realize_in_range(const Factors<T, D, P>& f, const T* m, T* out) {
  realize_factors(f, m, out);
  const T poison = probe(out, Order<D, P>::kMoments);
  const MaskOf<T> invalid = opposite(poison <= T(0));
  if (any(invalid)) {
    for (int a = 0; a < Order<D, P>::kMoments; ++a) out[a] = select(invalid, poison, out[a]);
  }
  return invalid;
}
