// What happens to a cell beside the factored methods: the recurrence's products, and the way back to moments.
// All of it is in float64. `Io` reads and writes the cells of T's lanes: `load(table, row)` and `store(table, row, T)`.

/// Returns the cell's status, and sets `used`.
template <class T, int N, class Io>
HR_CELL T invert_by_recurrence(const Inversion& job, int n, const Io& io, T& used) {
  const Closure& closure = job.closure;
  T m[2 * N];
  HR_UNROLL
  for (int l = 0; l < 2 * n; ++l) m[l] = l < closure.moments ? io.load(job.m, l) : T(0);
  Gauss<T, N> rule(m, n, closure, job.product == Product::speeds);
  if (job.product == Product::realized) rule.realize(n, closure.moments, closure, m);
  used = rule.used;
  if (job.out.data == nullptr) return rule.status;

  if (job.product == Product::realized) {
    HR_UNROLL
    for (int l = 0; l < 2 * n; ++l) {
      if (l < closure.moments) io.store(job.out, l, m[l]);
    }
  } else if (job.product == Product::speeds) {
    io.store(job.out, 0, rule.x[0]);
    io.store(job.out, 1, rule.x[n - 1]);
  } else {
    HR_UNROLL
    for (int k = 0; k < n; ++k) {
      io.store(job.out, k, rule.w[k]);
      io.store(job.abscissas[0], k, rule.x[k]);
    }
  }
  return rule.status;
}

/// `factor` x^exponent, by multiplication if the exponent is whole.
template <class T>
HR_CELL T times_power(T factor, T x, double exponent) {
  constexpr double kLargestWhole = 1 << 20;
  const int whole = abs(exponent) <= kLargestWhole ? static_cast<int>(exponent) : 0;
  if (whole != exponent) return factor * pow(x, T(exponent));
  if (whole < 0) x = inverse(x);
  for (int rest = whole < 0 ? -whole : whole; rest > 0; rest /= 2) {
    if (rest % 2 == 1) factor = factor * x;
    x = x * x;
  }
  return factor;
}

template <class T, class Io>
HR_CELL void project_nodes(const Projection& job, const Io& io) {
  constexpr int kGroup = 8;  // The sums that share one reading of the nodes.
  for (Index first = 0; first < job.count; first += kGroup) {
    const int count = job.count - first < kGroup ? static_cast<int>(job.count - first) : kGroup;
    const double* exponents = job.exponents + first * job.dims;
    T sums[kGroup];
    for (T& sum : sums) sum = T(0);
    for (Index node = 0; node < job.nodes; ++node) {
      const T weight = io.load(job.weights, node);
      T terms[kGroup];
      for (T& term : terms) term = weight;
      for (int i = 0; i < job.dims; ++i) {
        const T x = select(abs(weight) <= T(0), T(1), io.load(job.abscissas[i], node));
        HR_UNROLL
        for (int k = 0; k < kGroup; ++k) {
          if (k < count) terms[k] = times_power(terms[k], x, exponents[k * job.dims + i]);
        }
      }
      for (int k = 0; k < kGroup; ++k) sums[k] = sums[k] + terms[k];
    }
    HR_UNROLL
    for (int k = 0; k < kGroup; ++k) {
      if (k < count) io.store(job.out, first + k, sums[k]);
    }
  }
}

/// Says whether all the Gaussians are sound.
template <class T, class Io>
HR_CELL bool project_gaussians(const Projection& job, const Io& io) {
  for (Index k = 0; k < job.count; ++k) {
    T product(1);
    for (int i = 0; i < job.dims; ++i) {
      const T mean = io.load(job.abscissas[0], i);
      const T sigma = io.load(job.weights, i);
      T lower(0);
      T moment(1);
      for (int n = 0; n < job.exponents[k * job.dims + i]; ++n) {
        const T higher = fma(mean, moment, T(n) * lower * sigma * sigma);
        lower = moment;
        moment = higher;
      }
      product = product * moment;
    }
    io.store(job.out, k, product);
  }
  for (int i = 0; i < job.dims; ++i) {
    const T sigma = io.load(job.weights, i);
    if (any(opposite(fma(io.load(job.abscissas[0], i), T(0), sigma * T(0)) <= sigma))) return false;
  }
  return true;
}
