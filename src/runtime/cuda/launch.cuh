// Checked launches, the loop that element-wise kernels share, and sums across a warp.
#pragma once

#include <algorithm>
#include <cstring>

#include "runtime/cuda/device.h"

namespace hr::cuda {

constexpr int kWarp = 32;
constexpr unsigned kAllLanes = 0xffffffffU;

struct Geometry {
  dim3 blocks;
  dim3 threads;
  int shared_bytes = 0;
};

inline Geometry thread_for_each(Index count, unsigned block_threads) {
  return {static_cast<unsigned>(ceil_div(count, block_threads)), block_threads};
}

/// The shared memory that a block may have on the current device.
inline int most_shared_bytes() {
  int device = 0;
  int most = 0;
  check(cudaGetDevice(&device));
  check(cudaDeviceGetAttribute(&most, cudaDevAttrMaxSharedMemoryPerBlockOptin, device));
  return most;
}

/// A kernel's limit is shared by all the host's threads, so it is always raised to the most that the card has.
template <class Kernel>
void allow_shared_memory(Kernel kernel, int bytes) {
  constexpr int kAlwaysAllowed = 32 << 10;  // Beside up to 16 KB that the kernel declares.
  if (bytes <= kAlwaysAllowed) return;
  cudaFuncAttributes attributes{};
  check(cudaFuncGetAttributes(&attributes, kernel));
  const int most = most_shared_bytes() - static_cast<int>(attributes.sharedSizeBytes);
  if (attributes.maxDynamicSharedSizeBytes < most) {
    check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, most));
  }
}

template <class... Parameters, class... Arguments>
void launch(Queue queue, void (*kernel)(Parameters...), Geometry geometry, const Arguments&... arguments) {
  allow_shared_memory(kernel, geometry.shared_bytes);
  kernel<<<geometry.blocks, geometry.threads, geometry.shared_bytes, queue.stream>>>(arguments...);
  check(cudaGetLastError());
}

/// The block's dynamic shared memory.
template <class T>
__device__ __forceinline__ T* shared_memory() {
  extern __shared__ __align__(128) char dynamic[];
  return reinterpret_cast<T*>(dynamic);
}

template <class Task>
__global__ void each_element(Index rows, Index cols, Task task) {
  for (Index at = blockIdx.x * Index{blockDim.x} + threadIdx.x; at < rows * cols; at += Index{gridDim.x} * blockDim.x) {
    const Index i = cols == 1 ? at : at / cols;
    task(i, at - i * cols);
  }
}

/// Runs `task(i, j)` over a matrix; neighbouring threads take neighbouring columns.
template <class Task>
void for_each(Queue queue, Index rows, Index cols, const Task& task) {
  constexpr int kThreads = 256;
  constexpr Index kBlocksEach = 64;
  if (rows * cols == 0) return;
  const Index blocks = std::min(ceil_div(rows * cols, kThreads), kBlocksEach * queue.multiprocessors);
  launch(queue, each_element<Task>, {static_cast<unsigned>(blocks), kThreads}, rows, cols, task);
}

/// The sum over each group of `Lanes` neighbouring lanes, in all of them.
template <int Lanes, class T>
__device__ __forceinline__ T sum_over_lanes(T value) {
#pragma unroll
  for (int step = 1; step < Lanes; step *= 2) value += __shfl_xor_sync(kAllLanes, value, step);
  return value;
}

/// Moves any record between lanes, a word at a time.
template <class T, class Shuffle>
__device__ __forceinline__ T by_words(T value, const Shuffle& shuffle) {
  unsigned words[sizeof(T) / 4];
  memcpy(words, &value, sizeof(T));
#pragma unroll
  for (unsigned& word : words) word = shuffle(word);
  memcpy(&value, words, sizeof(T));
  return value;
}

/// Inclusive, over the lanes that are a multiple of `stride` apart.
template <class T>
__device__ __forceinline__ T scan_lanes(T value, int stride = 1) {
  for (int gap = stride; gap < kWarp; gap *= 2) {
    const T earlier = by_words(value, [&](unsigned word) { return __shfl_up_sync(kAllLanes, word, gap); });
    if (threadIdx.x % kWarp >= gap) value = earlier + value;
  }
  return value;
}

}  // namespace hr::cuda
