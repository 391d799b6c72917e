#include <algorithm>
#include <cmath>

#include "headrace/kernel_ridge.h"
#include "kernel/centers.h"
#include "kernel/diagnosis.h"
#include "kernel/products.h"
#include "kernel/ridge_solver.h"
#include "kernel/settings.h"
#include "runtime/checks.h"

namespace hr::kernel {
namespace {

void require_valid_options(const Call& call, const RidgeOptions& options) {
  if (!(options.penalty > 0) || std::isinf(options.penalty)) {
    call.fail("penalty is {}; it must be positive and finite.", options.penalty);
  }
  if (const double jitter = options.jitter.value_or(0); !(jitter >= 0) || std::isinf(jitter)) {
    call.fail("jitter is {}; it must be finite and not negative.", jitter);
  }
  if (!(options.tol >= 0 && options.tol < 1)) call.fail("tol is {}; it must be at least 0 and below 1.", options.tol);
  if (options.max_iter < 1) call.fail("max_iter is {}; it must be at least 1.", options.max_iter);
}

/// Checks all but the values in the arrays, and chooses the device.
void begin_fit(Call& call, const RidgeOptions& options, const ArrayView& x, const ArrayView& y,
               const ArrayView& weight) {
  constexpr double kTypicalPasses = 15;
  require_points(call, "X", x);
  if (x.rows() == 0)
    call.fail("X has no rows: 0 sample(s) (shape={}) while a minimum of 1 is required.", x.shape.text());
  require_same_rows(call, "y", y, "X", x);
  if (y.cols() == 0) call.fail("y has no columns; give at least one target.");
  if (weight) require_floats(call, "sample_weight", weight, 1, 1, "(n,)");
  require_same_rows(call, "sample_weight", weight, "X", x);
  require_valid(call, options.kernel, x.cols(), true);
  require_valid_options(call, options);
  const Index m = count_centers(call, options, x.rows(), x.cols());
  const auto* given = std::get_if<ArrayView>(&options.centers);
  call.place({x, y, weight, given != nullptr ? *given : ArrayView()},
             kTypicalPasses * operations_in(x.rows(), m, x.cols(), y.cols(), x.dtype) + std::pow(m, 3));
}

Array as_vector(const Array& column) {
  return {ArrayView(column.data, column.dtype, {column.rows()}), std::make_shared<Array>(column)};
}

void begin_prediction(Call& call, const RidgeModel& model, std::string_view estimator, const ArrayView& x) {
  require_points(call, "X", x);
  if (x.cols() != model.centers.cols()) {
    call.fail("X has {} features, but {} is expecting {} features as input.", x.cols(), estimator,
              model.centers.cols());
  }
  call.place({x, model.centers}, operations_in(x.rows(), model.centers.rows(), x.cols(), model.coef.cols(), x.dtype));
}

void evaluate(Call& call, const RidgeModel& model, const ArrayView& x, const ArrayView& out) {
  if (x.rows() == 0) return;
  // A float64 fit may have huge coefficients that cancel, which float32 entries of K would turn into noise.
  const DType precision = model.precision == DType::float64 ? DType::float64 : x.dtype;
  run_explained(call, model.kernel, x, "centers", model.centers,
                [&] { multiply(call, model.kernel, x, model.centers, model.coef, precision, model.intercept, out); });
}

Array scores(std::string_view name, std::string_view estimator, const RidgeModel& model, const ArrayView& x,
             const Context& context) {
  Call call(name, context);
  begin_prediction(call, model, estimator, x);
  Shape shape = model.coef.shape;
  shape[0] = x.rows();
  Array result = call.result(shape, x.dtype, x.device);
  evaluate(call, model, x, result);
  return result;
}

/// Each label's total sample weight.
std::map<Index, double> tally(Call& call, const ArrayView& labels, const ArrayView& weight) {
  constexpr Index kExactInFloat64 = Index{1} << 53;
  std::map<Index, double> totals;
  read_on_host(call, {labels, weight}, [&](const Chunk& chunk) {
    const Grid weights = grid_or(chunk.inputs[1], 1);
    for (Index i = 0; i < chunk.rows; ++i) {
      const Index label = chunk.inputs[0].as<Index>()[i * chunk.inputs[0].strides[0]];
      if (label > kExactInFloat64 || label < -kExactInFloat64) {
        call.fail("y[{}] is {}; labels must lie within 2^53 of zero.", chunk.first + i, label);
      }
      totals[label] += weights(i, 0);
    }
  });
  return totals;
}

/// The sample weights times their classes' weights, on the host.
Array weigh_classes(Call& call, const std::map<Index, double>& factors, const ArrayView& labels,
                    const ArrayView& weight) {
  Array product = Array::empty(labels.shape, DType::float64);
  read_on_host(call, {labels, weight}, [&](const Chunk& chunk) {
    const Grid label(chunk.inputs[0]);
    const Grid weights = grid_or(chunk.inputs[1], 1);
    for (Index i = 0; i < chunk.rows; ++i) {
      const auto factor = factors.find(static_cast<Index>(label(i, 0)));
      product.as<double>()[chunk.first + i] = weights(i, 0) * (factor != factors.end() ? factor->second : 1);
    }
  });
  return product;
}

}  // namespace

const RidgeModel& RidgeEstimator::model() const {
  if (!model_) throw InputError("kernel: this estimator is not fitted; call fit first.");
  return *model_;
}

KernelRidge& KernelRidge::fit(const ArrayView& x, const ArrayView& y, const ArrayView& sample_weight,
                              const Context& context) {
  Call call("KernelRidge.fit", context);
  require_floats(call, "y", y, 1, 2, "(n,) or (n, t)");
  begin_fit(call, options, x, y, sample_weight);
  const TrainingSet data(call, x, y, sample_weight, {}, options.fit_intercept);
  RidgeModel fitted = solve_ridge(call, options, data, model_ ? &*model_ : nullptr);
  if (y.ndim() == 1) fitted.coef = as_vector(fitted.coef);
  model_ = std::move(fitted);
  return *this;
}

Array KernelRidge::predict(const ArrayView& x, const Context& context) const {
  return scores("KernelRidge.predict", "KernelRidge", model(), x, context);
}

KernelRidgeClassifier& KernelRidgeClassifier::fit(const ArrayView& x, const ArrayView& labels,
                                                  const ArrayView& sample_weight, const Context& context) {
  Call call("KernelRidgeClassifier.fit", context);
  if (labels.ndim() != 1 || labels.dtype != DType::int64) {
    call.fail("y is {} of shape {}; labels must be a vector of int64.", name_of(labels.dtype), labels.shape.text());
  }
  begin_fit(call, options, x, labels, sample_weight);
  require_weights(call, sample_weight);
  const std::map<Index, double> totals = tally(call, labels, sample_weight);
  if (totals.size() < 2) call.fail("y has only one class; a classifier needs at least two.");

  const bool balanced = std::holds_alternative<Balanced>(class_weight);
  auto factors = balanced ? std::map<Index, double>() : std::get<std::map<Index, double>>(class_weight);
  std::vector<Index> classes;
  for (const auto& [label, total] : totals) {
    classes.push_back(label);
    if (balanced && total > 0) factors[label] = 1 / total;
  }
  for (const auto& [label, factor] : factors) {
    if (!totals.contains(label)) call.fail("class_weight names the label {}, which y lacks.", label);
    if (!(factor >= 0) || std::isinf(factor))
      call.fail("class_weight holds {}; it must be finite and not negative.", factor);
  }

  const Array weight =
      factors.empty() ? Array(sample_weight, nullptr) : weigh_classes(call, factors, labels, sample_weight);
  const bool binary = classes.size() == 2;
  const TrainingSet data(call, x, labels, weight, {classes.begin() + (binary ? 1 : 0), classes.end()},
                         options.fit_intercept);
  RidgeModel fitted = solve_ridge(call, options, data, model_ ? &*model_ : nullptr);
  if (binary) fitted.coef = as_vector(fitted.coef);
  fitted.classes = std::move(classes);
  model_ = std::move(fitted);
  return *this;
}

Array KernelRidgeClassifier::decision_function(const ArrayView& x, const Context& context) const {
  return scores("KernelRidgeClassifier.decision_function", "KernelRidgeClassifier", model(), x, context);
}

Array KernelRidgeClassifier::predict(const ArrayView& x, const Context& context) const {
  Call call("KernelRidgeClassifier.predict", context);
  const RidgeModel& fitted = model();
  begin_prediction(call, fitted, "KernelRidgeClassifier", x);
  const Index t = fitted.coef.cols();
  const Array values = Array::empty({x.rows(), t}, x.dtype);
  evaluate(call, fitted, x, values);
  Array labels = call.result({x.rows()}, DType::int64, Device::cpu());
  const Grid score(values);
  for (Index i = 0; i < x.rows(); ++i) {
    Index best = t == 1 && score(i, 0) > 0 ? 1 : 0;
    for (Index j = 1; j < t; ++j) best = score(i, j) > score(i, best) ? j : best;
    labels.as<Index>()[i] = fitted.classes[best];
  }
  return labels;
}

}  // namespace hr::kernel
