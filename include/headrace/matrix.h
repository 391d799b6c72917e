// A matrix that is dense or sparse.
#pragma once

#include "headrace/array.h"

namespace hr {

/// Dense, or in compressed sparse rows (CSR). Made from views it owns nothing; made from `Array`s it shares them.
struct Matrix {
  Array data;     ///< Dense: the matrix itself. Sparse: its entries.
  Array indices;  ///< Each entry's column, int32 or int64. Within a row they may come in any order, and repeats add.
  Array indptr;   ///< Row i has the entries from `indptr[i]` up to `indptr[i + 1]`; int32 or int64.
  Index width = 0;

  Matrix() = default;
  Matrix(const ArrayView& dense) : data(dense, nullptr) {}  // NOLINT(google-explicit-constructor): the usual case
  Matrix(Array dense) : data(std::move(dense)) {}           // NOLINT(google-explicit-constructor)
  template <Element T>
  Matrix(const T* dense, const Shape& shape, Device device = {}) : Matrix(ArrayView(dense, shape, device)) {}
  /// Three vectors on one device, and the number of columns.
  static Matrix csr(const ArrayView& data, const ArrayView& indices, const ArrayView& indptr, Index width) {
    Matrix matrix(data);
    matrix.indices = {indices, nullptr};
    matrix.indptr = {indptr, nullptr};
    matrix.width = width;
    return matrix;
  }

  bool is_sparse() const { return static_cast<bool>(indptr); }
  Index rows() const { return is_sparse() ? indptr.rows() - 1 : data.rows(); }
  Index cols() const { return is_sparse() ? width : data.cols(); }
  Shape shape() const { return is_sparse() ? Shape{rows(), width} : data.shape; }
  DType dtype() const { return data.dtype; }
  Device device() const { return data.device; }
};

}  // namespace hr
