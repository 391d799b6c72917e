// A block takes one row that is too long for a warp, and sorts its keys by as many digits as its indices span.
#include <cub/block/block_radix_sort.cuh>
#include <cub/block/block_reduce.cuh>
#include <cub/block/block_scan.cuh>

#include "ad/cuda/kernels.h"
#include "runtime/cuda/launch.cuh"

namespace hr::ad::cuda {
namespace {

using Key = unsigned long long;

constexpr int kEach = 16;
constexpr int kPlaceBits = 13;
static_assert(kWidestRow <= 1 << kPlaceBits);

template <int Threads>
union Memory {
  typename cub::BlockRadixSort<Key, Threads, kEach>::TempStorage sort;
  typename cub::BlockScan<int, Threads>::TempStorage scan;
  Key keys[(kEach + 1) * Threads];  // With a gap after each thread's, against bank conflicts.
};

/// In every thread.
template <int Threads, class V>
__device__ V largest_in_block(V value) {
  __shared__ typename cub::BlockReduce<V, Threads>::TempStorage memory;
  __shared__ V result;
  value = cub::BlockReduce<V, Threads>(memory).Reduce(value, [](V a, V b) { return max(a, b); });
  if (threadIdx.x == 0) result = value;
  __syncthreads();
  value = result;
  __syncthreads();
  return value;
}

template <class T, int Threads>
__global__ void __launch_bounds__(Threads) simplify_row(const __grid_constant__ RowJob job, RowReport* report) {
  constexpr Key kLast = ~Key{0};
  Memory<Threads>& memory = *hr::cuda::shared_memory<Memory<Threads>>();
  const Index row = Index{blockIdx.x} * job.every;
  if (job.only_above >= 0 && job.count[row] <= job.only_above) return;
  const T* const coef = static_cast<const T*>(job.coef) + row * job.width;
  const bool is_long = job.index_type == DType::int64;
  const int first = threadIdx.x * kEach;
  const auto key_at = [&](int place) -> Key& { return memory.keys[place + place / kEach]; };

  Index least = std::numeric_limits<Index>::max();
  Index most = 0;
  for (int place = threadIdx.x; place < kEach * Threads; place += Threads) {
    key_at(place) = kLast;
    if (place >= job.width) continue;
    const Index at = row * job.width + place;
    const Index index = is_long ? static_cast<const Index*>(job.index)[at] : static_cast<const int*>(job.index)[at];
    if (index < 0) report->has_negative = 1;
    if (index < 0 || (job.pruning.drop_zeros && coef[place] == 0)) continue;
    key_at(place) = index;
    least = min(least, index);
    most = max(most, index);
  }
  least = -largest_in_block<Threads>(-least);
  // One more than the span, so that dropped entries sort last.
  const int bits = 64 - __clzll(static_cast<Key>(max(largest_in_block<Threads>(most) - least, Index{0})) + 1);
  if (kPlaceBits + bits > 63) {
    report->is_unsortable = 1;
    return;
  }
  Key keys[kEach];
#pragma unroll
  for (int k = 0; k < kEach; ++k) {
    keys[k] = key_at(first + k) == kLast ? kLast : (key_at(first + k) - least) << kPlaceBits | (first + k);
  }
  __syncthreads();
  cub::BlockRadixSort<Key, Threads, kEach>(memory.sort).Sort(keys, kPlaceBits, kPlaceBits + bits);
  __syncthreads();
#pragma unroll
  for (int k = 0; k < kEach; ++k) key_at(first + k) = keys[k];
  __syncthreads();

  // Whoever has the start of a run adds all of it.
  constexpr T kLargest = std::numeric_limits<T>::max();
  T sums[kEach];
  T largest = 0;
  unsigned kept = 0;
#pragma unroll
  for (int k = 0; k < kEach; ++k) {
    const auto is_in_run = [&](int place) { return key_at(place) >> kPlaceBits == keys[k] >> kPlaceBits; };
    sums[k] = T(-0.0);
    if (keys[k] == kLast || (first + k > 0 && is_in_run(first + k - 1))) continue;
    for (int place = first + k; place < job.width && is_in_run(place); ++place) {
      sums[k] += coef[key_at(place) & ((1 << kPlaceBits) - 1)];
    }
    kept |= 1U << k;
    if (abs(sums[k]) <= kLargest) largest = max(largest, abs(sums[k]));
  }
  largest = largest_in_block<Threads>(largest);
  const T bound = min(static_cast<T>(job.pruning.atol) + static_cast<T>(job.pruning.rtol) * largest, kLargest);
#pragma unroll
  for (int k = 0; k < kEach; ++k) {
    if (job.pruning.has_tolerance && abs(sums[k]) <= bound) kept &= ~(1U << k);
  }

  int next = 0;
  int count = 0;
  cub::BlockScan<int, Threads>(memory.scan).ExclusiveSum(__popc(kept), next, count);
  if (threadIdx.x == 0) {
    if (job.count != nullptr) job.count[row] = count;
    atomicMax(&report->widest, count);
  }
  if (count > job.out_width) return;
  const auto store = [&](int place, T sum, Index index) {
    const Index at = row * job.out_width + place;
    static_cast<T*>(job.out_coef)[at] = sum;
    if (is_long) static_cast<Index*>(job.out_index)[at] = index;
    if (!is_long) static_cast<int*>(job.out_index)[at] = static_cast<int>(index);
  };
#pragma unroll
  for (int k = 0; k < kEach; ++k) {
    if ((kept >> k & 1) != 0) store(next++, sums[k], least + static_cast<Index>(keys[k] >> kPlaceBits));
  }
  for (int place = count + threadIdx.x; place < job.out_width; place += Threads) store(place, 0, 0);
}

template <class T, int Threads>
void launch_rows(Queue queue, const RowJob& job, RowReport* report) {
  const auto rows = static_cast<unsigned>(ceil_div(job.rows, job.every));
  hr::cuda::launch(queue, simplify_row<T, Threads>, {rows, Threads, sizeof(Memory<Threads>)}, job, report);
}

}  // namespace

void simplify_long_rows(Queue queue, const RowJob& job, RowReport* report) {
  with_float(job.dtype, [&]<class T>(T) {
    if (job.width <= 128 * kEach) return launch_rows<T, 128>(queue, job, report);
    if (job.width <= 256 * kEach) return launch_rows<T, 256>(queue, job, report);
    launch_rows<T, kWidestRow / kEach>(queue, job, report);
  });
}

}  // namespace hr::ad::cuda
