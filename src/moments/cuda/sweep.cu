// All stages of a step along one axis. A warp holds 32 slots of the padded lines in registers and passes fluxes by
// shuffles; each stage costs it one slot at either end. Floor: 128 bytes for a float32 cell of 27 nodes and a whole
// step, but about 800 instructions for each stage, which take longer.
#include "moments/cuda/kernels.h"
#include "runtime/cuda/launch.cuh"
#include "runtime/cuda/quick.cuh"

// The formulas scale what they divide by and take roots of. So float32 needs only the hardware's guess and one step of
// Newton's method, without the branch to a slow path. The guess alone is biased, which adds up over the steps.
namespace hr::moments::quick {
using namespace scalars;
__device__ __forceinline__ double root(double a) { return ::sqrt(a); }
__device__ __forceinline__ double inverse(double a) { return 1 / a; }
__device__ __forceinline__ float root(float a) {
  const float over = guess_inverse_root(fmaxf(a, 0x1p-126F));
  const float guess = a * over;
  return fmaf(fmaf(-guess, guess, a), 0.5F * over, guess);
}
__device__ __forceinline__ float inverse(float a) {
  const float guess = guess_reciprocal(a);
  return fmaf(fmaf(-a, guess, 1), guess, guess);
}
#undef HR_CELL
#define HR_CELL __device__ __forceinline__
#include "headrace/detail/moments_math-inl.h"
#include "moments/flow_math-inl.h"
}  // namespace hr::moments::quick

namespace hr::moments::cuda {
namespace {

using hr::cuda::kAllLanes;
using hr::cuda::kWarp;

/// The warps of a block take neighbors of the inner axis, which together fill a sector of memory.
template <class T>
constexpr int kWarps = 32 / sizeof(T);
template <class T>
constexpr int kThreads = kWarps<T> * kWarp;

/// A unit is a warp's slots at one place of the inner axis.
__host__ __device__ Index units_of(const Sweep& job) {
  return ceil_div(job.outer * job.padded() - 2 * job.stages, kWarp - 2 * job.stages) * job.inner;
}

struct Slot {
  Index cell = 0;
  Index position = 0;
  bool written = false;

