#include "operators/space.h"

#include <numbers>
#include <numeric>

namespace hr::operators {

using std::numbers::ln2;

Freedom Freedom::of(const Inputs& inputs, KernelKind kernel) {
  const bool is_compact = kernel == KernelKind::wendland;
  return {true, true, is_compact && inputs.n_z > 1, is_compact && inputs.has_residual};
}

std::vector<double> Space::pack(double radius, double nugget, const Point& betas, double ratio) const {
  std::vector<double> point;
  if (free_.radius) point.push_back(radius);
  if (free_.nugget) point.push_back(nugget);
  point.insert(point.end(), betas.begin(), betas.begin() + betas_);
  if (free_.ratio) point.push_back(ratio);
  return point;
}

double Space::tanh_of_beta(const Parameters& parameters, int k) const {
  return (parameters.log_scales[k] - parameters.log_scales[betas_]) / ln2;
}

std::vector<double> Space::point_of(const Parameters& parameters) const {
  Point betas{};
  for (int k = 0; k < betas_; ++k) betas[k] = std::atanh(tanh_of_beta(parameters, k));
  return pack(std::log(parameters.radius), std::log(parameters.nugget - kLeastNugget), betas,
              std::log(parameters.residual_ratio));
}

Parameters Space::at(std::span<const double> point) const {
  Parameters parameters = base_;
  auto next = point.begin();
  if (free_.radius) parameters.radius = std::exp(*next++);
  if (free_.nugget) parameters.nugget = std::exp(*next++) + kLeastNugget;
  if (betas_ > 0) {
    Point& scales = parameters.log_scales = {};
    for (int k = 0; k < betas_; ++k) scales[k] = ln2 * std::tanh(*next++);
    const double mean = std::reduce(scales.begin(), scales.end()) / (betas_ + 1);
    for (int k = 0; k <= betas_; ++k) scales[k] -= mean;
  }
  if (free_.ratio) parameters.residual_ratio = std::exp(*next);
  return parameters;
}

std::vector<double> Space::gradient(const Parameters& parameters, const Slopes& slopes) const {
  const double mean = std::reduce(slopes.scales.begin(), slopes.scales.end()) / (betas_ + 1);
  Point betas{};
  for (int k = 0; k < betas_; ++k) {
    const double tanh = tanh_of_beta(parameters, k);
    betas[k] = std::abs(tanh) < 1 ? ln2 * (1 - tanh * tanh) * (slopes.scales[k] - mean) : std::nan("");
  }
  return pack(slopes.radius, slopes.nugget, betas, slopes.ratio);
}

std::vector<double> Space::corner(double side, double radius) const {
  return pack(std::log(radius), std::log(side < 0 ? 1e-12 : 0.1), {2 * side, 2 * side}, side * std::log(4.0));
}

}  // namespace hr::operators
