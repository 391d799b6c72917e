#include "linalg/conjugate_gradient.h"

#include <cmath>

namespace hr::linalg {

ConjugateGradient::ConjugateGradient(Dense& dense, const ArrayView& x, Operator product, Operator precondition,
                                     Agreement agree)
    : dense_(dense),
      x_(x),
      product_(std::move(product)),
      precondition_(std::move(precondition)),
      agree_(std::move(agree)) {
  for (Array* vectors : {&g_, &z_, &p_, &q_}) *vectors = dense.device().allocate(x.shape);
}

std::vector<double> ConjugateGradient::dots(const ArrayView& a, const ArrayView& b) const {
  std::vector<double> sums = dense_.column_dots(a, b);
  if (agree_) agree_(sums);
  return sums;
}

void ConjugateGradient::set_reference(const ArrayView& b, std::span<const double> bounds) {
  precondition_(b, z_);
  reference_ = dots(b, z_);
  constexpr double kUsualExcess = 10;  // Of a fair preconditioner, which keeps its own reference.
  for (std::size_t j = 0; j < bounds.size(); ++j) reference_[j] = std::min(reference_[j], kUsualExcess * bounds[j]);
}

void ConjugateGradient::restart(const std::function<void(const ArrayView&)>& compute) {
  compute(g_);
  precondition_(g_, p_);
  energy_ = dots(g_, p_);
}

bool ConjugateGradient::step(double target) {
  Executor& device = dense_.device();
  product_(p_, q_);
  const std::vector<double> curvature = dots(p_, q_);
  std::vector<bool> active(curvature.size());
  for (std::size_t j = 0; j < active.size(); ++j) {
    active[j] = !(residual_of(j) <= target);
    if (active[j] && !(curvature[j] > 0)) return false;
  }
  // A finished column gets zeros, which freeze it.
  const auto over_curvature = [&](std::vector<double> sums, double sign) {
    for (std::size_t j = 0; j < sums.size(); ++j) sums[j] = active[j] ? sign * sums[j] / curvature[j] : 0;
    return device.row(sums);
  };

  const std::vector<double> slope = dots(p_, g_);
  device.assign(x_, multiply_add(over_curvature(slope, 1), p_, x_));
  device.assign(g_, multiply_add(over_curvature(slope, -1), q_, g_));
  precondition_(g_, z_);
  energy_ = dots(g_, z_);
  // Conjugate to the last direction explicitly: unlike the ratio of energies, this tolerates rounding in H and P.
  device.assign(p_, multiply_add(over_curvature(dots(z_, q_), -1), p_, z_));
  return true;
}

double ConjugateGradient::residual_of(std::size_t column) const {
  return energy_[column] == 0 ? 0 : std::sqrt(std::abs(energy_[column] / reference_[column]));
}

double ConjugateGradient::residual() const {
  double largest = 0;
  for (std::size_t j = 0; j < energy_.size(); ++j) {
    if (std::isnan(residual_of(j))) return residual_of(j);
    largest = std::max(largest, residual_of(j));
  }
  return largest;
}

}  // namespace hr::linalg
