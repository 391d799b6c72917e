// Newton's method for systems and energies that are written as array code.
#pragma once

#include "headrace/ad.h"

namespace hr::ad {

enum class Damping : std::uint8_t { none, armijo };

/// Why Newton's method stopped. The first two are success.
enum class Reason : std::uint8_t { residual, step, nonfinite, singular, linear_solver, line_search, max_iter };

struct NewtonOptions {
  /// Stop when max |F| is below this. Default: 1e-8, or 1e-4 in float32.
  std::optional<double> atol;
  /// Stop after a step of at most this times max |x|. Default: 1e-12, or 1e-6 in float32.
  std::optional<double> xtol;
  Index max_iter = 50;
  double min_step = 0x1p-20;
  /// Added to the Jacobian's diagonal: one number, or one for each row.
  Dual shift = 0.0;
  Damping damping = Damping::armijo;
  /// Whether a step may end at y, where the function has these values.
  std::function<bool(const std::vector<Array>& y, const std::vector<Array>& values)> admissible;
  /// Automatic: multigrid for one unknown at each node of a grid of two or three axes, and a factorisation for the
  /// rest or where multigrid fails.
  Solver solver = Solver::automatic;
  /// For `Solver::callable`: the d with J d = b.
  std::function<Array(const Matrix& j, const Array& b)> solve;
  double linear_rtol = 1e-6;
  /// Under `flag`, a failure gives the last iterate.
  Errors errors = Errors::raise;
  /// Record the function once and run it as fused passes, if that can be done. Turn it off for one that has a memory.
  bool compile = true;
};

/// Seconds.
struct Timings {
  double assembly = 0;
  double linear_solve = 0;
  double line_search = 0;
  double total = 0;
};

struct NewtonResult {
  std::vector<Array> x;
  Reason reason = Reason::max_iter;
  std::vector<double> residuals;         ///< max |F| at each iterate, the start included.
  std::vector<double> steps;             ///< The share of each step that was taken.
  std::vector<Index> linear_iterations;  ///< For each step; 0 unless by multigrid.
  Solver solver = Solver::direct;        ///< The last that was used.
  Timings timings;
  std::optional<std::string> why_not_compiled;

  bool converged() const { return reason == Reason::residual || reason == Reason::step; }
  /// Whether fused passes evaluated the function.
  bool compiled() const { return !why_not_compiled; }
  Index n_iter() const { return std::ssize(steps); }
};

/// From arrays of unknowns to arrays of equations, or to terms of an energy.
using System = std::function<std::vector<Dual>(const std::vector<Dual>&)>;

/// Solves F(x) = 0. Unless it is compiled, the line search calls F with arrays whose rows are empty.
NewtonResult newton(const System& f, const std::vector<ArrayView>& x0, const NewtonOptions& options = {},
                    const Context& context = {});
NewtonResult newton(const Function& f, const ArrayView& x0, const NewtonOptions& options = {},
                    const Context& context = {});

/// Finds a local minimum of the sum of E's elements. Where the Hessian is not positive definite, it is shifted.
NewtonResult minimize(const System& e, const std::vector<ArrayView>& x0, const NewtonOptions& options = {},
                      const Context& context = {});
NewtonResult minimize(const Function& e, const ArrayView& x0, const NewtonOptions& options = {},
                      const Context& context = {});

}  // namespace hr::ad
