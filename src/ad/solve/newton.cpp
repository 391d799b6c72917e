// Damped Newton steps: (J + shift I) d = -r, and then the first of x + d, x + d / 2, ... that is acceptable.
#include <chrono>
#include <limits>

#include "ad/border.h"
#include "ad/solve/linear.h"
#include "ad/solve/problem.h"
#include "runtime/checks.h"

namespace hr::ad {
namespace {

constexpr double kSufficientDecrease = 1e-4;

/// Adds its life to a sum of seconds.
class Stopwatch {
 public:
  explicit Stopwatch(double& seconds) : seconds_(seconds) {}
  Stopwatch(const Stopwatch&) = delete;
  Stopwatch& operator=(const Stopwatch&) = delete;
  ~Stopwatch() { seconds_ += std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count(); }

 private:
  double& seconds_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

struct Stop {
  Reason reason;
  std::string why;
};

struct Move {
  Solution step;
  double share = 1;
  bool is_last = false;
};

Tensor wide(const Tensor& values) { return values.flat().as_type(DType::float64); }

/// Without the overflow of the squares.
double norm_of(const Tensor& values, double largest) {
  if (largest == 0) return 0;
  const Tensor scaled = wide(values) / largest;
  return largest * std::sqrt(sum_of(scaled * scaled));
}

std::string first_not_finite(std::string_view name, const Tensor& values) {
  const Tensor list = values.flat();
  const Index first = least_of(nonzero(1 - (map(Op::abs, {list}) < std::numeric_limits<double>::infinity())));
  return fmt::format("{}{} is {}", name, values.ndim() > 0 ? fmt::format("[{}]", subscripts(first, values.shape)) : "",
                     download<double>(list.picked(0, first))[0]);
}

class Newton {
 public:
  Newton(Call& call, const Problem& problem, const NewtonOptions& options, const Context& outside)
      : call_(call), problem_(problem), options_(options), outside_(outside), x_(problem.start()) {
    const bool is_single = x_.dtype == DType::float32;
    atol_ = options.atol.value_or(is_single ? 1e-4 : 1e-8);
    xtol_ = options.xtol.value_or(is_single ? 1e-6 : 1e-12);
    const Tensor& shift = options.shift.state().value;
    if (options.shift.order() > 0 || (shift.size() != 1 && shift.size() != x_.size())) {
      call.fail("shift has shape {}; it must be a plain number, or one for each of the {} rows.", shift.shape.text(),
                x_.size());
    }
    shift_ = wide(shift.at(x_.place));
    if (!std::isfinite(largest_size(shift_))) call.fail("{}; it must be finite.", first_not_finite("shift", shift));
  }

  Stop run(NewtonResult& result) {
    result.solver = options_.solver == Solver::callable ? Solver::callable : Solver::direct;
    for (bool is_last = false;;) {
      if (const std::optional<Stop> stop = linearize(result, is_last)) return *stop;
      call_.report(call_.name(), result.n_iter(), options_.max_iter);

      const std::variant<Stop, Move> next = find_move(result);
      if (const auto* stop = std::get_if<Stop>(&next)) return *stop;
      const Move& move = std::get<Move>(next);
      x_ = moved(move.step.d, move.share);
      is_last = move.is_last;
      result.steps.push_back(move.share);
      result.linear_iterations.push_back(move.step.iterations);
    }
  }

  const Tensor& x() const { return x_; }

 private:
  Stop not_finite(std::string_view name, const Tensor& values, const NewtonResult& result) const {
    const std::string fault = first_not_finite(name, values);
    const bool may_lack_fill = result.n_iter() == 0 && fault.ends_with("nan") && std::isfinite(largest_size(x_));
    return {Reason::nonfinite, may_lack_fill ? fault + " (if it takes differences, give them a fill=)" : fault};
  }

  Tensor moved(const Tensor& d, double share) const { return (wide(x_) + d * share).as_type(x_.dtype); }

  Entries jacobian() const { return jacobian_().at(x_.place); }

