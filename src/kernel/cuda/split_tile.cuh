// The tiles of a split sweep, and the mending of their scores.
#pragma once

#include "kernel/cuda/split_product.cuh"

namespace hr::kernel::cuda::split {

/// A thread's share of 64 held by 128 streamed points.
constexpr int kEntries = 64;
using Tile = float[kEntries];

struct Sweep {
  Setting setting;
  Side held;
  Side streamed;
  const void* vectors;  ///< What the consumer needs of each streamed tile.
  Schedule schedule;
  int runs;  ///< Tiles in a unit.
};

__device__ __forceinline__ const char* lines_of(const Side& side, int plane, Index first) {
  return static_cast<const char*>(side.data) + (plane * side.points.padded() + first) * kLineBytes;
}

/// The Laplacian's close pairs, which are rare unless there are few features, take differences of the packed z.
struct ClosePairs {
  Index line;
  float limits[2];

  __device__ ClosePairs(const Sweep& sweep, Index first_line) : line(first_line) {
    constexpr float kAlwaysClose = -1e-4F;  // Below this, fp16's absolute rounding of the norms would show.
    const int d = sweep.setting.features;
    const auto term = [&](Index at, int f) {
      const auto* plane = reinterpret_cast<const __half*>(lines_of(sweep.held, f / kPlaneTerms, 0));
      return __half2float(plane[piece_at(at, f % kPlaneTerms / kPieceTerms) * kPieceTerms + f % kPieceTerms]);
    };
    for (int half = 0; half < 2; ++half) {
      limits[half] = term(line + 8 * half, d) * term(line + 8 * half, d + 1) * kCloseShare<float> + kAlwaysClose;
    }
  }

  __device__ __forceinline__ void mend(const Sweep& sweep, int tile, Tile& scores) const {
    float highest[2] = {scores[0], scores[2]};
#pragma unroll
    for (int k = 0; k < kEntries; ++k) highest[half_of(k)] = fmaxf(highest[half_of(k)], scores[k]);
    if (highest[0] > limits[0] || highest[1] > limits[1]) {
      std::uint64_t close = 0;
#pragma unroll
      for (int k = 0; k < kEntries; ++k) close |= scores[k] > limits[half_of(k)] ? 1ULL << k : 0;
      for (; close != 0; close &= close - 1) {
        const int which = __ffsll(close) - 1;
        const float score =
            by_differences(sweep, line + 8 * half_of(which), Index{tile} * kTile + streamed_line(which));
#pragma unroll
        for (int k = 0; k < kEntries; ++k) scores[k] = k == which ? score : scores[k];
      }
    }
    __syncwarp();
  }

  static __device__ __forceinline__ float by_differences(const Sweep& sweep, Index held, Index streamed) {
    const int d = sweep.setting.features;
    float sum = 0;
#pragma unroll 2
    for (int piece = 0; piece * kPieceTerms < d; ++piece) {
      const Piece a = Piece::load(sweep.held.data, sweep.held.points.padded(), held, piece);
      const Piece b = Piece::load(sweep.streamed.data, sweep.streamed.points.padded(), streamed, piece);
#pragma unroll
      for (int k = 0; k < kPieceTerms; ++k) {
        const float step = piece * kPieceTerms + k < d ? a[k] - b[k] : 0;
        sum = fmaf(step, step, sum);
      }
    }
    return -0.5F * sum;
  }
};

}  // namespace hr::kernel::cuda::split
