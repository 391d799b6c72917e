// Newton's method on J = loss(K coef + intercept) + penalty / 2 coef' Kj coef. Each step is a weighted ridge problem.
#include <algorithm>
#include <cmath>

#include "kernel/logistic_loss.h"
#include "kernel/solvers.h"

namespace hr::kernel {
namespace {

using Outcome = Model::Outcome;
constexpr double kInnerTol = 0.1;
constexpr Index kMostInnerSteps = 100;

class LogisticSolver {
 public:
  LogisticSolver(const Fit& fit, const NewtonSchedule& schedule)
      : fit_(fit),
        call_(fit.call),
        device_(fit.call.device()),
        options_(fit.options),
        schedule_(schedule),
        equations_(fit.equations),
        loss_(fit.call, fit.data),
        coef_(device_.zeros({fit.model.centers.rows(), 1})),
        step_(device_.allocate(coef_.shape)),
        descent_(device_.allocate(coef_.shape)),
        cg_(
            equations_.dense(), step_,
            [this](const ArrayView& p, const ArrayView& out) { equations_.multiply(p, loss_.curvatures(), out); },
            [this](const ArrayView& g, const ArrayView& out) { equations_.apply_inverse(g, out); },
            [this](std::span<double> dots) { fit_.data.ranks().agree(dots); }) {}

  void run(bool fit_intercept) {
    Model& model = fit_.model;
    const Index t = model.targets();
    model.objective.resize(options_.penalty.values.size() * t);
    for (column_ = 0; column_ < t; ++column_) {
      const double odds = loss_.choose_class(fit_.data.classes()[column_]);
      intercept_ = model.intercept[column_] = fit_intercept ? odds : 0;
      ArrayView last;
      for (const Index place : fit_.order()) {
        place_ = place;
        const ArrayView start = fit_.start_for(place) ? fit_.start_for(place) : last;
        const Outcome outcome = solve(start ? start.slice_cols(column_, 1) : start);
        fit_.record(outcome, residual_);
        model.objective[place * t + column_] = objective_;
        last = publish();
      }
    }
  }

 private:
  Outcome solve(const ArrayView& start) {
    set_penalty(schedule_.empty() ? options_.penalty.values[place_] : schedule_.front().penalty);
    device_.assign(coef_, just(0.0));
    call_.host().assign(loss_.values(), just(intercept_));
    objective_ = loss_.evaluate();
    equations_.descend({}, loss_.slopes(), {}, descent_);
    call_.check_watched();
    precondition();
    reference_ = std::min(energy(), 1.0);  // One bounds the true energy, which a poor preconditioner overstates.
    residual_ = reference_ > 0 ? 1 : 0;
    if (start) start_from(start);
    return schedule_.empty() ? converge() : follow_schedule();
  }

  /// Unless zero is better.
  void start_from(const ArrayView& start) {
    const double at_zero = objective_;
    call_.copy(start, coef_);
    evaluate();
    drift_ = HUGE_VAL;
    if (objective_ <= at_zero) return;
    device_.assign(coef_, just(0.0));
    evaluate();
  }

  Outcome converge() {
    constexpr double kQuadratic = 0.01;  // After so small a change of f, only rounding can keep the residual up.
    for (Index steps = 0; options_.tol == 0 || !(residual_ <= options_.tol && is_settled()); ++steps) {
      if (steps == options_.max_iter) return options_.tol == 0 ? Outcome::stopped : Outcome::max_iter;
      const double before = residual_;
      const bool solved = find_step(kInnerTol, kMostInnerSteps);
      const double change = take_step();
      if (!report(steps + 1, options_.max_iter)) return Outcome::stopped;
      if (options_.tol == 0 || residual_ <= std::max(options_.tol, before / 2) || change > kQuadratic ||
          (!solved && change > 0))
        continue;
      if (!equations_.widen_residuals()) return Outcome::stalled;
      evaluate();
    }
    return Outcome::converged;
  }

  /// The residual is only as good as the preconditioner that measures it. So that must be of about these weights, and
  /// if it knows only the centers' rows, Newton's own step must promise as little.
  bool is_settled() {
    refresh();
    if (0 < residual_ && residual_ <= options_.tol && fit_.model.preconditioner == Preconditioner::centers) {
      find_step(kInnerTol, kMostInnerSteps);
      residual_ = std::max(residual_, std::sqrt(std::abs(promise()) / reference_));
    }
    return residual_ <= options_.tol;
  }

