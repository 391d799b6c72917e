// The choice among the GPU's solvers.
#pragma once

#include "linalg/eigh/problem.h"
#include "runtime/cuda/executor.h"

namespace hr::linalg::spectral::cuda {

template <class T>
Index solver_bytes(const hr::cuda::CudaExecutor& gpu, Index count, int n, bool jacobi, bool vectors);

template <class T>
void solve(hr::cuda::CudaExecutor& gpu, const Problem<T>& problem);

}  // namespace hr::linalg::spectral::cuda
