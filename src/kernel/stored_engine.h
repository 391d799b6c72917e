// Products through a float64 block of K and the device's BLAS, for whatever has no faster way.
#pragma once

#include "kernel/engine.h"

namespace hr::kernel {

/// `Base` is an `Engine`. Blocks that are not stored must be evaluated by `matrix`.
template <class Base>
class StoredEngine : public Base {
 public:
  StoredEngine(linalg::Dense& dense, const Problem& problem) : dense_(dense), problem_(problem) {}

  Index tile_rows() const override { return dense_.device().device().is_gpu() ? 128 : 32; }

  void add_product(const Block& block, const ArrayView& v, const ArrayView& u) override {
    dense_.multiply(1, entries(block), v, 1, u);
  }

  void add_normal(const Block& block, const ArrayView& v, const ArrayView& weight, const ArrayView& u,
                  const ArrayView& out) override {
    const Array k = entries(block);
    if (v) {
      const Array product = dense_.device().allocate(u.shape);
      dense_.multiply(1, k, v, 0, product);
      dense_.device().assign(u, multiply_add(grid_or(weight, 1), product, u));
    }
    dense_.multiply(1, k.transposed(), u, 1, out);
  }

  void fold(const Block& block, const ArrayView& coefficients, Index runs, const ArrayView& out) override {
    const Array k = entries(block);
    const Index tile = tile_rows();
    for (Index top = 0; top < block.rows; top += tile) {
      const ArrayView sum = out.slice_rows(top / tile / runs * tile, tile);
      dense_.device().assign(sum, multiply_add(coefficients.slice_rows(top, tile), k.slice_rows(top, tile), sum));
    }
  }

 protected:
  linalg::Dense& dense() const { return dense_; }
  const Problem& problem() const { return problem_; }

  Index stored_bytes(Index rows) const { return rows * problem_.centers * size_of(DType::float64); }
  Index product_bytes(Index rows) const { return rows * problem_.targets * size_of(DType::float64); }
  /// Of both products with a stored block.
  double reading_seconds() const {
    constexpr double kFlopsInReading = 240;  // What either processor can do while 16 bytes arrive.
    return (kFlopsInReading + 4 * static_cast<double>(problem_.targets)) / dense_.device().flops_per_second();
  }

  Array entries(const Block& block) {
    if (block.stored) return block.stored;
    Array k = dense_.device().allocate({block.rows, problem_.centers});
    this->matrix(block, k);
    return k;
  }

 private:
  linalg::Dense& dense_;
  Problem problem_;
};

}  // namespace hr::kernel
