// What happens to a cell beside the factored methods: the recurrence's products, and the way back to moments.
// All of it is in float64. `Io` reads and writes the cells of T's lanes: `load(table, row)` and `store(table, row, T)`.

/// Returns the cell's status, and sets `used`.
template <class T, int N, class Io>
HR_CELL T invert_by_recurrence(const Inversion& job, int n, const Io& io, T& used) {
  const Closure& closure = job.closure;
  T m[2 * N];
  HR_UNROLL
  for (int l = 0; l < 2 * n; ++l) m[l] = l < closure.moments ? io.load(job.m, l) : T(0);
  Gauss<T, N> rule(m, n, closure, T(n), job.product == Product::speeds);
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

/// Multiplies each term by its x^exponent: by products, if the exponent is whole.
template <class T, int N>
HR_CELL void raise(T (&terms)[N], const T (&x)[N], double exponent) {
  constexpr double kLargestWhole = 1 << 20;
  const int whole = abs(exponent) <= kLargestWhole ? static_cast<int>(exponent) : 0;
  if (whole != exponent) {
    for (int n = 0; n < N; ++n) terms[n] = terms[n] * pow(x[n], T(exponent));
    return;
  }
  T square[N];
  for (int n = 0; n < N; ++n) square[n] = x[n];
  if (whole < 0) {
    for (T& base : square) base = inverse(base);
  }
  for (int rest = whole < 0 ? -whole : whole; rest > 0; rest /= 2) {
    if (rest % 2 == 1) {
      for (int n = 0; n < N; ++n) terms[n] = terms[n] * square[n];
    }
    for (T& base : square) base = base * base;
  }
}

/// A few nodes at a time share each decision about an exponent, and a group of sums shares each reading of the nodes.
template <class T, class Io>
HR_CELL void project_nodes(const Projection& job, const Io& io) {
  constexpr int kNodes = 9;
  constexpr int kGroup = 16;
  for (Index first = 0; first < job.count; first += kGroup) {
    const int count = job.count - first < kGroup ? static_cast<int>(job.count - first) : kGroup;
    T sums[kGroup];
    for (T& sum : sums) sum = T(0);
    for (Index node = 0; node < job.nodes; node += kNodes) {
      T w[kNodes];
      T x[kMaxCoordinates][kNodes];
      for (int n = 0; n < kNodes; ++n) {
        const bool exists = node + n < job.nodes;
        w[n] = exists ? io.load(job.weights, node + n) : T(0);
        for (int i = 0; i < job.dims; ++i) {
          x[i][n] = exists ? select(abs(w[n]) <= T(0), T(1), io.load(job.abscissas[i], node + n)) : T(1);
        }
      }
      for (int k = 0; k < count; ++k) {
        T terms[kNodes];
        for (int n = 0; n < kNodes; ++n) terms[n] = w[n];
        for (int i = 0; i < job.dims; ++i) raise(terms, x[i], job.exponents[(first + k) * job.dims + i]);
        for (const T& term : terms) sums[k] = sums[k] + term;
      }
    }
    for (int k = 0; k < count; ++k) io.store(job.out, first + k, sums[k]);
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
