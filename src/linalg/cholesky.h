// A = L L'. All here read and overwrite the lower triangle alone, so one square can hold two factors: the second is
// made from its transposed view.
#pragma once

#include "linalg/dense.h"
#include "runtime/ranks.h"

namespace hr::linalg {

/// Of an operand of `dense`. Returns zero, or the order of the first leading minor that is not positive definite.
/// `with_block(first, block)` gets each block on the diagonal once it is final, and may use `dense` alone.
Index factor_in_place(Dense& dense, const ArrayView& lower,
                      const std::function<void(Index, const ArrayView&)>& with_block = {});

/// A float64 factor, for solving with A many times. Its matrix must outlive it; right-hand sides are on the device.
class Cholesky : public Interface {
 public:
  /// Zero if A is positive definite.
  Index failing_minor() const { return failing_minor_; }

  /// out = inverse(L) b. Overwrites b.
  virtual void forward(const ArrayView& b, const ArrayView& out) const = 0;
  /// out = inverse(L') b. Overwrites b.
  virtual void backward(const ArrayView& b, const ArrayView& out) const = 0;
  /// As `forward`, where each rank has a b of its own.
  virtual void forward_alone(const ArrayView& b, const ArrayView& out) const { forward(b, out); }
  /// b = inverse(A) b, through `scratch` of b's shape.
  void solve(const ArrayView& b, const ArrayView& scratch) const {
    forward(b, scratch);
    backward(scratch, b);
  }

 protected:
  Index failing_minor_ = 0;
};

/// Of a matrix on the device. Afterwards it needs only the part below the diagonal.
std::unique_ptr<Cholesky> resident_cholesky(Dense& dense, const ArrayView& matrix);
/// The same for the sum of the matrices on the ranks' hosts. They share the work, and that of the solves, which are
/// collective. Each gets the whole factor, and all must round alike.
std::unique_ptr<Cholesky> shared_cholesky(Call& call, Ranks& ranks, Dense& dense, const ArrayView& matrix);
Index resident_cholesky_bytes(const Dense& dense, Index order);

/// Of a matrix on the host, by the call's team, each worker within `allowance`. It keeps a copy of the diagonal, and
/// puts that into the matrix for the time of each solve.
std::unique_ptr<Cholesky> streamed_cholesky(Call& call, Dense& dense, const ArrayView& matrix, Index allowance);

}  // namespace hr::linalg
