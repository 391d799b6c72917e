// Operator learning with sparse kernels: from a simulation's input function to its output field.
// docs/operators.md has the formulas. All arithmetic is float64.
#pragma once

#include <map>
#include <optional>

#include "headrace/divergence_free.h"
#include "headrace/model_file.h"

namespace hr::operators {

// `automatic` tries each of the others.
enum class KernelKind : std::uint8_t { wendland, matern, automatic };
enum class KernelShape : std::uint8_t { fixed, trainable, automatic };
enum class Mean : std::uint8_t { none, affine, automatic };

enum class Search : std::uint8_t { fast, published };
enum class Policy : std::uint8_t {
  accuracy,
  compression,  ///< The sparsest candidate whose validation error is below `target_error`.
};
enum class Scaling : std::uint8_t { column, none };
enum class Evaluation : std::uint8_t {
  coefficients,
  lagrange,  ///< Keeps the factor and the outputs, and solves for each query's weights.
};

/// Of the factorisation. It changes the cost, and predictions only by rounding.
enum class Ordering : std::uint8_t {
  input,
  sorted,  ///< By the first principal coordinate.
  amd,
  dissection,
  fewest,     ///< Of the last three, the one whose factor has the fewest entries.
  band,       ///< `sorted` for one principal coordinate, and otherwise `fewest`.
  automatic,  ///< The least estimated time.
};

struct OperatorOptions {
  KernelKind kernel = KernelKind::wendland;
  KernelShape shape = KernelShape::automatic;
  Mean mean = Mean::affine;
  /// The most principal coordinates in the affine mean, and in the compact factor of the kernel (up to 3).
  Index mean_dimension = 15;
  Index principal_dimension = 3;

  // What is given is held, and the rest is selected. Give at most one of `radius` and `density`.
  std::optional<double> radius;
  std::optional<double> density;
  std::optional<double> nugget;
  std::optional<std::vector<double>> log_scales;
  std::optional<double> residual_ratio;

  Search search = Search::fast;
  Policy policy = Policy::accuracy;
  std::optional<double> target_error;
  double max_density = 0.9;

  Scaling scaling = Scaling::column;
  /// Default: 1e-10, or 1e-5 for float32 inputs.
  std::optional<double> rank_tol;
  /// For inputs that are all positive multiples of one function.
  bool amplitude_scaling = false;

  Evaluation evaluation = Evaluation::coefficients;
  Ordering ordering = Ordering::automatic;
  /// The share of the outputs' norm that compression may lose. Without one: as much as raises the validation error by
  /// 1%.
  std::optional<double> output_tol = 0.0;
};

/// Inputs and outputs, with a run along the first axis of each. The other axes are flattened.
struct Runs {
  ArrayView x;
  ArrayView y;
};

/// A kernel and a mean.
struct Parameters {
  KernelKind kernel = KernelKind::wendland;
  Mean mean = Mean::affine;
  double radius = 1;
  double nugget = 0;
  std::array<double, 3> log_scales{};
  double residual_ratio = 1;
};

struct Candidate : Parameters {
  double density = 0;
  double validation_error = 0;
};

/// What a fit found.
struct Summary : Parameters {
  Index n_runs = 0;
  Shape input_shape;  ///< Of one run.
  Shape output_shape;
  std::vector<double> singular_values;  ///< As many as the inputs' rank.
  int n_z = 0;
  double delta = 0;
  bool has_residual = false;
  Index kernel_nnz = 0;
  Index output_rank = 0;
  Ordering ordering = Ordering::sorted;  ///< One of the first four.
  std::optional<double> validation_error;
  std::vector<Candidate> candidates;
  /// The candidates that the search left out because they did not fit the budget.
  Index skipped = 0;

  double density() const { return static_cast<double>(kernel_nnz) / static_cast<double>(n_runs * n_runs); }
  Index rank() const { return std::ssize(singular_values); }
};

/// How like the training inputs each query is. With a gate below 1 or no neighbor, a prediction fades to the mean.
struct QueryInfo {
  std::vector<double> gate;
  std::vector<Index> neighbors;
  /// After `predict_at`: as `Reconstruction::sensitive`.
  std::vector<Index> sensitive_points;

