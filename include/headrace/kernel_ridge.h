// Ridge regression and classification with f(x) = sum_j coef_j k(x, center_j). docs/kernel.md has the mathematics.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <variant>
#include <vector>

#include "headrace/kernel.h"
#include "headrace/model_file.h"

namespace hr::kernel {

enum class Preconditioner : std::uint8_t { automatic, centers, sketch };

struct RidgeOptions {
  Kernel kernel;
  double penalty = 1e-6;
  /// A count of rows to draw; or an array of row indices (int64, 1-D) or of points (2-D), which must outlive `fit`.
  /// Default: min(n, max(1000, 10 sqrt(n)), 20000) rows.
  std::variant<std::monostate, Index, ArrayView> centers;
  /// The centers' kernel matrix gains `jitter` times its trace on the diagonal. Default: 1e-6; 1e-13 in float64.
  std::optional<double> jitter;
  /// On the preconditioned relative residual. Zero takes exactly `max_iter` steps.
  double tol = 1e-3;
  Index max_iter = 100;
  Preconditioner preconditioner = Preconditioner::automatic;
  bool fit_intercept = false;
  /// Start from the last fit's coefficients, if it had the same centers and as many targets.
  bool warm_start = false;
  std::optional<std::uint64_t> random_state;
  /// Keep K between steps. Default: when it fits and reading it beats computing it.
  std::optional<bool> store_kernel;
  /// Gets each step's coefficients, on the host, and residual. Returning true stops the fit.
  std::function<bool(Index step, const Array& coef, double residual)> callback;
};

/// What a fit learned. Its arrays are on the host.
struct RidgeModel {
  Kernel kernel;                     ///< With "auto" resolved.
  Array centers;                     ///< (m, d), in X's precision.
  Array center_rows;                 ///< (m), int64: where the centers stand in X. Absent if they were given as points.
  Array coef;                        ///< (m) or (m, t), float64.
  DType precision = DType::float32;  ///< In which K must be evaluated: the centers', or float64 if `coef` needs it.
  std::vector<double> intercept;
  std::vector<Index> classes;  ///< A classifier's labels, ascending.
  std::uint64_t seed = 0;      ///< What drew the centers.

  enum class Outcome : std::uint8_t { converged, stopped, max_iter, stalled };
  /// `stopped` was asked for, by `callback` or `tol = 0`; the last two deserve a warning.
  Outcome outcome = Outcome::converged;
  Index n_iter = 0;
  double residual = 0;
  Preconditioner preconditioner = Preconditioner::centers;  ///< The one in use at the end.
  double shift = 0;  ///< What its diagonal needed beyond the jitter in order to factor.

  bool converged() const { return outcome == Outcome::converged; }
};

/// What the regressor and the classifier share. A fit that throws leaves the estimator as it was.
class RidgeEstimator {
 public:
  RidgeOptions options;
  /// Saved and loaded with the model.
  Metadata metadata;

  explicit RidgeEstimator(RidgeOptions options = {}) : options(std::move(options)) {}

  /// Throws before the first fit.
  const RidgeModel& model() const;

 protected:
  ModelFile store(std::string_view kind) const;
  void restore(const ModelFile& file, std::string_view kind);

  std::optional<RidgeModel> model_;
  Array restored_centers_;  // What `options.centers` views after loading.
};

class KernelRidge : public RidgeEstimator {
 public:
  static constexpr std::string_view kKind = "kernel.KernelRidge";
  using RidgeEstimator::RidgeEstimator;

  /// x is (n, d) and sets the precision; y is (n) or (n, t).
  KernelRidge& fit(const ArrayView& x, const ArrayView& y, const ArrayView& sample_weight = {},
                   const Context& context = {});
  Array predict(const ArrayView& x, const Context& context = {}) const;

  ModelFile to_file() const;
  void save(const std::filesystem::path& path) const { to_file().save(path); }
  static KernelRidge from_file(const ModelFile& file);
  static KernelRidge load(const std::filesystem::path& path) { return from_file(ModelFile::load(path)); }
};

/// Fits a column of +1 and -1 for each class (one column for two classes) and takes the largest.
class KernelRidgeClassifier : public RidgeEstimator {
 public:
  static constexpr std::string_view kKind = "kernel.KernelRidgeClassifier";
  using RidgeEstimator::RidgeEstimator;

  /// Gives every class the same total weight.
  struct Balanced {};
  /// Multiplies the sample weights; a label that the map lacks has weight one.
  std::variant<std::map<Index, double>, Balanced> class_weight;

  /// `labels` is (n), int64.
  KernelRidgeClassifier& fit(const ArrayView& x, const ArrayView& labels, const ArrayView& sample_weight = {},
                             const Context& context = {});
  /// (n) for two classes, positive for the second; otherwise (n, classes).
  Array decision_function(const ArrayView& x, const Context& context = {}) const;
  /// Labels, on the host.
  Array predict(const ArrayView& x, const Context& context = {}) const;

  ModelFile to_file() const;
  void save(const std::filesystem::path& path) const { to_file().save(path); }
  static KernelRidgeClassifier from_file(const ModelFile& file);
  static KernelRidgeClassifier load(const std::filesystem::path& path) { return from_file(ModelFile::load(path)); }
};

}  // namespace hr::kernel
