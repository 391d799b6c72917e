// Moment equations that are closed by inversion. T is double, or a vector of systems.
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

/// The mass, times the powers of each direction's size that a moment has.
template <class Equations, class T>
HR_CELL T natural_size(T mass, const T* size, int moment) {
  HR_UNROLL
  for (int i = 0; i < Equations::kDims; ++i) {
    for (int power = 0; power < Equations::exponent(moment, i); ++power) mass = mass * size[i];
  }
  return mass;
}

/// What the nodes of a state lack of its moments.
///
/// The rates come from the nodes, so such a residue would never decay, and it would swamp a solution that does. Exact
/// dynamics make none, except where CHyQMOM cannot hold a shape. So one that the error of the last step explains is
/// dropped. Nor does growth split an atom, though that error would: a system that starts with fewer atoms than nodes
/// keeps their number.
template <class T, int Capacity>
struct Residue {
  static constexpr double kOfShape = 10;
  static constexpr double kOfError = 1e4;

  bool is_wanted;  ///< Whether `realized` is set even where all is well.
  T atoms;         ///< Zero until the first state has been seen.
  T allowance;     ///< In units of the tolerance; zero if there is no residue.
  T realized[Capacity];

  HR_CELL Residue(bool is_wanted, T atoms) : is_wanted(is_wanted), atoms(atoms) {}
};

/// The equations of QMOM and of HyQMOM's recurrence, for up to N nodes; with `Exact`, for just so many.
template <class T, int N, bool Exact>
struct GaussEquations {
  static constexpr int kCapacity = 2 * N;
  static constexpr int kDims = 1;

  static HR_CELL int count(const Closure& closure) { return closure.moments; }
  static HR_CELL constexpr int exponent(int moment, int /*direction*/) { return moment; }
  static HR_CELL constexpr int square(int /*direction*/) { return N > 1 ? 2 : 0; }

  template <class Law>
  static HR_CELL void rates(const Closure& closure, const Formulas& formulas, Law& law, T* m, T* rate,
                            Residue<T, kCapacity>& residue) {
    const T zero(0);
    const T unlimited(Course::kAnyAtoms);
    const int n = Exact ? N : closure.nodes;
    if (closure.moments % 2 == 1) m[2 * n - 1] = zero;
    Gauss<T, N> rule(m, n, closure, select(zero < residue.atoms, residue.atoms, unlimited));
    const bool keeps_atoms = !(formulas.aggregates || formulas.breaks || closure.adaptive);
    const T found =
        keeps_atoms ? select(abs(rule.status - T(Status::kReduced)) <= zero, rule.used, unlimited) : unlimited;
    residue.atoms = select(zero < residue.atoms, residue.atoms, found);
    const MaskOf<T> reduced = T(Status::kVacuum) < rule.status;
    residue.allowance = select(reduced, T(closure.adaptive ? residue.kOfShape : residue.kOfError), zero);
    if (residue.is_wanted || any(reduced)) rule.realize(n, closure.moments, closure, residue.realized);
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
  static HR_CELL void rates(const Closure& closure, const Formulas& formulas, Law& law, T* m, T* rate,
                            Residue<T, kCapacity>& residue) {
    const T zero(0);
    const MaskOf<T> is_atom = abs(residue.atoms - T(1)) <= zero;
    T seen[kCapacity];
    for (int a = 0; a < kCapacity; ++a) seen[a] = m[a];
    if (any(is_atom)) {
      const T mean[] = {m[1] / m[0], m[D] / m[0]};
      HR_UNROLL
      for (int a = 1 + D; a < kCapacity; ++a)
        seen[a] = select(is_atom, natural_size<FactoredEquations>(m[0], mean, a), m[a]);
    }
    const Factors<T, D, P> f(seen, {closure.max_skewness, closure.min_mass});
    const MaskOf<T> misshapen = either(f.shape, f.capped);
    const MaskOf<T> cold = f.l[0][0] + abs(f.l[D - 1][0]) + f.l[D - 1][D - 1] <= zero;
    const MaskOf<T> is_plain = opposite(either(either(misshapen, f.covariance), f.vacuum));
    residue.atoms =
        select(zero < residue.atoms, residue.atoms, select(both(cold, is_plain), T(1), T(Course::kAnyAtoms)));
    residue.allowance =
        select(misshapen, T(residue.kOfShape), select(either(f.covariance, is_atom), T(residue.kOfError), zero));
    residue.allowance = select(f.vacuum, zero, residue.allowance);
    if (residue.is_wanted || any(zero < residue.allowance)) realize_factors(f, seen, residue.realized);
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
