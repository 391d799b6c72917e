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

/// `fit(call, ranks)` makes the model, which counts only if all ranks have made theirs.
Model on_all_ranks(std::string_view name, const FitOptions& options, const Context& context,
                   const std::function<Model(Call&, Ranks&)>& fit) {
  Ranks ranks(name, options.comm, context);
  Call call(name, ranks.context());
  Model model;
  ranks.run([&] { model = fit(call, ranks); });
  return model;
}

/// `solve(data)` makes the model.
Model classify(Call& call, Ranks& ranks, const Classifier& classifier, const Matrix& x, const ArrayView& y,
               const ArrayView& weight, const std::function<Model(const TrainingSet&)>& solve) {
  require_labels(call, y);
  const Shard shard = begin_fit(call, classifier.options, x, y, weight, ranks);
  const Labels labels(call, classifier, y, weight, ranks);
  const TrainingSet data(call, x, y, labels.weight, labels.columns(), classifier.options.fit_intercept, shard);
  Model model = shaped(solve(data), classifier.options, labels.classes.size() == 2);
  model.classes = labels.classes;
  return model;
}

void require_schedule(const Call& call, Ranks& ranks, const NewtonSchedule& schedule, const FitOptions& options) {
  if (!schedule.empty() && options.penalty.is_path)
    call.fail("penalty is a path and penalty_list is given; choose one.");
  std::string text;
  for (std::size_t k = 0; k < schedule.size(); ++k) {
    require_positive(call, fmt::format("penalty_list[{}]", k), schedule[k].penalty);
    require_at_least(call, fmt::format("iter_list[{}]", k), schedule[k].steps, 1);
    text += fmt::format("{} {},", schedule[k].penalty, schedule[k].steps);
  }
  ranks.require_same({{"penalty_list or iter_list", text}});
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
  model_ = on_all_ranks("KernelRidge.fit", options, context, [&](Call& call, Ranks& ranks) {
    require_floats(call, "y", y, 1, 2, "(n,) or (n, t)");
    const Shard shard = begin_fit(call, options, x, y, sample_weight, ranks);
    const TrainingSet data(call, x, y, sample_weight, {}, options.fit_intercept, shard);
    return shaped(solve_ridge(call, options, data, model_ ? &*model_ : nullptr), options, y.ndim() == 1);
  });
  return *this;
}

KernelRidgeClassifier& KernelRidgeClassifier::fit(const Matrix& x, const ArrayView& labels,
                                                  const ArrayView& sample_weight, const Context& context) {
  model_ = on_all_ranks("KernelRidgeClassifier.fit", options, context, [&](Call& call, Ranks& ranks) {
    return classify(call, ranks, *this, x, labels, sample_weight, [&](const TrainingSet& data) {
      return solve_ridge(call, options, data, model_ ? &*model_ : nullptr);
    });
  });
  return *this;
}

KernelLogistic& KernelLogistic::fit(const Matrix& x, const ArrayView& labels, const ArrayView& sample_weight,
                                    const Context& context) {
  model_ = on_all_ranks("KernelLogistic.fit", options, context, [&](Call& call, Ranks& ranks) {
    require_schedule(call, ranks, schedule, options);
    return classify(call, ranks, *this, x, labels, sample_weight, [&](const TrainingSet& data) {
      return solve_logistic(call, options, schedule, data, model_ ? &*model_ : nullptr);
    });
  });
  return *this;
}

}  // namespace hr::kernel
