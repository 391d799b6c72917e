// The estimators' fits.
#include "kernel/fit_checks.h"
#include "kernel/solvers.h"
#include "runtime/checks.h"

namespace hr::kernel {
namespace {

/// Drops the axes of `coef` that the caller's penalty and y did not have.
Model shaped(Model model, const FitOptions& options, bool one_column) {
  const Shape all = model.coef.shape;
  model.is_path = options.penalty.is_path;
  const Shape shape(std::span(all.begin() + (model.is_path ? 0 : 1), all.end() - (one_column ? 1 : 0)));
  model.coef = {ArrayView(model.coef.as<double>(), shape), std::make_shared<Array>(model.coef)};
  return model;
}

/// `solve(data)` makes the model.
Model classify(Call& call, const Classifier& classifier, const Matrix& x, const ArrayView& y, const ArrayView& weight,
               const std::function<Model(const TrainingSet&)>& solve) {
  require_labels(call, y);
  begin_fit(call, classifier.options, x, y, weight);
  const Labels labels(call, classifier, y, weight);
  const TrainingSet data(call, x, y, labels.weight, labels.columns(), classifier.options.fit_intercept);
  Model model = shaped(solve(data), classifier.options, labels.classes.size() == 2);
  model.classes = labels.classes;
  return model;
}

}  // namespace

const Model& Estimator::model() const {
  if (!model_) throw InputError("kernel: this estimator is not fitted; call fit first.");
  return *model_;
}

void Estimator::set_kernel_function(const KernelFunction& function) {
  options.kernel.function = function;
  if (model_) model_->kernel.function = function;
}

KernelRidge& KernelRidge::fit(const Matrix& x, const ArrayView& y, const ArrayView& sample_weight,
                              const Context& context) {
  Call call("KernelRidge.fit", context);
  require_floats(call, "y", y, 1, 2, "(n,) or (n, t)");
  begin_fit(call, options, x, y, sample_weight);
  const TrainingSet data(call, x, y, sample_weight, {}, options.fit_intercept);
  model_ = shaped(solve_ridge(call, options, data, model_ ? &*model_ : nullptr), options, y.ndim() == 1);
  return *this;
}

KernelRidgeClassifier& KernelRidgeClassifier::fit(const Matrix& x, const ArrayView& labels,
                                                  const ArrayView& sample_weight, const Context& context) {
  Call call("KernelRidgeClassifier.fit", context);
  model_ = classify(call, *this, x, labels, sample_weight, [&](const TrainingSet& data) {
    return solve_ridge(call, options, data, model_ ? &*model_ : nullptr);
  });
  return *this;
}

KernelLogistic& KernelLogistic::fit(const Matrix& x, const ArrayView& labels, const ArrayView& sample_weight,
                                    const Context& context) {
  Call call("KernelLogistic.fit", context);
  if (!schedule.empty() && options.penalty.is_path)
    call.fail("penalty is a path and penalty_list is given; choose one.");
  for (std::size_t k = 0; k < schedule.size(); ++k) {
    require_penalty(call, fmt::format("penalty_list[{}]", k), schedule[k].penalty);
    if (schedule[k].steps < 1) call.fail("iter_list[{}] is {}; it must be at least 1.", k, schedule[k].steps);
  }
  model_ = classify(call, *this, x, labels, sample_weight, [&](const TrainingSet& data) {
    return solve_logistic(call, options, schedule, data, model_ ? &*model_ : nullptr);
  });
  return *this;
}

}  // namespace hr::kernel
