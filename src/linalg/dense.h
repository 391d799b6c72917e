// The float64 matrix operations of one device. Matrices are views with a unit stride along either axis.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "runtime/call.h"

namespace hr::linalg {

class Dense : public Interface {
 public:
  explicit Dense(Executor& device) : device_(device) {}

  Executor& device() const { return device_; }
  /// What the operations take from the budget, from their first use on.
  virtual Index workspace_bytes() const = 0;
  /// For choosing between algorithms: a fixed figure for the kind of device, never a measurement.
  virtual double flops_per_second() const = 0;
  /// The block order at which products run at full speed.
  virtual Index block_order() const = 0;
  /// The largest order that `factor_leaf` takes.
  virtual Index leaf_order() const = 0;

  /// Runs two groups of the operations below, which must be independent, at the same time if the device can.
  /// `urgent` has priority: it is a chain of small steps that would leave the device idle, and `bulk` fills the gaps.
  virtual void overlap(const std::function<void()>& urgent, const std::function<void()>& bulk) {
    urgent();
    bulk();
  }

  /// out = alpha a b + beta out.
  virtual void multiply(double alpha, const ArrayView& a, const ArrayView& b, double beta, const ArrayView& out) = 0;
  /// The lower triangle of out = alpha a a' + beta out.
  virtual void square(double alpha, const ArrayView& a, double beta, const ArrayView& out) = 0;
  /// out = out inverse(lower').
  virtual void divide_by_transposed(const ArrayView& lower, const ArrayView& out) = 0;
  /// Cholesky, in place, of the lower triangle. If the minor of order k is not positive and the float64 `failure[0]`
  /// is still zero, that becomes `offset + k`.
  virtual void factor_leaf(const ArrayView& out, Index offset, const ArrayView& failure) = 0;
  /// The inner products of matching columns, on the host. Takes 8 bytes a column.
  virtual std::vector<double> column_dots(const ArrayView& a, const ArrayView& b) = 0;

 private:
  Executor& device_;
};

std::unique_ptr<Dense> make_dense(Call& call, Executor& device);
std::unique_ptr<Dense> make_cpu_dense(Call& call);
extern "C" Dense* headrace_cuda_dense(Executor& device);

/// The CPU's BLAS and the kernel that it chose.
std::string blas_description();

/// A view as column-major BLAS sees it: the matrix itself, or its transpose.
struct BlasMatrix {
  double* data;
  bool transposed;
  int leading;

  explicit BlasMatrix(const ArrayView& view) : data(view.as<double>()) {
    const ArrayView matrix = view.as_matrix();
    transposed = matrix.rows() > 1 && matrix.strides[0] != 1;
    const ArrayView stored = transposed ? matrix.transposed() : matrix;
    leading = static_cast<int>(std::max<Index>(1, stored.cols() > 1 ? stored.strides[1] : stored.rows()));
  }
};

}  // namespace hr::linalg
