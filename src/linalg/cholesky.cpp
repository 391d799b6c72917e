#include "linalg/cholesky.h"

#include "linalg/streamed.h"
#include "runtime/team.h"

namespace hr::linalg {
namespace {

/// A block of columns from its diagonal down, which starts at `offset`.
void factor_panel(Dense& dense, const ArrayView& panel, Index offset, const ArrayView& failure) {
  const Index width = panel.cols();
  const Index leaf = dense.leaf_order();
  const ArrayView top = panel.slice_rows(0, width);
  for (Index first = 0; first < width; first += leaf) {
    const ArrayView diagonal = top.slice_rows(first, leaf).slice_cols(first, leaf);
    dense.factor_leaf(diagonal, offset + first, failure);
    if (first + leaf >= width) break;
    const ArrayView below = top.slice_rows(first + leaf, width);
    dense.divide(diagonal.transposed(), Triangle::upper, below.slice_cols(first, leaf));
    dense.square(-1, below.slice_cols(first, leaf), 1, below.slice_cols(first + leaf, width));
  }
  if (panel.rows() > width) dense.divide(top.transposed(), Triangle::upper, panel.slice_rows(width, panel.rows()));
}

/// Takes the first columns of factor factor' from a panel.
void subtract_square(Dense& dense, const ArrayView& factor, const ArrayView& panel) {
  const Index width = panel.cols();
  const ArrayView top = factor.slice_rows(0, width);
  dense.square(-1, top, 1, panel.slice_rows(0, width));
  if (panel.rows() == width) return;
  dense.multiply(-1, factor.slice_rows(width, panel.rows()), top.transposed(), 1,
                 panel.slice_rows(width, panel.rows()));
}

/// As `factor_in_place`, for the sum of the ranks' matrices. Each takes its share of the earlier columns from its
/// addend to a panel, so one sum completes the panel and no rank waits for another's turn.
Index factor_sum(Call& call, Ranks& ranks, Dense& dense, const ArrayView& lower) {
  const Index order = lower.rows();
  const Index width = dense.block_order() / 2;  // All factor each panel, so these are narrow.
  const Array message = Array::empty({order * width}, DType::float64);
  double minor = 0;
  for (Index first = 0; first < order && !ranks.any(minor != 0); first += width) {
    const ArrayView rows = lower.slice_rows(first, order);
    const ArrayView own = rows.slice_cols(first, width);
    const ArrayView panel = laid_out_like(lower, message, own.shape);
    call.copy(own, panel);
    if (const auto [left, count] = ranks.share_of(first); count > 0) {
      subtract_square(dense, rows.slice_cols(left, count), panel);
    }
    ranks.sum({message.as<double>(), static_cast<std::size_t>(panel.size())});
    factor_panel(dense, panel, first, ArrayView(&minor, {1}));
    call.host().assign_lower(own.slice_rows(0, width), just(panel.slice_rows(0, width)));
    if (own.rows() > width) call.copy(panel.slice_rows(width, order), own.slice_rows(width, order));
  }
  return static_cast<Index>(minor);
}

class Resident : public Cholesky {
 public:
  using WithBlock = std::function<void(Index, const ArrayView&)>;

  /// `factor` is as `factor_in_place`.
  Resident(Dense& dense, const ArrayView& matrix, const std::function<Index(const WithBlock&)>& factor)
      : dense_(dense),
        lower_(matrix),
        block_(std::min(matrix.rows(), dense.block_order())),
        inverses_(dense.device().zeros({matrix.rows(), block_})) {
    for (Index first = 0; first < matrix.rows(); first += block_) {
      dense.device().assign(inverse_block(first).diagonal(), just(1.0));
    }
    failing_minor_ = factor([&](Index first, const ArrayView& block) {
      dense.divide(block.transposed(), Triangle::upper, inverse_block(first));
    });
  }

