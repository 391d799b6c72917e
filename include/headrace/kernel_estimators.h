// Ridge and logistic regression with f(x) = sum_j coef_j k(x, center_j). docs/kernel.md has the mathematics.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <variant>
#include <vector>

#include "headrace/communicator.h"
#include "headrace/kernel.h"
#include "headrace/model_file.h"

namespace hr::kernel {

enum class Preconditioner : std::uint8_t { automatic, centers, sketch };

/// One penalty, or a path of them. A path gives the coefficients and all predictions a leading axis, in its order.
struct Penalty {
  std::vector<double> values;
  bool is_path = false;

  Penalty(double value) : values{value} {}  // NOLINT(google-explicit-constructor): the usual case
  Penalty(std::vector<double> path) : values(std::move(path)), is_path(true) {}  // NOLINT(google-explicit-constructor)
};

struct FitOptions {
  Kernel kernel;
  Penalty penalty = 1e-6;
  /// A count of rows to draw; or a vector of row indices or a matrix of points, which must outlive `fit`.
  /// Default: min(n, max(1000, 10 sqrt(n)), 20000) rows.
  std::variant<std::monostate, Index, Matrix> centers;
  /// The centers' kernel matrix gains `jitter` times its trace on the diagonal. Default: 1e-6; 1e-13 in float64.
  std::optional<double> jitter;
  /// On the preconditioned relative residual. Zero takes exactly `max_iter` steps.
  double tol = 1e-3;
  /// For each penalty: steps of conjugate gradients or, for each class of `KernelLogistic`, of Newton's method.
  Index max_iter = 100;
  Preconditioner preconditioner = Preconditioner::automatic;
  /// Adds the weighted mean of y to f; in `KernelLogistic`, the class's log odds.
  bool fit_intercept = false;
  /// Start from the last fit's coefficients, if it had the same centers and as many targets.
  bool warm_start = false;
  std::optional<std::uint64_t> random_state;
  /// Keep K between steps. Default: when it fits and reading it beats computing it.
  std::optional<bool> store_kernel;
  /// Gets each step's coefficients, on the host, and residual. Returning true ends the present solve.
  std::function<bool(Index step, const Array& coef, double residual)> callback;
  /// The ranks that share a fit. Each gives its own rows, perhaps none, and all get the model of those rows in the
  /// ranks' order. That order is also what indices of centers count in.
  Communicator comm;
};

/// What a fit learned. Its arrays are on the host.
struct Model {
  Kernel kernel;      ///< With "auto" resolved.
  Matrix centers;     ///< (m, d), in X's precision, and sparse if that was.
  Array center_rows;  ///< (m), int64: where the centers stand in X. Absent if they were given as points.
  Array coef;         ///< (m) or (m, t), float64, after a leading axis if `is_path`.
  bool is_path = false;
  DType precision = DType::float32;  ///< In which K must be evaluated: the centers', or float64 if `coef` needs it.
  std::vector<double> intercept;
  std::vector<Index> classes;     ///< A classifier's labels, ascending.
  std::uint64_t seed = 0;         ///< What drew the centers.
  std::vector<double> objective;  ///< Logistic regression's, for each penalty and, within that, each target.

  enum class Outcome : std::uint8_t { converged, stopped, max_iter, stalled };
  /// `stopped` was asked for, by `callback` or `tol = 0`; the last two deserve a warning.
  /// Of several solves, these are the worst outcome, the sum of the steps and the largest residual.
  Outcome outcome = Outcome::converged;
  Index n_iter = 0;
  double residual = 0;
  Preconditioner preconditioner = Preconditioner::centers;  ///< The one in use at the end.
  double shift = 0;  ///< What its diagonal needed beyond the jitter in order to factor.

  Index targets() const { return std::ssize(intercept); }
  bool converged() const { return outcome == Outcome::converged; }
};

/// What all estimators share. A fit that throws leaves the estimator as it was.
class Estimator {
 public:
  FitOptions options;
  /// Saved and loaded with the model.
  Metadata metadata;

  explicit Estimator(FitOptions options = FitOptions()) : options(std::move(options)) {}

