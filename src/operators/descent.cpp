#include "operators/descent.h"

#include <algorithm>

#include "linalg/minimize.h"

namespace hr::operators {
namespace {

using Vector = std::vector<double>;

class Descent {
 public:
  Descent(const Space& space, const Parameters& from, Radii radii, int evaluations, const Figure& figure)
      : space_(space),
        figure_(figure),
        lower_(space.corner(-1, radii.least)),
        upper_(space.corner(1, radii.most)),
        best_point_(space.point_of(from)),
        left_(evaluations) {
    clip(best_point_);
  }

  const std::optional<Parameters>& best() const { return best_; }

  /// As the paper has it. After a failure it goes back to the best point, at half the rate.
  void run_adam() {
    constexpr double kFirstDecay = 0.9;
    constexpr double kSecondDecay = 0.999;
    double rate = 0.03;
    Vector point = best_point_;
    Vector first(point.size());
    Vector second(point.size());
    for (int step = 1; left_ > 0; ++step) {
      Vector gradient(point.size());
      if (!evaluate(point, gradient)) {
        if (!best_) return;
        point = best_point_;
        rate /= 2;
        continue;
      }
      for (std::size_t k = 0; k < point.size(); ++k) {
        first[k] = kFirstDecay * first[k] + (1 - kFirstDecay) * gradient[k];
        second[k] = kSecondDecay * second[k] + (1 - kSecondDecay) * gradient[k] * gradient[k];
        point[k] -= rate * first[k] / (1 - std::pow(kFirstDecay, step)) /
                    (std::sqrt(second[k] / (1 - std::pow(kSecondDecay, step))) + 1e-8);
      }
      clip(point);
    }
  }

  void run_lbfgs() {
    struct Spent : std::exception {};
    const auto function = [&](std::span<const double> point, std::span<double> gradient) {
      if (left_ == 0 || promises_little(point)) throw Spent();
      const std::optional<double> value = evaluate(point, gradient);
      if (!value && !best_) throw Spent();
      return value.value_or(HUGE_VAL);
    };
    try {
      linalg::minimize(function, Vector(best_point_), lower_, upper_, left_);
    } catch (const Spent&) {  // NOLINT(bugprone-empty-catch): the best point stands
    }
  }

 private:
  /// Whether a step from the best point is short, and gains under 0.05% by the slopes there. Figures are logarithms.
  bool promises_little(std::span<const double> point) const {
    constexpr double kShort = 0.75;  // The first step has a length of one.
    constexpr double kLittle = 5e-4;
    if (point.size() > 2) return false;  // A shape has long valleys, in which the steps are short at first.
    double square = 0;
    double gain = 0;
    for (std::size_t k = 0; k < best_gradient_.size(); ++k) {
      const double step = point[k] - best_point_[k];
      square += step * step;
      gain += std::abs(step * best_gradient_[k]);
    }
    return best_ && square < kShort * kShort && gain < kLittle;
  }

  void clip(Vector& point) const {
    for (std::size_t k = 0; k < point.size(); ++k) point[k] = std::clamp(point[k], lower_[k], upper_[k]);
  }

  std::optional<double> evaluate(std::span<const double> point, std::span<double> gradient) {
    --left_;
    Parameters parameters = space_.at(point);
    const std::optional<Score> score = figure_(parameters);
    if (!score) return std::nullopt;
    std::ranges::copy(space_.gradient(parameters, score->slopes), gradient.begin());
    if (!std::ranges::all_of(gradient, [](double slope) { return std::isfinite(slope); })) return std::nullopt;
    if (score->value < lowest_) {
      lowest_ = score->value;
      best_ = parameters;
      best_point_.assign(point.begin(), point.end());
      best_gradient_.assign(gradient.begin(), gradient.end());
    }
    return score->value;
  }

  const Space& space_;
  const Figure& figure_;
  Vector lower_;
  Vector upper_;
  Vector best_point_;
  Vector best_gradient_;
  int left_;
  double lowest_ = HUGE_VAL;
  std::optional<Parameters> best_;
};

}  // namespace

std::optional<Parameters> descend(const Space& space, const Parameters& from, Radii radii, Method method,
                                  int evaluations, const Figure& figure) {
  if (space.point_of(from).empty()) return std::nullopt;
  Descent descent(space, from, radii, evaluations, figure);
  method == Method::adam ? descent.run_adam() : descent.run_lbfgs();
  return descent.best();
}

}  // namespace hr::operators
