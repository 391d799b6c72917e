// Kinetic upwinding of one cell along its first direction. The nodes are never formed: given one of the first
// direction's P points, the other directions have the same central moments whichever it is.

/// What all cells of a sweep share.
template <class T>
struct Pace {
  Thresholds<T> thresholds;
  T ratio;  ///< Of the step to the cell's width.
  T speed_limit;
  T limit;  ///< The lesser of that and the speed at which a cell would lose nearly all that it holds.

  HR_CELL Pace(const Sweep& job, double step)
      : thresholds(job.closure.max_skewness, job.closure.min_mass),
        ratio(step / job.dx),
        speed_limit(job.speed_limit),
        limit(job.base <= Base::moments ? min(job.speed_limit, 0.9 * job.dx / step) : job.speed_limit) {}
};

/// Whether all lanes are a vacuum, which is cheaper to see than to invert.
template <class T>
HR_CELL bool is_empty(const T* m, int count, const Thresholds<T>& thresholds) {
  return !any(thresholds.floor < m[0]) && !any(opposite(abs(m[0]) + probe(m, count) <= thresholds.floor));
}

/// The moments that leave a cell in one stage, through each face.
template <class T, int D, int P>
struct Shipment {
  static constexpr int kMoments = Order<D, P>::kMoments;

  T right[kMoments];
  T left[kMoments];
  T sums[Tally::kKinds];

  /// Turns `m` into what the fluxes are added to.
  HR_CELL Shipment(T* m, const Pace<T>& pace, bool projects) {
    const T zero(0);
    for (T& sum : sums) sum = zero;
    if (is_empty(m, kMoments, pace.thresholds)) {
      for (int a = 0; a < kMoments; ++a) right[a] = left[a] = zero;
      return;
    }
    const Factors<T, D, P> f(m, pace.thresholds);
    if (projects) {
      T realized[kMoments];
      realize_factors(f, m, realized);
      for (int a = Order<D, P>::kFourth; a < kMoments; ++a) {
        sums[Tally::kFourth] = sums[Tally::kFourth] + select(f.vacuum, zero, abs(m[a]));
        sums[Tally::kRaised] = sums[Tally::kRaised] + select(f.vacuum, zero, realized[a] - m[a]);
      }
      for (int a = 0; a < kMoments; ++a) m[a] = select(f.vacuum, m[a], realized[a]);
    }

    T point[P];
    T share[P];
    standard_rule<T, P>(f.q[0], f.k[0], f.l[0][0], point, share);
    const Central<T, D, P, 1> others(f);
    HR_UNROLL
    for (int n = 0; n < P; ++n) {
      T center[D];
      for (int i = 0; i < D; ++i) center[i] = fma(f.l[i][0], point[n], f.u[i]);
      const T speed = abs(center[0] * f.unit[0]);
      const T allowed = min(speed, pace.limit);
      sums[Tally::kFlux] = fma(share[n], speed, sums[Tally::kFlux]);
      sums[Tally::kHeld] = fma(share[n], speed - allowed, sums[Tally::kHeld]);
      sums[Tally::kHeldByStep] = fma(share[n], min(speed, pace.speed_limit) - allowed, sums[Tally::kHeldByStep]);

      const T leaving = share[n] * (allowed * pace.ratio);
      const T rightward = select(zero < center[0], leaving, zero);
      const T leftward = leaving - rightward;
      T raw[kMoments];
      others.shift(center, raw);
      for (int a = 0; a < kMoments; ++a) {
        right[a] = n == 0 ? rightward * raw[a] : fma(rightward, raw[a], right[a]);
        left[a] = n == 0 ? leftward * raw[a] : fma(leftward, raw[a], left[a]);
      }
    }
    T units[kMoments];
    moment_units(f, units);
    for (int a = 0; a < kMoments; ++a) {
      right[a] = right[a] * units[a];
      left[a] = left[a] * units[a];
    }
    for (int kind = 0; kind < Tally::kFourth; ++kind) sums[kind] = sums[kind] * f.mass;
  }
};

/// Both cells beside a face see the same flux through it.
template <class T>
HR_CELL T net_gain(T from_left, T left, T right, T from_right) {
  return (from_left - left) - (right - from_right);
}

/// A later stage's result. Where nothing moves, it is exactly the start.
template <class T>
HR_CELL T blend(T start, T base, T gain, T share) {
  return fma(share, base - start + gain, start);
}

/// The largest |abscissa| of direction i, when that is inverted first. Only its own pure moments matter then.
template <int D, int P, class T>
HR_CELL T fastest_node(const T* m, int i, const Thresholds<T>& thresholds) {
  using Places = Order<D, P>;
  const T pure[] = {m[0], m[1 + i], m[Places::second(i, i)], m[P == 3 ? Places::kThird + i : 0],
                    m[P == 3 ? Places::kFourth + i : 0]};
  if (!any(thresholds.floor < m[0])) return T(0);
  const Factors<T, 1, P> f(pure, thresholds);
  T point[P];
  T share[P];
  standard_rule<T, P>(f.q[0], f.k[0], f.l[0][0], point, share);
  const T speed = max(abs(fma(f.l[0][0], point[0], f.u[0])), abs(fma(f.l[0][0], point[P - 1], f.u[0]))) * f.unit[0];
  return select(f.invalid, T(0), speed);
}
