// A kernel as the hot loops see it: a function of one number, the score of a pair.
//
// Distance kernels: points become z = (x - origin) scale, and the score is -|z - z'|^2 / 2. The scale holds sigma
// and the family's constants, so that the profile starts with a bare power of two.
// Dot-product kernels: the score is <x, x'>.
#pragma once

#include <cmath>
#include <numbers>

#include "headrace/kernel.h"
#include "runtime/portable.h"

namespace hr::kernel {

struct Profile {
  Family family = Family::gaussian;
  double gamma = 1;
  double beta = 0;
  double degree = 1;
  int whole_degree = 1;  ///< Zero if `degree` is not a small integer.
  double largest = 0;    ///< Of the data's type. A larger value counts as overflow, even if it was computed in float64.
};

/// Below this every distance profile is zero. Rows further out are moved here, where no square overflows.
inline constexpr double kLowestScore = -1e30;

/// Through norms and a dot product, r^2 has an error of eps |z|^2, which the Laplacian's root magnifies near zero.
/// So it takes differences for pairs whose r^2 is under this share of |z|^2.
template <class T>
inline constexpr T kCloseShare = sizeof(T) == 4 ? T(1) / 64 : T(1) / 1024;

/// One feature's share of a score.
HR_PORTABLE double score_term(bool distance, double x, double z, double scale) {
  const double step = (x - z) * scale;
  return distance ? -0.5 * step * step : x * z;
}

/// The score of x[i, :] and z[j, :], by differences in float64.
HR_PORTABLE double exact_score(bool distance, const Grid& x, Index i, const Grid& z, Index j, const Grid& scale,
                               Index features) {
  double sum = 0;
  for (Index f = 0; f < features; ++f) sum += score_term(distance, x(i, f), z(j, f), scale(0, f));
  return distance && sum < kLowestScore ? kLowestScore : sum;
}

/// What moves points to z; each is one row of float64 on the device, and the scale may be a single number.
struct Axes {
  Grid origin;
  Grid scale;

  HR_PORTABLE double operator()(const Grid& x, Index i, Index f) const {
    return (x(i, f) - origin(0, f)) * scale(0, f);
  }
};

}  // namespace hr::kernel
