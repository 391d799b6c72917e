// A frequency for each block. Those that sort are bound by shared memory and barriers: about 250 instructions a point.
#include <bit>

#include "period/cuda/crew.cuh"
#include "period/cuda/stages.h"
#include "period/least_squares.h"
#include "period/sorted.h"

namespace hr::period::cuda {
namespace {

constexpr int kMostThreads = 128;
/// A small crew wastes fewer lanes and barriers on a short curve, but a long one leaves room for only a few crews.
int threads_for(const Curve& curve) { return curve.n <= 256 ? kWarp : curve.n <= 512 ? 2 * kWarp : kMostThreads; }
/// The slots that a block takes at a time. Few need mending, so those are looked at in bulk.
constexpr int kStretch = 8;
constexpr int kMendingStretch = 2048;
constexpr int kMenders = 61;  // For each multiprocessor. A prime spreads a band of doubts, which recurs in every curve.

template <class Task, int Threads, bool Shared>
__global__ void __launch_bounds__(Threads) by_frequency(const __grid_constant__ Job job, std::byte* memory, Index bytes,
                                                        int stretch, bool mends, const volatile int* called_off) {
  std::byte* const own = Shared ? shared_memory<std::byte>() : memory + blockIdx.x * bytes;
  const Index stretches = ceil_div(job.width, stretch);
  for (Index item = blockIdx.x; item < job.curves * stretches; item += gridDim.x) {
    const int index = job.order[item / stretches];
    const Index begin = item % stretches * stretch;
    const Index end = min(begin + stretch, job.slots(job.data.curves[index]));
    const auto any_doubt = [&](Index low, Index high) {
      bool found = false;
#pragma unroll 8
      for (Index slot = low + threadIdx.x; slot < high; slot += Threads) found |= isnan(job.stored(index, slot));
      return __syncthreads_or(found) != 0;
    };
    if (mends && !(job.data.curves[index].has_doubts && any_doubt(begin, end))) continue;
    for (Index low = begin; low < end; low += kWarp) {
      const Index high = min(low + kWarp, end);
      if (mends && !any_doubt(low, high)) continue;
      for (Index slot = low; slot < high; ++slot) {
        if (mends && !any_doubt(slot, slot + 1)) continue;
        if (called_off != nullptr && __syncthreads_or(threadIdx.x == 0 && *called_off != 0)) return;
        Task::run(Block<Threads>(), job, index, slot, own);
        __syncthreads();
      }
    }
  }
}

template <class Task>
void run(Gpu& gpu, const Job& job, const Mirror& mirror, bool mends, const int* called_off) {
  // Short curves are launched apart from long ones, so that more of their blocks share a multiprocessor.
  const auto size_class = [&](const Curve& curve) {
    constexpr std::uint64_t kSlight = 6 << 10;
    return std::pair(threads_for(curve),
                     mends ? 0 : std::bit_width((Task::bytes(job.settings, curve.n) - 1) / kSlight));
  };
  by_runs(job, mirror, size_class, [&](const Job& part, const Mirror& own) {
    const bool is_ample = part.curves * part.width >= 64 * kStretch * gpu.queue().multiprocessors;
    const int stretch = mends ? kMendingStretch : is_ample ? kStretch : 1;
    const Index items = part.curves * ceil_div(part.width, stretch);
    const Scratch scratch(gpu, Task::bytes(job.settings, own.longest().n),
                          mends ? std::min<Index>(items, kMenders * gpu.queue().multiprocessors) : items);
    const auto threads = static_cast<unsigned>(threads_for(own.longest()));
    launch(gpu.queue(),
           threads == kWarp         ? by_frequency<Task, kWarp, true>
           : threads < kMostThreads ? by_frequency<Task, 2 * kWarp, true>
           : scratch.memory         ? by_frequency<Task, kMostThreads, false>
                                    : by_frequency<Task, kMostThreads, true>,
           {scratch.blocks, threads, scratch.shared_bytes}, part, scratch.memory.as<std::byte>(), scratch.bytes,
           stretch, mends, called_off);
  });
}

}  // namespace

Index crew_bytes(const Settings& settings, int points) {
  if (settings.is_harmonic()) return Scratch::least_bytes(LeastSquares::bytes(settings, points));
  return settings.is_binless() || settings.method == Method::bls ? Scratch::least_bytes(Circle::bytes(points)) : 0;
}

void run_crews(Gpu& gpu, const Job& job, const Mirror& mirror, bool mends, const int* called_off) {
  const Method method = job.settings.method;
  (method == Method::bls   ? run<FreeBoxes>
   : method == Method::pdm ? run<Binless>
                           : run<LeastSquares>)(gpu, job, mirror, mends, called_off);
}

}  // namespace hr::period::cuda
