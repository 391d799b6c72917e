// Two ways to bring layers of C and their weights into a ring in shared memory. `run(layers, layer_at, multiply)` asks
// for each layer in turn, and has the first `kMultipliers` threads call `multiply(each)`, where `each(use)` hands `use`
// the stages.
#pragma once

#include "operators/cuda/numbers.cuh"
#include "runtime/cuda/async_copy.cuh"
#include "runtime/cuda/grid.cuh"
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
  static constexpr int kStages = 3;  // Some cards give a block only 99 KB.
  static constexpr int kThreads = kMultipliers;

  static HR_MATH void start(Stage& stage, const Layer& layer) {
    constexpr int kPairs = Pass::kStrip / 2;
    const int place = threadIdx.x % kPairs * 2;
    for (int row = threadIdx.x / kPairs; layer.reach.y > 0 && row < Pass::kLayer; row += kMultipliers / kPairs) {
      hr::cuda::copy_async(&stage.coefficients[row][place], layer.coefficients + row * layer.pitch + place,
                           place < layer.width);
    }
    for (int at = layer.reach.x * kPatch + 2 * threadIdx.x; at < layer.reach.y * kPatch; at += 2 * kMultipliers) {
      hr::cuda::copy_async(&stage.weights[0][0] + at, layer.weights + at, true);
    }
    hr::cuda::close_copies();
  }

  template <class LayerAt, class Multiply>
  static HR_MATH void run(int layers, LayerAt layer_at, const Multiply& multiply) {
    Stage* const stages = hr::cuda::shared_memory<Stage>();
    hr::cuda::hopper::await_earlier_kernel();
    for (int k = 0; k < kStages - 1; ++k) start(stages[k], layer_at(k));
    multiply([&](const auto& use) {
      for (int k = 0; k < layers; ++k) {
        hr::cuda::await_copies<kStages - 2>();
        __syncthreads();
        use(k, stages[k % kStages]);
        start(stages[(k + kStages - 1) % kStages], layer_at(k + kStages - 1));
      }
    });
  }
};

/// For Hopper. Four more warps take turns to order bulk copies. The others drift apart, so one's loads hide behind
/// another's products.
struct BulkFeed {
  static constexpr int kStages = 6;
  static constexpr int kThreads = kMultipliers + hr::cuda::hopper::kWarpgroup;
  using Ring = hr::cuda::hopper::Ring<kStages, sizeof(Stage)>;

  static HR_MATH void order(const Ring& ring, int k, const Layer& layer) {
    Stage& stage = hr::cuda::shared_memory<Stage>()[k % kStages];
    const int lane = threadIdx.x % kWarp;
    const int row_bytes = layer.reach.y > 0 ? 8 * layer.width : 0;
    const int weight_bytes = 8 * kPatch * (layer.reach.y - layer.reach.x);
    if (lane == 0) ring.reserve(k, Pass::kLayer * row_bytes + weight_bytes);
    __syncwarp();
    if (layer.reach.y == 0 || lane > Pass::kLayer) return;
    const bool is_row = lane < Pass::kLayer;
    ring.copy(k, is_row ? stage.coefficients[lane] : stage.weights[layer.reach.x],
              is_row ? layer.coefficients + lane * layer.pitch : layer.weights + layer.reach.x * kPatch,
              is_row ? row_bytes : weight_bytes);
  }

  template <class LayerAt, class Multiply>
  static HR_MATH void run(int layers, LayerAt layer_at, const Multiply& multiply) {
#if HR_HOPPER_CODE
    __shared__ Ring::Barriers barriers;
    const Ring ring{*hr::cuda::shared_memory<Ring::Buffers>(), barriers};
    if (threadIdx.x == 0) ring.init(kMultipliers / kWarp);
    __syncthreads();
    hr::cuda::hopper::await_earlier_kernel();
    if (threadIdx.x >= kMultipliers) {
      hr::cuda::hopper::keep_registers<40>();
      for (int k = 0; k < layers; ++k) {
        const Layer layer = layer_at(k);
        if (k % 4 == threadIdx.x / kWarp % 4) order(ring, k, layer);
      }
    } else {
      hr::cuda::hopper::claim_registers<232>();
      multiply([&](const auto& use) {
        for (int k = 0; k < layers; ++k) {
          ring.wait(k);
          use(k, hr::cuda::shared_memory<Stage>()[k % kStages]);
          ring.release_loaded(k);
        }
      });
    }
#endif
  }
};

}  // namespace hr::operators::cuda
