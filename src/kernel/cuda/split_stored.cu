// Products with a stored K. Floor: its 4 bytes a pair from memory, or 3 t / 2048 clocks a pair on the tensor cores.
// K goes from memory straight to registers, one step ahead and in either orientation, and is split there.
#include "kernel/cuda/split_product.cuh"
#include "runtime/cuda/launch.cuh"

namespace hr::kernel::cuda::split {
namespace {

constexpr int kEntries = kStoredStep / 2;
constexpr int kThreads = kTile / 64 * kWarpgroup;
constexpr int kSlots = 4;
constexpr int kPlanes = kStoredStep / kPlaneTerms;
/// Steps whose sums are added in float32 before they join the float64 totals.
[[maybe_unused]] constexpr int kRun = 32;

template <int Width>
struct Shared {
  static constexpr int kStepBytes = kPlanes * Width * kLineBytes;
  using Vectors = Ring<kSlots, kStepBytes>;
  typename Vectors::Buffers buffers;
  typename Vectors::Barriers barriers;
};

template <bool Transposed>
__device__ __forceinline__ void load_step(const float* k, Index stride, Index line, Index step,
                                          float (&entries)[kEntries]) {
  const Index first = step * kStoredStep + streamed_line(0);
  const float* corner = k + (Transposed ? first * stride + line : line * stride + first);
#pragma unroll
  for (int i = 0; i < kEntries; i += 2) {
    if constexpr (Transposed) {
      entries[i] = __ldg(corner + i / 4 * 8 * stride + 8 * half_of(i));
      entries[i + 1] = __ldg(corner + (i / 4 * 8 + 1) * stride + 8 * half_of(i));
    } else {
      const float2 pair = __ldg(reinterpret_cast<const float2*>(corner + 8 * half_of(i) * stride + i / 4 * 8));
      entries[i] = pair.x;
      entries[i + 1] = pair.y;
    }
  }
}

template <int Width, bool Transposed>
__global__ void __launch_bounds__(kThreads, 1)
    multiply_stored(const float* k, Index stride, const char* v, Schedule schedule, Partials out) {
#if HR_HOPPER_CODE
  extern __shared__ __align__(1024) char memory[];
  auto& shared = *reinterpret_cast<Shared<Width>*>(memory);
  const typename Shared<Width>::Vectors vectors{shared.buffers, shared.barriers};
  const int first = schedule.first_unit(blockIdx.x);
  const int steps = schedule.end_unit(blockIdx.x) - first;
  const auto request = [&](int step) {
    if (threadIdx.x == 0 && step < steps) vectors.fill(step, v + Index{first + step} * Shared<Width>::kStepBytes);
    __syncwarp();
  };
  if (threadIdx.x == 0) vectors.init(kThreads / 32);
  __syncthreads();
  // Two slots stay behind, so that the thread that fills them seldom waits for the other warpgroup.
  constexpr int kAhead = kSlots - 2;
  for (int step = 0; step < kAhead; ++step) request(step);

  const int line = threadIdx.x / kWarpgroup * 64 + held_line();
  const Index held = Index{schedule.held_tile(blockIdx.x)} * kTile + line;
  float next[kEntries];
  load_step<Transposed>(k, stride, held, first, next);
  for (int start = 0; start < steps; start += kRun) {
    float run[Width / 2] = {};
    for (int step = start; step < min(start + kRun, steps); ++step) {
      SplitEntries<kEntries / kPlanes> entries[kPlanes];
#pragma unroll
      for (int plane = 0; plane < kPlanes; ++plane) entries[plane].assign(next + plane * kEntries / kPlanes);
      load_step<Transposed>(k, stride, held, first + min(step + 1, steps - 1), next);
      request(step + kAhead);
      vectors.wait(step);
      // A plane at a time, for the reason that `SumMany` gives.
#pragma unroll
      for (int plane = 0; plane < kPlanes; ++plane) {
        float sums[Width / 2];
        entries[plane].start_times(vectors.at(step) + plane * Width * kLineBytes, sums);
        entries[plane].await(sums);
#pragma unroll
        for (int i = 0; i < Width / 2; ++i) run[i] += sums[i];
      }
      vectors.release(step);
    }
    auto* totals = reinterpret_cast<double2*>(&out(blockIdx.x, line, streamed_line(0)));
#pragma unroll
    for (int i = 0; i < Width / 2; i += 2) {
      double2& total = totals[half_of(i) * 4 * Width + i / 4 * 4];
      const double2 before = start == 0 ? double2{} : total;
      total = {before.x + run[i], before.y + run[i + 1]};
    }
  }
#endif
}

template <int Width>
void run(Queue queue, const ArrayView& k, bool transposed, const void* v, const Schedule& schedule,
         const Partials& out) {
  hr::cuda::launch(queue, transposed ? multiply_stored<Width, true> : multiply_stored<Width, false>,
                   {static_cast<unsigned>(schedule.items()), kThreads, sizeof(Shared<Width>)}, k.as<const float>(),
                   k.strides[0], static_cast<const char*>(v), schedule, out);
}

}  // namespace

void sum_stored(Queue queue, const ArrayView& k, bool transposed, const void* v, const Schedule& schedule,
                const Partials& out) {
  (out.width == kNarrowStored ? run<kNarrowStored> : run<kWideStored>)(queue, k, transposed, v, schedule, out);
}

}  // namespace hr::kernel::cuda::split
