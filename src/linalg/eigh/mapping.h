// A function of one matrix's eigenvalues, and its divided differences, in float64.
#pragma once

#include "linalg/eigh/engine.h"
#include "linalg/eigh/scalars.h"

namespace hr::linalg::spectral {

/// Rounding splits a repeated eigenvalue by up to this share of the largest.
inline double noise_of(Index order, double spacing) { return 8 * std::sqrt(static_cast<double>(order)) * spacing; }

/// The number `root`^2 `rest`, which may lie beyond float64's range where its product with a gradient does not.
struct Slope {
  double root, rest;

  template <class T>
  HR_PORTABLE T times(T x) const {
    if constexpr (kIsComplex<T>) {
      return T(times(x.re), times(x.im));
    } else {
      return static_cast<T>(x * root * root * rest);
    }
  }
};

class Mapped {
 public:
  /// `noise` is the share of the largest modulus that rounding may have added to a value.
  HR_PORTABLE Mapped(const Mapping& f, double least, double greatest, double noise)
      : f_(f), least_(least), greatest_(greatest), noise_(noise * max(abs(least), abs(greatest))) {}

  HR_PORTABLE bool is_shifted() const { return f_.kind == Kind::shifted_root && least_ < 0; }

  HR_PORTABLE bool is_in_domain(double w) const {
    const double x = argument(w);
    if (f_.kind == Kind::exp || is_cut(w)) return true;
    if (f_.kind != Kind::power) return x > 0;
    if (is_integer()) return f_.exponent >= 0 || x != 0;
    return f_.exponent > 0 ? x >= 0 : x > 0;
  }

  HR_PORTABLE double operator()(double w) const {
    if (f_.kind == Kind::exp) return std::exp(w);
    if (f_.kind == Kind::log) return std::log(w);
    return is_cut(w) ? 0 : std::pow(argument(w), f_.exponent);
  }

  /// (f(v) - f(w)) / (v - w), or the derivative. `f_v` and `f_w` are the function's values.
  HR_PORTABLE Slope slope(double v, double w, double f_v, double f_w) const {
    if (is_flat(v) || is_flat(w)) {
      if (f_v == f_w) return {0, 0};
      return {sqrt(abs(f_v - f_w)) / sqrt(abs(v - w)), (f_v < f_w) == (v < w) ? 1.0 : -1.0};
    }
    if (f_.kind == Kind::exp) {
      const double step = -abs(v - w);
      return {std::exp(max(v, w) / 2), step == 0 ? 1 : std::expm1(step) / step};
    }
    const bool swap = abs(argument(v)) > abs(argument(w));
    return slope_of_arguments(argument(swap ? w : v), argument(swap ? v : w));
  }

 private:
  using Kind = Mapping::Kind;

  HR_PORTABLE bool is_integer() const { return f_.exponent == std::floor(f_.exponent); }
  HR_PORTABLE bool is_cut(double w) const { return f_.rcond >= 0 && w <= f_.rcond * greatest_; }
  /// Where the function does not follow w.
  HR_PORTABLE bool is_flat(double w) const { return is_cut(w) || (f_.kind == Kind::clipped_root && w < 0); }

  /// Of a power or the logarithm, for |x| <= |y|. With t = x / y, that is (1 - t^|a|) / (1 - t) times the larger of
  /// the two powers, over y.
  HR_PORTABLE Slope slope_of_arguments(double x, double y) const {
    const double a = f_.exponent;
    // A root's slope is infinite here. It counts as zero, so that the gradient along the matrix's range survives.
    if (y == 0) return {1, a == 1 ? 1.0 : 0.0};
    const double t = x / y;
    const bool is_near = t > 0.5;
    const double lack = is_near ? (y - x) / y : 1 - t;
    const double log_t = is_near                                       ? std::log1p(-lack)
                         : abs(t) < std::numeric_limits<double>::min() ? std::log(abs(x)) - std::log(abs(y))
                                                                       : std::log(abs(t));
    if (f_.kind == Kind::log) return {1 / sqrt(y), lack == 0 ? 1 : -log_t / lack};
    if (a == 0) return {0, 0};
    const bool is_odd = std::fmod(a, 2) != 0;
    const double fall = std::expm1(abs(a) * log_t);
    const double rest = lack == 0 ? abs(a) : (t < 0 && is_odd ? 2 + fall : -fall) / lack;
    const double base = a > 0 ? y : x;
    const bool is_negative = ((base < 0 && is_odd) != (y < 0)) != (a < 0);
    return {std::pow(abs(base), (a - 1) / 2) * (sqrt(abs(base)) / sqrt(abs(y))), is_negative ? -rest : rest};
  }

  HR_PORTABLE double argument(double w) const {
    if (f_.kind == Kind::clipped_root) return max(w, 0.0) + f_.eps;
    if (f_.kind == Kind::shifted_root) return (is_shifted() ? w - least_ : w) + f_.eps;
    return f_.kind == Kind::power && f_.exponent > 0 && !is_integer() && w < 0 && w >= -noise_ ? 0 : w;
  }

  Mapping f_;
  double least_, greatest_, noise_;
};

}  // namespace hr::linalg::spectral
