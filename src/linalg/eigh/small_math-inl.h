// A whole small problem, for SIMD lanes, for a CUDA thread, and for a few threads that share a matrix.
//
// A crew is whoever works on one matrix. `each(first, end, task)` deals indices to its members. `sum` and `largest`
// combine their numbers, `sync` orders their memory, and `any` looks across all matrices that move in step. Matrices
// that are finished go through the same steps unchanged, so no result depends on its neighbours. The direct method and
// `rotate_all` are for a crew of one.

/// In columns, `stride` apart.
template <class T>
struct Square {
  T* data;
  int stride;

  HR_MATH T& operator()(int i, int j) const { return data[j * stride + i]; }
};

struct Alone {
  template <class Task>
  HR_MATH void each(int first, int end, const Task& task) const {
    HR_UNROLL
    for (int i = first; i < end; ++i) task(i);
  }
  /// The rows of two columns.
  template <class T, class Turn>
  HR_MATH void turn(T* left, T* right, int n, const Turn& change) const {
    HR_UNROLL
    for (int i = 0; i < n; ++i) {
      T x = left[i];
      T y = right[i];
      change(x, y);
      left[i] = x;
      right[i] = y;
    }
  }
  template <class T>
  HR_MATH T sum(T value) const {
    return value;
  }
  template <class R>
  HR_MATH R largest(R value) const {
    return value;
  }
  template <class Mask>
  HR_MATH bool any(Mask mask) const {
    return any_lane(mask);
  }
  HR_MATH void sync() const {}
  template <class Small, class T, class Mask>
  HR_MATH void sweep(Small& small, Square<T> turned, Mask active) const {
    small.rotate_all(turned, active);
  }
};

/// How a solve went, in the problem's own number type.
template <class R>
struct Outcome {
  R status, sweeps, residual;

  HR_MATH explicit Outcome(R status = R(0.0), R sweeps = R(0.0), R residual = R(0.0))
      : status(status), sweeps(sweeps), residual(residual) {}
};

template <class T, class Crew>
struct Small {
  using R = RealOf<T>;
  static constexpr double kU = Format<R>::kSpacing;

  Crew crew;
  int n;
  Square<T> a;  ///< The lower triangle at first; the vectors at last.
  R* d;         ///< The values at last.
  R* e;         ///< Their ascending ranks at last.

  HR_MATH Outcome<R> solve_directly(bool vectors) {
    R poison(0.0);
    const Scale<R> scale = normalize(poison);
    tridiagonalize();
    if (vectors) accumulate();
    Outcome<R> outcome(iterate_ql(vectors));
    finish(scale, poison, vectors, outcome);
    return outcome;
  }

  /// `spare` is a second matrix, needed for vectors only.
  HR_MATH Outcome<R> solve_by_jacobi(Square<T> spare, R tol, int max_sweeps) {
    const bool vectors = spare.data != nullptr;
    R poison(0.0);
    const Scale<R> scale = normalize(poison);
    if (vectors) clear(spare);
    const R norm = sqrt(crew.sum(sum_of_squares()));
    Outcome<R> outcome;
    for (int sweep = 0;; ++sweep) {
      R pending(0.0);
      const R off = measure(pending);
      const auto active = both(tol * norm < off, R(0.0) < pending);
      outcome.status = select(active, R(static_cast<double>(EighStatus::not_converged)), R(0.0));
      outcome.residual = select(R(0.0) < norm, off / norm, R(0.0));
      if (sweep == max_sweeps || !crew.any(active)) break;
      outcome.sweeps = outcome.sweeps + select(active, R(1.0), R(0.0));
      crew.sweep(*this, spare, active);
    }
    crew.each(0, n, [&](int j) {
      d[j] = real(a(j, j));
      for (int i = 0; vectors && i < n; ++i) a(i, j) = spare(i, j) + number<T>(i == j ? 1 : 0);
    });
    crew.sync();
    finish(scale, poison, vectors, outcome);
    return outcome;
  }

  /// Scales and mirrors the triangle. One that is not finite becomes zero, and makes `poison` NaN.
  HR_MATH Scale<R> normalize(R& poison) {
    R largest(0.0);
    crew.each(0, n, [&](int j) {
      a(j, j) = T(real(a(j, j)));
      HR_UNROLL
      for (int i = j; i < n; ++i) {
        largest = max(largest, larger_part(a(i, j)));
        poison = add_poison(a(i, j), poison);
      }
    });
    poison = crew.sum(poison);
    const auto finite = poison < R(1.0);
    const Scale<R> scale(select(finite, crew.largest(largest), R(1.0)));
    crew.each(0, n, [&](int j) {
      HR_UNROLL
      for (int i = j; i < n; ++i) {
        const T scaled = select(finite, scale.apply(a(i, j)), number<T>(0));
        a(j, i) = conj(scaled);
        a(i, j) = scaled;
      }
    });
    crew.sync();
    return scale;
  }

