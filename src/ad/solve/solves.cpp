// The linear systems that an array stands for.
#include "ad/border.h"
#include "ad/derivatives.h"
#include "ad/solve/linear.h"

namespace hr::ad {
namespace {

/// The d with `matrix` d = -`values`, as nearly as rounding allows.
Array solved(std::string_view name, const Entries& matrix, const Tensor& values, Solver solver,
             const Context& context) {
  constexpr double kTolerance = 1e-14;
  constexpr Index kWorthIterating = 1 << 12;
  Context own = context;
  own.devices = {values.place.device};
  own.threads = context.threads.value_or(values.place.threads);
  own.stream = nullptr;
  Call call(name, own);
  call.place({}, 0);
  if (solver == Solver::callable) call.fail(R"(solver must be "auto", "multigrid" or "direct".)");
  if (!std::isfinite(largest_size(values)) || !std::isfinite(largest_size(matrix.coef))) {
    call.fail<NumericalError>("nonfinite: the values or the derivatives hold NaN or infinity.");
  }
  if (solver == Solver::automatic && values.size() < kWorthIterating) solver = Solver::direct;
  const Solution solution = LinearSolver(call, solver, values.shape, kTolerance)
                                .solve({[&] { return matrix; }, -values.flat().as_type(DType::float64)}, true);
  if (solution.outcome == Outcome::stalled) call.fail<NumericalError>("linear_solver: {}.", solution.why);
  if (solution.outcome != Outcome::solved) call.fail<NumericalError>("the matrix is singular: {}.", solution.why);
  return deliver(solution.d.reshaped(values.shape), values.dtype, context);
}

}  // namespace

Array Dual::solve(Solver solver, const Context& context) const {
  if (size() != n_vars())
    fail("solve", "there are {} equations for {} unknowns; the system must be square.", size(), n_vars());
  return solved("ad.solve", jacobian_of(state()), state_->value, solver, context);
}

Array Dual::solve_stationary(const Context& context) const {
  return solved("ad.solve_stationary", hessian_of("solve_stationary", state()), gradient_of(state()), Solver::direct,
                context);
}

Array Dual::solve_weak_form(const Context& context) const {
  const Index n = n_vars() / 2;
  if (n_vars() % 2 != 0) fail("solve_weak_form", "there are {} unknowns; u and v must have as many each.", n_vars());
  const Entries h = hessian_of("solve_weak_form", state());
  const Entries lower = h.taken(Tensor::ramp(h.index.list(n), n));
  if (greatest_of(lower.index) >= std::max<Index>(n, 1)) {
    fail("solve_weak_form", "the form is not linear in v, the second half of the unknowns.");
  }
  return solved("ad.solve_weak_form", lower, gradient_of(state()).sliced(0, n, n), Solver::direct, context);
}

}  // namespace hr::ad
