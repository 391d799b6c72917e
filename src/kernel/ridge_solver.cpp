#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "kernel/solvers.h"

namespace hr::kernel {
namespace {

using Outcome = Model::Outcome;
constexpr Index kVectors = 2;  // The coefficients and the right-hand side.

class RidgeSolver {
 public:
  // NOLINTNEXTLINE(clang-analyzer-optin.cplusplus.UninitializedObject): it cannot see `cg_`'s constructor
  explicit RidgeSolver(const Fit& fit)
      : fit_(fit),
        call_(fit.call),
        device_(fit.call.device()),
        options_(fit.options),
        data_(fit.data),
        equations_(fit.equations),
        coef_(device_.zeros(coef_at(fit.model.coef, 0).shape)),
        b_(device_.allocate(coef_.shape)),
        cg_(
            equations_.dense(), coef_,
            [this](const ArrayView& p, const ArrayView& out) { equations_.multiply(p, data_.weighting(), out); },
            [this](const ArrayView& g, const ArrayView& out) { equations_.apply_inverse(g, out); },
            [this](std::span<double> dots) { fit_.data.ranks().agree(dots); }) {}

  void run() {
    equations_.descend({}, data_.misfit(), {}, b_);
    call_.check_watched();
    bool fresh = true;
    for (const Index place : fit_.order()) {
      equations_.set_penalty(options_.penalty.values[place]);
      equations_.adjust_preconditioner(data_.weighting());
      cg_.set_reference(b_, data_.mean_squares());
      if (const ArrayView start = fit_.start_for(place)) {
        call_.copy(start, coef_);
        device_.assign(coef_, multiply_add(device_.row(data_.inverse_units()), coef_));
        fresh = false;
      }
      if (std::exchange(fresh, options_.tol == 0)) {
        device_.assign(coef_, just(0.0));
        cg_.restart([&](const ArrayView& g) { device_.copy(b_, g); });
      } else {
        start_where_better_than_zero();
      }
      steps_ = 0;
      const Outcome outcome = options_.tol == 0 ? take_every_step() : converge();
      fit_.record(outcome, cg_.residual());
      call_.copy(coefficients(), coef_at(fit_.model.coef, place));
    }
  }

 private:
  /// From the true residual. Subtracting Y on the n side keeps its rounding in proportion to the misfit, not to Y.
  void restart() {
    cg_.restart([&](const ArrayView& g) { equations_.descend(coef_, data_.misfit(), coef_, g); });
  }

  void start_where_better_than_zero() {
    restart();
    if (cg_.residual() <= 1) return;
    std::vector<double> kept(coef_.cols());
    for (std::size_t j = 0; j < kept.size(); ++j) kept[j] = cg_.residual_of(j) <= 1 ? 1 : 0;
    device_.assign(coef_, multiply_add(device_.row(kept), coef_));
    restart();
  }

  /// False if the callback asks to stop.
  bool step(double target) {
    fit_.step(cg_, target);
    ++fit_.model.n_iter;
    call_.report("solve", ++steps_, options_.max_iter);
    return !fit_.is_told_to_stop([&] { return coefficients(); }, cg_.residual());
  }

  Outcome take_every_step() {
    constexpr double kBeyondRounding = 1e-20;  // Further steps would only drive the vectors to underflow.
    while (steps_ < options_.max_iter && step(kBeyondRounding)) {
    }
    return Outcome::stopped;
  }

  /// Once the steps spent would have paid for it, but while enough remain to use it.
  bool is_time_for_sketch() const {
    const double patience = equations_.patience();
    return std::isfinite(patience) && steps_ < options_.max_iter && cg_.residual() > 2 * options_.tol &&
           static_cast<double>(steps_) >= std::min(patience, static_cast<double>(options_.max_iter) * 0.6);
  }

  /// Steps to half of `tol`, checks the true residual, and goes on from that for as long as doing so halves it.
  Outcome converge() {
    const double target = options_.tol / 2;
    double last = HUGE_VAL;
    while (!(cg_.residual() <= options_.tol)) {
      if (steps_ >= options_.max_iter) return Outcome::max_iter;
      if (!(cg_.residual() <= last / 2)) {
        if (!equations_.widen_residuals()) return Outcome::stalled;
        restart();
      }
      last = cg_.residual();
      while (cg_.residual() > target && steps_ < options_.max_iter) {
        if (!step(target)) return Outcome::stopped;
        if (!is_time_for_sketch()) continue;
        equations_.prefer_sketch();
        equations_.adjust_preconditioner(data_.weighting());
        cg_.set_reference(b_, data_.mean_squares());
        last = HUGE_VAL;
        break;
      }
      restart();
    }
    return Outcome::converged;
  }

  /// On the host, in the units of y.
  Array coefficients() {
    Array coef = own_copy(call_, coef_, DType::float64).data;
    call_.host().assign(coef, multiply_add(ArrayView(data_.units().data(), {1, coef.cols()}), coef));
    return coef;
  }

  const Fit& fit_;
  Call& call_;
  Executor& device_;
  const FitOptions& options_;
  const TrainingSet& data_;
  NormalEquations& equations_;
  Array coef_, b_;
  linalg::ConjugateGradient cg_;
  Index steps_ = 0;  // For the present penalty.
};

}  // namespace

void plan_ridge(Call& call, FitOptions options, const Rows& x, const ArrayView& y, Index targets,
                const Outline& centers) {
  options.penalty = std::numeric_limits<double>::min();  // The smallest has the largest sketch.
  const auto in = [&](DType precision) {
    return [&, precision] {
      Model model{.kernel = options.kernel, .precision = precision};
      static_cast<void>(NormalEquations(call, options, x, centers, model, {targets, {y}, kVectors}));
    };
  };
  plan_all({in(x.dtype()), in(DType::float64)});
}

Model solve_ridge(Call& call, const FitOptions& options, const TrainingSet& data, const Model* previous) {
  return run_fit(call, options, std::ranges::min(options.penalty.values), data, previous,
                 {data.targets(), {data.y(), data.weight()}, kVectors, data.shard()},
                 [](const Fit& fit) { RidgeSolver(fit).run(); });
}

}  // namespace hr::kernel
