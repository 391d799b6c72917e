// Sweeps over pairs, which are bound by two roots and an exponential for each; and the plain tasks.
#include "operators/cuda/numbers.cuh"

namespace hr::operators::cuda {
namespace {

constexpr int kThreads = 4 * kTileOrder;

template <Sweep Kind>
__global__ void __launch_bounds__(kThreads)
    sweep_tiles(const __grid_constant__ Pairs pairs, double* parts, Index* bins) {
  const int inner = threadIdx.x % kTileOrder;
  double sums[kSums] = {};
  for (Index k = blockIdx.x; k < pairs.tiles(); k += gridDim.x) {
    const Pairs::Tile tile = pairs.tile(k);
    const auto tally = [&](bool is_due, double square) {
      using Count = unsigned long long;
      if (is_due) atomicAdd(reinterpret_cast<Count*>(bins + pairs.bin(square)), static_cast<Count>(tile.multiplicity));
    };
    Visitor<double> visitor(pairs, tile.inner + inner);
#pragma unroll 2
    for (int outer = threadIdx.x / kTileOrder; outer < kTileOrder; outer += kThreads / kTileOrder) {
      visitor.meet<Kind>(tile.outer + outer, tile.offset + outer * tile.pitch + inner, tally);
    }
    for (int i = 0; i < kSums; ++i) sums[i] += tile.multiplicity * visitor.sums[i];
    if (Kind == Sweep::fill && !pairs.is_symmetric() && visitor.sums[0] > 0) {
      atomicAdd(pairs.inner[kNeighbors] + tile.inner + inner, visitor.sums[0]);
    }
  }
  for (int i = 0; i < kSums; ++i) {
    const double sum = sum_over_block<kThreads>(sums[i]);
    if (threadIdx.x == 0) parts[blockIdx.x * kSums + i] = sum;
  }
}

}  // namespace

void sweep(Queue queue, Sweep kind, const Pairs& pairs, int blocks, double* parts, Index* bins) {
  const std::array kernels{sweep_tiles<Sweep::fill>, sweep_tiles<Sweep::contract>, sweep_tiles<Sweep::soften>,
                           sweep_tiles<Sweep::histogram>};
  hr::cuda::launch(queue, kernels.at(static_cast<std::size_t>(kind)), {static_cast<unsigned>(blocks), kThreads}, pairs,
                   parts, bins);
}

void each(Queue queue, Index rows, Index cols, const Task& task) {
  std::visit([&](const auto& own) { hr::cuda::for_each(queue, rows, cols, own); }, task);
}

}  // namespace hr::operators::cuda