  /// Finds the residual and, unless that is the end, its Jacobian.
  std::optional<Stop> linearize(NewtonResult& result, bool is_last) {
    const Stopwatch watch(result.timings.assembly);
    jacobian_ = {};
    const bool is_energy = problem_.is_energy();
    const Evaluation evaluation = problem_(x_, is_energy || !is_last);
    if (!solver_ && options_.solver != Solver::callable) {
      result.solver =
          solver_.emplace(call_, options_.solver, problem_.grid(evaluation), options_.linear_rtol).last_used();
    }
    if (const Shape& given = options_.shift.shape();
        given.size() > 1 && size_of(given) > 1 && given != problem_.grid(evaluation)) {
      call_.fail("shift has shape {}; it must be flat, or shaped as the unknowns and the equations.", given.text());
    }
    const Tensor& residual = evaluation.residual;
    const double largest = result.residuals.emplace_back(largest_size(residual));
    if (is_energy && !std::isfinite(largest_size(evaluation.all))) return not_finite("E", evaluation.all, result);
    if (!std::isfinite(largest)) return not_finite(is_energy ? "grad E" : "F", residual, result);
    if (!std::isfinite(largest_size(x_))) return Stop{Reason::nonfinite, first_not_finite("x", x_)};
    if (is_last) return Stop{Reason::step};
    if (largest < atol_ || largest == 0) return Stop{Reason::residual};
    if (result.n_iter() >= options_.max_iter) {
      return Stop{Reason::max_iter, fmt::format("the residual is still above atol={:g}; raise max_iter", atol_)};
    }
    residual_ = wide(residual).at(x_.place);
    merit_ = is_energy ? sum_of(wide(evaluation.all)) : norm_of(residual_, largest);
    jacobian_ = evaluation.jacobian;
    if (evaluation.is_finite) return std::nullopt;
    if (const Entries matrix = jacobian(); !std::isfinite(largest_size(matrix.coef))) {
      const Tensor sums = reduce(Reduction::sum, matrix.coef * 0, matrix.starts);
      return Stop{Reason::nonfinite,
                  fmt::format("row {} of the derivatives holds NaN or infinity", least_of(nonzero(differs(sums, 0))))};
    }
    return std::nullopt;
  }

  /// An unknown on which the energy does not curve at all gets a step of at most one, and holds back no other.
  Entries shifted(double more) const {
    Entries matrix = jacobian();
    Tensor diagonal = shift_ + more;
    if (problem_.is_energy() && has_empty_row(matrix)) {
      diagonal = diagonal + equals(row_sizes(matrix), 0).as_type(DType::float64) * largest_size(residual_);
    }
    if (diagonal.is_constant(0)) return matrix;
    Rows rows(matrix.coef.with(x_.shape), matrix);
    rows.slots.push_back({diagonal.as_type(rows.dtype).broadcast(x_.shape), Tensor::ramp(x_)});
    return rows.merged(kExactZeros, x_.size());
  }

  /// Whether changing each unknown by so much could account for every residual.
  bool explains_residual(const Tensor& change) const {
    const Entries j = shifted(0);
    const Tensor reach = reduce(Reduction::sum, map(Op::abs, {wide(j.coef) * gather(change, j.index)}), j.starts);
    return largest_of(map(Op::abs, {residual_}) - reach) <= atol_;
  }

  Solution by_caller(const LinearSystem& system) const {
    const Entries matrix = system.matrix();
    if (std::optional<Solution> refusal = refuse_empty_row(system, matrix)) return *refusal;
    const Matrix j = deliver(matrix.without_zeros(), x_.size(), outside_);
    const Array d = options_.solve(j, deliver(system.b, j.dtype(), outside_));
    if (d.size() != x_.size()) call_.fail("solver gave shape {} for {} unknowns.", d.shape.text(), x_.size());
    if (d.device.is_gpu()) engine_at({d.device}).wait({d.device}, outside_.stream);
    float_type(problem_.name(), "the solver's result", d);
    const Tensor step = receive(problem_.name(), d, x_.place, DType::float64).flat();
    return {system.is_hessian && sum_of(step * system.b) <= 0 ? Outcome::indefinite : Outcome::solved, step};
  }

