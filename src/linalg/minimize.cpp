#include "linalg/minimize.h"

#include <LBFGSB.h>

#include <cmath>
#include <optional>

#include "headrace/error.h"

namespace hr::linalg {
namespace {

using Vector = Eigen::VectorXd;

Vector vector_of(const std::vector<double>& values) { return Vector::Map(values.data(), std::ssize(values)); }

/// No step along the direction gains anything, which is how rounding ends a search.
struct NoGain : std::exception {};

/// The function as the solver calls it. It remembers the best point, whatever becomes of the search.
class Tracked {
 public:
  Tracked(const Differentiable& function, Minimum& best) : function_(function), best_(best) {}

  double operator()(const Vector& point, Vector& gradient) {
    const auto size = static_cast<std::size_t>(point.size());
    double value = HUGE_VAL;
    try {
      value = function_({point.data(), size}, {gradient.data(), size});
    } catch (const NumericalError&) {
      if (!first_) throw;
    }
    first_ = first_.value_or(value);
    if (value < lowest_) {
      lowest_ = value;
      best_.point.assign(point.begin(), point.end());
    }
    return value - *first_;  // The solver's test of progress is absolute only for values near zero.
  }

  void count_step() { ++best_.n_iter; }

 private:
  const Differentiable& function_;
  Minimum& best_;
  std::optional<double> first_;
  double lowest_ = HUGE_VAL;
};

/// Finds a step that meets the weak Wolfe conditions. The search of LBFGS++ 0.1, which Debian 12 has, cannot lengthen
/// a step on a plateau.
template <class Scalar>
struct WolfeSearch {
  // NOLINTBEGIN(readability-identifier-naming): the solver's name, with the arguments of its older and newer versions
  static void LineSearch(Tracked& function, double& value, Vector& point, Vector& gradient, double& step,
                         double longest, const Vector& direction, const Vector& from,
                         const LBFGSpp::LBFGSBParam<Scalar>& settings) {
    constexpr double kGrowth = 4;
    const double start = value;
    const double slope = gradient.dot(direction);
    double low = 0;
    double high = HUGE_VAL;
    for (int trial = 0; trial < settings.max_linesearch && slope < 0 && step > 0; ++trial) {
      point = from + step * direction;
      value = function(point, gradient);
      const bool gains = value <= start + settings.ftol * step * slope;
      const bool will_do = step >= longest || trial + 1 == settings.max_linesearch;
      if (gains && (will_do || gradient.dot(direction) >= settings.wolfe * slope)) {
        function.count_step();
        return;
      }
      (gains ? low : high) = step;
      step = std::isinf(high) ? std::min(kGrowth * step, longest) : low + (high - low) / (low > 0 ? 2 : kGrowth);
    }
    throw NoGain();
  }

  static void LineSearch(Tracked& function, const LBFGSpp::LBFGSBParam<Scalar>& settings, const Vector& from,
                         const Vector& direction, double longest, double& step, double& value, Vector& gradient,
                         double& slope, Vector& point) {
    LineSearch(function, value, point, gradient, step, longest, direction, from, settings);
    slope = gradient.dot(direction);
  }
  // NOLINTEND(readability-identifier-naming)
};

}  // namespace

Minimum minimize(const Differentiable& function, const std::vector<double>& start, const std::vector<double>& lower,
                 const std::vector<double>& upper, Index max_iter) {
  LBFGSpp::LBFGSBParam<double> settings;
  settings.epsilon = 1e-5;
  settings.epsilon_rel = 0;
  settings.past = 3;
  settings.delta = 1e-4;
  settings.max_linesearch = 12;
  settings.max_iterations = static_cast<int>(std::min<Index>(max_iter, 1 << 30));
  Minimum best{start};
  Tracked tracked(function, best);
  Vector point = vector_of(start);
  double value = 0;
  try {
    LBFGSpp::LBFGSBSolver<double, WolfeSearch>(settings).minimize(tracked, point, value, vector_of(lower),
                                                                  vector_of(upper));
  } catch (const NoGain&) {  // NOLINT(bugprone-empty-catch): the best point stands
  }
  best.converged = best.n_iter < max_iter;
  return best;
}

}  // namespace hr::linalg
