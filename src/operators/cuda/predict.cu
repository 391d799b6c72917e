// A prediction from sites, in three kernels: the weights, their product with C, and the sum of its parts.
// Floor: one read of C or, where most pairs are neighbors, 2 flops for each query and each entry of C.
#include "operators/cuda/feeds.cuh"
#include "runtime/cuda/grid.cuh"
#include "runtime/cuda/mma.cuh"

namespace hr::operators::cuda {
namespace {

using hr::cuda::hopper::await_earlier_kernel;

constexpr int kFragment = Pass::kFragment;
constexpr int kLayer = Pass::kLayer;
constexpr int kThreads = Pass::kLayersOfAReach * kPatch;

/// The coordinates of the residuals, unless their inner products are given.
struct Rests {
  Rows training;
  Rows queries;
  int length;
};

/// A block for each reach. Each sorts the queries for itself, which is quicker than another launch.
__global__ void __launch_bounds__(kThreads) weigh_layers(const __grid_constant__ Pass pass, Sites training,
                                                         Sites queries, Profile profile, Trend trend, Rests rests) {
  __shared__ double z[Pass::kQueries];
  __shared__ int order[Pass::kQueries];
  __shared__ int neighbors[Pass::kQueries];
  __shared__ double rest_of_slot[Pass::kShortRest][Pass::kQueries];
  await_earlier_kernel();
  const int own = threadIdx.x;
  const Index top = Index{blockIdx.x} * Pass::kSitesOfAReach;
  const bool is_trend = top >= training.pitch;
  const bool has_sites = top < training.count;
  const bool is_query = own < pass.count;
  if (is_query) z[own] = queries[0][pass.first + own];
  const double scale = profile.scales[0];
  const int before = __syncthreads_count(is_query && has_sites && (training[0][top] - z[own]) * scale >= 1);
  const int within = __syncthreads_count(
      is_query &&
      (has_sites ? (z[own] - training[0][min(top + Pass::kSitesOfAReach, training.count) - 1]) * scale < 1 : is_trend));
  const int2 reach = before < within ? int2{before / kFragment, (within + kFragment - 1) / kFragment} : int2{};
  if (own == 0) pass.reaches[blockIdx.x] = reach;
  if (reach.y == 0 && blockIdx.x > 0) return;

  if (is_query) {
    int rank = 0;
    for (int other = 0; other < pass.count; ++other) rank += z[other] < z[own] || (z[other] == z[own] && other < own);
    order[rank] = own;
    neighbors[own] = 0;
#pragma unroll 8
    for (int k = 0; k < rests.length; ++k) rest_of_slot[k][rank] = rests.queries[pass.first + own][k];
    if (blockIdx.x == 0) pass.order[rank] = own;
  }
  __syncthreads();

  const int lane = own / 2 % kWarp;
  const Index site = top + own / (2 * kWarp) * 8 + own % 2 * 4 + lane % 4;
  double rest[Pass::kShortRest];
  for (int k = 0; k < Pass::kShortRest; ++k)
    rest[k] = k < rests.length && site < training.count ? rests.training[site][k] : 0;
  for (int fragment = reach.x; fragment < reach.y; ++fragment) {
    const int slot = fragment * kFragment + lane / 4;
    const int query = order[min(slot, pass.count - 1)];
    double weight = 0;
    if (is_trend) {
      if (site - training.pitch < trend.terms) weight = trend(pass.first + query, site - training.pitch);
    } else {
      double dot = pass.dots != nullptr && site < training.count ? pass.dots[site * pass.count + query] : 0;
#pragma unroll
      for (int k = 0; k < Pass::kShortRest; ++k) {
        if (k < rests.length) dot += rest[k] * rest_of_slot[k][min(slot, pass.count - 1)];
      }
      const Pairs pair{training, queries, profile, {}, &weight, &dot};
      Visitor<double> visitor(pair, pass.first + query);
      visitor.meet<Sweep::fill>(site, 0, nullptr);
      if (slot < pass.count && visitor.sums[0] > 0) atomicAdd(&neighbors[query], 1);
    }
    pass.weights[(site / kLayer * pass.fragments + fragment) * kPatch + own % kPatch] = weight;
  }
  __syncthreads();
  if (is_query && neighbors[own] > 0) atomicAdd(queries[kNeighbors] + pass.first + own, neighbors[own]);
}

/// The reaches of a block's layers, for a warp that asks for each in turn. It reads many at a time.
class Reaches {
 public:
  HR_MATH Reaches(const int2* first, int layers) : first_(first), layers_(layers) {}

  HR_MATH int2 operator()(int layer) {
    const int k = layer / Pass::kLayersOfAReach;
    if (layer % (Pass::kLayersOfAReach * kWarp) == 0) {
      const int own = k + static_cast<int>(threadIdx.x % kWarp);
      const int2 reach = own * Pass::kLayersOfAReach < layers_ ? __ldcg(first_ + own) : int2{};
      held_ = reach.x | reach.y << 8;
    }
    const int both = __shfl_sync(kAllLanes, held_, k % kWarp);
    return {both & 0xff, both >> 8};
  }

