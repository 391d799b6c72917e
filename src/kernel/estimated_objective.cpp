// Objectives at the cost of a fit, where n m^2 is too dear.
//
// For a probe z of random signs, z'z - fit(z) has the mean dof. So the probes are further targets of one ridge fit,
// and every derivative by K is a product of two thin matrices. Probes would drown the gap, a small difference of two
// large traces, so that is scaled up from a sample of the rows.
#include <cmath>

#include "kernel/exact_objective.h"
#include "kernel/products.h"
#include "kernel/solvers.h"
#include "runtime/host_memory.h"
#include "runtime/random.h"

namespace hr::kernel {
namespace {

constexpr Index kProbes = 20;
constexpr Index kSampledRowsForEachCenter = 4;

class EstimatedObjective final : public ObjectiveFunction {
 public:
  EstimatedObjective(Call& call, const TrainingSet& data, FitOptions options, const Plan& plan)
      : call_(call),
        host_(call.host()),
        dense_(linalg::make_cpu_dense(call)),
        x_(data.x()),
        t_(data.targets()),
        plan_(plan),
        options_(std::move(options)),
        targets_(Array::empty({x_.rows(), t_ + kProbes}, DType::float64)) {
    constexpr double kTol = 1e-5;  // The gradient by the centers has a few hundred times this error.
    options_.tol = kTol;
    options_.max_iter = std::max<Index>(options_.max_iter, 200);
    options_.jitter = plan.jitter;
    options_.fit_intercept = false;
    options_.warm_start = true;
    options_.random_state = plan.seed;
    options_.callback = nullptr;

    const auto for_gap = [&] {
      if (plan.options.objective == Objective::nystrom_creg)
        static_cast<void>(ExactObjective(call, data, options_.kernel, plan));
    };
    plan_all({for_gap, [&] { plan_ridge(call, options_, x_, targets_, t_ + kProbes, plan.centers); },
              [&] { plan_product_gradient(call, x_, plan.centers, t_ + kProbes); }});

    data.center(host_, own_copy(call, data.y(), DType::float64).data, targets_.slice_cols(0, t_));
    const Grid probes(targets_.slice_cols(t_, kProbes));
    for (Index i = 0; i < x_.rows(); ++i) {
      const std::uint64_t signs = random_bits(plan.seed, i);
      for (Index p = 0; p < kProbes; ++p) probes.set(i, p, (signs >> p & 1U) != 0 ? 1 : -1);
    }
  }

  Evaluation operator()(const Setting& setting, bool by_kernel) override {
    const Objective objective = plan_.options.objective;
    const auto n = static_cast<double>(x_.rows());
    const auto t = static_cast<double>(t_);
    if (objective == Objective::nystrom_creg && (by_kernel || !gap_)) gap_ = sampled_gap(setting, by_kernel);
    const Solution all = solve(setting, targets_, last_fit_);
    const std::vector<double> squares = dense_->column_dots(all.residuals, all.residuals);
    const std::vector<double> norms = dense_->column_dots(all.coef, all.kj_coef);
    Terms terms{.dof = n, .gap = gap_ ? gap_->value : 0, .v = n * setting.penalty};
    double mean_square = 0;
    for (Index j = 0; j < t_ + kProbes; ++j) {
      const double fit = squares[j] + terms.v * norms[j];
      (j < t_ ? terms.fit : terms.dof) += j < t_ ? fit : -fit / kProbes;
      mean_square += j < t_ ? squares[j] / (n * t) : 0;
    }
    const double factor = 1 / std::pow(1 - terms.dof / n, 2);
    const Combination combination =
        objective == Objective::gcv
            ? Combination{factor * mean_square, {.dof = 2 * factor * mean_square / (n - terms.dof)}}
            : combine(objective, terms, n, t);
    const Terms& by = combination.by;

    Evaluation result{.value = combination.value, .grad_log_penalty = terms.v * by.v};
    if (by_kernel) {
      result.grad_log_sigma = zero_log_sigma(setting.kernel);
      result.grad_centers = zeros_on_host(setting.centers.shape());
      if (gap_) add_scaled(by.gap, {gap_->grad_log_sigma, gap_->grad_centers}, 1, result);
    }
    // Each column's fit has the derivatives -2 e coef' by K, and v coef coef' by Kj.
    std::vector<double> shares(t_ + kProbes, -by.dof / kProbes);
    std::fill_n(shares.begin(), t_, by.fit);
    const Array weighted = Array::empty(all.coef.shape, DType::float64);
    host_.assign(weighted, multiply_add(ArrayView(shares.data(), {1, t_ + kProbes}), all.coef));
    add_by_k(setting, -2, all.residuals, weighted, result);
    add_by_kj(setting, terms.v, weighted, all, t_ + kProbes, result);
    if (objective != Objective::gcv) return result;

    // The squares of e: with gamma and r the fit of e and its residual, -2 (r coef' + e gamma') and 2 v gamma coef'.
    const double share = factor / (n * t);
    const ArrayView e = all.residuals.slice_cols(0, t_);
    const Solution again = solve(setting, e, last_refit_);
    add_by_k(setting, -2 * share, again.residuals, all.coef.slice_cols(0, t_), result);
    add_by_k(setting, -2 * share, e, again.coef, result);
    add_by_kj(setting, 2 * terms.v * share, again.coef, all, t_, result);
    return result;
  }

