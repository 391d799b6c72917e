// A warp takes one row against one strip of centers, from the row's entries to the kernel's values. Floor: L1's
// bandwidth for the dense lists, 4 bytes a pair for each that the row meets, and the latency of L2 for the others.
// The order within a list is left to atomics, but a center appears in it once, so no sum depends on that.
#include "kernel/cuda/math.cuh"
#include "kernel/cuda/sparse_rows.h"
#include "runtime/cuda/launch.cuh"

namespace hr::kernel::cuda::sparse {
namespace {

using hr::cuda::kAllLanes;
using hr::cuda::kWarp;

constexpr int kWarps = 8;
constexpr int kPerLane = kIndexed / kWarp;
constexpr int kLeastDense = kIndexed / kDenseShare;

/// `start` counts in entries, for a dense list too.
template <class T>
struct Strip {
  static constexpr int kRoomPerEntry = kDenseShare * sizeof(T) / sizeof(ListEntry<T>);
  FeatureList* table;
  Index slots;
  ListEntry<T>* lists;

  __device__ Strip(const Centers& centers, Index k) {
    const Index first = centers.points.offsets[k * kIndexed];
    table = centers.tables + 2 * first + k;
    slots = FeatureList::slots_for(centers.points.offsets[min((k + 1) * kIndexed, centers.count)] - first);
    lists = static_cast<ListEntry<T>*>(centers.lists) + kRoomPerEntry * first;
  }

