// A function of one matrix's eigenvalues, and its divided differences, in float64.
#pragma once

#include "linalg/eigh/engine.h"
#include "linalg/eigh/scalars.h"

namespace hr::linalg::spectral {

/// Rounding splits a repeated eigenvalue by up to this share of the largest.
inline double noise_of(Index order, double spacing) { return 8 * std::sqrt(static_cast<double>(order)) * spacing; }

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
  HR_PORTABLE double slope(double v, double w, double f_v, double f_w) const {
    if (is_flat(v) && is_flat(w)) return is_cut(v) == is_cut(w) ? 0 : (f_v - f_w) / (v - w);
    if (is_flat(v) || is_flat(w)) return (f_v - f_w) / (v - w);
    // y is the one against which the other is measured.
    const bool swap = f_.kind == Kind::exp ? v > w : abs(argument(v)) > abs(argument(w));
    const double y = argument(swap ? v : w);
    const double f_y = swap ? f_v : f_w;
    const double step = argument(swap ? w : v) - y;
    if (f_.kind == Kind::exp) return step == 0 ? f_y : f_y * (std::expm1(step) / step);
    if (step == 0) {
      if (f_.kind == Kind::log) return 1 / y;
      return f_.exponent == 0 ? 0 : f_.exponent * std::pow(y, f_.exponent - 1);
    }
    if (step / y <= -0.5) return ((swap ? f_w : f_v) - f_y) / step;
    const double ratio = std::log1p(step / y);
    return f_.kind == Kind::log ? ratio / step : f_y * (std::expm1(f_.exponent * ratio) / step);
  }

 private:
  using Kind = Mapping::Kind;

  HR_PORTABLE bool is_integer() const { return f_.exponent == std::floor(f_.exponent); }
  HR_PORTABLE bool is_cut(double w) const { return f_.rcond >= 0 && w <= f_.rcond * greatest_; }
  /// Where the function does not follow w.
  HR_PORTABLE bool is_flat(double w) const { return is_cut(w) || (f_.kind == Kind::clipped_root && w < 0); }

  HR_PORTABLE double argument(double w) const {
    if (f_.kind == Kind::clipped_root) return max(w, 0.0) + f_.eps;
    if (f_.kind == Kind::shifted_root) return (is_shifted() ? w - least_ : w) + f_.eps;
    return f_.kind == Kind::power && f_.exponent > 0 && !is_integer() && w < 0 && w >= -noise_ ? 0 : w;
  }

  Mapping f_;
  double least_, greatest_, noise_;
};

}  // namespace hr::linalg::spectral
