// Factorisations on the host, by Eigen: sparse LU, and sparse Cholesky for Hessians.
#pragma once

#include "ad/solve/linear.h"

namespace hr::ad {

/// It keeps its ordering for as long as the pattern stays the same.
class Factors {
 public:
  explicit Factors(Call& call);
  ~Factors();

  Solution solve(const LinearSystem& system);

 private:
  struct Kept;

  Call& call_;
  std::unique_ptr<Kept> kept_;
};

/// Of a small matrix that is stored by columns.
std::vector<double> dense_inverse(const std::vector<double>& matrix, Index order);

}  // namespace hr::ad
