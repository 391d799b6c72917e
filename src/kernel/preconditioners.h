// P close to H = K'WK + penalty Kj, where Kj = Kmm + delta I. Either kind lives in one m x m float64 array.
#pragma once

#include "kernel/centers.h"
#include "kernel/sketch.h"
#include "linalg/cholesky.h"

namespace hr::kernel {

/// Of the trace: a little above the rounding in a float64 factorisation.
inline constexpr double kRoundingShare = 0x1p-50;

/// The penalty's matrix.
struct CenterMatrix {
  Gram& kmm;       ///< In float64.
  Gram& own_rows;  ///< This rank's share of its rows.
  double trace = 0;
  double delta = 0;
  double penalty = 0;
};

/// Making one is collective, and all ranks fail or succeed together.
class InverseOfP {
 public:
  static Index bytes(const linalg::Dense& dense, Index m, Index targets, bool resident);

  /// With a `tile_allowance` the square waits on the host, outside the budget, and streams through so much memory.
  InverseOfP(Call& call, linalg::Dense& dense, const CenterMatrix& kj, const Shard& shard, Index targets,
             std::optional<Index> tile_allowance);

  /// P = Kj D (Kj + penalty m / D) / m (Rudi, Carratino and Rosasco, 2017). D holds the weights of the centers' own
  /// `rows`, or `typical` if they have none, and no less than a thousandth of that.
  /// Unless it is to be `as_published`, a jitter above the penalty is scaled down in P. At full size it would put P far
  /// above H in H's smallest directions, and hide the errors in those from the residual.
  void from_centers(const RowTerms& weights, double typical, std::span<const Index> rows, bool as_published);
  /// P = B'B + penalty Kj.
  void from_sketch(const Sketch& sketch, Index block_rows);
  /// The same P as L (F'F + penalty I) L', with L L' = Kj and F = B / L', at twice the cost and twice the blocks.
  /// It keeps the directions in which P is below the rounding of B'B; a residual would be blind to errors in those.
  /// If it `keeps`, a second square holds a copy of L and F'F.
  void from_whitened_sketch(const Sketch& sketch, Index block_rows, bool keeps);
  /// From that copy, for the present penalty. False if there is none, or it does not factor.
  bool from_kept_sketch();

  /// Collective.
  void apply(const ArrayView& g, const ArrayView& out) const;
  /// What the diagonal needed beyond the usual in order to factor.
  double shift() const { return shift_; }

 private:
  using Diagonal = std::vector<double>;

  /// Calls `attempt(extra)` until it returns zero: first with none, then with `unit` raised tenfold each time.
  void factor_with_shifts(double unit, const std::function<Index(double)>& attempt);
  /// Factors a triangle of the square with `diagonal` plus `addend` on its diagonal. Returns the failing minor.
  Index factor(const ArrayView& lower, Diagonal diagonal, double addend, std::unique_ptr<linalg::Cholesky>& out);
  Index factor_whitened();
  /// The lower triangle of out = a a' + beta out.
  void add_square(const ArrayView& a, double beta, const ArrayView& out);
  /// Fills the square with Kmm. Where ranks share it, each has its own rows, and zeros below the diagonal in the
  /// others.
  void write_kmm(double factor = 1);
  /// Makes a triangle whose sum over the ranks is wanted ready for `factor`. It is ignored unless it `counts`.
  void collect(const ArrayView& lower, bool counts);
  Array new_square() const;
  void solve(const ArrayView& g, const ArrayView& out) const;
  Diagonal diagonal() const;

  Call& call_;
  linalg::Dense& dense_;
  const CenterMatrix& kj_;
  Shard shard_;
  std::optional<Index> tile_allowance_;
  /// Whether the ranks share the work on the factors. A triangle that is not yet factored is then the sum of theirs.
  bool is_shared_ = false;
  Array square_, scratch_, kept_;
  Array inverse_weights_;  // m / D
  std::unique_ptr<linalg::Cholesky> first_, second_;
  double shift_ = 0;
};

}  // namespace hr::kernel
