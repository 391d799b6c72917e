// A = L L' in the memory of one device, for solving with A many times.
#pragma once

#include "linalg/dense.h"

namespace hr::linalg {

/// Reads and overwrites the lower triangle of its matrix, and afterwards needs only the part below the diagonal.
/// So one square holds two factors: the second is made from its transposed view.
class Cholesky {
 public:
  /// Working memory besides the matrix.
  static Index bytes(const Dense& dense, Index order);

  /// `matrix` must outlive this.
  Cholesky(Dense& dense, const ArrayView& matrix);

  /// Zero, or the order of the first leading minor that is not positive definite.
  Index failing_minor() const { return failing_minor_; }

  /// out = inverse(L) b. Overwrites b.
  void forward(const ArrayView& b, const ArrayView& out) const;
  /// out = inverse(L') b. Overwrites b.
  void backward(const ArrayView& b, const ArrayView& out) const;
  /// b = inverse(A) b, through `scratch` of b's shape.
  void solve(const ArrayView& b, const ArrayView& scratch) const;

 private:
  void factor(const ArrayView& failure);
  /// A block of columns from its diagonal down, which starts at `offset`.
  void factor_panel(const ArrayView& panel, Index offset, const ArrayView& failure);
  /// Takes the first columns of factor factor' from a panel.
  void subtract_square(const ArrayView& factor, const ArrayView& panel);
  /// The transposed inverse of the diagonal block that starts at `first`.
  ArrayView inverse_block(Index first) const;

  Dense& dense_;
  ArrayView lower_;
  Index block_;
  // With these, a solve is a few large products that stream L at the speed of memory, not a chain of substitutions.
  Array inverses_;
  Index failing_minor_ = 0;
};

}  // namespace hr::linalg
