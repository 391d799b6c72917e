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
  Gram& kmm;  ///< In float64.
  double trace = 0;
  double delta = 0;
  double penalty = 0;
};

class InverseOfP {
 public:
  static Index bytes(const linalg::Dense& dense, Index m, Index targets);

  InverseOfP(Call& call, linalg::Dense& dense, const CenterMatrix& kj, Index targets);

  /// P = Kj D (Kj + penalty m / D) / m, with D the centers' own weights (Rudi, Carratino and Rosasco, 2017).
  /// Unless it is to be `as_published`, a jitter above the penalty is scaled down in P. At full size it would put P far
  /// above H in H's smallest directions, and hide the errors in those from the residual.
  void from_centers(const TrainingSet& data, const Centers& centers, bool as_published);
  /// P = B'B + penalty Kj.
  void from_sketch(const Sketch& sketch, Index block_rows);
  /// The same P as L (F'F + penalty I) L', with L L' = Kj and F = B / L', at twice the cost and twice the blocks.
  /// It keeps the directions in which P is below the rounding of B'B; a residual would be blind to errors in those.
  void from_whitened_sketch(const Sketch& sketch, Index block_rows);

  void apply(const ArrayView& g, const ArrayView& out) const;
  /// What the diagonal needed beyond the usual in order to factor.
  double shift() const { return shift_; }

 private:
  /// Calls `attempt(extra)` until it returns zero: first with none, then with `unit` raised tenfold each time.
  void factor_with_shifts(double unit, const std::function<Index(double)>& attempt);

  /// Sets `diagonal_` to the square's plus `addend` plus `kRoundingShare` of their sum, and returns that share.
  double lift_diagonal(double addend);

  Call& call_;
  linalg::Dense& dense_;
  const CenterMatrix& kj_;
  Array square_, diagonal_, scratch_;
  Array inverse_weights_;  // m / D
  std::optional<linalg::Cholesky> first_, second_;
  double shift_ = 0;
};

}  // namespace hr::kernel
