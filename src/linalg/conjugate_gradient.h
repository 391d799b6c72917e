// Preconditioned conjugate gradients on H x = b, for many columns that share each product.
#pragma once

#include <functional>
#include <vector>

#include "linalg/dense.h"

namespace hr::linalg {

/// The state of the iteration, all in float64. When to stop and when to restart is the caller's business.
class ConjugateGradient {
 public:
  using Operator = std::function<void(const ArrayView& in, const ArrayView& out)>;

  /// Gives the processes that run one iteration side by side the same scalars.
  using Agreement = std::function<void(std::span<double>)>;

  static Index bytes(Index rows, Index cols) { return 4 * (rows + 1) * cols * size_of(DType::float64); }

  /// Steps update `x` in place. `product` applies H, and `precondition` the inverse of P.
  ConjugateGradient(Dense& dense, const ArrayView& x, Operator product, Operator precondition, Agreement agree = {});

  /// Measures residuals against <b, P^-1 b> in the present P. That stands for <b, H^-1 b>, of which `bounds` has an
  /// upper bound for each column: where P is far below H it would be far too large, and any residual look small.
  void set_reference(const ArrayView& b, std::span<const double> bounds);
  /// Starts afresh from the residual b - H x, which `compute` writes.
  void restart(const std::function<void(const ArrayView& out)>& compute);
  /// One step for each column whose residual is above `target`. False if H or P proved not positive definite.
  [[nodiscard]] bool step(double target);
  /// The largest of the columns' sqrt(<g, P^-1 g> / <b, P^-1 b>).
  double residual() const;
  double residual_of(std::size_t column) const;

 private:
  std::vector<double> dots(const ArrayView& a, const ArrayView& b) const;

  Dense& dense_;
  ArrayView x_;
  Operator product_;
  Operator precondition_;
  Agreement agree_;
  Array g_, z_, p_, q_;
  std::vector<double> reference_;
  std::vector<double> energy_;  // <g, P^-1 g>
};

}  // namespace hr::linalg
