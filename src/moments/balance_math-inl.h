// Moment equations that are closed by inversion, and their integration. T is double, or a vector of systems.
// A `Law` is the balance's program: `set(variable, T)`, `run<Stage>()` and `output<K>()`.

/// The rates that nodes along one coordinate give to moments 0 to `count` - 1.
template <class T, class Law>
HR_CELL void rates_of_nodes(const T* w, const T* x, int n, int count, const Formulas& formulas, Law& law, T* rate) {
  const T zero(0);
  HR_UNROLL
  for (int l = 0; l < count; ++l) rate[l] = zero;
  HR_UNROLL
  for (int a = 0; a < n; ++a) {
    const MaskOf<T> absent = w[a] <= zero;
    law.set(Formulas::kFirst, x[a]);
    law.template run<Formulas::kOfFirst>();
    T growth = select(absent, zero, w[a] * law.template output<Formulas::kLaw>());
    HR_UNROLL
    for (int l = 1; l < count; ++l) {
      rate[l] = fma(T(l), growth, rate[l]);
      growth = growth * x[a];
    }
    if (formulas.breaks) {
      T broken = select(absent, zero, w[a] * law.template output<Formulas::kBreakage>());
      HR_UNROLL
      for (int l = 0; l < count; ++l) {
        rate[l] = fma(T((1.0 - l) / (l + 1)), broken, rate[l]);
        broken = broken * x[a];
      }
    }
    for (int b = 0; formulas.aggregates && b < n; ++b) {
      law.set(Formulas::kSecond, x[b]);
      law.template run<Formulas::kOfSecond>();
      const T meetings = T(0.5) * w[a] * w[b] * law.template output<Formulas::kAggregation>();
      // With c(l) = (x + y)^l - x^l - y^l, c(l + 1) = (x + y) c(l) + x^l y + y^l x, in which nothing cancels.
      T of_first = select(either(absent, w[b] <= zero), zero, meetings);
      T of_second = of_first;
      T gain = zero;
      rate[0] = rate[0] - of_first;
      HR_UNROLL
      for (int l = 2; l < count; ++l) {
        of_first = of_first * x[a];
        of_second = of_second * x[b];
        gain = fma(x[a] + x[b], gain, fma(of_first, x[b], of_second * x[a]));
        rate[l] = rate[l] + gain;
      }
    }
  }
}

/// The equations of QMOM and of HyQMOM's recurrence, for up to N nodes; with `Exact`, for just so many.
template <class T, int N, bool Exact>
struct GaussEquations {
  static constexpr int kCapacity = 2 * N;
  static constexpr int kDims = 1;

  static HR_CELL int count(const Closure& closure) { return closure.moments; }
  static HR_CELL constexpr int exponent(int moment, int /*direction*/) { return moment; }
  static HR_CELL constexpr int square(int /*direction*/) { return N > 1 ? 2 : 0; }

  /// With `projects`, `m` becomes the moments of its nodes.
  template <class Law>
  static HR_CELL void rates(const Closure& closure, const Formulas& formulas, bool projects, Law& law, T* m, T* rate) {
    const int n = Exact ? N : closure.nodes;
    if (closure.moments % 2 == 1) m[2 * n - 1] = T(0);
    Gauss<T, N> rule(m, n, closure);
    if (projects) rule.realize(n, closure.moments, closure, m);
    rates_of_nodes(rule.w, rule.x, n, closure.moments, formulas, law, rate);
  }
};

/// The equations of the factored methods: in x, or in x and xdot.
template <class T, int D, int P>
struct FactoredEquations {
  using Places = Order<D, P>;
  static constexpr int kCapacity = Places::kMoments;
  static constexpr int kDims = D;

  static HR_CELL constexpr int count(const Closure& /*closure*/) { return kCapacity; }
  static HR_CELL constexpr int exponent(int moment, int direction) { return Places::exponent(moment, direction); }
  static HR_CELL constexpr int square(int direction) { return Places::second(direction, direction); }