  void forward(const ArrayView& b, const ArrayView& out) const override {
    const Index order = lower_.rows();
    for (Index first = 0; first < order; first += block_) {
      const Index next = first + block_;
      const ArrayView solved = out.slice_rows(first, block_);
      dense_.multiply(1, inverse_block(first).transposed(), b.slice_rows(first, block_), 0, solved);
      if (next >= order) break;
      const ArrayView below = lower_.slice_rows(next, order).slice_cols(first, block_);
      dense_.multiply(-1, below, solved, 1, b.slice_rows(next, order));
    }
  }

  void backward(const ArrayView& b, const ArrayView& out) const override {
    for (Index first = (lower_.rows() - 1) / block_ * block_; first >= 0; first -= block_) {
      const ArrayView solved = out.slice_rows(first, block_);
      dense_.multiply(1, inverse_block(first), b.slice_rows(first, block_), 0, solved);
      if (first == 0) break;
      const ArrayView above = lower_.slice_rows(first, block_).slice_cols(0, first).transposed();
      dense_.multiply(-1, above, solved, 1, b.slice_rows(0, first));
    }
  }

 protected:
  /// The transposed inverse of the diagonal block that starts at `first`.
  ArrayView inverse_block(Index first) const {
    const ArrayView rows = inverses_.slice_rows(first, block_);
    return rows.slice_cols(0, rows.rows());
  }

  Dense& dense_;
  ArrayView lower_;
  Index block_;
  // With these, a solve is a few large products that stream L at the speed of memory, not a chain of substitutions.
  Array inverses_;
};

/// Each rank reads its share of the blocks beside the diagonal, and a sum completes one block of the solution.
class Shared final : public Resident {
 public:
  Shared(Call& call, Ranks& ranks, Dense& dense, const ArrayView& matrix)
      : Resident(dense, matrix,
                 [&](const WithBlock& with_block) {
                   const Index minor = factor_sum(call, ranks, dense, matrix);
                   for (Index first = 0; first < matrix.rows(); first += dense.block_order()) {
                     with_block(first,
                                matrix.slice_rows(first, dense.block_order()).slice_cols(first, dense.block_order()));
                   }
                   return minor;
                 }),
        call_(call),
        ranks_(ranks) {}

  void forward_alone(const ArrayView& b, const ArrayView& out) const override { Resident::forward(b, out); }

  void forward(const ArrayView& b, const ArrayView& out) const override {
    for (Index first = 0; first < lower_.rows(); first += block_) {
      const ArrayView own = b.slice_rows(first, block_);
      if (first > 0) subtract(lower_.slice_rows(first, block_).slice_cols(0, first), out.slice_rows(0, first), own);
      dense_.multiply(1, inverse_block(first).transposed(), own, 0, out.slice_rows(first, block_));
    }
  }

  void backward(const ArrayView& b, const ArrayView& out) const override {
    const Index order = lower_.rows();
    for (Index first = (order - 1) / block_ * block_; first >= 0; first -= block_) {
      const ArrayView own = b.slice_rows(first, block_);
      if (const Index next = first + block_; next < order) {
        subtract(lower_.slice_rows(next, order).slice_cols(first, block_).transposed(), out.slice_rows(next, order),
                 own);
      }
      dense_.multiply(1, inverse_block(first), own, 0, out.slice_rows(first, block_));
    }
  }

 private:
  /// out = out - a b.
  void subtract(const ArrayView& a, const ArrayView& b, const ArrayView& out) const {
    const auto [first, count] = ranks_.share_of(a.cols());
    if (!ranks_.is_lead()) dense_.device().assign(out, just(0.0));
    if (count > 0) dense_.multiply(-1, a.slice_cols(first, count), b.slice_rows(first, count), 1, out);
    ranks_.sum(call_, out);
  }