  /// The queries of which that is so.
  std::vector<Index> unlike() const;
};

struct Prediction {
  Array values;
  QueryInfo info;
};

/// The gradient is over (log radius, log(nugget - 1e-12), the encoded log-scales, log residual_ratio).
struct ObjectiveValue {
  double value = 0;
  std::vector<double> gradient;
};

/// A fitted model stays on the device that fitted it, and is copied once to any other that uses it. Copies of an
/// estimator share it. Of several listed devices, the first does the work.
class KernelOperator {
 public:
  static constexpr std::string_view kKind = "operators.KernelOperator";

  explicit KernelOperator(OperatorOptions options = {}) : options(std::move(options)) {}

  OperatorOptions options;
  Metadata metadata;

  /// Without `validation`, a search holds out up to 100 runs, and the winner is then fitted to all. With `field`, the
  /// outputs are velocities at its nodes, (runs, nodes, [times,] d).
  KernelOperator& fit(const Runs& training, const Runs& validation = {},
                      const std::optional<DivergenceFree>& field = {}, const Context& context = {});

  /// Results lie where `x` does. On a GPU the values may still be on their way on `context.stream`, unless
  /// `context.wait`.
  Prediction predict(const ArrayView& x, const Context& context = {}) const;
  /// The divergence-free field between the nodes; at one `time`, if that is given.
  Prediction predict_at(const ArrayView& x, const ArrayView& points, std::optional<double> time = {},
                        const Context& context = {}) const;
  /// H, (queries, runs), such that the prediction is H Y.
  Prediction weights(const ArrayView& x, const Context& context = {}) const;
  /// The mean relative error.
  double error(const Runs& test, const Context& context = {}, QueryInfo* info = nullptr) const;

  /// The restricted likelihood, and the error on validation runs, at the fitted parameters. `y` is as `fit` had it.
  ObjectiveValue objective(const ArrayView& y, double density_penalty = 0, const Context& context = {}) const;
  ObjectiveValue validation_objective(const ArrayView& y, const Runs& validation, const Context& context = {}) const;

  bool is_fitted() const { return fitted_ != nullptr; }
  const Summary& summary() const;
  const std::optional<DivergenceFree>& field() const;
  /// The entries of the Cholesky factor, without the tiles' padding. They are counted on each call.
  Index factor_nnz(const Context& context = {}) const;

  ModelFile to_file() const;
  static KernelOperator from_file(const ModelFile& file);
  void save(const std::filesystem::path& path) const { to_file().save(path); }
  static KernelOperator load(const std::filesystem::path& path) { return from_file(ModelFile::load(path)); }

  struct Fitted;

 private:
  friend class Session;
  std::shared_ptr<Fitted> fitted_;
};

struct CostOptions {
  Ordering rule = Ordering::band;
  /// Four rows in place of the rule's one: "input/amd", "input/dissection", "sorted/none" and "sorted/dissection".
  bool compare = false;
  Index repetitions = 11;
};

struct CostRow {
  Index N = 0;        // NOLINT(readability-identifier-naming): the number of runs, under its column's name
  std::string model;  ///< fixed_no_poly, trainable_no_poly, fixed_affine or trainable_affine.
  int n_z = 0;
  std::string ordering;
  Evaluation evaluation = Evaluation::coefficients;
  Index kernel_nnz = 0;
  Index factor_nnz = 0;
  std::map<std::string, Index> trial_factor_nnz;
  Index geometry_bytes = 0;
  Index factor_bytes = 0;
  Index output_bytes = 0;
  Index stencil_bytes = 0;
  Index workspace_bytes = 0;
  Index resident_bytes = 0;
  Index peak_bytes = 0;
  double operator_setup_seconds = 0;
  std::vector<double> warm_100query_seconds;
  double warm_100query_median_seconds = 0;
  double test_error = 0;
  double prediction_rel_diff = 0;
};

/// Rebuilds a model from its parameters under another ordering, with no search, and measures it. Throws
/// `NumericalError` if that changes its predictions on `test` by 1e-8 or more.
std::vector<CostRow> cost_report(const KernelOperator& model, const Runs& test, const CostOptions& options = {},
                                 const Context& context = {});

}  // namespace hr::operators
