#include "linalg/sparse/tiles.h"

#include <numeric>

#include "linalg/sparse/cuda/kernels.h"
#include "runtime/cuda/executor.h"

namespace hr::linalg {
namespace {

using cuda::Wave;

class GpuTileAlgebra final : public TileAlgebra {
 public:
  explicit GpuTileAlgebra(Call& call) : call_(call), gpu_(dynamic_cast<hr::cuda::CudaExecutor&>(call.device())) {}

  std::optional<double> factor(const TileFactor& factor) override {
    const TileIndex& index = factor.layout.index;
    run(index, index.count, factor.layout.pattern.factor_flops(),
        [&](const Wave& wave) { cuda::factor(wave, factor.values); });
    const Array logs = gpu_.allocate({index.side});
    cuda::invert_diagonal(gpu_.queue(), index, factor.values, factor.inverses, logs);
    std::vector<double> parts(index.side);
    gpu_.copy(logs, ArrayView(parts.data(), logs.shape));
    const double log_det = std::accumulate(parts.begin(), parts.end(), 0.0);
    return std::isfinite(log_det) ? std::optional(log_det) : std::nullopt;
  }

  void forward(const TileFactor& factor, const ArrayView& panel) override { sweep(factor, false, panel); }
  void backward(const TileFactor& factor, const ArrayView& panel) override { sweep(factor, true, panel); }

  void invert_selected(const TileFactor& factor, const ArrayView& out) override {
    run(factor.layout.index, factor.layout.index.count, 2 * factor.layout.pattern.factor_flops(),
        [&](const Wave& wave) { cuda::invert_selected(wave, factor.values, factor.inverses, out); });
  }

  void multiply(const TileLayout& layout, const ArrayView& values, const ArrayView& panel,
                const ArrayView& out) override {
    run(layout.index, layout.index.side * ceil_div(panel.cols(), kTileOrder), 2 * flops_of(layout, panel),
        [&](const Wave& wave) { cuda::multiply(wave, values, panel, out); });
  }

  void add_products(const TileLayout& layout, double alpha, const ArrayView& a, const ArrayView& b, double beta,
                    const ArrayView& out) override {
    run(layout.index, layout.index.count, flops_of(layout, a),
        [&](const Wave& wave) { cuda::add_products(wave, alpha, a, b, beta, out); });
  }

 private:
  static double flops_of(const TileLayout& layout, const ArrayView& panel) {
    return layout.pattern.sweep_flops() * static_cast<double>(panel.cols());
  }

  /// Narrow strips shorten the chain from row to row, and wide ones read less. Not every card has room for the widest.
  int strip_width(const TileIndex& index, Index cols) const {
    const Index share_of_a_row = cols * index.count / index.side / gpu_.queue().multiprocessors;
    if (share_of_a_row < 64 || cols <= 32) return 32;
    return share_of_a_row < 512 || cols <= 256 || !gpu_.is_hopper() ? 64 : 128;
  }

  void sweep(const TileFactor& factor, bool backward, const ArrayView& panel) {
    const TileIndex& index = factor.layout.index;
    const int width = strip_width(index, panel.cols());
    run(index, index.side * ceil_div(panel.cols(), width), flops_of(factor.layout, panel),
        [&](const Wave& wave) { cuda::sweep(wave, factor.values, factor.inverses, backward, panel, width); });
  }

  /// In waves of a fraction of a second, between which Ctrl-C is heard.
  void run(const TileIndex& index, Index tasks, double flops, const std::function<void(const Wave&)>& launch) {
    constexpr double kFlopsOfAWave = 4e12;
    const Array board = gpu_.allocate({1 + tasks}, DType::int32);
    hr::cuda::check(cudaMemsetAsync(board.data, 0, board.bytes(), gpu_.queue().stream));
    const Index wave = ceil_div(tasks, 1 + static_cast<Index>(flops / kFlopsOfAWave));
    for (Index first = 0; first < tasks; first += wave) {
      if (first > 0) gpu_.synchronize();
      call_.poll();
      launch({gpu_.queue(), board.as<int>(), static_cast<unsigned>(std::min(wave, tasks - first)), index});
    }
  }

  Call& call_;
  hr::cuda::CudaExecutor& gpu_;
};

}  // namespace

extern "C" TileAlgebra* headrace_cuda_tile_algebra(Call& call) { return new GpuTileAlgebra(call); }

}  // namespace hr::linalg
