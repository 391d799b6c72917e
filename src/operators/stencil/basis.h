// The functions that a stencil interpolates with. None has any divergence.
#pragma once

#include "operators/stencil/jobs.h"

namespace hr::operators::stencil {

/// Phi(v) = a I + b v v', and the derivatives of a and b in r = |v|, over r.
struct Radial {
  double a = 0;
  double b = 0;
  double a_slope = 0;
  double b_slope = 0;

  HR_PORTABLE double entry(const double* v, int i, int j) const { return (i == j ? a : 0) + b * v[i] * v[j]; }
  HR_PORTABLE double derivative(const double* v, int i, int j, int k) const {
    return v[k] * ((i == j ? a_slope : 0) + b_slope * v[i] * v[j]) + b * ((i == k ? v[j] : 0) + (j == k ? v[i] : 0));
  }
};

/// (grad grad' - Laplacian) of r^q, with the sign that makes it conditionally positive definite.
HR_PORTABLE Radial polyharmonic(double r, int dims, int degree) {
  if (r == 0) return {};
  const int q = degree < 5 ? 3 : degree < 7 ? 5 : 7;
  const double inverse = 1 / r;
  const double power = q == 3 ? inverse : q == 5 ? -r : r * r * r;
  const double a_over_square = -q * (q + dims - 3) * power;
  const double b = q * (q - 2) * power;
  return {a_over_square * r * r, b, (q - 2) * a_over_square, (q - 4) * b * inverse * inverse};
}

/// The same of five Matern functions, an octave apart, whose energies fall as in Kolmogorov's spectrum.
HR_PORTABLE Radial multiscale(double r, int dims) {
  constexpr int kScales = 5;
  constexpr double kFall = 0.15749013123685915;  // 2^(-8/3).
  Radial sum;
  double norm = 0;
  double weight = 1;
  double e = 1.0 / 8;
  double fade = exp(-e * r);
  for (int j = 0; j < kScales; ++j, weight *= kFall, e *= 2, fade *= fade) {
    const double t = e * r;
    const double share = weight * e * e * fade;
    norm += (dims - 1) * weight * e * e;
    sum.a += share * ((dims - 1) * (1 + t) - t * t);
    sum.b += share * e * e;
    sum.a_slope += share * e * e * (t - dims - 1);
    sum.b_slope -= share * e * e * e;
  }
  return {sum.a / norm, sum.b / norm, sum.a_slope / norm, r > 0 ? sum.b_slope / (norm * r) : 0};
}

/// A component of a polynomial, or its derivative along the axis `along`. `powers` has a row of `pitch` for each axis.
HR_PORTABLE double evaluate(const Polynomial& polynomial, int dims, const double* powers, int pitch, int component,
                            int along = -1) {
  const int last = dims - 1;
  const bool cancels = component != polynomial.axis;
  if (cancels && (component != last || polynomial.powers[polynomial.axis] == 0)) return 0;
  double value = cancels ? -polynomial.powers[polynomial.axis] / (polynomial.powers[last] + 1.0) : 1;
  for (int k = 0; k < dims; ++k) {
    const int power = polynomial.powers[k] + (cancels ? (k == last) - (k == polynomial.axis) : 0);
    value *= k != along ? powers[k * pitch + power] : power > 0 ? power * powers[k * pitch + power - 1] : 0;
  }
  return value;
}

}  // namespace hr::operators::stencil
