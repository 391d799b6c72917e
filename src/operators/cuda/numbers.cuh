// The formulas of pairs, for a thread's one number.
#pragma once

#include "operators/cuda/kernels.h"
#include "runtime/cuda/launch.cuh"

#define HR_MATH __device__ __forceinline__

namespace hr::operators::cuda {

using hr::cuda::kAllLanes;
using hr::cuda::kWarp;

template <class T>
HR_MATH T load(const double* from) {
  return *from;
}
HR_MATH void store(double value, double* out) { *out = value; }
HR_MATH double exp_of(double x) { return exp(x); }
HR_MATH bool both(bool a, bool b) { return a && b; }

#include "operators/pairs_math-inl.h"

/// The sum over a block of `Threads`, in all of them and in a fixed order.
template <int Threads>
HR_MATH double sum_over_block(double value) {
  __shared__ double of_warps[Threads / kWarp];
  value = hr::cuda::sum_over_lanes<kWarp>(value);
  __syncthreads();
  if (threadIdx.x % kWarp == 0) of_warps[threadIdx.x / kWarp] = value;
  __syncthreads();
  return hr::cuda::sum_over_lanes<Threads / kWarp>(of_warps[threadIdx.x % (Threads / kWarp)]);
}

}  // namespace hr::operators::cuda
