// The estimators' predictions.
#include <algorithm>
#include <cmath>

#include "kernel/diagnosis.h"
#include "kernel/logistic_loss.h"
#include "kernel/products.h"
#include "kernel/settings.h"
#include "kernel/solvers.h"

namespace hr::kernel {
namespace {

class Prediction {
 public:
  Prediction(std::string_view estimator, std::string_view method, const Model& model, const Matrix& x,
             const Context& context)
      : name_(fmt::format("{}.{}", estimator, method)), call_(name_, context), model_(model), x_(x) {
    require_points(call_, "X", x);
    if (x.cols() != model.centers.cols()) {
      call_.fail("X has {} features, but {} is expecting {} features as input.", x.cols(), estimator,
                 model.centers.cols());
    }
    require_valid(call_, model.kernel, x, true);
    call_.place({x.data, model.centers.data}, operations_in(x, model.centers.rows(), penalties() * model.targets()));
  }

  /// f, shaped as the coefficients but with rows for centers.
  Array values() {
    Shape shape = model_.coef.shape;
    shape[model_.is_path ? 1 : 0] = x_.rows();
    Array result = call_.result(shape, x_.dtype(), x_.device());
    evaluate(result);
    return result;
  }

  Array labels() {
    Array result = call_.result(shape_with({}), DType::int64, Device::cpu());
    const Array scores = on_host();
    const Grid f(scores);
    for (Index i = 0; i < scores.rows(); ++i) {
      Index best = scores.cols() == 1 && f(i, 0) > 0 ? 1 : 0;
      for (Index j = 1; j < scores.cols(); ++j) best = f(i, j) > f(i, best) ? j : best;
      result.as<Index>()[i] = model_.classes[best];
    }
    return result;
  }

  Array probabilities() {
    const Index classes = std::ssize(model_.classes);
    const Array scores = on_host();
    const Array shares = Array::empty({scores.rows(), classes}, DType::float64);
    const Grid f(scores);
    for (Index i = 0; i < scores.rows(); ++i) {
      // From logarithms, so that a row whose every class is unlikely still has shares.
      const std::span row(shares.as<double>() + i * classes, classes);
      for (Index j = 0; j < classes; ++j) row[j] = -softplus(classes == 2 ? (j == 0 ? f(i, 0) : -f(i, 0)) : -f(i, j));
      const double largest = std::ranges::max(row);
      double sum = 0;
      for (double& share : row) sum += share = std::exp(share - largest);
      for (double& share : row) share /= sum;
    }
    Array result = call_.result(shape_with(classes), x_.dtype(), x_.device());
    call_.copy(shares, ArrayView(result.data, result.dtype, shares.shape, result.device));
    call_.synchronize();
    return result;
  }

 private:
  Index penalties() const { return model_.is_path ? model_.coef.shape[0] : 1; }

  Shape shape_with(std::optional<Index> columns) const {
    const std::array all{penalties(), x_.rows(), columns.value_or(0)};
    return Shape(std::span(all.begin() + (model_.is_path ? 0 : 1), all.end() - (columns ? 0 : 1)));
  }

  /// f, with the penalties one below the other.
  Array on_host() {
    Array scores = Array::empty({penalties() * x_.rows(), model_.targets()}, x_.dtype());
    evaluate(scores);
    return scores;
  }

  /// `out` is contiguous, and has the elements of (penalties, n, t).
  void evaluate(const ArrayView& out) {
    const Rows x(call_, "X", x_);
    const Rows centers(call_, "centers", model_.centers);
    const Index n = x.rows();
    const Index t = model_.targets();
    if (n == 0) return;
    // A float64 fit may have huge coefficients that cancel, which float32 entries of K would turn into noise.
    const DType precision = model_.precision == DType::float64 ? DType::float64 : x.dtype();
    const ArrayView coef(model_.coef.as<double>(), {penalties(), centers.rows(), t});
    run_explained(call_, model_.kernel, x, "centers", centers, [&] {
      if (t == 1) {  // The penalties are then the columns of one product.
        multiply(call_, model_.kernel, x, centers,
                 ArrayView(coef.as<double>(), {penalties(), centers.rows()}).transposed(), precision, model_.intercept,
                 ArrayView(out.data, out.dtype, {penalties(), n}, out.device).transposed());
        return;
      }
      const ArrayView stacked(out.data, out.dtype, {penalties() * n, t}, out.device);
      for (Index place = 0; place < penalties(); ++place) {
        multiply(call_, model_.kernel, x, centers, coef_at(coef, place), precision, model_.intercept,
                 stacked.slice_rows(place * n, n));
      }
    });
  }

  std::string name_;
  Call call_;
  const Model& model_;
  const Matrix& x_;
};

}  // namespace

Array KernelRidge::predict(const Matrix& x, const Context& context) const {
  return Prediction("KernelRidge", "predict", model(), x, context).values();
}

Array Classifier::decision_function(const Matrix& x, const Context& context) const {
  return Prediction(name_, "decision_function", model(), x, context).values();
}

Array Classifier::predict(const Matrix& x, const Context& context) const {
  return Prediction(name_, "predict", model(), x, context).labels();
}

Array KernelLogistic::predict_proba(const Matrix& x, const Context& context) const {
  return Prediction("KernelLogistic", "predict_proba", model(), x, context).probabilities();
}

}  // namespace hr::kernel