  __device__ Slot(const Sweep& job, Index unit, int slot) {
    const Index tile = job.inner == 1 ? unit : unit / job.inner;
    const Index along = tile * (kWarp - 2 * job.stages) + slot;
    const Index line = job.outer == 1 ? 0 : min(along / job.padded(), job.outer - 1);
    const Index place = along - line * job.padded();
    position = job.begin - job.stages + min(place, job.padded() - 1);
    cell = job.source(line, position) + (unit - tile * job.inner);
    written = job.is_written(position) && slot >= job.stages && slot < kWarp - job.stages;
  }
};

template <class T, int D, int P>
__global__ void __launch_bounds__(kThreads<T>, 2) sweep_units(const __grid_constant__ Sweep job, Tally* tallies) {
  constexpr int kMoments = quick::Order<D, P>::kMoments;
  constexpr int kPitch = kWarp + kWarp / kWarps<T>;  // Free of bank conflicts both ways.
  __shared__ T turned[kMoments][kWarps<T>][kPitch];
  __shared__ T sums[Tally::kSize][kThreads<T>];
  const double step = job.clock != nullptr ? job.clock->step : job.step;
  if (job.clock != nullptr && step == 0) return;
  const quick::Pace<T> pace(job, step);
  const int lane = threadIdx.x % kWarp;
  const int warp = threadIdx.x / kWarp;
  const bool turns = job.inner > 1;
  const int near_unit = turns ? threadIdx.x % kWarps<T> : warp;
  const int near_slot = turns ? threadIdx.x / kWarps<T> : lane;
  for (auto& sum : sums) sum[threadIdx.x] = 0;

  const Index units = units_of(job);
  for (Index first = blockIdx.x * Index{kWarps<T>}; first < units; first += gridDim.x * Index{kWarps<T>}) {
    // A thread reads and writes the slot that is near its neighbors' in memory, and computes its own.
    const Slot near(job, first + near_unit, near_slot);
    const Slot own = turns ? Slot(job, first + warp, lane) : near;
    T m[kMoments];
    for (int a = 0; a < kMoments; ++a) m[a] = __ldg(static_cast<const T*>(job.from[a]) + near.cell);
    if (turns) {
      for (int a = 0; a < kMoments; ++a) turned[a][near_unit][near_slot] = m[a];
      __syncthreads();
      for (int a = 0; a < kMoments; ++a) m[a] = turned[a][warp][lane];
    }
    const int side = job.ghost_side(own.position);
    if (side >= 0 && job.ends[side] == End::inflow) {
      for (int a = 0; a < kMoments; ++a) m[a] = static_cast<T>(job.inflow[side][a]);
    }
    const int on_left = own.position == 0 && job.ends[0] == End::outflow ? lane : lane - 1;
    const int on_right = own.position == job.length - 1 && job.ends[1] == End::outflow ? lane : lane + 1;
    // Lanes whose result nobody needs keep a sound state, which takes no slow path.
    const bool moves = side < 0 && lane > 0 && lane < kWarp - 1;

    T start[kMoments];
#pragma unroll 1
    for (int stage = 0; stage < job.stages; ++stage) {
      const quick::Shipment<T, D, P> shipment(m, pace, job.base == Base::realized && side < 0);
      for (int kind = 0; kind < Tally::kKinds && own.written; ++kind) {
        sums[stage * Tally::kKinds + kind][threadIdx.x] += shipment.sums[kind];
      }
      T gain[kMoments];
      for (int a = 0; a < kMoments; ++a) {
        gain[a] = quick::net_gain(__shfl_sync(kAllLanes, shipment.right[a], on_left), shipment.left[a],
                                  shipment.right[a], __shfl_sync(kAllLanes, shipment.left[a], on_right));
      }
      if (!moves) continue;
      if (stage > 0) {
        const auto share = static_cast<T>(stage_share(stage, job.stages));
        for (int a = 0; a < kMoments; ++a) m[a] = quick::blend(start[a], m[a], gain[a], share);
      } else if (job.base > Base::moments) {
        for (int a = 0; a < kMoments; ++a) m[a] = gain[a];
      } else {
        for (int a = 0; a < kMoments; ++a) m[a] = (start[a] = m[a]) + gain[a];
      }
    }
#pragma unroll
    for (int d = 0; d < D; ++d) {
      if (d >= job.timed_directions || !own.written) break;
      T& fastest = sums[Tally::kFastest + d][threadIdx.x];
      fastest = fmax(fastest, quick::fastest_node<D, P>(m, d, pace.thresholds));
    }

    if (turns) {
      for (int a = 0; a < kMoments; ++a) turned[a][warp][lane] = m[a];
      __syncthreads();
      for (int a = 0; a < kMoments; ++a) m[a] = turned[a][near_unit][near_slot];
    }
    if (!near.written) continue;
    if (job.base == Base::output) {
      for (int a = 0; a < kMoments; ++a) m[a] += static_cast<const T*>(job.to[a])[near.cell];
    }
    if (quick::probe(m, kMoments) != 0) sums[Tally::kFaults][threadIdx.x] = 1;
    if (job.to[0] == nullptr) continue;
    for (int a = 0; a < kMoments; ++a) static_cast<T*>(job.to[a])[near.cell] = m[a];
  }

  __syncthreads();
  for (int place = warp; place < Tally::kSize; place += kWarps<T>) {
    T value = 0;
    for (int k = lane; k < kThreads<T>; k += kWarp) value = Tally::merged(place, value, sums[place][k]);
    for (int k = 1; k < kWarp; k *= 2) value = Tally::merged(place, value, __shfl_xor_sync(kAllLanes, value, k));
    if (lane == 0) tallies[blockIdx.x].values[place] = value;
  }
}

/// A warp for each place of the tally.
__global__ void deliver(const __grid_constant__ Sweep job, const Tally* tallies, int count) {
  __shared__ double values[Tally::kSize];
  if (job.clock != nullptr && job.clock->step == 0) return;
  const int place = threadIdx.y;
  double value = 0;
#pragma unroll 8
  for (int k = threadIdx.x; k < count; k += kWarp) value = Tally::merged(place, value, tallies[k].values[place]);
  for (int k = 1; k < kWarp; k *= 2) value = Tally::merged(place, value, __shfl_xor_sync(kAllLanes, value, k));
  if (threadIdx.x == 0) values[place] = value;
  __syncthreads();
  if (place > 0 || threadIdx.x > 0) return;
  Tally sum;
  for (int k = 0; k < Tally::kSize; ++k) sum.values[k] = values[k];
  job.deliver(sum);
}

template <class T, int D, int P>
void launch_sweep(Queue queue, const Sweep& job, Tally* tallies) {
  int resident = 0;
  hr::cuda::check(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&resident, sweep_units<T, D, P>, kThreads<T>, 0));
  const auto blocks = static_cast<unsigned>(
      std::min<Index>({ceil_div(units_of(job), kWarps<T>), resident * queue.multiprocessors, kMaxSweepBlocks}));
  hr::cuda::launch(queue, sweep_units<T, D, P>, {blocks, kThreads<T>}, job, tallies);
  hr::cuda::launch(queue, deliver, {1, {kWarp, Tally::kSize}}, job, tallies, static_cast<int>(blocks));
}

}  // namespace

void sweep(Queue queue, const Sweep& job, Tally* tallies) {
  with_family(job.closure, [&]<int D, int P>(Family<D, P>) {
    (job.closure.single ? launch_sweep<float, D, P> : launch_sweep<double, D, P>)(queue, job, tallies);
  });
}

}  // namespace hr::moments::cuda