  template <class Law>
  static HR_CELL void rates(const Closure& closure, const Formulas& formulas, bool projects, Law& law, T* m, T* rate) {
    const Factors<T, D, P> f(m, {closure.max_skewness, closure.min_mass});
    if (projects) realize_factors(f, m, m);
    T rule[Places::kRule];
    f.write(rule);
    complete_rule<D, P>(rule);
    if constexpr (D == 1) {
      T w[P];
      T x[P];
      for (int n = 0; n < P; ++n) {
        w[n] = node_weight<D, P>(rule, n);
        x[n] = node_abscissa<D, P>(rule, 0, n);
      }
      rates_of_nodes(w, x, P, kCapacity, formulas, law, rate);
    } else {
      rates_of_pairs(rule, formulas, law, rate);
    }
  }

 private:
  template <class Law>
  static HR_CELL void rates_of_pairs(const T* rule, const Formulas& formulas, Law& law, T* rate) {
    const T zero(0);
    for (int a = 0; a < kCapacity; ++a) rate[a] = zero;
    HR_UNROLL
    for (int node = 0; node < P * P; ++node) {
      const T w = node_weight<D, P>(rule, node);
      const T x = node_abscissa<D, P>(rule, 0, node);
      const T v = node_abscissa<D, P>(rule, 1, node);
      if (node % P == 0) {
        law.set(Formulas::kFirst, x);
        law.template run<Formulas::kOfFirst>();
      }
      law.set(Formulas::kSecond, v);
      law.template run<Formulas::kOfSecond>();
      T g = law.template output<Formulas::kLaw>();
      if (formulas.needs_positive) g = select(zero < x, g, not_a_number<T>());
      T along[] = {w * v, select(w <= zero, zero, w * g)};
      rate[Places::second(1, 0)] = fma(along[0], v, fma(along[1], x, rate[Places::second(1, 0)]));
      HR_UNROLL
      for (int i = 0; i < 2; ++i) {
        const int pure[] = {1 + i, Places::second(i, i), Places::kThird + i, Places::kFourth + i};
        HR_UNROLL
        for (int l = 1; l <= 2 * P - 2; ++l) {
          rate[pure[l - 1]] = fma(T(l), along[i], rate[pure[l - 1]]);
          along[i] = along[i] * (i == 0 ? x : v);
        }
      }
    }
  }
};

/// Raises `scale` to what an error of each moment counts against.
template <class Equations, class T>
HR_CELL void widen_scale(const T* m, int count, T* scale) {
  T size[Equations::kDims];
  for (int i = 0; i < Equations::kDims; ++i) {
    size[i] = count > 2 ? root(select(T(0) < m[0], abs(m[Equations::square(i)]) / m[0], T(0))) : T(0);
  }
  HR_UNROLL
  for (int a = 0; a < count; ++a) {
    T typical = m[0];
    HR_UNROLL
    for (int i = 0; i < Equations::kDims; ++i) {
      for (int power = 0; power < Equations::exponent(a, i); ++power) typical = typical * size[i];
    }
    scale[a] = max(scale[a], max(abs(m[a]), typical));
  }
}

/// The difference of RK23's two results, in units of the tolerance.
template <class Equations, class T>
HR_CELL T step_error(const Integration& job, int count, const T* start, const T* low, const T* high) {
  T scale[Equations::kCapacity];
  HR_UNROLL
  for (int a = 0; a < count; ++a) scale[a] = T(0);
  widen_scale<Equations>(start, count, scale);
  widen_scale<Equations>(high, count, scale);
  T error(0);
  HR_UNROLL
  for (int a = 0; a < count; ++a) {
    const T gap = abs(high[a] - low[a]);
    error = max(error, select(T(0) < gap, gap / fma(T(job.rtol), scale[a], T(job.atol) * abs(start[0])), T(0)));
  }
  return error;
}

