#include "kernel/minimize.h"

#include <LBFGSB.h>

#include <cmath>
#include <optional>

#include "headrace/error.h"

namespace hr::kernel {

Minimum minimize(const std::function<double(std::span<const double>, std::span<double>)>& function,
                 const std::vector<double>& start, const std::vector<double>& lower, const std::vector<double>& upper,
                 Index max_iter) {
  using Vector = Eigen::VectorXd;
  const auto vector = [](const std::vector<double>& values) {
    return Vector(Vector::Map(values.data(), std::ssize(values)));
  };
  Minimum best{start};
  std::optional<double> first;
  double lowest = HUGE_VAL;
  Index evaluations = 0;
  bool evaluating = false;
  auto tracked = [&](const Vector& point, Vector& gradient) {
    double value = 0;
    evaluating = true;
    try {
      value = function({point.data(), start.size()}, {gradient.data(), start.size()});
    } catch (const NumericalError&) {
      if (!first) throw;
      value = *first + 1;
      gradient = point - vector(best.point);
    }
    evaluating = false;
    ++evaluations;
    first = first.value_or(value);
    if (value < lowest) {
      lowest = value;
      best.point.assign(point.begin(), point.end());
    }
    return value - *first;  // The solver's test of progress is absolute only for values near zero.
  };

  LBFGSpp::LBFGSBParam<double> settings;
  settings.epsilon = 1e-5;
  settings.epsilon_rel = 0;
  settings.past = 3;
  settings.delta = 1e-4;
  settings.max_linesearch = 12;
  settings.max_iterations = static_cast<int>(std::min<Index>(max_iter, 1 << 30));
  Vector point = vector(start);
  double value = 0;
  try {
    best.n_iter = LBFGSpp::LBFGSBSolver<double>(settings).minimize(tracked, point, value, vector(lower), vector(upper));
    best.converged = best.n_iter < max_iter;
  } catch (const std::exception&) {
    if (evaluating || !first) throw;
    // The line search found no better point, which is how rounding ends a search.
    best.n_iter = std::min(evaluations, max_iter);
    best.converged = true;
  }
  return best;
}

}  // namespace hr::kernel
