#include "kernel/cuda/math.cuh"
#include "kernel/cuda/sweep.h"
#include "runtime/cuda/launch.cuh"

namespace hr::kernel::cuda {
namespace {

// Eight lanes share a pair, so that their loads are neighbours.
constexpr int kPairLanes = 8;

__global__ void pair_rows(Profile profile, Grid x, Grid z, Grid scale, Index rows, Index features, bool scores,
                          Grid out) {
  fast::fill_power_table();
  const Index i = (blockIdx.x * Index{blockDim.x} + threadIdx.x) / kPairLanes;
  const bool distance = is_distance(profile.family);
  double score = 0;
  for (Index f = threadIdx.x % kPairLanes; i < rows && f < features; f += kPairLanes) {
    score += score_term(distance, x(i, f), z(i, f), scale(0, f));
  }
  score = hr::cuda::sum_over_lanes<kPairLanes>(score);
  if (distance && score < kLowestScore) score = kLowestScore;
  if (i < rows && threadIdx.x % kPairLanes == 0) out.set(i, 0, scores ? score : fast::any_value(score, profile));
}

}  // namespace

void add_partials(Queue queue, const Partials& partials, const Schedule& schedule, const double* factors,
                  const Selection& held, const Columns& out) {
  hr::cuda::for_each(queue, held.count, out.count, [=] __device__(Index i, Index c) {
    const Index first = i / partials.tile_rows * schedule.splits;
    double sum = 0;
    for (int split = 0; split < schedule.splits; ++split) sum += partials(first + split, i % partials.tile_rows, c);
    out(held[i], c) += factors != nullptr ? factors[c] * sum : sum;
  });
}

void pair_up(Queue queue, const Profile& profile, const ArrayView& x, const ArrayView& z, const Axes& axes, bool scores,
             const ArrayView& out) {
  constexpr int kThreads = 256;
  const auto blocks = static_cast<unsigned>(ceil_div(x.rows() * kPairLanes, kThreads));
  hr::cuda::launch(queue, pair_rows, {blocks, kThreads}, profile, Grid(x), Grid(z), axes.scale, x.rows(), x.cols(),
                   scores, Grid(out));
}

}  // namespace hr::kernel::cuda