/// Tries one step of each lane's course. RK23 is SSPRK3 with SSPRK2's result beside it.
template <class Equations, class T, class Law>
HR_CELL void attempt(const Integration& job, const Closure& closure, const Formulas& formulas, Law& law, T* course) {
  constexpr double kRounding = 1e-9;
  const T zero(0);
  const int count = Equations::count(closure);
  const T t = course[Course::kTime];
  const T planned = course[Course::kStep];
  const T rest = course[Course::kTarget] - t;
  const T h = min(planned, rest);

  T start[Equations::kCapacity];
  T low[Equations::kCapacity];
  T y[Equations::kCapacity];
  HR_UNROLL
  for (int a = 0; a < count; ++a) y[a] = course[Course::kState + a];
  MaskOf<T> hopeless = T(1) < zero;
  for (int stage = 0; stage < job.stages; ++stage) {
    law.set(Formulas::kTime, fma(T(stage == 2 ? 0.5 : stage), h, t));
    law.template run<Formulas::kOfTime>();
    T rate[Equations::kCapacity];
    Equations::rates(closure, formulas, job.projects, law, y, rate);
    if (stage == 0) hopeless = opposite(probe(rate, count) <= zero);
    const T share(stage_share(stage, job.stages));
    HR_UNROLL
    for (int a = 0; a < count; ++a) {
      if (stage == 0) start[a] = job.rate_only ? rate[a] : y[a];
      const T change = fma(h, rate[a], y[a] - start[a]);
      if (stage < 2) low[a] = fma(T(0.5), change, start[a]);
      y[a] = fma(share, change, start[a]);
    }
  }
  if (job.rate_only) {
    HR_UNROLL
    for (int a = 0; a < count; ++a) course[Course::kState + a] = start[a];
    course[Course::kTime] = course[Course::kTarget];
    return;
  }

  const MaskOf<T> finite = probe(y, count) <= zero;
  const MaskOf<T> lands = rest <= planned * T(job.adapts ? 1 : 1 + kRounding);
  MaskOf<T> accepted = finite;
  T later = t + h;
  if (job.adapts) {
    const T error = select(finite, step_error<Equations>(job, count, start, low, y), T(kLargest<T>));
    const T factor = T(0.9) * exp(T(-1.0 / 3) * log(min(max(error, T(0.01)), T(100))));
    const T proposed = h * min(max(factor, T(0.3)), T(2));
    accepted = error <= T(1);
    course[Course::kStep] = select(both(accepted, lands), max(planned, proposed), proposed);
  } else {
    // Without the carry, many equal steps would miss an output by more than `kRounding`.
    later = t + (h - course[Course::kCarry]);
    course[Course::kCarry] = select(lands, zero, (later - t) - (h - course[Course::kCarry]));
    hopeless = opposite(finite);
  }
  HR_UNROLL
  for (int a = 0; a < count; ++a) course[Course::kState + a] = select(accepted, y[a], course[Course::kState + a]);
  course[Course::kTime] = select(accepted, select(lands, course[Course::kTarget], later), t);
  course[Course::kSteps] = select(accepted, course[Course::kSteps] + T(1), course[Course::kSteps]);
  course[Course::kEvaluations] = course[Course::kEvaluations] + T(job.stages);

  const T not_finite(static_cast<int>(Stop::not_finite));
  const T too_small = select(finite, T(static_cast<int>(Stop::step_too_small)), not_finite);
  const T exhausted = select(course[Course::kSteps] < T(job.max_steps), zero, T(static_cast<int>(Stop::max_steps)));
  const MaskOf<T> stalls = course[Course::kStep] <= T(16 * kEpsilon<T>) * abs(course[Course::kTime]);
  course[Course::kStop] = select(hopeless, not_finite, select(stalls, too_small, exhausted));
}

/// Whether a course has reached its target, or has stopped.
template <class T>
HR_CELL MaskOf<T> needs_attention(const T* course) {
  return either(course[Course::kTarget] <= course[Course::kTime], T(0) < course[Course::kStop]);
}
