#include <Eigen/LU>
#include <numbers>

#include "period/layout.h"

namespace hr::period {
namespace {

using Real = long double;
constexpr Real kPi = std::numbers::pi_v<Real>;

/// Of the kernel over `cells`, at so many cycles a cell. With x = sin(angle) the integrand is smooth and all but
/// periodic, which suits the midpoint rule.
Real kernel_transform(int cells, Real frequency) {
  constexpr int kNodes = 128;
  Real sum = 0;
  for (int node = 0; node < kNodes; ++node) {
    const Real angle = (node + 0.5L) / kNodes * kPi / 2;
    sum += std::exp(kSpreadShape * cells * (std::cos(angle) - 1)) *
           std::cos(kPi * frequency * cells * std::sin(angle)) * std::cos(angle);
  }
  return sum * cells * kPi / (2 * kNodes);
}

template <class R>
Taper<R> interpolate() {
  constexpr int kTerms = Taper<R>::kTerms;
  Eigen::Matrix<Real, Eigen::Dynamic, Eigen::Dynamic> powers(kTerms, kTerms);
  Eigen::Matrix<Real, Eigen::Dynamic, 1> values(kTerms);
  for (int node = 0; node < kTerms; ++node) {
    const Real u = std::cos((node + 0.5L) / kTerms * kPi);
    for (int i = 0; i < kTerms; ++i) powers(node, i) = std::pow(u, i);
    values(node) = 1 / kernel_transform(kSpreadCells<R>, std::sqrt((u + 1) / 2) / 4);
  }
  values = powers.partialPivLu().solve(values).eval();
  Taper<R> taper{};
  for (int i = 0; i < kTerms; ++i) taper.coefficients[i] = static_cast<R>(values(i));
  return taper;
}

}  // namespace

template <class R>
const Taper<R>& Taper<R>::get() {
  static const Taper taper = interpolate<R>();
  return taper;
}

template struct Taper<float>;
template struct Taper<double>;

}  // namespace hr::period
