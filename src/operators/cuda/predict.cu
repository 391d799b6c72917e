// A prediction in four kernels: sites, weights, their product with C, and the sum of its parts.
// Floor: one read of C or, where most pairs are neighbors, 2 flops for each query and each entry of C.
#include "operators/cuda/numbers.cuh"
#include "runtime/cuda/async_copy.cuh"
#include "runtime/cuda/grid.cuh"
#include "runtime/cuda/mma.cuh"

namespace hr::operators::cuda {
namespace {

using hr::cuda::hopper::await_earlier_kernel;

constexpr int kLocators = 512;
constexpr int kThreads = 8 * kWarp;
constexpr int kFragment = Pass::kFragment;
constexpr int kLayer = Pass::kLayer;
/// A fragment's weights in one layer. They lie as the lanes of a warp will read them, two at a time.
constexpr int kPatch = kFragment * kLayer;
static_assert(kPatch == kThreads);

/// A block for each query. The part outside the basis is formed, since the difference of two squares would cancel.
template <int Rank>
__global__ void __launch_bounds__(kLocators) locate_queries(const __grid_constant__ Location job) {
  const Index i = blockIdx.x;
  const int rank = job.placement.rank;
  double coordinates[Rank] = {};
  double outside = 0;
  if (i < job.sites.count) {
#pragma unroll 4
    for (Index j = threadIdx.x; j < job.width; j += kLocators) {
      const double a = job.standard(job.x(i, j), j);
#pragma unroll
      for (int k = 0; k < Rank; ++k) coordinates[k] += k < rank ? a * job.basis[k][j] : 0;
    }
#pragma unroll
    for (int k = 0; k < Rank; ++k) {
      if (k < rank) coordinates[k] = sum_over_block<kLocators>(coordinates[k]);
      if (k < rank && threadIdx.x == 0) job.coordinates[i][k] = coordinates[k];
    }
#pragma unroll 4
    for (Index j = threadIdx.x; j < job.width; j += kLocators) {
      double a = job.standard(job.x(i, j), j);
#pragma unroll
      for (int k = 0; k < Rank; ++k) a -= k < rank ? coordinates[k] * job.basis[k][j] : 0;
      outside += a * a;
    }
    outside = sum_over_block<kLocators>(outside);
  }
  if (threadIdx.x == 0) job.placement.describe(job.sites, i, job.coordinates[i], outside);
}

/// A block for each layer. Each sorts the queries for itself, which is quicker than another launch.
__global__ void __launch_bounds__(kThreads)
    weigh_layers(const __grid_constant__ Pass pass, Sites training, Sites queries, Profile profile, Trend trend) {
  __shared__ double z[Pass::kQueries];
  __shared__ int order[Pass::kQueries];
  await_earlier_kernel();
  const int own = threadIdx.x;
  const Index top = Index{blockIdx.x} * kLayer;
  const bool is_trend = top >= training.pitch;
  const bool has_sites = top < training.count;
  const bool is_query = own < pass.count;
  if (is_query) z[own] = queries[0][pass.first + own];
  const double scale = profile.scales[0];
  const int before = __syncthreads_count(is_query && has_sites && (training[0][top] - z[own]) * scale >= 1);
  const int within = __syncthreads_count(
      is_query && (has_sites ? (z[own] - training[0][min(top + kLayer, training.count) - 1]) * scale < 1 : is_trend));
  const int2 reach = before < within ? int2{before / kFragment, (within + kFragment - 1) / kFragment} : int2{};
  if (own == 0) pass.reaches[blockIdx.x] = reach;
  if (reach.y == 0 && blockIdx.x > 0) return;

  if (is_query) {
    int rank = 0;
    for (int other = 0; other < pass.count; ++other) rank += z[other] < z[own] || (z[other] == z[own] && other < own);
    order[rank] = own;
    if (blockIdx.x == 0) pass.order[rank] = own;
  }
  __syncthreads();

  const int lane = own / 2 % kWarp;
  const Index site = top + own / (2 * kWarp) * 8 + own % 2 * 4 + lane % 4;
  for (int fragment = reach.x; fragment < reach.y; ++fragment) {
    const int slot = fragment * kFragment + lane / 4;
    const int query = order[min(slot, pass.count - 1)];
    double weight = 0;
    if (is_trend) {
      if (site - training.pitch < trend.terms) weight = trend(pass.first + query, site - training.pitch);
    } else {
      const double dot = pass.dots != nullptr && site < training.count ? pass.dots[site * pass.count + query] : 0;
      const Pairs pair{training, queries, profile, {}, &weight, &dot};
      Visitor<double> visitor(pair, pass.first + query);
      visitor.meet<Sweep::fill>(site, 0, nullptr);
      const double neighbors = hr::cuda::sum_over_lanes<8>(visitor.sums[0]);
      if (own % 8 == 0 && slot < pass.count && neighbors > 0)
        atomicAdd(queries[kNeighbors] + pass.first + query, neighbors);
    }
    pass.weights[(Index{blockIdx.x} * pass.fragments + fragment) * kPatch + own] = weight;
  }
}

/// One layer of a strip of C, and its weights.
struct Stage {
  static constexpr int kPitch = Pass::kStrip + 4;  // Free of bank conflicts.
  double coefficients[kLayer][kPitch];
  double weights[Pass::kQueries / kFragment][kPatch];
};

/// A block for each strip and split. A warp has 32 columns of every second fragment, and skips those out of reach.
template <int Stages>
__global__ void __launch_bounds__(kThreads) multiply_layers(const __grid_constant__ Pass pass, Rows coefficients) {
  constexpr int kOwn = Pass::kQueries / kFragment / 2;
  Stage* const stages = hr::cuda::shared_memory<Stage>();
  const int lane = threadIdx.x % kWarp;
  const int parity = threadIdx.x / (4 * kWarp);
  const int column = threadIdx.x / kWarp % 4 * 32 + lane / 4 * 2;
  const Index left = Index{blockIdx.x} * Pass::kStrip;
  const auto begin = static_cast<int>(Index{pass.layers} * blockIdx.y / pass.splits);
  const auto end = static_cast<int>(Index{pass.layers} * (blockIdx.y + 1) / pass.splits);
  await_earlier_kernel();

  const auto reach_of = [&](int layer) { return layer < end ? __ldcg(pass.reaches + layer) : int2{}; };
  const auto fetch = [&](int layer, int2 reach) {
    Stage& stage = stages[layer % Stages];
    constexpr int kPairs = Pass::kStrip / 2;
    const int place = threadIdx.x % kPairs * 2;
    const int bytes = 8 * static_cast<int>(max(min(pass.cols - left - place, Index{2}), Index{0}));
    if (reach.y > 0) {
#pragma unroll
      for (int turn = 0; turn < kLayer * kPairs / kThreads; ++turn) {
        const int row = turn * (kThreads / kPairs) + threadIdx.x / kPairs;
        hr::cuda::copy_some_async(&stage.coefficients[row][place],
                                  coefficients[Index{layer} * kLayer + row] + left + place, bytes);
      }
    }
    const double* const weights = pass.weights + Index{layer} * pass.fragments * kPatch;
    for (int at = reach.x * kPatch + 2 * threadIdx.x; at < reach.y * kPatch; at += 2 * kThreads) {
      hr::cuda::copy_async(&stage.weights[0][0] + at, weights + at, true);
    }
    hr::cuda::close_copies();
  };

  int2 ahead[Stages];
#pragma unroll
  for (int k = 0; k < Stages; ++k) ahead[k] = reach_of(begin + k);
#pragma unroll
  for (int k = 0; k < Stages - 1; ++k) fetch(begin + k, ahead[k]);
  double sums[kOwn][2][4] = {};
  int2 touched{Pass::kQueries, 0};
  for (int layer = begin; layer < end; ++layer) {
    const int2 reach = ahead[0];
    hr::cuda::await_copies<Stages - 2>();
    __syncthreads();
    fetch(layer + Stages - 1, ahead[Stages - 1]);
#pragma unroll
    for (int k = 0; k < Stages; ++k) ahead[k] = k + 1 < Stages ? ahead[k + 1] : reach_of(layer + Stages);
    if (reach.y == 0) continue;
    touched = {min(touched.x, reach.x), max(touched.y, reach.y)};

    const Stage& stage = stages[layer % Stages];
    double2 c[kLayer / 4][2];
#pragma unroll
    for (int k = 0; k < kLayer / 4; ++k) {
      for (int half = 0; half < 2; ++half) {
        c[k][half] = *reinterpret_cast<const double2*>(&stage.coefficients[4 * k + lane % 4][column + 16 * half]);
      }
    }
#pragma unroll
    for (int i = 0; i < kOwn; ++i) {
      if (2 * i + parity < reach.x || 2 * i + parity >= reach.y) continue;
      const auto* const patch = reinterpret_cast<const double2*>(stage.weights[2 * i + parity]) + lane;
#pragma unroll
      for (int k = 0; k < kLayer / 4; ++k) {
        const double2 pair = patch[k / 2 * kWarp];
        for (int half = 0; half < 2; ++half) {
          hr::cuda::multiply_add(sums[i][half], c[k][half].x, c[k][half].y, k % 2 == 0 ? pair.x : pair.y);
        }
      }
    }
  }

  if (blockIdx.x == 0 && threadIdx.x == 0) pass.touched[blockIdx.y] = touched;
  const Index pitch = Index{pass.strips} * Pass::kStrip;
#pragma unroll
  for (int i = 0; i < kOwn; ++i) {
    if (2 * i + parity < touched.x || 2 * i + parity >= touched.y) continue;
    const Index slot = (Index{blockIdx.y} * pass.fragments + 2 * i + parity) * kFragment + lane % 4 * 2;
#pragma unroll
    for (int k = 0; k < 4; ++k) {
      *reinterpret_cast<double2*>(pass.partials + (slot + k % 2) * pitch + left + column + 16 * (k / 2)) = {
          sums[i][k / 2][k % 2], sums[i][k / 2][k % 2 + 2]};
    }
  }
}

__global__ void __launch_bounds__(kThreads) add_splits(const __grid_constant__ Pass pass, Rows out) {
  await_earlier_kernel();
  const Index j = blockIdx.x * Index{kThreads} + threadIdx.x;
  const int slot = blockIdx.y;
  if (j >= pass.cols) return;
  double sum = 0;
#pragma unroll 4
  for (int split = 0; split < pass.splits; ++split) {
    const int2 touched = pass.touched[split];
    if (slot / kFragment < touched.x || slot / kFragment >= touched.y) continue;
    sum += pass.partials[(Index{split} * pass.fragments * kFragment + slot) * pass.strips * Pass::kStrip + j];
  }
  out[pass.first + pass.order[slot]][j] = sum;
}

}  // namespace

void locate(Queue queue, const Location& job) {
  constexpr int kFew = 3;
  hr::cuda::launch(queue, job.placement.rank <= kFew ? locate_queries<kFew> : locate_queries<Location::kMostRank>,
                   {static_cast<unsigned>(job.sites.pitch), kLocators}, job);
}

void combine(Queue queue, const Combination& job, const Pass& pass, bool is_hopper) {
  using hr::cuda::hopper::launch_early;
  const auto blocks = [](Index x, Index y = 1) { return dim3(static_cast<unsigned>(x), static_cast<unsigned>(y)); };
  launch_early(queue, weigh_layers, {blocks(pass.layers), kThreads}, is_hopper, pass, job.training, job.queries,
               job.profile, job.trend);
  launch_early(queue, is_hopper ? multiply_layers<3> : multiply_layers<2>,
               {blocks(pass.strips, pass.splits), kThreads, (is_hopper ? 3 : 2) * int{sizeof(Stage)}}, is_hopper, pass,
               Rows(job.coefficients));
  launch_early(queue, add_splits, {blocks(ceil_div(pass.cols, kThreads), pass.count), kThreads}, is_hopper, pass,
               Rows(job.out));
}

}  // namespace hr::operators::cuda