  Outcome follow_schedule() {
    for (Index entry = 0; entry < std::ssize(schedule_); ++entry) {
      if (schedule_[entry].penalty != penalty_) {
        set_penalty(schedule_[entry].penalty);
        evaluate();
      }
      find_step(0, schedule_[entry].steps);
      take_step();
      if (!report(entry + 1, std::ssize(schedule_))) break;
    }
    return Outcome::stopped;
  }

  /// Solves H step = descent to a relative `tol`. False if `most` steps did not get there.
  bool find_step(double tol, Index most) {
    constexpr double kBeyondRounding = 1e-20;
    refresh();
    device_.assign(step_, just(0.0));
    cg_.set_reference(descent_, {});
    cg_.restart([&](const ArrayView& g) { device_.copy(descent_, g); });
    Index steps = 0;
    for (; steps < most && cg_.residual() > std::max(tol, kBeyondRounding); ++steps) fit_.step(cg_, 0);
    if (tol > 0 && (static_cast<double>(steps) >= equations_.patience() ||
                    (steps == most && std::isfinite(equations_.patience())))) {
      equations_.prefer_sketch();
      drift_ = HUGE_VAL;
    }
    return cg_.residual() <= tol;
  }

  /// Halves the step until J falls by a share of what its slope promises. Returns the largest change of f.
  double take_step() {
    constexpr double kSufficient = 1e-4;
    constexpr int kMostHalvings = 60;
    equations_.values(step_, 0, false, loss_.changes());
    const double slope = promise();
    const double square = equations_.squared_norms(step_).front();
    for (int halvings = 0; halvings < kMostHalvings && slope > 0; ++halvings) {
      const double share = std::exp2(-halvings);
      if (!(loss_.excess(share) + penalty_ / 2 * share * share * square <= (1 - kSufficient) * share * slope)) continue;
      const double change = share * loss_.largest_change();
      device_.assign(coef_, multiply_add(share, step_, coef_));
      drift_ += change;
      evaluate();
      return change;
    }
    return 0;
  }

  /// From the coefficients alone, so that no rounding builds up in f.
  void evaluate() {
    equations_.values(coef_, intercept_, true, loss_.values());
    objective_ = loss_.evaluate() + penalty_ / 2 * equations_.squared_norms(coef_).front();
    equations_.descend({}, loss_.slopes(), coef_, descent_);
    call_.check_watched();
    measure();
  }

  double promise() const { return fit_.data.ranks().agreed(equations_.dense().column_dots(descent_, step_).front()); }
  double energy() {
    equations_.apply_inverse(descent_, step_);
    return std::abs(promise());
  }
  void measure() { residual_ = reference_ > 0 ? std::sqrt(energy() / reference_) : 0; }

  void set_penalty(double penalty) {
    equations_.set_penalty(penalty_ = penalty);
    drift_ = HUGE_VAL;
  }

  /// No curvature has changed by more than a factor of exp(`drift_`).
  void refresh() {
    if (drift_ <= 1) return;
    precondition();
    measure();
  }
  void precondition() {
    equations_.precondition(loss_.curvatures(), loss_.mean_curvature(), false);
    drift_ = 0;
  }

  ArrayView publish() {
    const ArrayView all = coef_at(fit_.model.coef, place_);
    call_.copy(coef_, all.slice_cols(column_, 1));
    return all;
  }

  /// False if the callback asks to stop.
  bool report(Index done, Index total) {
    ++fit_.model.n_iter;
    call_.report("newton", done, total);
    return !fit_.is_told_to_stop([&] { return own_copy(call_, publish(), DType::float64).data; }, residual_);
  }

  const Fit& fit_;
  Call& call_;
  Executor& device_;
  const FitOptions& options_;
  const NewtonSchedule& schedule_;
  NormalEquations& equations_;
  LogisticLoss loss_;
  Array coef_, step_, descent_;
  linalg::ConjugateGradient cg_;

  Index column_ = 0;
  Index place_ = 0;
  double penalty_ = 0;
  double intercept_ = 0;
  double objective_ = 0;
  double reference_ = 0;
  double residual_ = 0;
  double drift_ = 0;  // Of f, since the preconditioner was made.
};

}  // namespace

Model solve_logistic(Call& call, const FitOptions& options, const NewtonSchedule& schedule, const TrainingSet& data,
                     const Model* previous) {
  const double least = schedule.empty() ? std::ranges::min(options.penalty.values)
                                        : std::ranges::min(schedule, {}, &ScheduledStep::penalty).penalty;
  const ArrayView on_host(nullptr, DType::float64, {data.rows()});
  return run_fit(call, options, least, data, previous, {1, {on_host, on_host}, 3, data.shard()},
                 [&](const Fit& fit) { LogisticSolver(fit, schedule).run(options.fit_intercept); });
}

}  // namespace hr::kernel