  /// Leaves reflector k below the diagonal of column k, and its tau on the diagonal. Row k serves as scratch.
  HR_MATH void tridiagonalize() {
    HR_UNROLL
    for (int k = 0; k < n - 1; ++k) {
      R sigma(0.0);
      crew.each(k + 2, n, [&](int i) { sigma = add_square(a(i, k), sigma); });
      const Reflector<T> h(a(k + 1, k), sigma);
      crew.each(k + 2, n, [&](int i) { a(i, k) = h.scale * a(i, k); });
      d[k] = real(a(k, k));
      e[k] = h.beta;
      a(k, k) = h.tau;
      a(k + 1, k) = number<T>(1);
      if (kIsComplex<T> || k < n - 2) reflect(k, h.tau);
    }
    d[n - 1] = real(a(n - 1, n - 1));
    e[n - 1] = R(0.0);
  }

  /// B -= y q' + q y', where p = tau B y and q = p - conj(tau) (y' p) y / 2.
  HR_MATH void reflect(int k, T tau) {
    T dot = number<T>(0);
    crew.each(k + 1, n, [&](int j) {
      a(k, j) = tau * dot_below(j, k, k);
      dot = fma(conj(a(j, k)), a(k, j), dot);
    });
    const R half = R(-0.5) * real(conj(tau) * dot);
    crew.each(k + 1, n, [&](int j) { a(k, j) = fma(half, a(j, k), a(k, j)); });
    crew.each(k + 1, n, [&](int j) {
      const T y = -conj(a(j, k));
      const T q = -conj(a(k, j));
      HR_UNROLL
      for (int i = k + 1; i < n; ++i) a(i, j) = fma(a(i, k), q, fma(a(k, i), y, a(i, j)));
    });
  }

  /// Of two columns, under row k.
  HR_MATH T dot_below(int left, int right, int k) const {
    T sum = number<T>(0);
    HR_UNROLL
    for (int i = k + 1; i < n; ++i) sum = fma(conj(a(i, left)), a(i, right), sum);
    return sum;
  }

  /// The product of the reflectors, from the last, in their place.
  HR_MATH void accumulate() {
    a(n - 1, n - 1) = number<T>(1);
    HR_UNROLL
    for (int k = n - 2; k >= 0; --k) {
      crew.each(k + 1, n, [&](int j) {
        const T t = -(a(k, k) * dot_below(k, j, k));
        HR_UNROLL
        for (int i = k + 1; i < n; ++i) a(i, j) = fma(a(i, k), t, a(i, j));
      });
      crew.each(k, n, [&](int i) { a(i, k) = a(k, i) = number<T>(i == k ? 1 : 0); });
    }
  }

  /// Diagonalises the tridiagonal (d, e), and rotates a's columns along. Returns the status.
  HR_MATH R iterate_ql(bool vectors) {
    constexpr int kUsualRounds = 5;
    constexpr int kMostRounds = 60;
    R size(0.25);  // Of the scaled matrix, of which this may be a part.
    crew.each(0, n, [&](int i) { size = max(size, abs(d[i]) + abs(e[i])); });
    const R negligible = R(kU / 2) * size;
    R status(0.0);
    HR_UNROLL
    for (int l = 0; l < n - 1; ++l) {
      // In a cluster, rounding can undo each round's gain, so the bound on e_l rises slowly with the rounds.
      R bound = negligible;
      HR_NO_UNROLL
      for (int round = 1; round <= kMostRounds && crew.any(bound < abs(e[l])); ++round) {
        ql_round(l, bound < abs(e[l]), negligible, vectors);
        if (round >= kUsualRounds) bound = fma(R(0.25), negligible, bound);
      }
      status = select(bound < abs(e[l]), R(static_cast<double>(EighStatus::not_converged)), status);
    }
    return status;
  }

  /// The shift is explicit, so that zeros inside e need no branch.
  template <class Mask>
  HR_MATH void ql_round(int l, Mask active, R negligible, bool vectors) {
    const R head = select(active, e[l], R(1.0));
    const R h = R(0.5) * (d[l + 1] - d[l]);
    const R mu = select(active, d[l] - quotient(head * head, h + signed_like(root(fma(h, h, head * head)), h)), R(0.0));
    R p = d[n - 1] - mu;
    R c(1.0);
    R s(0.0);
    R last(0.0);
    R next_d = d[n - 2];  // Read a step ahead, off the chain.
    R next_e = e[n - 2];
    HR_UNROLL
    for (int i = n - 2; i >= l; --i) {
      const R delta = next_d - mu;
      const R old = next_e;
      if (i > l) {
        next_d = d[i - 1];
        next_e = e[i - 1];
      }
      const auto coupled = both(active, negligible < abs(old));
      const R g = select(coupled, c * old, R(0.0));
      const R f = c * p;
      const Givens<R> turn = givens(select(coupled, p, R(1.0)), select(coupled, old, R(0.0)));
      const R below = select(active, s * select(coupled, turn.r, p), last);
      c = turn.c;
      s = turn.s;
      p = fma(c, delta, -(s * g));
      last = old;
      e[i + 1] = below;
      d[i + 1] = fma(s, fma(c, g, s * delta), f) + mu;
      if (!vectors) continue;
      crew.turn(&a(0, i), &a(0, i + 1), n, [&](T& left, T& right) {
        const T before = left;
        left = fma(c, left, -s * right);
        right = fma(s, before, c * right);
      });
    }
    e[l] = select(active, s * p, last);
    d[l] = fma(c, p, mu);
  }

