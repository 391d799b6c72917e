// From weights on the entries of K = k(X, Z) to the gradient of their sum by log sigma and Z.
#pragma once

#include "kernel/slopes.h"
#include "linalg/dense.h"
#include "runtime/rows.h"

namespace hr::kernel {

class PullBack {
 public:
  /// Working memory, besides the rows and the weights.
  static Index bytes(const Executor& device, const Outline& z, Index features);
  static Index padded(Index centers) { return round_up(centers, kSlopeLanes); }

  PullBack(Call& call, const Kernel& kernel, const Rows& z);

  /// Zeros for the weights of so many rows. The first m columns count.
  Array blank_weights(Index rows) const { return call_.device().zeros({rows, z_.cols()}); }
  /// x is from `dense_rows`. Overwrites the weights.
  void add(const ArrayView& x, const ArrayView& weights);
  /// Adds the gradients so far, times their factors, to float64 arrays on the host, and starts again from zero.
  /// `log_sigma` may be absent.
  void drain(const ArrayView& log_sigma, double sigma_factor, const ArrayView& z, double z_factor);

 private:
  Call& call_;
  Profile profile_;
  std::vector<double> scales_;
  Array scale_, z_, first_, second_;
};

/// In float64 and C order on the device. A sparse matrix takes as much again, and its `Rows::copy_bytes`.
Array dense_rows(Call& call, const Rows& x);
Index dense_rows_bytes(const Outline& x, Index features);

/// Throws unless `PullBack` serves the kernel on points like x.
void require_differentiable(const Call& call, const Kernel& kernel, const Matrix& x);

/// Zeros in sigma's shape, on the host; absent for a dot-product kernel.
Array zero_log_sigma(const Kernel& kernel);

/// Throws unless every worker has the memory for `differentiate_product`.
void plan_product_gradient(Call& call, const Rows& x, const Outline& z, Index targets);

/// `Kernel::mmv_grad` on checked arguments. `out.grad_log_sigma` starts at zero.
void differentiate_product(Call& call, const Kernel& kernel, const Rows& x, const Rows& z, const ArrayView& w,
                           const ArrayView& v, const Gradient& out);

}  // namespace hr::kernel
