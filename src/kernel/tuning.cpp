#include <cmath>
#include <numeric>

#include "headrace/kernel_tuning.h"
#include "kernel/diagnosis.h"
#include "kernel/exact_objective.h"
#include "kernel/fit_checks.h"
#include "linalg/minimize.h"

#include "kernel/solvers.h"
#include "runtime/checks.h"

namespace hr::kernel {
namespace {

/// A fitted model's own centers, and its sigma for "auto", replace the options'.
FitOptions starting_options(const Estimator& model) {
  FitOptions options = model.options;
  if (!model.is_fitted()) return options;
  if (!std::holds_alternative<Matrix>(options.centers)) options.centers = model.model().centers;
  if (options.kernel.sigma.is_auto()) options.kernel.sigma = model.model().kernel.sigma;
  return options;
}

bool estimates_traces(const Call& call, const EvaluateOptions& options, const Kernel& kernel, Index n, Index m) {
  constexpr Index kManyCenters = 4000;
  const Objective objective = options.objective;
  const bool can = is_distance(kernel.family) && (objective == Objective::gcv || objective == Objective::creg ||
                                                  objective == Objective::nystrom_creg);
  if (options.traces == Traces::estimated && !can) {
    call.fail("traces can be estimated only for gcv, creg and nystrom_creg, under a kernel that has a sigma.");
  }
  return can &&
         (options.traces == Traces::automatic ? m > kManyCenters && n > 10 * m : options.traces == Traces::estimated);
}

/// The checked data, the start, and the objective on them.
class Study {
 public:
  /// `classifier` is the model again, or null.
  Study(std::string_view name, const Estimator& model, const Classifier* classifier, const Matrix& x,
        const ArrayView& y, const EvaluateOptions& options, bool fits_after, const Context& context)
      : call_(name, context), options_(starting_options(model)) {
    if (options_.penalty.is_path) call_.fail("penalty is a list; give the one to start from.");
    if (!(options.holdout > 0 && options.holdout < 1))
      call_.fail("holdout is {}; it must lie between 0 and 1.", options.holdout);
    if (classifier != nullptr) {
      require_labels(call_, y);
    } else {
      require_floats(call_, "y", y, 1, 2, "(n,) or (n, t)");
    }
    if (options_.comm.size > 1) call_.fail("comm has several ranks, but only a fit can be shared among them.");
    require_differentiable(call_, options_.kernel, x);
    begin_fit(call_, options_, x, y, {});
    std::vector<double> classes;
    if (classifier != nullptr) {
      const Labels labels(call_, *classifier, y, {});
      if (labels.weight) call_.fail("the objectives have no weights; leave class_weight out.");
      classes = labels.columns();
    }
    const TrainingSet& data = data_.emplace(call_, x, y, ArrayView(), classes, options_.fit_intercept);
    const std::uint64_t split_seed = options_.random_state.value_or(0);
    seed_ = seed_for(options_, nullptr);
    const CenterChoice choice(call_, options_, data, seed_);
    const Index m = choice.outline().rows;

    // Centers that move are dense, and in float64. Those that do not may have more entries, if indices repeat.
    const Outline any_centers{m, std::max(m * x.cols(), choice.outline().entries),
                              std::max(x.cols(), choice.outline().longest), DType::float64, x.is_sparse()};
    const bool finds_sigma = is_distance(options_.kernel.family) && options_.kernel.sigma.is_auto();
    const ObjectiveFunction::Plan plan{options, any_centers, jitter_of(options_, x.dtype()), split_seed,
                                       finds_sigma ? median_distance_bytes(any_centers, x.cols()) : 0};
    start_ = {options_.kernel, options_.penalty.values.front(), {}};
    const auto for_search = [&] {
      if (estimates_traces(call_, options, options_.kernel, x.rows(), m)) {
        function_ = make_estimated_objective(call_, data, options_, plan);
      } else {
        function_ = std::make_unique<ExactObjective>(call_, data, start_.kernel, plan);
      }
    };
    // A long search must not end in a fit that is refused.
    plan_all({for_search, [&] {
                if (fits_after) plan_ridge(call_, options_, data.x(), y, data.targets(), any_centers);
              }});
    start_.centers = choice.fetch().points;
    resolve_sigma(call_, start_.centers, start_.kernel);
  }

