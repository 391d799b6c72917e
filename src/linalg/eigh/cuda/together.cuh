// What the threads of a warp or a block do together. Sums are taken in a fixed order, and reach every thread.
#pragma once

#include "linalg/eigh/cuda/stages.h"
#include "runtime/cuda/launch.cuh"

namespace hr::linalg::spectral::cuda {

using hr::cuda::kAllLanes;
using hr::cuda::kWarp;
using hr::cuda::launch;
using hr::cuda::shared_memory;

/// Neighbours in memory, moved as one.
template <class T, int Count>
struct alignas(Count * sizeof(T) < 16 ? Count * sizeof(T) : 16) Run {
  T at[Count];

  static __device__ __forceinline__ Run& of(T* first) { return *reinterpret_cast<Run*>(first); }
  static __device__ __forceinline__ const Run& of(const T* first) { return *reinterpret_cast<const Run*>(first); }
};
template <class T>
using Quad = Run<T, 4>;
template <class T>
using Duo = Run<T, 2>;

template <class T>
__device__ __forceinline__ T from_lane_xor(T value, int bits) {
  if constexpr (kIsComplex<T>) {
    return T(from_lane_xor(value.re, bits), from_lane_xor(value.im, bits));
  } else {
    return __shfl_xor_sync(kAllLanes, value, bits);
  }
}

struct Plus {
  template <class T>
  __device__ __forceinline__ T operator()(T a, T b) const {
    return a + b;
  }
};
struct Larger {
  template <class R>
  __device__ __forceinline__ R operator()(R a, R b) const {
    return max(a, b);
  }
};

/// Over each group of `lanes` neighbouring lanes.
template <class Combine = Plus, class T>
__device__ __forceinline__ T over_lanes(T value, int lanes = kWarp) {
#pragma unroll
  for (int bit = kWarp / 2; bit > 0; bit /= 2) {
    if (bit < lanes) value = Combine()(value, from_lane_xor(value, bit));
  }
  return value;
}

/// In place, of numbers for which zero changes nothing. It is a barrier too.
template <class Combine = Plus, class T, int Count>
__device__ __forceinline__ void over_block_each(T (&values)[Count]) {
  __shared__ T parts[Count][kWarp];
  const unsigned lane = threadIdx.x % kWarp;
#pragma unroll
  for (T& value : values) value = over_lanes<Combine>(value);
  __syncthreads();
#pragma unroll
  for (int k = 0; k < Count; ++k) {
    if (lane == 0) parts[k][threadIdx.x / kWarp] = values[k];
  }
  __syncthreads();
#pragma unroll
  for (int k = 0; k < Count; ++k)
    values[k] = over_lanes<Combine>(lane < blockDim.x / kWarp ? parts[k][lane] : number<T>(0));
}

template <class Combine = Plus, class T>
__device__ __forceinline__ T over_block(T value) {
  T values[] = {value};
  over_block_each<Combine>(values);
  return values[0];
}

/// Number `index` of the pairs with q <= p, in the order (0, 0), (1, 0), (1, 1), (2, 0) and so on.
__device__ __forceinline__ Pair pair_in_triangle(int index) {
  int p = static_cast<int>((sqrtf(8.0F * static_cast<float>(index) + 1) - 1) / 2);
  p += (p + 1) * (p + 2) / 2 <= index ? 1 : p * (p + 1) / 2 > index ? -1 : 0;
  return {p, index - p * (p + 1) / 2};
}

/// Whole warps for so many items, up to `most` threads.
inline unsigned threads_for(Index items, Index most) {
  return static_cast<unsigned>(std::min(round_up(items, kWarp), most));
}

inline dim3 blocks(Index count) { return {static_cast<unsigned>(count)}; }

}  // namespace hr::linalg::spectral::cuda
