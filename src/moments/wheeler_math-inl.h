// Gauss quadrature from moments: Wheeler's recurrence gives a Jacobi matrix, whose eigenvalues are the abscissas.
// T is double or a vector of them. Lanes that need fewer nodes or sweeps than their neighbors stand still meanwhile.

/// A symmetric tridiagonal matrix of order n <= N on its way to the diagonal, with the first row of its eigenvectors.
template <class T, int N>
struct Tridiagonal {
  T d[N];
  T e[N];  ///< Between d[i] and d[i + 1]; the last is zero.
  T z[N];

  HR_CELL Tridiagonal() {}  // NOLINT(modernize-use-equals-default): an implicit one would lack the SIMD target

  HR_CELL void diagonalize(int n) {
    constexpr int kMaxSweeps = 30;  // Convergence is cubic: three are usual.
    HR_UNROLL
    for (int l = 0; l + 2 < n; ++l) {
      for (int sweeps = 0; sweeps < kMaxSweeps; ++sweeps) {
        const MaskOf<T> coupled = T(0x1p-53) * (abs(d[l]) + abs(d[l + 1]) + abs(e[l + 1])) < abs(e[l]);
        if (!any(coupled)) break;
        sweep(l, n, coupled);
      }
    }
    if (n < 2) return;
    const int l = n - 2;
    const T t = tangent(l);
    const T cosine = inverse(root(fma(t, t, T(1))));
    d[l] = fma(-t, e[l], d[l]);
    d[l + 1] = fma(t, e[l], d[l + 1]);
    rotate(l, cosine, t * cosine);
  }

 private:
  /// Of the rotation that makes the block at l diagonal.
  HR_CELL T tangent(int l) const {
    const T half = T(0.5) * (d[l + 1] - d[l]);
    const T sum = half + with_sign(root(fma(half, half, e[l] * e[l])), half);
    return select(T(0) < abs(sum), e[l] / sum, T(0));
  }

  HR_CELL void rotate(int i, T cosine, T sine) {
    const T below = z[i + 1];
    z[i + 1] = fma(sine, z[i], cosine * below);
    z[i] = fma(cosine, z[i], -sine * below);
  }

  /// One QL step. The shift is explicit, since an implicit one would be lost at a zero beside the diagonal.
  HR_CELL void sweep(int l, int n, MaskOf<T> moves) {
    const T shift = fma(-tangent(l), e[l], d[l]);
    T p = d[n - 1] - shift;
    T cosine(1);
    T sine(0);
    HR_UNROLL
    for (int i = n - 2; i >= l; --i) {
      const T g = cosine * e[i];
      const T h = cosine * p;
      const T length = root(fma(p, p, e[i] * e[i]));
      const MaskOf<T> turns = both(moves, T(0) < length);
      const T over_length = inverse(length);
      const T shifted = d[i] - shift;
      e[i + 1] = select(moves, sine * length, e[i + 1]);
      sine = select(turns, e[i] * over_length, T(0));
      cosine = select(turns, p * over_length, T(1));
      p = fma(cosine, shifted, -sine * g);
      d[i + 1] = select(moves, shift + fma(sine, fma(cosine, g, sine * shifted), h), d[i + 1]);
      rotate(i, cosine, sine);
    }
    e[l] = select(moves, sine * p, e[l]);
    d[l] = select(moves, fma(cosine, p, shift), d[l]);
  }
};

/// The nodes of one cell. Callers that pass n = N as a constant get all of it in registers.
template <class T, int N>
struct Gauss {
  T w[N];
  T x[N];
  T used;
  T status;

  /// `m` has 2 n numbers, of which the last is zero for HyQMOM. `for_speeds` stretches the nodes to its wave speeds.
  HR_CELL Gauss(const T* m, int n, const Closure& closure, T most_nodes, bool for_speeds = false) : used(1) {
    const T zero(0);
    const T mass = m[0];
    const T floor(max(closure.min_mass, closure.single ? kLeastMass<float> : kLeastMass<double>));
    const MaskOf<T> sound = -floor <= mass + probe(m, 2 * n);
    const MaskOf<T> vacuum = both(sound, mass <= floor);

    T scaled[2 * N];
    const T unit = rescale(m, n, scaled);
    T a[N];
    T b[N];
    const MaskOf<T> lost = recur(scaled, n, closure, both(sound, floor < mass), a, b);
    used = min(used, most_nodes);
    if (for_speeds) b[n - 1] = b[n - 1] * T((2.0 * n - 1) / (n - 1));
    while (true) {
      solve(a, b, n);
      if (!closure.adaptive) break;
      const MaskOf<T> crowded = is_crowded(n, closure);
      if (!any(crowded)) break;
      used = select(crowded, used - T(1), used);
    }

    const T largest(closure.single ? kLargest<float> : kLargest<double>);
    MaskOf<T> valid = sound;
    HR_UNROLL
    for (int k = 0; k < n; ++k) {
      w[k] = min(w[k], T(1)) * max(mass, zero);
      x[k] = select(vacuum, zero, x[k] * unit);
      valid = both(valid, abs(x[k]) <= largest);
    }
    status = select(used < T(n), T(Status::kReduced), zero) + select(lost, T(Status::kShape), zero);
    status = select(vacuum, T(Status::kVacuum), status);
    spoil(opposite(valid), n);
  }

