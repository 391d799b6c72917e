// Factoring a tile, and dividing one by a triangle, with a row in the registers of each of 64 threads.
//
// Dividing by substitution, and not by an inverse, is what lets matrices with a condition near 1e15 factor. Each step
// shifts the row by one place, so that a loop serves where 2048 unrolled operations would miss the instruction cache.
#pragma once

#include "linalg/sparse/cuda/product.cuh"

namespace hr::linalg::cuda {

/// In shared memory. `below[k][i]` is the entry i + 1 places under the diagonal in column k.
struct Divisor {
  double below[kTileOrder][kTileOrder];
  double diagonal[kTileOrder];

  /// By the whole block, from a tile of L. It keeps the diagonal's reciprocals.
  __device__ __forceinline__ void load(const double* tile) {
    constexpr int kEach = kTileSize / kTileThreads;
    double values[kEach];
#pragma unroll
    for (int i = 0; i < kEach; ++i) values[i] = __ldcg(tile + i * kTileThreads + threadIdx.x);
    if (threadIdx.x < kTileOrder) diagonal[threadIdx.x] = 1 / __ldcg(tile + threadIdx.x * (kTileOrder + 1));
#pragma unroll
    for (int i = 0; i < kEach; ++i) {
      const int column = (i * kTileThreads + threadIdx.x) / kTileOrder;
      below[column][(threadIdx.x - column - 1) % kTileOrder] = values[i];
    }
    __syncthreads();
  }
};

using Row = double[kTileOrder];

/// `multiplier(k)` finishes entry k, which is then first in the row, and says what share of column k to take away.
template <int Live = kTileOrder, class Multiplier>
__device__ __forceinline__ void eliminate(Row& row, const Divisor& triangle, const Multiplier& multiplier) {
  constexpr int kPhase = 16;
#pragma unroll 1
  for (int k = kTileOrder - Live; k < kTileOrder - Live + kPhase; ++k) {
    const double share = multiplier(k);
    const auto* const pairs = reinterpret_cast<const double2*>(triangle.below[k]);
#pragma unroll
    for (int i = 0; i < Live; i += 2) {
      const double2 pair = pairs[i / 2];
      row[i] = fma(-share, pair.x, row[i + 1]);
      if (i + 2 < Live) row[i + 1] = fma(-share, pair.y, row[i + 2]);
    }
  }
  if constexpr (Live > kPhase) eliminate<Live - kPhase>(row, triangle, multiplier);
}

/// Writes row inverse(L') to `out[0]`, `out[stride]`, and on.
__device__ __forceinline__ void divide_row(Row& row, const Divisor& triangle, double* out, int stride) {
  eliminate(row, triangle, [&](int k) { return out[k * stride] = row[0] * triangle.diagonal[k]; });
}

/// A pivot that is not positive leaves NaN on the diagonal.
__device__ __forceinline__ void factor_rows(Row& row, Divisor& triangle, double* tile) {
  const int own = threadIdx.x;
  eliminate(row, triangle, [&](int k) {
    (own == k ? triangle.diagonal[k] : triangle.below[k][(own - k - 1) & (kTileOrder - 1)]) = row[0];
    asm volatile("bar.sync 1, %0;" ::"n"(kTileOrder) : "memory");
    const double scale = rsqrt(triangle.diagonal[k]);
    const double entry = own >= k ? row[0] * scale : 0;
    tile[k * kTileOrder + own] = entry;
    return entry * scale;
  });
}

}  // namespace hr::linalg::cuda
