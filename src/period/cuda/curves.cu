// What every search does before and after its own kernels: a block prepares each curve, and picks its peaks.
#include "period/cuda/crew.cuh"
#include "period/cuda/stages.h"

namespace hr::period::cuda {
namespace {

// A sum's order follows the block's size, which therefore never depends on the batch.
constexpr int kPreparers = 512;
constexpr int kPickers = 256;

constexpr int kClusterBlocks = 8;
constexpr int kClusterThreads = 256;
constexpr int kLongCurve = 32768;

/// Those of up to `most` points.
__global__ void __launch_bounds__(kPreparers)
    prepare_curves(const __grid_constant__ Settings settings, const __grid_constant__ Prepared data,
                   const __grid_constant__ Source source, int most) {
  const auto index = static_cast<int>(blockIdx.x);
  if (data.curves[index].given <= most) Preparation(Block<kPreparers>(), settings, data, index).run(source);
}

__global__ void __launch_bounds__(kClusterThreads, 2)
    prepare_long_curves(const __grid_constant__ Settings settings, const __grid_constant__ Prepared data,
                        const __grid_constant__ Source source) {
#if HR_HOPPER_CODE
  const auto index = static_cast<int>(blockIdx.x / kClusterBlocks);
  if (data.curves[index].given > kLongCurve)
    Preparation(Cluster<kClusterBlocks, kClusterThreads>(), settings, data, index).run(source);
#endif
}

/// Floor: one read of the spectrum.
__global__ void __launch_bounds__(kWarp)
    summarize_tiles(const __grid_constant__ Job job, const __grid_constant__ Picking picking, Index first_tile,
                    unsigned tiles) {
  Picker(Block<kWarp>(), job, picking, job.top + static_cast<int>(blockIdx.x / tiles))
      .summarize(first_tile + blockIdx.x % tiles);
}

__global__ void __launch_bounds__(kPickers)
    pick_peaks(const __grid_constant__ Job job, const __grid_constant__ Picking picking, bool resumes) {
  Picker(Block<kPickers>(), job, picking, job.top + static_cast<int>(blockIdx.x)).pick(resumes);
}

}  // namespace

void prepare(Gpu& gpu, const Settings& settings, const Prepared& data, const Source& source,
             std::span<const Curve> curves) {
  const int most = gpu.is_hopper() ? kLongCurve : std::numeric_limits<int>::max();
  const auto count = static_cast<unsigned>(curves.size());
  const auto long_ones = std::ranges::count_if(curves, [&](const Curve& curve) { return curve.given > most; });
  if (long_ones < count) launch(gpu.queue(), prepare_curves, {count, kPreparers}, settings, data, source, most);
  if (long_ones > 0) {
    hr::cuda::hopper::launch_clusters(gpu.queue(), prepare_long_curves, {count * kClusterBlocks, kClusterThreads},
                                      kClusterBlocks, settings, data, source);
  }
}

void summarize(Gpu& gpu, const Job& job, const Picking& picking, Index first_tile, Index tiles) {
  launch(gpu.queue(), summarize_tiles, {static_cast<unsigned>(job.curves * tiles), kWarp}, job, picking, first_tile,
         static_cast<unsigned>(tiles));
}

void pick(Gpu& gpu, const Job& job, const Picking& picking, bool resumes) {
  launch(gpu.queue(), pick_peaks, {static_cast<unsigned>(job.curves), kPickers}, job, picking, resumes);
}

}  // namespace hr::period::cuda