  /// The first `count` moments of the nodes. A cell in which one overflows becomes invalid.
  HR_CELL void realize(int n, int count, const Closure& closure, T* out) {
    T term[N];
    HR_UNROLL
    for (int k = 0; k < n; ++k) term[k] = w[k];
    MaskOf<T> valid = T(0) <= used;
    HR_UNROLL
    for (int l = 0; l < 2 * n; ++l) {
      out[l] = T(0);
      HR_UNROLL
      for (int k = 0; k < n; ++k) {
        if (l < count) out[l] = out[l] + term[k];
        term[k] = term[k] * x[k];
      }
      valid = both(valid, abs(out[l]) <= T(closure.single ? kLargest<float> : kLargest<double>));
    }
    spoil(opposite(valid), n);
    HR_UNROLL
    for (int l = 0; l < 2 * n; ++l) out[l] = select(valid, out[l], w[0]);
  }

 private:
  /// To unit mass, and a power of two near the root mean square, which it returns. A power of that unit could overflow
  /// where the moment does not, so it is applied in two halves.
  static HR_CELL T rescale(const T* m, int n, T* scaled) {
    const T mass_root = root_binade(m[0]);
    const T mean = m[1] / m[0];
    const T size = n > 1 ? max(abs(m[n > 1 ? 2 : 0]), abs(m[1] * mean)) : m[0];
    const T size_root = root_binade(select(T(0) < size, size, m[0]));
    const T over_unit = inverse_of_power(size_root) * mass_root;
    T half = inverse_of_power(mass_root);
    const T over_mass = inverse(m[0] * half * half);
    HR_UNROLL
    for (int j = 0; j < n; ++j) {
      scaled[2 * j] = m[2 * j] * half * half * over_mass;
      scaled[2 * j + 1] = m[2 * j + 1] * half * (half * over_unit) * over_mass;
      half = half * over_unit;
    }
    scaled[0] = T(1);
    scaled[1] = mean * over_unit;
    return size_root * inverse_of_power(mass_root);
  }

  /// The recurrence's coefficients, up to the first pivot that rounding could explain. Says where that is negative.
  HR_CELL MaskOf<T> recur(const T* m, int n, const Closure& closure, MaskOf<T> live, T* a, T* b) {
    const T zero(0);
    T sigma[2 * N];
    T before[2 * N];
    T polynomial[N];
    T older[N];
    HR_UNROLL
    for (int l = 0; l < 2 * n; ++l) {
      sigma[l] = m[l];
      before[l] = polynomial[l / 2] = older[l / 2] = zero;
    }
    polynomial[0] = T(1);
    a[0] = m[1];
    b[0] = zero;
    T ratio = m[1];
    T over_pivot(1);
    T sum = a[0];
    MaskOf<T> lost = T(1) < zero;
    HR_UNROLL
    for (int k = 1; k < n; ++k) {
      HR_UNROLL
      for (int l = k; l < 2 * n - k; ++l) {
        const T next = fma(-b[k - 1], before[l], fma(-a[k - 1], sigma[l], sigma[l + 1]));
        before[l] = sigma[l];
        sigma[l] = next;
      }
      HR_UNROLL
      for (int i = k; i >= 0; --i) {
        const T next =
            fma(-b[k - 1], older[i], fma(-a[k - 1], polynomial[i], i > 0 ? polynomial[i > 0 ? i - 1 : 0] : zero));
        older[i] = polynomial[i];
        polynomial[i] = next;
      }
      const T noise = T(8 * (closure.single ? kEpsilon<float> : kEpsilon<double>)) * size_of_square(polynomial, k, m);
      lost = either(lost, both(live, opposite(both(-noise <= sigma[k], noise <= T(kLargest<T>)))));
      live = both(live, noise < sigma[k]);

      b[k] = sigma[k] * over_pivot;
      over_pivot = inverse(sigma[k]);
      const T next_ratio = sigma[k + 1] * over_pivot;
      a[k] = 2 * k + 1 < closure.moments ? next_ratio - ratio : sum / T(k);
      if (closure.doubt > 0 && 2 * k + 1 < closure.moments) {
        const MaskOf<T> is_slight = max(T(10) * sigma[k], abs(sigma[k + 1])) < T(100 * closure.doubt) * m[2 * k];
        live = both(live, opposite(both(is_slight, T(0.25) * root(m[n > 1 ? 2 : 0]) < abs(a[k] - a[0]))));
      }
      used = select(live, used + T(1), used);
      ratio = next_ratio;
      sum = sum + a[k];
    }
    return lost;
  }

