// A block's sum of products of tiles, on the float64 tensor cores.
#pragma once

#include "linalg/sparse/pattern.h"
#include "runtime/cuda/async_copy.cuh"
#include "runtime/cuda/launch.cuh"
#include "runtime/cuda/mma.cuh"

namespace hr::linalg::cuda {

using hr::cuda::kAllLanes;
using hr::cuda::kWarp;

constexpr int kTileThreads = 4 * kWarp;
/// The terms of the inner sum in one stage of the pipeline.
constexpr int kDepth = 16;
constexpr int kStages = 4;
/// Rows in shared memory are this much longer, which keeps the tensor cores' loads free of bank conflicts.
constexpr int kSkew = 4;

/// Which way an operand is contiguous: along the sum, or across it.
enum class Lie { along, across };

/// One stage's worth of an operand with `Extent` rows or columns.
template <int Extent, Lie Way>
struct Slab {
  static constexpr int kLength = Way == Lie::along ? kDepth : Extent;
  static constexpr int kLines = Extent * kDepth / kLength;
  static constexpr int kSize = kLines * (kLength + kSkew);

  /// Only the first `valid` numbers of each line exist.
  static __device__ __forceinline__ void load(double* slab, const double* from, Index pitch, int valid) {
    constexpr int kPairs = kLength / 2;
    const int place = threadIdx.x % kPairs * 2;
    const int bytes = 8 * max(min(valid - place, 2), 0);
#pragma unroll
    for (int turn = 0; turn < kLines * kPairs / kTileThreads; ++turn) {
      const int line = threadIdx.x / kPairs + turn * (kTileThreads / kPairs);
      hr::cuda::copy_some_async(slab + line * (kLength + kSkew) + place, from + line * pitch + place, bytes);
    }
  }

  static __device__ __forceinline__ double at(const double* slab, int x, int k) {
    return Way == Lie::along ? slab[x * (kLength + kSkew) + k] : slab[k * (kLength + kSkew) + x];
  }
  static __device__ __forceinline__ Index advance(int steps, Index pitch) {
    return steps * kDepth * (Way == Lie::along ? 1 : pitch);
  }
};

/// The two factors of one term.
struct Factors {
  const double* a;
  const double* b;
};

/// A matrix of a tile's height and `Width` columns in the block's registers. Each warp has a quarter of it.
template <int Width>
class Sums {
 public:
  static constexpr int kStageSize =
      Slab<kTileOrder, Lie::along>::kSize +
      (Width > kTileOrder ? Slab<Width, Lie::across>::kSize : Slab<Width, Lie::along>::kSize);
  static constexpr int kSharedBytes = 8 * kStages * kStageSize;

  /// Adds a b for `count` terms of `depth` each. `b` has `width` columns.
  template <Lie A, Lie B>
  __device__ __forceinline__ void add(const Factors* terms, int count, Index pitch_a, Index pitch_b, int width = Width,
                                      int depth = kTileOrder) {
    using Left = Slab<kTileOrder, A>;
    using Right = Slab<Width, B>;
    static_assert(Left::kSize + Right::kSize <= kStageSize);
    double* const stages = hr::cuda::shared_memory<double>();
    const int each = (depth + kDepth - 1) / kDepth;
    const int steps = count * each;
    const auto fetch = [&](int step) {
      if (step < steps) {
        const Factors term = terms[step / each];
        const int part = step % each;
        const int rest = depth - part * kDepth;
        double* const stage = stages + step % kStages * kStageSize;
        Left::load(stage, term.a + Left::advance(part, pitch_a), pitch_a, A == Lie::along ? rest : kTileOrder);
        Right::load(stage + Left::kSize, term.b + Right::advance(part, pitch_b), pitch_b,
                    B == Lie::along ? rest : width);
      }
      hr::cuda::close_copies();
    };
    for (int step = 0; step < kStages - 1; ++step) fetch(step);
#pragma unroll 1
    for (int step = 0; step < steps; ++step) {
      hr::cuda::await_copies<kStages - 2>();
      __syncthreads();
      const double* const stage = stages + step % kStages * kStageSize;
      double2 a[2][4];
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        const int k = i % 4 * 4 + threadIdx.x % 4;
        a[i / 4][i % 4] = {Left::at(stage, top() + i / 4 * 16, k), Left::at(stage, top() + i / 4 * 16 + 8, k)};
      }
#pragma unroll
      for (int j = 0; j < kFragments; ++j) {
        double b[4];
        for (int k = 0; k < 4; ++k)
          b[k] = Right::at(stage + Left::kSize, left() + 8 * j + group(), 4 * k + threadIdx.x % 4);
        for (int i = 0; i < 2; ++i) hr::cuda::multiply_add(sums_[i][j], a[i], b);
        if (j == 0) fetch(step + kStages - 1);  // Behind work that the tensor cores already have.
      }
    }
    __syncthreads();
  }

  /// `visit(row, column, sum)` for this thread's sums, which it may change.
  template <class Visit>
  __device__ __forceinline__ void each(const Visit& visit) {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
#pragma unroll
      for (int j = 0; j < 2 * kFragments; ++j) {
        visit(top() + 8 * i, left() + j / 2 * 8 + threadIdx.x % 4 * 2 + j % 2, sums_[i / 2][j / 2][i % 2 * 2 + j % 2]);
      }
    }
  }

  __device__ __forceinline__ void load(double scale, const double* from, Index pitch, int width = Width) {
    each([&](int i, int j, double& sum) { sum = j < width ? scale * __ldcg(from + i * pitch + j) : 0; });
  }

  /// And starts again from zero.
  __device__ __forceinline__ void store(double scale, double* out, Index pitch, int width = Width) {
    double first = 0;
    each([&](int i, int j, double& sum) {
      if (j % 2 == 0) first = scale * sum;
      if (j % 2 == 1 && j < width) *reinterpret_cast<double2*>(out + i * pitch + j - 1) = {first, scale * sum};
      if (j % 2 == 1 && j == width) out[i * pitch + j - 1] = first;
      sum = 0;
    });
  }

 private:
  static constexpr int kFragments = Width / 16;

  static __device__ __forceinline__ int group() { return threadIdx.x % kWarp / 4; }
  static __device__ __forceinline__ int top() { return threadIdx.x / (2 * kWarp) * (kTileOrder / 2) + group(); }
  static __device__ __forceinline__ int left() { return threadIdx.x / kWarp % 2 * (Width / 2); }

  double sums_[2][kFragments][4] = {};
};

}  // namespace hr::linalg::cuda