  Call& call() { return call_; }
  const Setting& start() const { return start_; }
  const TrainingSet& data() const { return data_.value(); }

  Evaluation at(const Setting& setting, bool by_kernel) {
    Evaluation result;
    run_explained(call_, setting.kernel, data().x(), "centers", setting.centers, [&] {
      result = (*function_)(setting, by_kernel);
      for (const Array& array : {result.grad_log_sigma, result.grad_centers}) {
        if (array) call_.watch(array.flat());
      }
    });
    return result;
  }

  /// For a setting of the search's own making, where a kernel without a value is no fault of the input.
  Evaluation try_at(const Setting& setting, bool by_kernel) {
    try {
      return at(setting, by_kernel);
    } catch (const InputError& error) {
      call_.forget_watched();
      throw NumericalError(error.what());
    }
  }

  /// With which a fit has this setting.
  FitOptions options_for(const Setting& setting, bool moved_centers) {
    FitOptions options = options_;
    options.kernel = setting.kernel;
    options.penalty = setting.penalty;
    if (moved_centers) options.centers = own_copy(call_, setting.centers, data().x().dtype());
    if (!std::holds_alternative<Matrix>(options.centers)) options.random_state = seed_;
    return options;
  }

 private:
  Call call_;
  FitOptions options_;
  std::uint64_t seed_ = 0;
  std::optional<TrainingSet> data_;
  std::unique_ptr<ObjectiveFunction> function_;
  Setting start_;
};

/// The search's variables, each zero at the start: the logarithms of sigma and the penalty, then the centers' moves.
class Space {
 public:
  Space(Study& study, const TuneOptions::Over& over)
      : start_(study.start()),
        sigmas_(over.sigma && is_distance(start_.kernel.family) ? start_.kernel.sigma.values.size() : 0),
        penalties_(over.penalty ? 1 : 0) {
    if (!over.centers) return;
    centers_ = Array::empty(start_.centers.shape(), DType::float64);
    start_.centers.expand(study.call(), centers_);
    // A move of one is about a length scale or, for lack of one, the centers' own size.
    const std::span all(centers_.as<double>(), centers_.size());
    const double size =
        std::sqrt(std::inner_product(all.begin(), all.end(), all.begin(), 0.0) / static_cast<double>(centers_.rows()));
    units_ = is_distance(start_.kernel.family) ? start_.kernel.sigma.values : std::vector{size > 0 ? size : 1};
  }

  std::size_t size() const { return sigmas_ + penalties_ + centers_.size(); }
  bool changes_kernel() const { return size() > penalties_; }

  /// `side` is -1 or 1.
  std::vector<double> bounds(double side) const {
    constexpr double kWidestLogSigma = 12;
    constexpr double kLeastPenalty = 1e-13;  // Near the rounding of F'F / n.
    constexpr double kMostPenalty = 1e6;
    std::vector<double> limits(size(), side * HUGE_VAL);
    std::fill_n(limits.begin(), sigmas_, side * kWidestLogSigma);
    const double penalty = side < 0 ? std::min(kLeastPenalty, start_.penalty) : std::max(kMostPenalty, start_.penalty);
    if (penalties_ > 0) limits[sigmas_] = std::log(penalty / start_.penalty);
    return limits;
  }

  Setting at(std::span<const double> point) const {
    Setting setting = start_;
    for (std::size_t f = 0; f < sigmas_; ++f) setting.kernel.sigma.values[f] *= std::exp(point[f]);
    if (penalties_ > 0) setting.penalty *= std::exp(point[sigmas_]);
    if (!centers_) return setting;
    setting.centers = Rows(Array::empty(centers_.shape, DType::float64));
    for (Index k = 0; k < centers_.size(); ++k) {
      setting.centers.data.as<double>()[k] = centers_.as<double>()[k] + unit(k) * point[sigmas_ + penalties_ + k];
    }
    return setting;
  }