 private:
  /// All are on the host.
  struct Solution {
    ArrayView coef;
    Array kj_coef, residuals;
  };

  /// `model` is the start, and keeps the result's coefficients.
  Solution solve(const Setting& setting, const ArrayView& y, std::optional<Model>& model) {
    FitOptions options = options_;
    options.kernel = setting.kernel;
    options.penalty = setting.penalty;
    options.centers = setting.centers;
    model = solve_ridge(call_, options, TrainingSet(call_, x_, y, {}, {}, false), model ? &*model : nullptr);
    if (!(model->residual <= 100 * options.tol)) {
      call_.fail<NumericalError>(
          "the fit that estimates the traces stops at a residual of {:.2g}. Raise the penalty, "
          R"(or pass traces="exact".)",
          model->residual);
    }
    const Rows centers(call_, "centers", model->centers);
    const ArrayView coef = coef_at(model->coef, 0);
    const Solution solution{coef, Array::empty(coef.shape, DType::float64), Array::empty(y.shape, DType::float64)};
    multiply(call_, setting.kernel, x_, centers, coef, DType::float64, {}, solution.residuals);
    host_.assign(solution.residuals, scaled_difference(1.0, y, solution.residuals));
    multiply(call_, setting.kernel, centers, centers, coef, DType::float64, {}, solution.kj_coef);
    host_.assign(solution.kj_coef,
                 multiply_add(plan_.jitter * static_cast<double>(coef.rows()), coef, solution.kj_coef));
    return solution;
  }

  Evaluation sampled_gap(const Setting& setting, bool by_kernel) {
    const Index count = std::min(x_.rows(), kSampledRowsForEachCenter * setting.centers.rows());
    const std::vector<bool> drawn = draw_rows(x_.rows(), count, plan_.seed);
    std::vector<Index> picks;
    for (Index i = 0; i < x_.rows(); ++i) {
      if (drawn[i]) picks.push_back(i);
    }
    const Array no_targets = zeros_on_host({count});
    const TrainingSet sample(call_, x_.own_copy_of(call_, picks), no_targets, {}, {}, false);
    return ExactObjective(call_, sample, setting.kernel, plan_)
        .gap(setting, static_cast<double>(x_.rows()) / static_cast<double>(count), by_kernel);
  }

  /// `sides` counts the arguments of the kernel in which the centers stand.
  void add_scaled(double factor, const Gradient& gradient, double sides, const Evaluation& out) {
    const ArrayView by_sigma = out.grad_log_sigma.flat();
    host_.assign(by_sigma, multiply_add(factor, gradient.grad_log_sigma.flat(), by_sigma));
    host_.assign(out.grad_centers, multiply_add(sides * factor, gradient.grad_z, out.grad_centers));
  }

  void add_product(const Setting& setting, const Rows& x, double factor, const ArrayView& w, const ArrayView& v,
                   double sides, const Evaluation& out) {
    if (!out.grad_centers) return;
    const Gradient gradient{zero_log_sigma(setting.kernel), zeros_on_host(setting.centers.shape())};
    differentiate_product(call_, setting.kernel, x, setting.centers, w, v, gradient);
    add_scaled(factor, gradient, sides, out);
  }

  /// For a derivative by K of `factor` w v'.
  void add_by_k(const Setting& setting, double factor, const ArrayView& w, const ArrayView& v, const Evaluation& out) {
    add_product(setting, x_, factor, w, v, 1, out);
  }

  /// For a derivative by Kj of `factor` w coef', in the solution's first columns. The penalty scales Kj.
  void add_by_kj(const Setting& setting, double factor, const ArrayView& w, const Solution& solution, Index columns,
                 Evaluation& out) {
    const ArrayView coef = solution.coef.slice_cols(0, columns);
    for (const double dot : dense_->column_dots(w, solution.kj_coef.slice_cols(0, columns))) {
      out.grad_log_penalty += factor * dot;
    }
    add_product(setting, setting.centers, factor / 2, w, coef, 2, out);
    add_product(setting, setting.centers, factor / 2, coef, w, 2, out);
  }

  Call& call_;
  CpuExecutor& host_;
  std::unique_ptr<linalg::Dense> dense_;
  const Rows& x_;
  Index t_;
  Plan plan_;
  FitOptions options_;
  Array targets_;  // y, then the probes.
  std::optional<Evaluation> gap_;
  std::optional<Model> last_fit_, last_refit_;
};

}  // namespace

std::unique_ptr<ObjectiveFunction> make_estimated_objective(Call& call, const TrainingSet& data,
                                                            const FitOptions& options,
                                                            const ObjectiveFunction::Plan& plan) {
  return std::make_unique<EstimatedObjective>(call, data, options, plan);
}

}  // namespace hr::kernel
