// From raw queries to their sites. The part outside the basis is formed, since the difference of two squares would cancel.
#include "operators/cuda/numbers.cuh"
#include "runtime/cuda/grid.cuh"

namespace hr::operators::cuda {
namespace {

using hr::cuda::hopper::await_earlier_kernel;

constexpr int kRank = Location::kMostRank;
constexpr int kThreads = kRank * kWarp;
constexpr int kGroup = Slices::kGroup;

/// With a small basis, a block takes one query from start to end.
__global__ void __launch_bounds__(kThreads) locate_whole(const __grid_constant__ Location job) {
  const Index i = blockIdx.x;
  const int rank = job.placement.rank;
  double coordinates[kPrincipal] = {};
  double outside = 0;
  if (i < job.sites.count) {
#pragma unroll 4
    for (Index j = threadIdx.x; j < job.width; j += kThreads) {
      const double a = job.standard(job.x(i, j), j);
      for (int k = 0; k < kPrincipal; ++k) coordinates[k] += k < rank ? a * job.basis[k][j] : 0;
    }
#pragma unroll
    for (int k = 0; k < kPrincipal; ++k) {
      if (k < rank) coordinates[k] = sum_over_block<kThreads>(coordinates[k]);
      if (k < rank && threadIdx.x == 0) job.coordinates[i][k] = coordinates[k];
    }
#pragma unroll 4
    for (Index j = threadIdx.x; j < job.width; j += kThreads) {
      double a = job.standard(job.x(i, j), j);
      for (int k = 0; k < kPrincipal; ++k) a -= k < rank ? coordinates[k] * job.basis[k][j] : 0;
      outside += a * a;
    }
    outside = sum_over_block<kThreads>(outside);
  }
  if (threadIdx.x == 0) job.placement.describe(job.sites, i, job.coordinates[i], outside);
}

// Otherwise a block takes a slice of the columns for a group of queries, which share its reads of the basis.

HR_MATH void load_column(const Location& job, Index j, double (&a)[kGroup]) {
#pragma unroll
  for (int q = 0; q < kGroup; ++q) {
    a[q] = j < job.width ? job.x(min(Index{blockIdx.x} * kGroup + q, job.sites.count - 1), j) : 0;
  }
  for (double& value : a) value = j < job.width ? job.standard(value, j) : 0;
}

/// A warp for each coordinate.
__global__ void __launch_bounds__(kThreads) project_slices(const __grid_constant__ Location job, Slices slices) {
  __shared__ double columns[kGroup][kThreads];
  const int k = threadIdx.x / kWarp;
  const int lane = threadIdx.x % kWarp;
  double sums[kGroup] = {};
  for (Index first = Index{blockIdx.y} * kThreads; first < job.width; first += Index{gridDim.y} * kThreads) {
    double factors[kThreads / kWarp];
#pragma unroll
    for (int turn = 0; turn < kThreads / kWarp; ++turn) {
      const Index j = first + turn * kWarp + lane;
      factors[turn] = k < job.placement.rank && j < job.width ? job.basis[k][j] : 0;
    }
    double a[kGroup];
    load_column(job, first + threadIdx.x, a);
    __syncthreads();
    for (int q = 0; q < kGroup; ++q) columns[q][threadIdx.x] = a[q];
    __syncthreads();
#pragma unroll
    for (int turn = 0; turn < kThreads / kWarp; ++turn) {
      for (int q = 0; q < kGroup; ++q) sums[q] += factors[turn] * columns[q][turn * kWarp + lane];
    }
  }
  for (int q = 0; q < kGroup; ++q) {
    const double sum = hr::cuda::sum_over_lanes<kWarp>(sums[q]);
    if (lane == 0) slices.part(Index{blockIdx.x} * kGroup + q, k)[blockIdx.y] = sum;
  }
}

__global__ void __launch_bounds__(kThreads) subtract_slices(const __grid_constant__ Location job, Slices slices) {
  constexpr int kAdders = kThreads / (kGroup * kRank);
  __shared__ volatile double coordinates[kGroup][kRank];  // Or all would be hoisted into too few registers.
  __shared__ double squares[kGroup][kThreads / kWarp];
  await_earlier_kernel();
  const Index top = Index{blockIdx.x} * kGroup;
  const int own = threadIdx.x / kAdders;
  const Index query = top + own / kRank;
  double sum = 0;
#pragma unroll 8
  for (int slice = threadIdx.x % kAdders; slice < slices.count; slice += kAdders) sum += slices.part(query, own % kRank)[slice];
  sum = hr::cuda::sum_over_lanes<kAdders>(sum);
  if (threadIdx.x % kAdders == 0) {
    coordinates[own / kRank][own % kRank] = sum;
    if (blockIdx.y == 0 && query < job.sites.count && own % kRank < job.placement.rank) job.coordinates[query][own % kRank] = sum;
  }
  __syncthreads();

  double outside[kGroup] = {};
  for (Index j = Index{blockIdx.y} * kThreads + threadIdx.x; j < job.width; j += Index{gridDim.y} * kThreads) {
    double factors[kRank];
#pragma unroll
    for (int k = 0; k < kRank; ++k) factors[k] = k < job.placement.rank ? job.basis[k][j] : 0;
    double a[kGroup];
    load_column(job, j, a);
#pragma unroll
    for (int q = 0; q < kGroup; ++q) {
      for (int k = 0; k < kRank; ++k) a[q] -= coordinates[q][k] * factors[k];
      outside[q] += a[q] * a[q];
    }
  }
  for (int q = 0; q < kGroup; ++q) {
    const double square = hr::cuda::sum_over_lanes<kWarp>(outside[q]);
    if (threadIdx.x % kWarp == 0) squares[q][threadIdx.x / kWarp] = square;
  }
  __syncthreads();
  if (threadIdx.x >= kGroup) return;
  sum = 0;
  for (const double square : squares[threadIdx.x]) sum += square;
  slices.part(top + threadIdx.x, kRank)[blockIdx.y] = sum;
}

/// A warp for each site.
__global__ void __launch_bounds__(kWarp) describe_sites(const __grid_constant__ Location job, Slices slices) {
  await_earlier_kernel();
  const Index i = blockIdx.x;
  double outside = 0;
  for (int slice = threadIdx.x; i < job.sites.count && slice < slices.count; slice += kWarp) outside += slices.part(i, kRank)[slice];
  outside = hr::cuda::sum_over_lanes<kWarp>(outside);
  if (threadIdx.x == 0) job.placement.describe(job.sites, i, job.coordinates[i], outside);
}

}  // namespace

Slices::Slices(Index width, int rank) {
  constexpr Index kMost = 64;
  if (rank > kPrincipal || width > 16 * kThreads) count = static_cast<int>(std::min(ceil_div(width, kThreads), kMost));
}

void locate(Queue queue, const Location& job, const Slices& slices, bool is_hopper) {
  const auto sites = static_cast<unsigned>(job.sites.pitch);
  if (slices.count == 0) return hr::cuda::launch(queue, locate_whole, {sites, kThreads}, job);
  const dim3 blocks(static_cast<unsigned>(ceil_div(job.sites.count, kGroup)), slices.count);
  hr::cuda::launch(queue, project_slices, {blocks, kThreads}, job, slices);
  hr::cuda::hopper::launch_early(queue, subtract_slices, {blocks, kThreads}, is_hopper, job, slices);
  hr::cuda::hopper::launch_early(queue, describe_sites, {sites, kWarp}, is_hopper, job, slices);
}

}  // namespace hr::operators::cuda
