// What a split sweep does with each tile of K.
#pragma once

#include "kernel/cuda/sink.cuh"
#include "kernel/cuda/split_tile.cuh"
#include "runtime/cuda/launch.cuh"

namespace hr::kernel::cuda::split {

/// `task(k, factor)` for each entry, with its streamed point's number from `pack_column`.
template <class Task>
__device__ __forceinline__ void with_column(const char* column, const Task& task) {
#pragma unroll
  for (int k = 0; k < kEntries; k += 8) {
    const float4 v = reinterpret_cast<const float4*>(column)[k / 2 + threadIdx.x % 4];
    task(k, v.x), task(k + 1, v.y), task(k + 2, v.x), task(k + 3, v.y);
    task(k + 4, v.z), task(k + 5, v.w), task(k + 6, v.z), task(k + 7, v.w);
  }
}

// A consumer lives for one item. `line` is the thread's first among the block's held points.

/// K v for one column. Sixteen terms are added in float32, and the rest in float64.
struct SumOne {
  using Output = Partials;
  static constexpr int kRows = kHeldRows;
  static constexpr int kVectorBytes = kTile * sizeof(float);
  double totals[2] = {};

  __device__ SumOne(const Sweep&, const Output&, Index) {}
  __device__ __forceinline__ void take(const Output&, const Tile& k, const char* v) {
    float sums[4] = {};
    with_column(v, [&](int i, float factor) { sums[i % 4] = fmaf(k[i], factor, sums[i % 4]); });
    totals[0] += sums[0] + sums[1];
    totals[1] += sums[2] + sums[3];
  }
  __device__ __forceinline__ void end_unit(const Output&, const Tile&, int) {}
  __device__ __forceinline__ void end_item(const Output& out, int item, int line) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const double total = hr::cuda::sum_over_lanes<4>(totals[half]);
      if (threadIdx.x % 4 == 0) out(item, line + 8 * half, 0) = total;
    }
  }
};

struct SumMany {
  using Output = Partials;
  static constexpr int kRows = kHeldRows;
  static constexpr int kVectorBytes = kTile / kPlaneTerms * kManyColumns * kLineBytes;
  static constexpr int kSums = kManyColumns / 2;
  double totals[kSums] = {};

  __device__ SumMany(const Sweep&, const Output&, Index) {}
  __device__ __forceinline__ void take(const Output&, const Tile& k, const char* v) {
    // A plane at a time: when K varies little, the truncation of a longer sum is alike in all rows and never averages
    // out.
    constexpr int kPlanes = kTile / kPlaneTerms;
    SplitEntries<kEntries / kPlanes> entries[kPlanes];
    float sums[kPlanes][kSums];
#pragma unroll
    for (int plane = 0; plane < kPlanes; ++plane) {
      entries[plane].assign(k + plane * kEntries / kPlanes);
      entries[plane].start_times(v + plane * kVectorBytes / kPlanes, sums[plane]);
    }
#pragma unroll
    for (int plane = 0; plane < kPlanes; ++plane) entries[plane].await(sums[plane]);
#pragma unroll
    for (int i = 0; i < kSums; ++i) totals[i] += (sums[0][i] + sums[1][i]) + (sums[2][i] + sums[3][i]);
  }
  __device__ __forceinline__ void end_unit(const Output&, const Tile&, int) {}
  __device__ __forceinline__ void end_item(const Output& out, int item, int line) {
#pragma unroll
    for (int i = 0; i < kSums; ++i) out(item, line + 8 * half_of(i), streamed_line(i)) = totals[i];
  }
};

struct Store {
  using Output = Sink;
  static constexpr int kRows = kHeldRows;
  static constexpr int kVectorBytes = 0;
  SinkColumn columns[2];

  __device__ Store(const Sweep& sweep, const Sink& sink, Index center)
      : columns{{sink, sweep.held.points, center}, {sink, sweep.held.points, center + 8}} {}
  __device__ __forceinline__ void take(const Sink&, const Tile&, const char*) {}
  __device__ __forceinline__ void end_unit(const Sink& sink, const Tile& k, int unit) {
#pragma unroll
    for (int i = 0; i < kEntries; ++i)
      columns[half_of(i)].put<float>(sink, Index{unit} * kTile + streamed_line(i), k[i]);
  }
  __device__ __forceinline__ void end_item(const Sink&, int, int) {}
};

/// Its running tile leaves registers for only two warpgroups.
struct Fold : Store {
  static constexpr int kRows = kFoldRows;
  static constexpr int kVectorBytes = kTile * sizeof(float);
  Tile sums = {};

  using Store::Store;
  __device__ __forceinline__ void take(const Sink&, const Tile& k, const char* coefficients) {
    with_column(coefficients, [&](int i, float factor) { sums[i] = fmaf(k[i], factor, sums[i]); });
  }
  __device__ __forceinline__ void end_unit(const Sink& sink, const Tile&, int unit) {
#pragma unroll
    for (int i = 0; i < kEntries; ++i) {
      columns[half_of(i)].add(sink, Index{unit} * kTile + streamed_line(i), sums[i]);
      sums[i] = 0;
    }
  }
};

}  // namespace hr::kernel::cuda::split