  void gradient(const Evaluation& evaluation, double factor, std::span<double> out) const {
    for (std::size_t f = 0; f < sigmas_; ++f) out[f] = factor * evaluation.grad_log_sigma.as<double>()[f];
    if (penalties_ > 0) out[sigmas_] = factor * evaluation.grad_log_penalty;
    for (Index k = 0; k < centers_.size(); ++k) {
      out[sigmas_ + penalties_ + k] = factor * unit(k) * evaluation.grad_centers.as<double>()[k];
    }
  }

 private:
  double unit(Index element) const { return units_[element % std::ssize(units_)]; }

  const Setting& start_;
  std::size_t sigmas_, penalties_;
  Array centers_;  // Absent unless they move.
  std::vector<double> units_;
};

Evaluation evaluate_any(const Estimator& model, const Classifier* classifier, const Matrix& x, const ArrayView& y,
                        const EvaluateOptions& options, const Context& context) {
  Study study("kernel.evaluate", model, classifier, x, y, options, false, context);
  return study.at(study.start(), true);
}

Tuning choose_any(const Estimator& model, const Classifier* classifier, const Matrix& x, const ArrayView& y,
                  const TuneOptions& options, const Context& context) {
  constexpr double kLeastValue = 1e-300;
  Study study("kernel.tune", model, classifier, x, y, {options.objective, options.holdout, options.traces}, true,
              context);
  Call& call = study.call();
  require_at_least(call, "max_iter", options.max_iter, 1);
  const Space space(study, options.over);
  if (space.size() == 0) call.fail("over names nothing that this model has; name the penalty, the centers or a sigma.");

  // Free of the units of y and of the number of rows: the logarithm, or for the one that is a logarithm already, the
  // mean.
  const bool is_logarithm = options.objective == Objective::sgpr;
  const auto terms = static_cast<double>(x.rows() * study.data().targets());
  Index evaluations = 0;
  double lowest = HUGE_VAL;
  const auto function = [&](std::span<const double> point, std::span<double> gradient) {
    call.report("tune", evaluations, std::max(options.max_iter, evaluations + 1));
    const Setting setting = space.at(point);
    const Evaluation evaluation =
        evaluations == 0 ? study.at(setting, space.changes_kernel()) : study.try_at(setting, space.changes_kernel());
    ++evaluations;
    lowest = std::min(lowest, evaluation.value);
    const double value = std::max(evaluation.value, kLeastValue);
    space.gradient(evaluation, 1 / (is_logarithm ? terms : value), gradient);
    return is_logarithm ? evaluation.value / terms : std::log(value);
  };
  const linalg::Minimum best = linalg::minimize(function, std::vector<double>(space.size()), space.bounds(-1),
                                                space.bounds(1), options.max_iter);
  return {study.options_for(space.at(best.point), options.over.centers), lowest, best.n_iter, best.converged};
}

}  // namespace

Evaluation evaluate(const KernelRidge& model, const Matrix& x, const ArrayView& y, const EvaluateOptions& options,
                    const Context& context) {
  return evaluate_any(model, nullptr, x, y, options, context);
}

Evaluation evaluate(const KernelRidgeClassifier& model, const Matrix& x, const ArrayView& y,
                    const EvaluateOptions& options, const Context& context) {
  return evaluate_any(model, &model, x, y, options, context);
}

Tuning choose_settings(const KernelRidge& model, const Matrix& x, const ArrayView& y, const TuneOptions& options,
                       const Context& context) {
  return choose_any(model, nullptr, x, y, options, context);
}

Tuning choose_settings(const KernelRidgeClassifier& model, const Matrix& x, const ArrayView& y,
                       const TuneOptions& options, const Context& context) {
  return choose_any(model, &model, x, y, options, context);
}

}  // namespace hr::kernel
