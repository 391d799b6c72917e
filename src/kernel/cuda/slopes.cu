// By differences, which no position of the points can spoil. Floor: 8 d float64 operations a pair.
// Neighbouring threads take neighbouring centers, so that x is a broadcast and all else is coalesced.
#include "kernel/cuda/math.cuh"
#include "kernel/slopes.h"
#include "runtime/cuda/executor.h"
#include "runtime/cuda/launch.cuh"

namespace hr::kernel {
namespace cuda {
namespace {

constexpr int kThreads = 128;
/// What a thread has of the side that it does not loop over: rows in the first kernel, features in the second.
constexpr int kHeld = 4;

struct Operands {
  const double* x;
  const double* z;
  Grid scale;
  double* weights;
  Index rows, features, centers;
  bool distance;

  __device__ Index center_blocks() const { return ceil_div(centers, kThreads); }
  __device__ Index center() const { return blockIdx.x % center_blocks() * kThreads + threadIdx.x; }
  __device__ Index first_held() const { return blockIdx.x / center_blocks() * kHeld; }
};

__global__ void __launch_bounds__(kThreads) weigh_pairs(Operands in, Profile profile) {
  fast::fill_power_table();
  const Index j = in.center();
  const Index top = in.first_held();
  if (j >= in.centers) return;
  double scores[kHeld] = {};
  for (Index f = 0; f < in.features; ++f) {
    const double z = in.z[f * in.centers + j];
    const double scale = in.scale(0, f);
#pragma unroll
    for (int r = 0; r < kHeld; ++r) {
      scores[r] += score_term(in.distance, in.x[min(top + r, in.rows - 1) * in.features + f], z, scale);
    }
  }
#pragma unroll
  for (int r = 0; r < kHeld; ++r) {
    const double score = in.distance ? fmax(scores[r], kLowestScore) : scores[r];
    if (top + r < in.rows) in.weights[(top + r) * in.centers + j] *= fast::any_slope(score, profile);
  }
}

/// `sums` is [range][first, second][feature][center].
__global__ void __launch_bounds__(kThreads) sum_steps(Operands in, double* sums) {
  const Index j = in.center();
  const Index left = in.first_held();
  if (j >= in.centers) return;
  Index features[kHeld];
  double z[kHeld], scales[kHeld], first[kHeld] = {}, second[kHeld] = {};
#pragma unroll
  for (int k = 0; k < kHeld; ++k) {
    features[k] = min(left + k, in.features - 1);
    z[k] = in.distance ? in.z[features[k] * in.centers + j] : 0;
    scales[k] = in.scale(0, features[k]);
  }
  const Index end = in.rows * (blockIdx.y + 1) / gridDim.y;
#pragma unroll 4
  for (Index i = in.rows * blockIdx.y / gridDim.y; i < end; ++i) {
    const double weight = in.weights[i * in.centers + j];
#pragma unroll
    for (int k = 0; k < kHeld; ++k) {
      // The scale meets the weight first: times the difference of a far point, it could overflow.
      const double difference = in.x[i * in.features + features[k]] - z[k];
      const double term = weight * scales[k] * difference;
      first[k] += term;
      second[k] = fma(term, difference, second[k]);
    }
  }
  const Index size = in.features * in.centers;
#pragma unroll
  for (int k = 0; k < kHeld; ++k) {
    double* out = sums + 2 * blockIdx.y * size + features[k] * in.centers + j;
    out[0] = first[k];
    out[size] = in.distance ? second[k] * scales[k] : 0;
  }
}

void add_slopes(hr::cuda::CudaExecutor& gpu, const Slopes& slopes) {
  const Operands in{slopes.x.as<double>(), slopes.z.as<double>(), slopes.scale,    slopes.weights.as<double>(),
                    slopes.x.rows(),       slopes.x.cols(),       slopes.z.cols(), is_distance(slopes.profile.family)};
  const auto blocks = [&](Index held) {
    return static_cast<unsigned>(ceil_div(in.centers, kThreads) * ceil_div(held, kHeld));
  };
  const Index size = in.features * in.centers;
  const Index ranges = most_slope_sums(size) / size;
  const Array partial = gpu.allocate({ranges, 2 * size});
  double* sums = partial.as<double>();
  double* first = slopes.first.as<double>();
  double* second = slopes.second.as<double>();
  hr::cuda::launch(gpu.queue(), weigh_pairs, {blocks(in.rows), kThreads}, in, slopes.profile);
  hr::cuda::launch(gpu.queue(), sum_steps, {{blocks(in.features), static_cast<unsigned>(ranges)}, kThreads}, in, sums);
  hr::cuda::for_each(gpu.queue(), size, 1, [=] __device__(Index at, Index /*column*/) {
    for (Index range = 0; range < ranges; ++range) {
      first[at] += sums[2 * range * size + at];
      second[at] += sums[(2 * range + 1) * size + at];
    }
  });
}

}  // namespace
}  // namespace cuda

extern "C" void headrace_cuda_add_slopes(Executor& device, const Slopes& slopes) {
  cuda::add_slopes(dynamic_cast<hr::cuda::CudaExecutor&>(device), slopes);
}

}  // namespace hr::kernel
