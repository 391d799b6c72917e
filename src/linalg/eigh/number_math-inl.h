// Real and complex numbers under one syntax. A real number R is a scalar or a `Pack`.

template <class R>
struct alignas(sizeof(R) <= 8 ? 2 * sizeof(R) : alignof(R)) Complex {
  R re, im;

  Complex() = default;
  HR_MATH explicit Complex(R real, R imaginary = R(0.0)) : re(real), im(imaginary) {}
};

template <class T>
struct Parts {
  using Real = T;
};
template <class R>
struct Parts<Complex<R>> {
  using Real = R;
};
template <class T>
using RealOf = typename Parts<T>::Real;
template <class T>
constexpr bool kIsComplex = !std::is_same_v<T, RealOf<T>>;

template <class R>
struct Format : Format<typename R::Lane> {};
template <>
struct Format<float> {
  static constexpr double kSpacing = 0x1p-23, kRootOfLeast = 0x1p-63, kLargest = std::numeric_limits<float>::max();
};
template <>
struct Format<double> {
  static constexpr double kSpacing = 0x1p-52, kRootOfLeast = 0x1p-511, kLargest = std::numeric_limits<double>::max();
};

template <class T>
HR_MATH T number(double value) {
  return T(RealOf<T>(value));
}

template <class T>
HR_MATH RealOf<T> real(T x) {
  if constexpr (kIsComplex<T>) {
    return x.re;
  } else {
    return x;
  }
}
template <class T>
HR_MATH RealOf<T> imag([[maybe_unused]] T x) {
  if constexpr (kIsComplex<T>) {
    return x.im;
  } else {
    return T(0.0);
  }
}
template <class T>
HR_MATH T conj(T x) {
  if constexpr (kIsComplex<T>) x.im = -x.im;
  return x;
}
/// |x|^2 + sum.
template <class T>
HR_MATH RealOf<T> add_square(T x, RealOf<T> sum) {
  if constexpr (kIsComplex<T>) sum = fma(x.im, x.im, sum);
  return fma(real(x), real(x), sum);
}
template <class T>
HR_MATH RealOf<T> square(T x) {
  return add_square(x, RealOf<T>(0.0));
}
template <class T>
HR_MATH RealOf<T> modulus(T x) {
  if constexpr (kIsComplex<T>) {
    return sqrt(square(x));
  } else {
    return abs(x);
  }
}
template <class T>
HR_MATH RealOf<T> larger_part(T x) {
  if constexpr (kIsComplex<T>) {
    return max(abs(x.re), abs(x.im));
  } else {
    return abs(x);
  }
}
/// `poison`, or NaN if x is not finite.
template <class T>
HR_MATH RealOf<T> add_poison(T x, RealOf<T> poison) {
  if constexpr (kIsComplex<T>) poison = fma(x.im, RealOf<T>(0.0), poison);
  return fma(real(x), RealOf<T>(0.0), poison);
}
/// |x| with the sign of `sign`, which counts as positive at either zero.
template <class R>
HR_MATH R signed_like(R x, R sign) {
  return select(sign < R(0.0), -x, x);
}

template <class R>
HR_MATH Complex<R> operator+(Complex<R> a, Complex<R> b) {
  return Complex<R>(a.re + b.re, a.im + b.im);
}
template <class R>
HR_MATH Complex<R> operator-(Complex<R> a, Complex<R> b) {
  return Complex<R>(a.re - b.re, a.im - b.im);
}
template <class R>
HR_MATH Complex<R> operator-(Complex<R> a) {
  return Complex<R>(-a.re, -a.im);
}
template <class R>
HR_MATH Complex<R> operator*(R a, Complex<R> b) {
  return Complex<R>(a * b.re, a * b.im);
}
template <class R>
HR_MATH Complex<R> operator*(Complex<R> a, Complex<R> b) {
  return Complex<R>(fma(a.re, b.re, -(a.im * b.im)), fma(a.re, b.im, a.im * b.re));
}
template <class R>
HR_MATH Complex<R> fma(R a, Complex<R> b, Complex<R> c) {
  return Complex<R>(fma(a, b.re, c.re), fma(a, b.im, c.im));
}
template <class R>
HR_MATH Complex<R> fma(Complex<R> a, Complex<R> b, Complex<R> c) {
  return Complex<R>(fma(a.re, b.re, fma(-a.im, b.im, c.re)), fma(a.re, b.im, fma(a.im, b.re, c.im)));
}
template <class Mask, class R>
HR_MATH Complex<R> select(Mask mask, Complex<R> yes, Complex<R> no) {
  return Complex<R>(select(mask, yes.re, no.re), select(mask, yes.im, no.im));
}

/// The power of two that brings `largest` into [1/2, 1). It takes two factors, as one would overflow for subnormals.
template <class R>
struct Scale {
  R first, second, first_back, second_back;

  Scale() = default;
  HR_MATH explicit Scale(R largest) {
    constexpr double kStep = 512 / Format<R>::kSpacing;
    const auto huge = R(0x1p70) < largest;
    first = select(huge, R(1 / kStep), R(kStep));
    first_back = select(huge, R(kStep), R(1 / kStep));
    second_back = select(R(0.0) < largest, R(2.0) * binade(largest * first), first);
    second = R(1.0) / second_back;
  }

  template <class T>
  HR_MATH T apply(T x) const {
    return second * (first * x);
  }
  template <class T>
  HR_MATH T undo(T x) const {
    return first_back * (second_back * x);
  }
};