 private:
  const int2* first_;
  int layers_;
  int held_ = 0;
};

/// A warp's sums: 32 columns of every second fragment.
class Products {
 public:
  /// Skips the fragments that are out of reach.
  HR_MATH void add(const Stage& stage, int2 reach) {
    if (reach.y == 0) return;
    touched_ = {min(touched_.x, reach.x), max(touched_.y, reach.y)};
    double2 c[2][kLayer / 4];
#pragma unroll
    for (int k = 0; k < kLayer / 2; ++k) {
      c[k / 4][k % 4] =
          *reinterpret_cast<const double2*>(&stage.coefficients[k % 4 * 4 + lane_ % 4][column_ + k / 4 * 16]);
    }
    const auto add_fragment = [&](int i, int fragment) {
      const auto* const patch = reinterpret_cast<const double2*>(stage.weights[fragment]) + lane_;
      const double weights[] = {patch[0].x, patch[0].y, patch[kWarp].x, patch[kWarp].y};
      for (int half = 0; half < 2; ++half) hr::cuda::multiply_add(sums_[i][half], c[half], weights);
    };
    // An `if` around so little becomes a predicate, under which a skipped product takes its full time. So a long run
    // of fragments has straight code for its end, and a short one has loops of one turn or none.
    const int first = (reach.x + 1 - parity_) / 2;
    const int end = (reach.y + 1 - parity_) / 2;
    if (end - first > kOwn / 2) {
#pragma unroll
      for (int count = kOwn; count > kOwn / 2; --count) {
        if (count != end) continue;
#pragma unroll
        for (int i = 0; i < count; ++i) {
          if (i >= first) add_fragment(i, 2 * i + parity_);
        }
      }
      return;
    }
#pragma unroll
    for (int i = 0; i < kOwn; ++i) {
#pragma unroll 1
      for (int own = max(i, first); own < min(i + 1, end); ++own) add_fragment(i, 2 * own + parity_);
    }
  }

  HR_MATH void store(const Pass& pass) const {
    if (blockIdx.x == 0 && threadIdx.x == 0) pass.touched[blockIdx.y] = touched_;
    const Index pitch = Index{pass.strips} * Pass::kStrip;
    double* const out = pass.partials + Index{blockIdx.x} * Pass::kStrip + column_;
#pragma unroll
    for (int i = 0; i < kOwn; ++i) {
      if (2 * i + parity_ < touched_.x || 2 * i + parity_ >= touched_.y) continue;
      const Index slot = (Index{blockIdx.y} * pass.fragments + 2 * i + parity_) * kFragment + lane_ % 4 * 2;
#pragma unroll
      for (int k = 0; k < 4; ++k) {
        *reinterpret_cast<double2*>(out + (slot + k % 2) * pitch + 16 * (k / 2)) = {sums_[i][k / 2][k % 2],
                                                                                    sums_[i][k / 2][k % 2 + 2]};
      }
    }
  }

 private:
  static constexpr int kOwn = Pass::kQueries / kFragment / 2;

  int lane_ = threadIdx.x % kWarp;
  int parity_ = threadIdx.x / (4 * kWarp);
  int column_ = threadIdx.x / kWarp % 4 * 32 + lane_ / 4 * 2;
  int2 touched_{Pass::kQueries, 0};
  double sums_[kOwn][2][4] = {};
};

/// A block for each strip and split.
template <class Feed>
__global__ void __launch_bounds__(Feed::kThreads, 1)
    multiply_layers(const __grid_constant__ Pass pass, Rows coefficients) {
  const Index left = Index{blockIdx.x} * Pass::kStrip;
  const auto width = static_cast<int>(min(round_up(pass.cols - left, 2), Index{Pass::kStrip}));
  const Index first = Index{pass.reach_count} * blockIdx.y / pass.splits;
  const auto layers =
      static_cast<int>(Index{pass.reach_count} * (blockIdx.y + 1) / pass.splits - first) * Pass::kLayersOfAReach;
  Reaches ahead(pass.reaches + first, layers);
  Reaches present = ahead;
  const auto layer_at = [&](int k) {
    const Index layer = first * Pass::kLayersOfAReach + k;
    return Layer{coefficients[layer * kLayer] + left, coefficients.pitch, width,
                 pass.weights + layer * pass.fragments * kPatch, ahead(k)};
  };
  Feed::run(layers, layer_at, [&](const auto& each) {
    Products products;
    each([&](int k, const Stage& stage) { products.add(stage, present(k)); });
    products.store(pass);
  });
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

dim3 blocks(Index x, Index y = 1) { return {static_cast<unsigned>(x), static_cast<unsigned>(y)}; }

}  // namespace

using hr::cuda::hopper::launch_early;

void weigh(Queue queue, const Combination& job, const Pass& pass, bool is_hopper) {
  const Rests rests{job.training_rest, job.query_rest,
                    pass.dots != nullptr ? 0 : static_cast<int>(job.query_rest.cols())};
  launch_early(queue, weigh_layers, {blocks(pass.reach_count), kThreads}, is_hopper, pass, job.training, job.queries,
               job.profile, job.trend, rests);
}

void multiply(Queue queue, const Combination& job, const Pass& pass, bool is_hopper) {
  const auto feed_by = [&]<class Feed>(Feed /*feed*/) {
    launch_early(queue, multiply_layers<Feed>,
                 {blocks(pass.strips, pass.splits), Feed::kThreads, Feed::kStages * int{sizeof(Stage)}}, is_hopper,
                 pass, Rows(job.coefficients));
  };
  is_hopper ? feed_by(BulkFeed()) : feed_by(CopyingFeed());
}

void add_up(Queue queue, const Pass& pass, const ArrayView& out, bool is_hopper) {
  launch_early(queue, add_splits, {blocks(ceil_div(pass.cols, kThreads), pass.count), kThreads}, is_hopper, pass,
               Rows(out));
}

}  // namespace hr::operators::cuda
