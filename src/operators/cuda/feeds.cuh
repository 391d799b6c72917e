// Two ways to bring layers of C and their weights into a ring in shared memory. All the block's threads call `start`,
// `wait` and `release` for every layer in turn, and `start` runs `kStages - 1` layers ahead.
#pragma once

#include "operators/cuda/numbers.cuh"
#include "runtime/cuda/async_copy.cuh"
#include "runtime/cuda/hopper.cuh"

namespace hr::operators::cuda {

constexpr int kMultipliers = 8 * kWarp;
/// A fragment's weights in one layer. They lie as the lanes of a warp will read them, two at a time.
constexpr int kPatch = Pass::kFragment * Pass::kLayer;

/// One layer of a strip of C, and its weights.
struct Stage {
  static constexpr int kPitch = Pass::kStrip + 4;  // Free of bank conflicts.
  double coefficients[Pass::kLayer][kPitch];
  double weights[Pass::kQueries / Pass::kFragment][kPatch];
};

/// Where a stage comes from.
struct Layer {
  const double* coefficients;
  Index pitch;
  int width;  ///< Even.
  const double* weights;
  int2 reach;
};

/// For any card. Its threads stall while they issue their copies, and then all load their operands at once.
struct CopyingFeed {
  static constexpr int kStages = 4;
  Stage* stages = hr::cuda::shared_memory<Stage>();

  HR_MATH void start(int use, const Layer& layer) const {
    Stage& stage = stages[use % kStages];
    constexpr int kPairs = Pass::kStrip / 2;
    const int place = threadIdx.x % kPairs * 2;
    for (int row = threadIdx.x / kPairs; layer.reach.y > 0 && row < Pass::kLayer; row += kMultipliers / kPairs) {
      hr::cuda::copy_async(&stage.coefficients[row][place], layer.coefficients + row * layer.pitch + place, place < layer.width);
    }
    for (int at = layer.reach.x * kPatch + 2 * threadIdx.x; at < layer.reach.y * kPatch; at += 2 * kMultipliers) {
      hr::cuda::copy_async(&stage.weights[0][0] + at, layer.weights + at, true);
    }
    hr::cuda::close_copies();
  }
  HR_MATH void wait(int /*use*/) const {
    hr::cuda::await_copies<kStages - 2>();
    __syncthreads();
  }
  HR_MATH void release(int /*use*/) const {}
};

/// For Hopper. The warps take turns to order bulk copies, and drift apart, so one's loads hide behind another's products.
struct BulkFeed {
  static constexpr int kStages = 6;
  Stage* stages = hr::cuda::shared_memory<Stage>();

#if HR_HOPPER_CODE
  using Ring = hr::cuda::hopper::Ring<kStages, sizeof(Stage)>;
  Ring ring{*hr::cuda::shared_memory<Ring::Buffers>(), barriers()};

  static HR_MATH Ring::Barriers& barriers() {
    __shared__ Ring::Barriers all;
    return all;
  }

  HR_MATH BulkFeed() {
    if (threadIdx.x == 0) ring.init(kMultipliers / kWarp);
    __syncthreads();
  }

  HR_MATH void start(int use, const Layer& layer) const {
    if (threadIdx.x / kWarp != use % (kMultipliers / kWarp)) return;
    Stage& stage = stages[use % kStages];
    const int lane = threadIdx.x % kWarp;
    const int row_bytes = layer.reach.y > 0 ? 8 * layer.width : 0;
    const int weight_bytes = 8 * kPatch * (layer.reach.y - layer.reach.x);
    if (lane == 0) ring.reserve(use, Pass::kLayer * row_bytes + weight_bytes);
    __syncwarp();
    if (layer.reach.y == 0 || lane > Pass::kLayer) return;
    const bool is_row = lane < Pass::kLayer;
    ring.copy(use, is_row ? stage.coefficients[lane] : stage.weights[layer.reach.x],
              is_row ? layer.coefficients + lane * layer.pitch : layer.weights + layer.reach.x * kPatch, is_row ? row_bytes : weight_bytes);
  }
  HR_MATH void wait(int use) const { ring.wait(use); }
  HR_MATH void release(int use) const { ring.release_loaded(use); }
#else
  HR_MATH void start(int /*use*/, const Layer& /*layer*/) const {}
  HR_MATH void wait(int /*use*/) const {}
  HR_MATH void release(int /*use*/) const {}
#endif
};

}  // namespace hr::operators::cuda
