// A block of threads as a crew. Its size is a power of two, and a warp at least.
#pragma once

#include <cstring>

#include "runtime/cuda/launch.cuh"

namespace hr::period::cuda {

using hr::cuda::kAllLanes;
using hr::cuda::kWarp;
using hr::cuda::launch;
using hr::cuda::shared_memory;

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

template <int Threads>
struct Block {
  static constexpr int kWarps = Threads / kWarp;

  static __device__ __forceinline__ int rank() { return static_cast<int>(threadIdx.x); }
  static __device__ __forceinline__ constexpr int size() { return Threads; }
  static __device__ __forceinline__ void sync() { __syncthreads(); }
  static __device__ __forceinline__ int increment(int& counter) { return atomicAdd(&counter, 1); }

  template <class Task>
  static __device__ __forceinline__ void each(int n, const Task& task) {
    for (int i = rank(); i < n; i += Threads) task(i);
    sync();
  }

  /// `combine` must commute, for all members to get the same answer.
  template <class T, class Combine>
  static __device__ __forceinline__ T reduce(T value, const Combine& combine) {
    const auto over = [&](int lanes) {
#pragma unroll
      for (int bit = 1; bit < lanes; bit *= 2) {
        value = combine(value, by_words(value, [&](unsigned word) { return __shfl_xor_sync(kAllLanes, word, bit); }));
      }
    };
    over(kWarp);
    sync();
    if constexpr (kWarps > 1) {
      if (rank() % kWarp == 0) parts<T>()[rank() / kWarp] = value;
      sync();
      value = parts<T>()[rank() % kWarps];
      over(kWarps);
    }
    return value;
  }

  /// Calls `put(i, sum of the terms before i)`, and returns the sum of all. Terms are integers.
  template <class Term, class Put>
  static __device__ __forceinline__ auto scan(int n, const Term& term, const Put& put) {
    using T = decltype(term(0));
    T total{};
    for (int first = 0; first < n; first += Threads) {
      const int i = first + rank();
      const T own = i < n ? term(i) : T{};
      const T through = scan_lanes(own);
      sync();
      if (rank() % kWarp == kWarp - 1) parts<T>()[rank() / kWarp] = through;
      sync();
      T before = total + through - own;
#pragma unroll 4
      for (int warp = 0; warp < kWarps; ++warp) {
        const T part = parts<T>()[warp];
        if (warp < rank() / kWarp) before = before + part;
        total = total + part;
      }
      if (i < n) put(i, before);
    }
    sync();
    return total;
  }

  /// A bitonic network whose comparisons all point one way, so that it takes any length.
  template <class T, class Less>
  static __device__ void sort(T* values, int n, const Less& less) {
    for (int half = 1; half < n; half *= 2) {
      for (int gap = half; gap > 0; gap /= 2) {
        for (int pair = rank();; pair += Threads) {
          const int low = 2 * pair - (pair & (gap - 1));
          if (low >= n) break;
          const int high = gap == half ? low ^ (2 * half - 1) : low + gap;
          if (high >= n) continue;
          const T a = values[low];
          const T b = values[high];
          if (less(b, a)) values[low] = b, values[high] = a;
        }
        sync();
      }
    }
  }

 private:
  static constexpr int kLargestRecord = 80;

  static __device__ __forceinline__ void* room() {
    __shared__ __align__(16) char bytes[kWarps * kLargestRecord];
    return bytes;
  }
  template <class T>
  static __device__ __forceinline__ T* parts() {
    static_assert(sizeof(T) <= kLargestRecord);
    return static_cast<T*>(room());
  }
};

}  // namespace hr::period::cuda