  Solution solve(double more, NewtonResult& result) {
    const Stopwatch watch(result.timings.linear_solve);
    call_.poll();
    const LinearSystem system{[&] { return shifted(more); }, -residual_, problem_.is_energy()};
    Solution solution = solver_ ? solver_->solve(system) : by_caller(system);
    if (solver_) result.solver = solver_->last_used();
    return solution;
  }

  /// The factor 2 keeps the tenfold shifts from cancelling the diagonal itself.
  double first_shift() const {
    constexpr double kShare = 2e-8;
    const Entries matrix = jacobian();
    const Tensor& entries = matrix.coef;
    const double diagonal = largest_size(choose(equals(matrix.index, matrix.owners()), entries, like(entries, 0)));
    const double largest = diagonal > 0 ? diagonal : largest_size(entries);
    return kShare * (largest > 0 ? largest : largest_size(residual_));
  }

  /// A Hessian is shifted until it is positive definite, and on from there while no share of its step is acceptable.
  std::variant<Stop, Move> find_move(NewtonResult& result) {
    constexpr int kMostShifts = 40;
    constexpr int kMostSearches = 10;
    Stop no_share{Reason::line_search, fmt::format("no step down to min_step={:g} is acceptable", options_.min_step)};
    double more = 0;
    for (int turn = 0, searches = 0; turn < kMostShifts; ++turn, more = more > 0 ? 10 * more : first_shift()) {
      const Solution step = solve(more, result);
      if (step.outcome == Outcome::indefinite) continue;
      if (step.outcome == Outcome::singular) return Stop{Reason::singular, "the Jacobian is singular: " + step.why};
      if (step.outcome != Outcome::solved) return Stop{Reason::linear_solver, step.why};
      const double length = largest_size(step.d);
      if (!std::isfinite(length)) return Stop{Reason::linear_solver, first_not_finite("the step d", step.d)};

      // A short step shows convergence only if it is the residual that makes it short.
      const double size = largest_size(x_);
      const bool is_short = length <= xtol_ * size;
      if (is_short && explains_residual(wide(x_) * (2 * xtol_))) return Move{step, 1, true};
      if (length == 0) return Stop{Reason::linear_solver, "the step is zero, but the residual is not"};
      if (const std::optional<double> share = search(step.d, result)) return Move{step, *share};
      // Nothing lowers a residual that is all rounding.
      const double epsilon = epsilon_of(x_.dtype);
      if (length <= std::max(xtol_, std::sqrt(epsilon)) * size &&
          explains_residual(Tensor::full(residual_, 4 * (is_short ? std::max(xtol_, epsilon) : epsilon) * size))) {
        return Move{step, 1, true};
      }
      if (!problem_.is_energy() || ++searches == kMostSearches) return no_share;
    }
    return Stop{Reason::linear_solver, "no shift gives a direction of descent"};
  }

  std::optional<double> search(const Tensor& d, NewtonResult& result) const {
    const Stopwatch watch(result.timings.line_search);
    const double slope = problem_.is_energy() ? sum_of(residual_ * d) : -merit_;
    const double rounding = problem_.is_energy() ? 4 * epsilon_of(x_.dtype) * std::abs(merit_) : 0;
    for (int halvings = 0; std::ldexp(1.0, -halvings) >= options_.min_step; ++halvings) {
      const double share = std::ldexp(1.0, -halvings);
      const Tensor y = moved(d, share);
      const Evaluation trial = problem_(y, false);
      const double largest = largest_size(trial.all);
      if (!std::isfinite(largest) || !std::isfinite(largest_size(y)) || !is_admissible(y, trial)) continue;
      if (options_.damping == Damping::none) return share;
      const double merit = problem_.is_energy() ? sum_of(wide(trial.all)) : norm_of(trial.all, largest);
      if (merit <= merit_ + kSufficientDecrease * share * slope + rounding) return share;
    }
    return std::nullopt;
  }

