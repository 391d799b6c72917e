// The unitary transformations, and the rule for a vector's phase. The matrix is scaled: its largest entry is near 1.

/// H = I - tau y y', with H' x = beta e. y's head is 1, and the rest is `scale` times x's.
template <class T>
struct Reflector {
  using R = RealOf<T>;
  R beta;
  T tau, scale;

  /// `alpha` is the head of x, and `sigma` the sum of squares of the rest.
  HR_MATH Reflector(T alpha, R sigma) {
    constexpr double kSquare = Format<R>::kSpacing * Format<R>::kSpacing;
    // Any smaller, and the squares may have underflowed, which would leave H far from unitary.
    const auto needed = R(kSquare * kSquare) < (kIsComplex<T> ? fma(imag(alpha), imag(alpha), sigma) : sigma);
    const R norm = signed_like(root(select(needed, add_square(alpha, sigma), R(1.0))), real(alpha));
    const T gap = alpha + T(norm);
    beta = select(needed, -norm, real(alpha));
    if constexpr (kIsComplex<T>) {
      tau = T(quotient(gap.re, norm), quotient(gap.im, norm));
      scale = T(quotient(gap.re, square(gap)), quotient(-gap.im, square(gap)));
    } else {
      tau = quotient(gap, norm);
      scale = quotient(R(1.0), gap);
    }
    tau = select(needed, tau, number<T>(0));
    scale = select(needed, scale, number<T>(0));
  }
};

/// The Jacobi rotation that clears b_pq. It is kept as its difference from the identity, so that the many slight
/// rotations near the end cost no orthogonality.
template <class T>
struct Rotation {
  using R = RealOf<T>;
  T s;
  R kappa;  ///< 1 - cosine.
  R shift;  ///< What moves from b_pp to b_qq.

  /// Pairs are judged against their own diagonal, which gives graded matrices small relative errors.
  static HR_MATH auto is_needed(R root_pp, R root_qq, R size) {
    return max(R(Format<R>::kSpacing / 2) * root_pp * root_qq, R(Format<R>::kRootOfLeast)) < size;
  }

  Rotation() = default;
  /// The identity wherever `wanted` is false. `size` is |pq|.
  template <class Mask>
  HR_MATH Rotation(R pp, R qq, T pq, R size, Mask wanted) {
    const R g = select(wanted, size, R(1.0));
    const R h = R(0.5) * (qq - pp);
    const R t = select(wanted, signed_like(quotient(g, abs(h) + root(fma(h, h, g * g))), h), R(0.0));
    const R secant = root(fma(t, t, R(1.0)));
    const R sine = quotient(t, secant);
    if constexpr (kIsComplex<T>) {
      s = quotient(sine, g) * pq;
    } else {
      s = signed_like(sine, pq);
    }
    kappa = quotient(sine * t, secant + R(1.0));
    shift = t * g;
  }

  /// To entries p and q of a row, from the right.
  HR_MATH void apply(T& p, T& q) const {
    const T old = p;
    p = p - fma(conj(s), q, kappa * p);
    q = q + fma(s, old, -kappa * q);
  }
  /// The same for a matrix that is kept less the identity, where the row may be number p or q.
  HR_MATH void apply_less_identity(T& p, T& q, bool is_row_p, bool is_row_q) const {
    apply(p, q);
    p = p - (is_row_p ? T(kappa) : is_row_q ? conj(s) : number<T>(0));
    q = q + (is_row_p ? s : is_row_q ? T(-kappa) : number<T>(0));
  }
  /// To entries p and q of a column, from the left.
  HR_MATH void apply_adjoint(T& p, T& q) const {
    const T old = p;
    p = p - fma(s, q, kappa * p);
    q = q + fma(conj(s), old, -kappa * q);
  }
};

struct Pair {
  int p, q;
};

/// Of a tournament among an even number of players, in which round r has the disjoint pairs k = 0 .. players / 2 - 1.
HR_MATH Pair pair_of(int players, int round, int k) {
  const int ring = players - 1;
  const int ahead = round + k >= ring ? round + k - ring : round + k;
  const int behind = k == 0 ? ring : round - k < 0 ? round - k + ring : round - k;
  return ahead < behind ? Pair{ahead, behind} : Pair{behind, ahead};
}

/// The pivot's new modulus: its own, or a little more if turning the column has rounded another entry up to it.
template <class R>
HR_MATH R pivot_above(R modulus, R largest_other_square) {
  return max(modulus, R(1 + 2 * Format<R>::kSpacing) * sqrt(largest_other_square));
}

/// Turns a vector so that its first entry of largest modulus is real and positive, and clears the signs of zeros.
template <class T>
HR_MATH void fix_phase(T* x, int n) {
  using R = RealOf<T>;
  T pivot = x[0];
  R place(0.0);
  HR_UNROLL
  for (int i = 1; i < n; ++i) {
    const auto larger = kIsComplex<T> ? square(pivot) < square(x[i]) : modulus(pivot) < modulus(x[i]);
    pivot = select(larger, x[i], pivot);
    place = select(larger, R(static_cast<double>(i)), place);
  }
  if constexpr (kIsComplex<T>) {
    const R size = modulus(pivot);
    const T turn(pivot.re / size, -pivot.im / size);
    const auto is_pivot = [&](int i) { return abs(place - R(static_cast<double>(i))) < R(0.5); };
    R others(0.0);
    HR_UNROLL
    for (int i = 0; i < n; ++i) {
      x[i] = select(is_pivot(i), number<T>(0), fma(turn, x[i], number<T>(0)));
      others = max(others, square(x[i]));
    }
    const T top(pivot_above(size, others));
    HR_UNROLL
    for (int i = 0; i < n; ++i) x[i] = select(is_pivot(i), top, x[i]);
  } else {
    const R turn = signed_like(R(1.0), pivot);
    HR_UNROLL
    for (int i = 0; i < n; ++i) x[i] = fma(turn, x[i], R(0.0));
  }
}
