// K v for many columns, with K in registers: the second product of attention.
#pragma once

#include "kernel/cuda/split.cuh"
#include "runtime/cuda/hopper.cuh"

namespace hr::kernel::cuda::split {

using namespace hr::cuda::hopper;

/// Descriptor offsets within a plane: of its second 16 terms, and of its lo half.
constexpr int kSecondStep = 2;
constexpr int kLo = 4;

/// A thread's first line of its warpgroup's 64, and its line of the other side for element `k` of a result.
__device__ __forceinline__ int held_line() { return threadIdx.x % kWarpgroup / 32 * 16 + threadIdx.x % 32 / 4; }
__device__ __forceinline__ int streamed_line(int k) { return k / 4 * 8 + threadIdx.x % 4 * 2 + k % 2; }
/// Whether element `k` belongs to the thread's second held line, eight further on.
__device__ __forceinline__ constexpr int half_of(int k) { return k / 2 % 2; }

/// Entries of K, laid out as a result, as the held operand of a further product.
template <int Entries>
struct SplitEntries {
  unsigned hi[Entries / 2];
  unsigned lo[Entries / 2];

  __device__ __forceinline__ void assign(const float* k) {
#pragma unroll
    for (int i = 0; i < Entries / 2; ++i) split_pair(k[2 * i] * kEntryScale, k[2 * i + 1] * kEntryScale, hi[i], lo[i]);
  }

  /// Starts sums = K v, for `v` from `pack_columns` in shared memory.
  template <int N>
  __device__ __forceinline__ void start_times(const char* v, float (&sums)[N]) {
    constexpr int kSteps = Entries / 8;
    const auto step = [first = describe(v)](int s) {
      return first + s / 2 * (2 * N * kLineBytes / 16) + s % 2 * kSecondStep;
    };
    forget(sums);
    pin(hi);
    pin(lo);
    begin_products();
    multiply<false>(sums, lo, step(0));
#pragma unroll
    for (int s = 1; s < kSteps; ++s) multiply<true>(sums, lo + 4 * s, step(s));
#pragma unroll
    for (int s = 0; s < kSteps; ++s) multiply<true>(sums, hi + 4 * s, step(s) + kLo);
#pragma unroll
    for (int s = 0; s < kSteps; ++s) multiply<true>(sums, hi + 4 * s, step(s));
    commit_products();
  }

  template <int N>
  __device__ __forceinline__ void await(float (&sums)[N]) {
    await_products(sums);
    pin(hi);
    pin(lo);
  }
};

}  // namespace hr::kernel::cuda::split
