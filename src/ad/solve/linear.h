// Square sparse systems, by multigrid where that works and otherwise by a factorisation.
#pragma once

#include <algorithm>
#include <string>

#include "ad/entries.h"
#include "headrace/ad.h"
#include "runtime/call.h"

namespace hr::ad {

enum class Outcome : std::uint8_t { solved, singular, indefinite, stalled };

struct Solution {
  Outcome outcome = Outcome::solved;
  Tensor d;         ///< Flat, in float64.
  std::string why;  ///< Of a failure, as the end of a sentence.
  Index iterations = 0;
};

/// A matrix in sorted rows, which may store zeros, and what is asked of it.
struct LinearSystem {
  /// Called when the rows are needed, so that they take no memory while multigrid has its own form of them.
  std::function<Entries()> matrix;
  Tensor b;  ///< Flat, in float64.
  /// That it is symmetric, and to be solved only if it is positive definite.
  bool is_hessian = false;
};

class Factors;

/// For one system after another, of one size.
class LinearSolver {
 public:
  /// `grid` is the shape of the unknowns and of the equations, if they have one.
  LinearSolver(Call& call, Solver wanted, const std::optional<Shape>& grid, double rtol);
  ~LinearSolver();

  static bool suits_multigrid(const Shape& grid);

  /// With `proves_regular`, a singular matrix is found even if the system has solutions.
  Solution solve(const LinearSystem& system, bool proves_regular = false);
  Solver last_used() const { return last_used_; }

 private:
  Solution by_multigrid(Entries rows, const LinearSystem& system, bool proves_regular);

  Call& call_;
  Solver wanted_;
  std::optional<Shape> grid_;
  double rtol_;
  Solver last_used_;
  int failures_ = 0;
  std::unique_ptr<Factors> factors_;
};

/// The largest absolute value in each row.
inline Tensor row_sizes(const Entries& matrix) { return reduce(Reduction::largest_size, matrix.coef, matrix.starts); }
/// Whether a row has nothing but zeros, and the failure of a system with such a matrix.
bool has_empty_row(const Entries& matrix);
std::optional<Solution> refuse_empty_row(const LinearSystem& system, const Entries& matrix);

/// Numbers without a pattern from -1 to 1, the same on every machine.
std::vector<double> probe_vector(Index size);

}  // namespace hr::ad
