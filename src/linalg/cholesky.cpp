#include "linalg/cholesky.h"

namespace hr::linalg {

Index Cholesky::bytes(const Dense& dense, Index order) {
  return (order * std::min(order, dense.block_order()) + 1) * size_of(DType::float64);
}

Cholesky::Cholesky(Dense& dense, const ArrayView& matrix)
    : dense_(dense), lower_(matrix), block_(std::min(matrix.rows(), dense.block_order())) {
  Executor& device = dense.device();
  const Array failure = device.zeros({1});
  factor(matrix, 0, failure);
  double order = 0;
  device.copy(failure, ArrayView(&order, {1}));
  failing_minor_ = static_cast<Index>(order);
  if (failing_minor_ != 0) return;

  inverses_ = device.zeros({matrix.rows(), block_});
  for (Index first = 0; first < matrix.rows(); first += block_) {
    device.assign(inverse_block(first).diagonal(), just(1.0));
    dense.divide_by_transposed(matrix.slice_rows(first, block_).slice_cols(first, block_), inverse_block(first));
  }
}

// Right-looking: factor a diagonal block, solve the panel below it, take the panel's square from the rest.
// NOLINTNEXTLINE(misc-no-recursion): blocks, then leaves
void Cholesky::factor(const ArrayView& matrix, Index offset, const ArrayView& failure) {
  const Index order = matrix.rows();
  if (order <= dense_.leaf_order()) {
    dense_.factor_leaf(matrix, offset, failure);
    return;
  }
  const Index step = order > block_ ? block_ : dense_.leaf_order();
  for (Index first = 0; first < order; first += step) {
    const Index next = first + step;
    const ArrayView diagonal = matrix.slice_rows(first, step).slice_cols(first, step);
    factor(diagonal, offset + first, failure);
    if (next >= order) break;
    const ArrayView panel = matrix.slice_rows(next, order).slice_cols(first, step);
    dense_.divide_by_transposed(diagonal, panel);
    dense_.add_gram(-1, panel, matrix.slice_rows(next, order).slice_cols(next, order));
  }
}

ArrayView Cholesky::inverse_block(Index first) const {
  const ArrayView rows = inverses_.slice_rows(first, block_);
  return rows.slice_cols(0, rows.rows());
}

void Cholesky::forward(const ArrayView& b, const ArrayView& out) const {
  const Index order = lower_.rows();
  for (Index first = 0; first < order; first += block_) {
    const Index next = first + block_;
    const ArrayView solved = out.slice_rows(first, block_);
    dense_.multiply(1, inverse_block(first).transposed(), b.slice_rows(first, block_), 0, solved);
    if (next >= order) break;
    dense_.multiply(-1, lower_.slice_rows(next, order).slice_cols(first, block_), solved, 1, b.slice_rows(next, order));
  }
}

void Cholesky::backward(const ArrayView& b, const ArrayView& out) const {
  for (Index first = (lower_.rows() - 1) / block_ * block_; first >= 0; first -= block_) {
    const ArrayView solved = out.slice_rows(first, block_);
    dense_.multiply(1, inverse_block(first), b.slice_rows(first, block_), 0, solved);
    if (first == 0) break;
    const ArrayView above = lower_.slice_rows(first, block_).slice_cols(0, first).transposed();
    dense_.multiply(-1, above, solved, 1, b.slice_rows(0, first));
  }
}

void Cholesky::solve(const ArrayView& b, const ArrayView& scratch) const {
  forward(b, scratch);
  backward(scratch, b);
}

}  // namespace hr::linalg