  bool is_fitted() const { return model_.has_value(); }
  /// Throws before the first fit.
  const Model& model() const;
  /// A file holds no code, so a `Custom` kernel needs its function again after loading.
  void set_kernel_function(const KernelFunction& function);

 protected:
  ModelFile store(std::string_view kind) const;
  void restore(const ModelFile& file, std::string_view kind);

  std::optional<Model> model_;
};

class KernelRidge : public Estimator {
 public:
  static constexpr std::string_view kKind = "kernel.KernelRidge";
  using Estimator::Estimator;

  /// x is (n, d) and sets the precision; y is (n) or (n, t).
  KernelRidge& fit(const Matrix& x, const ArrayView& y, const ArrayView& sample_weight = {},
                   const Context& context = {});
  Array predict(const Matrix& x, const Context& context = {}) const;

  ModelFile to_file() const;
  void save(const std::filesystem::path& path) const { to_file().save(path); }
  static KernelRidge from_file(const ModelFile& file);
  static KernelRidge load(const std::filesystem::path& path) { return from_file(ModelFile::load(path)); }
};

/// Fits a column of +1 and -1 for each class (one column for two classes), and predicts the largest.
class Classifier : public Estimator {
 public:
  /// Gives every class the same total weight.
  struct Balanced {};
  /// Multiplies the sample weights; a label that the map lacks has weight one.
  std::variant<std::map<Index, double>, Balanced> class_weight;

  /// (n) for two classes, positive for the second; otherwise (n, classes).
  Array decision_function(const Matrix& x, const Context& context = {}) const;
  /// Labels, on the host.
  Array predict(const Matrix& x, const Context& context = {}) const;

 protected:
  Classifier(std::string_view name, FitOptions options) : Estimator(std::move(options)), name_(name) {}

  ModelFile store(std::string_view kind) const;
  void restore(const ModelFile& file, std::string_view kind);

 private:
  std::string_view name_;
};

/// By least squares.
class KernelRidgeClassifier : public Classifier {
 public:
  static constexpr std::string_view kKind = "kernel.KernelRidgeClassifier";
  explicit KernelRidgeClassifier(FitOptions options = FitOptions())
      : Classifier("KernelRidgeClassifier", std::move(options)) {}

  /// `labels` is (n), int64.
  KernelRidgeClassifier& fit(const Matrix& x, const ArrayView& labels, const ArrayView& sample_weight = {},
                             const Context& context = {});

  ModelFile to_file() const { return store(kKind); }
  void save(const std::filesystem::path& path) const { to_file().save(path); }
  static KernelRidgeClassifier from_file(const ModelFile& file);
  static KernelRidgeClassifier load(const std::filesystem::path& path) { return from_file(ModelFile::load(path)); }
};

/// One Newton step at a penalty, with so many steps of conjugate gradients.
struct ScheduledStep {
  double penalty = 0;
  Index steps = 0;
};
using NewtonSchedule = std::vector<ScheduledStep>;

/// Minimises the weighted mean of log(1 + exp(-y f)) plus `penalty` / 2 times the squared norm of f, by Newton's
/// method. With more than two classes, each is fitted against the rest.
class KernelLogistic : public Classifier {
 public:
  static constexpr std::string_view kKind = "kernel.KernelLogistic";
  explicit KernelLogistic(FitOptions options = FitOptions()) : Classifier("KernelLogistic", std::move(options)) {}

  /// If not empty, it replaces `penalty`, `tol` and `max_iter`.
  NewtonSchedule schedule;

  /// `labels` is (n), int64.
  KernelLogistic& fit(const Matrix& x, const ArrayView& labels, const ArrayView& sample_weight = {},
                      const Context& context = {});
  /// (n, classes); each row adds up to one.
  Array predict_proba(const Matrix& x, const Context& context = {}) const;

  ModelFile to_file() const;
  void save(const std::filesystem::path& path) const { to_file().save(path); }
  static KernelLogistic from_file(const ModelFile& file);
  static KernelLogistic load(const std::filesystem::path& path) { return from_file(ModelFile::load(path)); }
};

}  // namespace hr::kernel