  bool is_admissible(const Tensor& y, const Evaluation& trial) const {
    if (!options_.admissible) return true;
    const std::vector<Array> point = problem_.delivered(y, outside_);
    std::vector<Array> values;
    values.reserve(trial.parts.size());
    for (const Tensor& part : trial.parts) values.push_back(deliver(part.at(y.place), outside_));
    return options_.admissible(point, values);
  }

  Call& call_;
  const Problem& problem_;
  const NewtonOptions& options_;
  const Context& outside_;
  double atol_ = 0;
  double xtol_ = 0;
  Tensor shift_;
  std::optional<LinearSolver> solver_;

  Tensor x_;
  Tensor residual_;
  std::function<Entries()> jacobian_;
  double merit_ = 0;  // The energy, or the residual's norm.
};

void check_options(const Call& call, const NewtonOptions& options) {
  require_not_negative(call, "atol", options.atol.value_or(0));
  require_not_negative(call, "xtol", options.xtol.value_or(0));
  if (options.max_iter < 0) call.fail("max_iter is {}; it must not be negative.", options.max_iter);
  if (!(options.min_step > 0 && options.min_step <= 1)) {
    call.fail("min_step is {}; it must be above 0 and at most 1.", options.min_step);
  }
  if (!(options.linear_rtol > 0 && options.linear_rtol < 1)) {
    call.fail("linear_rtol is {}; it must be between 0 and 1.", options.linear_rtol);
  }
  if ((options.solver == Solver::callable) != static_cast<bool>(options.solve)) {
    call.fail("solve must be given with Solver::callable, and only then.");
  }
}

NewtonResult solve(std::string_view name, const System& function, const std::vector<ArrayView>& x0, int order,
                   const NewtonOptions& options, const Context& context) {
  constexpr std::array kReasons{"residual",      "step",        "nonfinite", "singular",
                                "linear_solver", "line_search", "max_iter"};
  const Context own = for_lasting_arrays(context, x0.empty() ? Device::cpu() : x0[0].device);
  Call call(name, own);
  check_options(call, options);
  NewtonResult result;
  Stop stop{};
  {
    const Stopwatch watch(result.timings.total);
    Problem problem(call, function, x0, order, options);
    Newton newton(call, problem, options, context);
    {
      const Stopwatch planning(result.timings.assembly);
      result.why_not_compiled = options.compile ? problem.compile() : "compile is off.";
    }
    stop = newton.run(result);
    result.reason = stop.reason;
    result.x = problem.delivered(newton.x(), context);
  }
  if (result.converged() || options.errors == Errors::flag) return result;
  call.fail<NumericalError>(
      R"({}: {}. That is after {} steps, at a residual of {:.3g}; errors="flag" gives that iterate.)",
      kReasons.at(static_cast<std::size_t>(stop.reason)), stop.why, result.n_iter(), result.residuals.back());
}

System on_one_array(const Function& function) {
  if (!function) return {};
  return [&function](const std::vector<Dual>& x) { return std::vector{function(x[0])}; };
}

}  // namespace

NewtonResult newton(const System& f, const std::vector<ArrayView>& x0, const NewtonOptions& options,
                    const Context& context) {
  return solve("ad.newton", f, x0, 1, options, context);
}

NewtonResult newton(const Function& f, const ArrayView& x0, const NewtonOptions& options, const Context& context) {
  return solve("ad.newton", on_one_array(f), {x0}, 1, options, context);
}

NewtonResult minimize(const System& e, const std::vector<ArrayView>& x0, const NewtonOptions& options,
                      const Context& context) {
  return solve("ad.minimize", e, x0, 2, options, context);
}

NewtonResult minimize(const Function& e, const ArrayView& x0, const NewtonOptions& options, const Context& context) {
  return solve("ad.minimize", on_one_array(e), {x0}, 2, options, context);
}

}  // namespace hr::ad