  /// The integral of a polynomial's square, were there no cancellation.
  static HR_CELL T size_of_square(const T* polynomial, int degree, const T* m) {
    T sum(0);
    HR_UNROLL
    for (int i = 0; i <= degree; ++i) {
      T row = T(0.5) * abs(polynomial[i] * m[2 * i]);
      HR_UNROLL
      for (int j = 0; j < i; ++j) row = fma(abs(polynomial[j]), abs(m[i + j]), row);
      sum = fma(abs(polynomial[i]), row, sum);
    }
    return sum + sum;
  }

  /// The ascending nodes of the leading `used` rows, for unit mass. Further slots repeat the last abscissa.
  HR_CELL void solve(const T* a, const T* b, int n) {
    Tridiagonal<T, N> matrix;
    HR_UNROLL
    for (int k = 0; k < n; ++k) {
      matrix.d[k] = select(T(k) < used, a[k], T(0));
      matrix.e[k] = T(0);
      if (k > 0) matrix.e[k - 1] = root(select(T(k) < used, b[k], T(0)));
      matrix.z[k] = T(k == 0 ? 1 : 0);
    }
    matrix.diagonalize(n);
    HR_UNROLL
    for (int k = 0; k < n; ++k) {
      const MaskOf<T> in_use = T(k) < used;
      w[k] = select(T(1) < used, select(in_use, matrix.z[k] * matrix.z[k], T(0)), T(k == 0 ? 1 : 0));
      if (const MaskOf<T> light = both(in_use, w[k] < T(1e-6)); any(light)) {
        w[k] = select(light, sharpened(w[k], matrix.d[k], a, b, n), w[k]);
      }
      x[k] = k == 0 ? matrix.d[0] + probe(matrix.z, n) : select(in_use, matrix.d[k], x[k > 0 ? k - 1 : 0]);
      HR_UNROLL
      for (int i = k; i > 0; --i) {
        const MaskOf<T> swaps = x[i] < x[i - 1];
        order(swaps, x[i - 1], x[i]);
        order(swaps, w[i - 1], w[i]);
      }
    }
  }

  /// An eigenvector is right only to rounding of its length, but a far node of tiny weight can carry a high moment.
  /// Christoffel's sum then has all the digits. It can be unstable, so it counts only where it agrees.
  HR_CELL T sharpened(T weight, T abscissa, const T* a, const T* b, int n) const {
    T older(0);
    T polynomial(1);
    T norm(1);
    T sum(1);
    HR_UNROLL
    for (int k = 1; k < n; ++k) {
      const T next = fma(abscissa - a[k - 1], polynomial, -b[k - 1] * older);
      older = polynomial;
      polynomial = next;
      norm = norm * b[k];
      sum = select(T(k) < used, sum + next * next / norm, sum);
    }
    const T sharp = inverse(sum);
    return select(abs(root(sharp) - root(weight)) <= T(8 * kEpsilon<T>), sharp, weight);
  }

  static HR_CELL void order(MaskOf<T> swaps, T& first, T& second) {
    const T lower = select(swaps, second, first);
    second = select(swaps, first, second);
    first = lower;
  }

  HR_CELL MaskOf<T> is_crowded(int n, const Closure& closure) const {
    T lightest = w[0];
    T heaviest = w[0];
    T gap(kLargest<T>);
    HR_UNROLL
    for (int k = 1; k < n; ++k) {
      lightest = select(T(k) < used, min(lightest, w[k]), lightest);
      heaviest = max(heaviest, w[k]);
      gap = select(T(k) < used, min(gap, x[k] - x[k - 1]), gap);
    }
    const T reach = max(abs(x[0]), abs(x[n - 1]));
    return both(T(1) < used, either(lightest <= T(closure.rmin) * heaviest, gap <= T(closure.eabs) * reach));
  }

  HR_CELL void spoil(MaskOf<T> invalid, int n) {
    if (!any(invalid)) return;
    HR_UNROLL
    for (int k = 0; k < n; ++k) {
      w[k] = select(invalid, not_a_number<T>(), w[k]);
      x[k] = select(invalid, not_a_number<T>(), x[k]);
    }
    used = select(invalid, T(0), used);
    status = select(invalid, T(Status::kInvalid), status);
  }
};