  HR_MATH void clear(Square<T> matrix) const {
    crew.each(0, n, [&](int j) {
      for (int i = 0; i < n; ++i) matrix(i, j) = number<T>(0);
    });
  }

  HR_MATH R sum_of_squares() const {
    R sum(0.0);
    crew.each(0, n, [&](int j) {
      for (int i = 0; i < n; ++i) sum = add_square(a(i, j), sum);
    });
    return sum;
  }

  /// The off-diagonal norm. `pending` becomes 1 if any pair needs a rotation.
  HR_MATH R measure(R& pending) {
    crew.each(0, n, [&](int j) { e[j] = sqrt(abs(real(a(j, j)))); });
    crew.sync();
    R sum(0.0);
    crew.each(0, n, [&](int q) {
      for (int p = 0; p < q; ++p) {
        sum = add_square(a(p, q), sum);
        pending = select(Rotation<T>::is_needed(e[p], e[q], modulus(a(p, q))), R(1.0), pending);
      }
    });
    pending = crew.largest(pending);
    crew.sync();
    return sqrt(R(2.0) * crew.sum(sum));
  }

  /// One sweep. `turned`, if present, holds the product of the rotations less the identity.
  template <class Mask>
  HR_MATH void rotate_all(Square<T> turned, Mask active) {
    const int players = n + n % 2;
    for (int round = 0; round < players - 1; ++round) {
      for (int k = 0; k < players / 2; ++k) {
        const Pair pair = pair_of(players, round, k);
        if (pair.q < n) rotate(pair.p, pair.q, turned, active);
      }
    }
  }

  template <class Mask>
  HR_MATH void rotate(int p, int q, Square<T> turned, Mask active) {
    const R pp = real(a(p, p));
    const R qq = real(a(q, q));
    const T pq = a(p, q);
    const R size = modulus(pq);
    const auto wanted = both(active, Rotation<T>::is_needed(sqrt(abs(pp)), sqrt(abs(qq)), size));
    if (!crew.any(wanted)) return;
    const Rotation<T> rotation(pp, qq, pq, size, wanted);
    crew.each(0, n, [&](int i) {
      if (i == p || i == q) return;
      rotation.apply(a(i, p), a(i, q));
      a(p, i) = conj(a(i, p));
      a(q, i) = conj(a(i, q));
    });
    if (turned.data != nullptr) crew.turn(&turned(0, p), &turned(0, q), n, [&](T& x, T& y) { rotation.apply(x, y); });
    a(p, p) = T(pp - rotation.shift);
    a(q, q) = T(qq + rotation.shift);
    a(p, q) = select(wanted, number<T>(0), pq);
    a(q, p) = conj(a(p, q));
    if (turned.data != nullptr) {
      turned(p, p) = turned(p, p) - T(rotation.kappa);
      turned(q, q) = turned(q, q) - T(rotation.kappa);
      turned(p, q) = turned(p, q) + rotation.s;
      turned(q, p) = turned(q, p) - conj(rotation.s);
    }
  }

  HR_MATH void finish(const Scale<R>& scale, R poison, bool vectors, Outcome<R>& outcome) {
    crew.each(0, n, [&](int j) {
      R rank(0.0);
      HR_UNROLL
      for (int i = 0; i < n; ++i) {
        rank = rank + (i < j ? select(d[j] < d[i], R(0.0), R(1.0)) : select(d[i] < d[j], R(1.0), R(0.0)));
      }
      e[j] = rank;
    });
    crew.sync();
    crew.each(0, n, [&](int j) {
      d[j] = scale.undo(d[j]) + poison;
      if (!vectors) return;
      fix_phase(&a(0, j), n);
      HR_UNROLL
      for (int i = 0; i < n; ++i) a(i, j) = a(i, j) + T(poison);
    });
    crew.sync();
    outcome.status = select(poison < R(1.0), outcome.status, R(static_cast<double>(EighStatus::not_finite)));
    outcome.residual = outcome.residual + poison;
  }
};
