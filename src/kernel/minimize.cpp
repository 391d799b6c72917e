#include "kernel/minimize.h"

#include <LBFGSB.h>

#include <cmath>
#include <optional>

#include "headrace/error.h"

namespace hr::kernel {
namespace {

using Vector = Eigen::VectorXd;
constexpr double kLeastGain = 1e-4;

Vector vector_of(const std::vector<double>& values) { return Vector::Map(values.data(), std::ssize(values)); }

/// The function as the solver calls it. It remembers the best point, whatever becomes of the search.
class Tracked {
 public:
  explicit Tracked(const Differentiable& function) : function_(function) {}

  double operator()(const Vector& point, Vector& gradient) {
    if (first_ && point == best_point) {
      gradient = best_gradient;
      return lowest;
    }
    const auto size = static_cast<std::size_t>(point.size());
    double value = 0;
    evaluating = true;
    try {
      value = function_({point.data(), size}, {gradient.data(), size});
    } catch (const NumericalError&) {
      if (!first_) throw;
      value = *first_ + 1;
      gradient = point - best_point;
    }
    evaluating = false;
    ++evaluations;
    first_ = first_.value_or(value);
    value -= *first_;  // The solver's test of progress is absolute only for values near zero.
    if (value < lowest) std::tie(lowest, best_point, best_gradient) = std::tuple(value, point, gradient);
    return value;
  }

  double lowest = HUGE_VAL;
  Vector best_point, best_gradient;
  Index evaluations = 0;
  bool evaluating = false;

 private:
  const Differentiable& function_;
  std::optional<double> first_;
};

/// Ever shorter steps straight downhill, until one gains or none could. True if one did.
bool descend(Tracked& function, const Vector& lower, const Vector& upper) {
  const double before = function.lowest;
  const Vector from = function.best_point;
  const Vector slope = function.best_gradient;
  Vector gradient(from.size());
  for (int quarterings = 0; function.lowest > before - kLeastGain; ++quarterings) {
    const Vector point = (from - std::pow(0.25, quarterings) * slope.normalized()).cwiseMax(lower).cwiseMin(upper);
    if (!(slope.dot(from - point) > kLeastGain)) return false;
    function(point, gradient);
  }
  return true;
}

}  // namespace

Minimum minimize(const Differentiable& function, const std::vector<double>& start, const std::vector<double>& lower,
                 const std::vector<double>& upper, Index max_iter) {
  LBFGSpp::LBFGSBParam<double> settings;
  settings.epsilon = kLeastGain / 10;
  settings.epsilon_rel = 0;
  settings.past = 3;
  settings.delta = kLeastGain;
  settings.max_linesearch = 8;
  Tracked tracked(function);
  Minimum result;
  for (Vector point = vector_of(start); !result.converged && result.n_iter < max_iter; point = tracked.best_point) {
    const Index evaluations = tracked.evaluations;
    settings.max_iterations = static_cast<int>(std::min<Index>(max_iter - result.n_iter, 1 << 30));
    try {
      double value = 0;
      const int steps =
          LBFGSpp::LBFGSBSolver<double>(settings).minimize(tracked, point, value, vector_of(lower), vector_of(upper));
      result.n_iter += steps;
      if (steps >= settings.max_iterations) break;
    } catch (const std::exception&) {
      if (tracked.evaluating || tracked.evaluations == 0) throw;
      // A line search failed, and took the count of the steps with it.
      result.n_iter += std::max<Index>(1, tracked.evaluations - evaluations - settings.max_linesearch);
    }
    // The solver also stops where its line search is at a loss, so a plain descent has the last word.
    result.converged = !descend(tracked, vector_of(lower), vector_of(upper));
  }
  result.n_iter = std::min(result.n_iter, max_iter);
  result.point.assign(tracked.best_point.begin(), tracked.best_point.end());
  return result;
}

}  // namespace hr::kernel
