#include "linalg/cholesky.h"

namespace hr::linalg {

Index Cholesky::bytes(const Dense& dense, Index order) {
  return (order * std::min(order, dense.block_order()) + 1) * size_of(DType::float64);
}

Cholesky::Cholesky(Dense& dense, const ArrayView& matrix)
    : dense_(dense), lower_(matrix), block_(std::min(matrix.rows(), dense.block_order())) {
  Executor& device = dense.device();
  inverses_ = device.zeros({matrix.rows(), block_});
  for (Index first = 0; first < matrix.rows(); first += block_)
    device.assign(inverse_block(first).diagonal(), just(1.0));
  const Array failure = device.zeros({1});
  factor(failure);
  double order = 0;
  device.copy(failure, ArrayView(&order, {1}));
  failing_minor_ = static_cast<Index>(order);
}

void Cholesky::factor(const ArrayView& failure) {
  const Index order = lower_.rows();
  const auto corner = [&](Index first) { return lower_.slice_rows(first, order).slice_cols(first, order); };
  factor_panel(lower_.slice_cols(0, block_), 0, failure);
  for (Index next = block_; next < order; next += block_) {
    // Take the last panel's square from the rest, but from the next panel first: that can then be factored meanwhile.
    const ArrayView last = lower_.slice_rows(next, order).slice_cols(next - block_, block_);
    const ArrayView panel = corner(next).slice_cols(0, block_);
    dense_.overlap(
        [&] {
          subtract_square(last, panel);
          factor_panel(panel, next, failure);
        },
        [&] {
          if (next + block_ < order) dense_.square(-1, last.slice_rows(block_, order), 1, corner(next + block_));
        });
  }
}

void Cholesky::factor_panel(const ArrayView& panel, Index offset, const ArrayView& failure) {
  const Index width = panel.cols();
  const Index leaf = dense_.leaf_order();
  const ArrayView top = panel.slice_rows(0, width);
  for (Index first = 0; first < width; first += leaf) {
    const ArrayView diagonal = top.slice_rows(first, leaf).slice_cols(first, leaf);
    dense_.factor_leaf(diagonal, offset + first, failure);
    if (first + leaf >= width) break;
    const ArrayView below = top.slice_rows(first + leaf, width);
    dense_.divide_by_transposed(diagonal, below.slice_cols(first, leaf));
    dense_.square(-1, below.slice_cols(first, leaf), 1, below.slice_cols(first + leaf, width));
  }
  if (panel.rows() > width) dense_.divide_by_transposed(top, panel.slice_rows(width, panel.rows()));
  dense_.divide_by_transposed(top, inverse_block(offset));
}

void Cholesky::subtract_square(const ArrayView& factor, const ArrayView& panel) {
  const Index width = panel.cols();
  const ArrayView top = factor.slice_rows(0, width);
  dense_.square(-1, top, 1, panel.slice_rows(0, width));
  if (panel.rows() == width) return;
  dense_.multiply(-1, factor.slice_rows(width, panel.rows()), top.transposed(), 1,
                  panel.slice_rows(width, panel.rows()));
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
