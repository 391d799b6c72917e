// A block of threads as a crew. Its size is a power of two, and a warp at least.
#pragma once

#include <cooperative_groups.h>

#include "period/arithmetic.h"
#include "period/records.h"
#include "runtime/cuda/grid.cuh"

namespace hr::period::cuda {

using hr::cuda::by_words;
using hr::cuda::kAllLanes;
using hr::cuda::kWarp;
using hr::cuda::launch;
using hr::cuda::scan_lanes;
using hr::cuda::shared_memory;

/// A bitonic network whose comparisons all point one way, so that it takes any length.
template <class Crew, class T, class Less>
__device__ void sort_by_network(T* values, int n, const Less& less) {
  for (int half = 1; half < n; half *= 2) {
    for (int gap = half; gap > 0; gap /= 2) {
      for (int pair = Crew::rank();; pair += Crew::size()) {
        const int low = 2 * pair - (pair & (gap - 1));
        if (low >= n) break;
        const int high = gap == half ? low ^ (2 * half - 1) : low + gap;
        if (high >= n) continue;
        const T a = values[low];
        const T b = values[high];
        if (less(b, a)) values[low] = b, values[high] = a;
      }
      Crew::sync();
    }
  }
}

template <int Threads>
struct Block {
  static constexpr int kWarps = Threads / kWarp;

  static __device__ __forceinline__ int rank() { return static_cast<int>(threadIdx.x); }
  static __device__ __forceinline__ constexpr int size() { return Threads; }
  static __device__ __forceinline__ void sync() { __syncthreads(); }
  static __device__ __forceinline__ constexpr bool is_stopped() { return false; }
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
    // An odd number keeps neighbouring threads' terms in different banks.
    constexpr int kEach = 5;
    T total{};
    for (int first = kEach * rank(); first < n + kEach * rank(); first += kEach * Threads) {
      T terms[kEach];
      T own{};
#pragma unroll
      for (int i = 0; i < kEach; ++i) own = own + (terms[i] = first + i < n ? term(first + i) : T{});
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
#pragma unroll
      for (int i = 0; i < kEach; before = before + terms[i++]) {
        if (first + i < n) put(first + i, before);
      }
    }
    sync();
    return total;
  }

  template <class T, class Less>
  static __device__ void sort(T* values, int n, const Less& less) {
    sort_by_network<Block>(values, n, less);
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

#if HR_HOPPER_CODE
/// Hopper's cluster of blocks, which has several multiprocessors' share of the memory's bandwidth.
template <int Blocks, int Threads>
struct Cluster {
  static __device__ __forceinline__ int block() { return static_cast<int>(blockIdx.x % Blocks); }
  static __device__ __forceinline__ int rank() { return block() * Threads + Block<Threads>::rank(); }
  static __device__ __forceinline__ constexpr int size() { return Blocks * Threads; }
  static __device__ __forceinline__ void sync() { cooperative_groups::this_cluster().sync(); }

  template <class Task>
  static __device__ __forceinline__ void each(int n, const Task& task) {
    for (int i = rank(); i < n; i += size()) task(i);
    sync();
  }

  template <class T, class Combine>
  static __device__ __forceinline__ T reduce(T value, const Combine& combine) {
    exchange(Block<Threads>::reduce(value, combine),
             [&](int other, const T& part) { value = other == 0 ? part : combine(value, part); });
    return value;
  }

  /// Each block scans a run of the terms.
  template <class Term, class Put>
  static __device__ __forceinline__ auto scan(int n, const Term& term, const Put& put) {
    using T = decltype(term(0));
    const auto first = static_cast<int>(Index{n} * block() / Blocks);
    const auto count = static_cast<int>(Index{n} * (block() + 1) / Blocks) - first;
    const auto own = [&](int i) { return term(first + i); };
    T before{};
    T total{};
    exchange(sum_over(Block<Threads>(), count, own), [&](int other, const T& part) {
      if (other == block()) before = total;
      total = total + part;
    });
    Block<Threads>::scan(count, own, [&](int i, const T& sum) { put(first + i, before + sum); });
    sync();
    return total;
  }

  template <class T, class Less>
  static __device__ void sort(T* values, int n, const Less& less) {
    sort_by_network<Cluster>(values, n, less);
  }

 private:
  /// Shows every block's `own` to every thread, in order.
  template <class T, class See>
  static __device__ __forceinline__ void exchange(const T& own, const See& see) {
    __shared__ __align__(16) char room[Blocks * sizeof(T)];
    T* const parts = reinterpret_cast<T*>(room);
    sync();
    if (threadIdx.x < Blocks) cooperative_groups::this_cluster().map_shared_rank(parts, threadIdx.x)[block()] = own;
    sync();
#pragma unroll 1
    for (int other = 0; other < Blocks; ++other) see(other, parts[other]);
  }
};
#endif

}  // namespace hr::period::cuda