  Call& call_;
  Ranks& ranks_;
};

class Streamed final : public Cholesky {
 public:
  Streamed(Call& call, Dense& dense, const ArrayView& matrix, Index allowance)
      : call_(call),
        dense_(dense),
        lower_(matrix),
        allowance_(allowance),
        diagonal_(Array::empty({matrix.rows()}, DType::float64)) {
    const bool at_hand = call.team().size() == 1 && is_operand(matrix, dense.device());
    failing_minor_ = at_hand ? factor_in_place(dense, matrix) : factor_streamed(call, matrix, allowance);
    call.host().copy(matrix.diagonal(), diagonal_);
  }

  void forward(const ArrayView& b, const ArrayView& out) const override { divide(false, b, out); }
  void backward(const ArrayView& b, const ArrayView& out) const override { divide(true, b, out); }

 private:
  void divide(bool transposed, const ArrayView& b, const ArrayView& out) const {
    constexpr Index kFewColumns = 8;  // With so few, the host reads the factor faster than it could send it.
    swap_diagonal();
    if (b.device.is_gpu() && b.cols() <= kFewColumns) {
      const Array local = call_.host().allocate(b.shape);
      call_.copy(b, local);
      solve_streamed(call_, *make_cpu_dense(call_), lower_, transposed, local, call_.host().available() / 2);
      call_.copy(local, out);
    } else {
      call_.copy(b, out);
      solve_streamed(call_, dense_, lower_, transposed, out, allowance_);
    }
    swap_diagonal();
  }

  void swap_diagonal() const {
    const Index step = lower_.diagonal().strides[0];
    for (Index i = 0; i < lower_.rows(); ++i) std::swap(diagonal_.as<double>()[i], lower_.as<double>()[i * step]);
  }

  Call& call_;
  Dense& dense_;
  ArrayView lower_;
  Index allowance_;
  Array diagonal_;
};

}  // namespace

Index factor_in_place(Dense& dense, const ArrayView& lower,
                      const std::function<void(Index, const ArrayView&)>& with_block) {
  const Index order = lower.rows();
  const Index block = dense.block_order();
  const Array failure = dense.device().zeros({1});
  const auto corner = [&](Index first) { return lower.slice_rows(first, order).slice_cols(first, order); };
  const auto factor = [&](Index first) {
    const ArrayView panel = corner(first).slice_cols(0, block);
    factor_panel(dense, panel, first, failure);
    if (with_block) with_block(first, panel.slice_rows(0, block));
  };
  factor(0);
  for (Index next = block; next < order && !dense.has_failed(failure, order - next); next += block) {
    // Take the last panel's square from the rest, but from the next panel first: that can then be factored meanwhile.
    const ArrayView last = lower.slice_rows(next, order).slice_cols(next - block, block);
    dense.overlap(
        [&] {
          subtract_square(dense, last, corner(next).slice_cols(0, block));
          factor(next);
        },
        [&] {
          if (next + block < order) dense.square(-1, last.slice_rows(block, order), 1, corner(next + block));
        });
  }
  double minor = 0;
  dense.device().copy(failure, ArrayView(&minor, {1}));
  return static_cast<Index>(minor);
}

std::unique_ptr<Cholesky> resident_cholesky(Dense& dense, const ArrayView& matrix) {
  return std::make_unique<Resident>(
      dense, matrix, [&](const Resident::WithBlock& with_block) { return factor_in_place(dense, matrix, with_block); });
}

std::unique_ptr<Cholesky> shared_cholesky(Call& call, Ranks& ranks, Dense& dense, const ArrayView& matrix) {
  return std::make_unique<Shared>(call, ranks, dense, matrix);
}

Index resident_cholesky_bytes(const Dense& dense, Index order) {
  return (order * std::min(order, dense.block_order()) + 1) * size_of(DType::float64);
}

std::unique_ptr<Cholesky> streamed_cholesky(Call& call, Dense& dense, const ArrayView& matrix, Index allowance) {
  return std::make_unique<Streamed>(call, dense, matrix, allowance);
}

}  // namespace hr::linalg