  __device__ FeatureList& list_of(Index feature) const { return table[FeatureList::find(table, slots, feature)]; }
  __device__ T* dense(unsigned start) const { return reinterpret_cast<T*>(lists + start); }
};

/// Runs `task(strip, j, entry)` over the centers' entries.
template <class T, class Task>
void for_entries(Queue queue, const Centers& centers, const Task& task) {
  constexpr int kLanes = 128;
  hr::cuda::for_each(queue, centers.count, kLanes, [=] __device__(Index j, Index lane) {
    const Strip<T> strip(centers, j / kIndexed);
    for (Index k = centers.points.offsets[j] + lane; k < centers.points.offsets[j + 1]; k += kLanes) task(strip, j, k);
  });
}

/// A sparse list's `start` is left at its end, from where filling counts down.
template <class T>
__global__ void place_lists(Centers centers) {
  const Strip<T> strip(centers, blockIdx.x);
  for (Index slot = blockIdx.y * blockDim.x + threadIdx.x; slot < strip.slots; slot += gridDim.y * blockDim.x) {
    FeatureList& list = strip.table[slot];
    if (list.count >= kLeastDense) {
      list.start = atomicAdd(centers.used + blockIdx.x, kIndexed * sizeof(T) / sizeof(ListEntry<T>));

    } else if (list.count > 0) {
      list.start = atomicAdd(centers.used + blockIdx.x, list.count) + list.count;
    }
  }
}

template <class T>
void build(Queue queue, const Centers& centers) {
  constexpr unsigned kBlocksForEachStrip = 64;
  hr::cuda::check(cudaMemsetAsync(centers.lists, 0, centers.entries * kDenseShare * sizeof(T), queue.stream));
  hr::cuda::for_each(queue, 2 * centers.entries + centers.strips(), 1, [=] __device__(Index slot, Index /*column*/) {
    centers.tables[slot] = FeatureList();
    if (slot < centers.strips()) centers.used[slot] = 0;
  });
  for_entries<T>(queue, centers, [=] __device__(const Strip<T>& strip, Index /*j*/, Index k) {
    using Key = unsigned long long;  // What the atomics take.
    constexpr auto kFree = static_cast<Key>(FeatureList::kFree);
    const auto feature = static_cast<Key>(centers.points.features[k]);
    for (Index slot = FeatureList::first_slot(feature, strip.slots);; slot = slot + 1 < strip.slots ? slot + 1 : 0) {
      const Key before = atomicCAS(reinterpret_cast<Key*>(&strip.table[slot].feature), kFree, feature);
      if (before != kFree && before != feature) continue;
      atomicAdd(&strip.table[slot].count, 1);
      return;
    }
  });
  hr::cuda::launch(queue, place_lists<T>, {{static_cast<unsigned>(centers.strips()), kBlocksForEachStrip}, 256},
                   centers);
  for_entries<T>(queue, centers, [=] __device__(const Strip<T>& strip, Index j, Index k) {
    FeatureList& list = strip.list_of(centers.points.features[k]);
    const auto value = static_cast<T>(centers.points.values[k] * centers.scale(0, centers.points.features[k]));
    if (list.count >= kLeastDense) {
      strip.dense(list.start)[j % kIndexed] = value;
    } else {
      strip.lists[atomicSub(&list.start, 1) - 1] = {value, static_cast<int>(j % kIndexed)};
    }
  });
}

/// Each lane brings one of the row's entries: its feature's list, and its value.
template <class T>
__device__ __forceinline__ void add_dense(const Strip<T>& strip, const FeatureList& own, T value, T (&sums)[kPerLane]) {
  for (unsigned left = __ballot_sync(kAllLanes, own.count >= kLeastDense); left != 0; left &= left - 1) {
    const int source = __ffs(left) - 1;
    const T* list = strip.dense(__shfl_sync(kAllLanes, own.start, source)) + threadIdx.x;
    const T factor = __shfl_sync(kAllLanes, value, source);
#pragma unroll
    for (int k = 0; k < kPerLane; ++k) sums[k] = fma(factor, __ldg(list + k * kWarp), sums[k]);
  }
}

/// Several lists are loaded before the first is added, so that their latencies overlap.
template <class T>
__device__ __forceinline__ void add_sparse(const Strip<T>& strip, const FeatureList& own, T value, T* sums) {
  constexpr int kAtOnce = 4;
  constexpr int kLoads = kLeastDense / kWarp;
  for (unsigned left = __ballot_sync(kAllLanes, own.count > 0 && own.count < kLeastDense); left != 0;) {
    ListEntry<T> entries[kAtOnce][kLoads];
    T factors[kAtOnce];
#pragma unroll
    for (int list = 0; list < kAtOnce; ++list, left &= left - 1) {
      const int source = max(__ffs(left) - 1, 0);
      const int count = __shfl_sync(kAllLanes, left != 0 ? own.count : 0, source);
      const ListEntry<T>* first = strip.lists + __shfl_sync(kAllLanes, own.start, source);
      factors[list] = __shfl_sync(kAllLanes, value, source);
#pragma unroll
      for (int load = 0; load < kLoads; ++load) {
        const int place = load * kWarp + threadIdx.x;
        entries[list][load] = place < count ? first[place] : ListEntry<T>{0, -1};
      }
    }
#pragma unroll
    for (int list = 0; list < kAtOnce; ++list) {
#pragma unroll
      for (const ListEntry<T>& entry : entries[list]) {
        if (entry.center >= 0) sums[entry.center] = fma(factors[list], entry.value, sums[entry.center]);
      }
      __syncwarp();
    }
  }
}

template <class T>
__global__ void __launch_bounds__(kWarps* kWarp)
    evaluate_rows(Centers centers, Profile profile, Doubt doubt, SparsePoints rows, const double* norms, Index count,
                  Grid out) {
  __shared__ T all_sums[kWarps][kIndexed];
  fast::fill_power_table();
  // Blocks that run together share their strip.
  const Index blocks = ceil_div(count, kWarps);
  const Index k = blockIdx.x / blocks;
  const Index i = blockIdx.x % blocks * kWarps + threadIdx.y;
  if (i >= count) return;
  const Strip<T> strip(centers, k);
  T* sums = all_sums[threadIdx.y];
  T dense_sums[kPerLane] = {};
  for (int j = threadIdx.x; j < kIndexed; j += kWarp) sums[j] = 0;
  __syncwarp();

  const Index end = rows.offsets[i + 1];
  for (Index first = rows.offsets[i]; first < end; first += kWarp) {
    FeatureList list;
    T value = 0;
    if (const Index entry = first + threadIdx.x; entry < end) {
      list = strip.list_of(rows.features[entry]);
      value = static_cast<T>(rows.values[entry] * centers.scale(0, rows.features[entry]));
    }
    add_dense(strip, list, value, dense_sums);
    add_sparse(strip, list, value, sums);
  }
#pragma unroll
  for (int place = 0; place < kPerLane; ++place) sums[place * kWarp + threadIdx.x] += dense_sums[place];

  const double norm = norms[i];
  for (Index j = k * kIndexed + threadIdx.x; j < min((k + 1) * kIndexed, centers.count); j += kWarp) {
    double score = sums[j % kIndexed];
    if (is_distance(profile.family)) {
      const double both = norm + centers.norms[j];
      score += both;
      if (doubt.applies(score, both)) score = exact_score(true, rows, i, centers.points, j, centers.scale);
      score = fmax(score, kLowestScore);
    }
    out.set(i, j, fast::any_value(score, profile));
  }
}

__global__ void measure_points(SparsePoints points, Index count, Grid scale, bool distance, double* norms) {
  const Index i = blockIdx.x * Index{kWarps} + threadIdx.y;
  if (i >= count) return;
  double sum = 0;
  for (Index k = points.offsets[i] + threadIdx.x; distance && k < points.offsets[i + 1]; k += kWarp) {
    sum += score_term(true, points.values[k], 0, scale(0, points.features[k]));
  }
  sum = hr::cuda::sum_over_lanes<kWarp>(sum);
  if (threadIdx.x == 0) norms[i] = sum;
}

}  // namespace

void measure(Queue queue, const SparsePoints& points, Index count, const Grid& scale, bool distance, double* norms) {
  hr::cuda::launch(queue, measure_points, {static_cast<unsigned>(ceil_div(count, kWarps)), {kWarp, kWarps}}, points,
                   count, scale, distance, norms);
}

void build_index(Queue queue, const Centers& centers) {
  (centers.precision == DType::float32 ? build<float> : build<double>)(queue, centers);
}

void evaluate(Queue queue, const Centers& centers, const Profile& profile, const Doubt& doubt, const SparsePoints& rows,
              const double* norms, const ArrayView& out) {
  const auto blocks = static_cast<unsigned>(ceil_div(out.rows(), kWarps) * centers.strips());
  hr::cuda::launch(queue, centers.precision == DType::float32 ? evaluate_rows<float> : evaluate_rows<double>,
                   {blocks, {kWarp, kWarps}}, centers, profile, doubt, rows, norms, out.rows(), Grid(out));
}

}  // namespace hr::kernel::cuda::sparse
