// The GPU's kernels, by subject. Each `_bytes` is the least working memory that its launcher takes.
#pragma once

#include "period/engine.h"
#include "runtime/cuda/executor.h"

namespace hr::period::cuda {

using Gpu = hr::cuda::CudaExecutor;

void prepare(Gpu& gpu, const Settings& settings, const Prepared& data, const Source& source,
             std::span<const Curve> curves);
void summarize(Gpu& gpu, const Job& job, const Picking& picking, Index first_tile, Index tiles);
void pick(Gpu& gpu, const Job& job, const Picking& picking, bool resumes);

/// A frequency for each thread: direct sums, series and bins.
Index wheel_bytes(const Settings& settings, int points);
void turn_wheels(Gpu& gpu, const Job& job, const Mirror& mirror);

/// Every fused tile spreads all the points, which for a long curve would cost more than passes through memory.
constexpr int kMostFusedPoints = 2500;

/// Lomb-Scargle by transforms: whole in shared memory, for one term of a short curve in float32, or in three passes.
bool is_fused(const Curve& curve);
void transform_fused(Gpu& gpu, const Job& job);
Index passes_bytes(const Settings& settings);
void transform_in_passes(Gpu& gpu, const Job& job);

Index lattice_bytes(int extent);
void search_lattices(Gpu& gpu, const Job& job, const Mirror& mirror);

/// A frequency for each block: `LeastSquares`, `Binless` or `FreeBoxes`. With `mends`, only where the result is NaN.
Index crew_bytes(const Settings& settings, int points);
/// The kernel ends early once `*called_off`, in pinned memory, is set.
void run_crews(Gpu& gpu, const Job& job, const Mirror& mirror, bool mends, const int* called_off = nullptr);

/// Calls `launch(job, mirror)` on each run of a job's curves that are alike in `key`.
template <class Key, class Launch>
void by_runs(const Job& job, const Mirror& mirror, const Key& key, const Launch& launch) {
  for (int begin = 0, end = 0; begin < job.curves; begin = end) {
    const auto own = key(mirror.curves[mirror.order[begin]]);
    while (end < job.curves && key(mirror.curves[mirror.order[end]]) == own) ++end;
    Job part = job;
    part.order += begin;
    part.curves = end - begin;
    launch(part, Mirror{mirror.curves, mirror.order + begin, mirror.extents});
  }
}

/// Where each block of a launch keeps its numbers: in shared memory if they fit, and otherwise in working memory, for
/// as many blocks as the budget allows.
struct Scratch {
  /// What a block may take on every card that we build for, beside its kernel's own.
  static constexpr Index kMostShared = 96 << 10;

  Index bytes;
  unsigned blocks;
  int shared_bytes = 0;
  Array memory;

  static Index least_bytes(Index bytes) { return bytes > kMostShared ? bytes : 0; }

  Scratch(Gpu& gpu, Index bytes, Index items, Index most_shared = kMostShared) : bytes(bytes) {
    constexpr Index kMostBlocks = Index{1} << 30;
    constexpr Index kBlocksEach = 8;
    if (bytes <= most_shared) {
      blocks = static_cast<unsigned>(std::min(items, kMostBlocks));
      shared_bytes = static_cast<int>(bytes);
      return;
    }
    const Index affordable = std::max<Index>(1, gpu.available() / bytes);
    blocks = static_cast<unsigned>(std::min({items, affordable, kBlocksEach * gpu.queue().multiprocessors}));
    memory = gpu.allocate_bytes(blocks * bytes);
  }
};

}  // namespace hr::period::cuda
