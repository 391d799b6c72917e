// From raw queries to their sites. The part outside the basis is formed, since the difference of two squares would
// cancel.
#include "operators/cuda/numbers.cuh"
#include "runtime/cuda/grid.cuh"
#include "runtime/cuda/mma.cuh"

namespace hr::operators::cuda {
namespace {

using hr::cuda::hopper::await_earlier_kernel;

constexpr int kRank = Location::kMostRank;
constexpr int kThreads = 512;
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

// Otherwise a block takes a slice of the columns for a group of queries, on the tensor cores: a warp has 16 columns at
// a time.
constexpr int kSliceThreads = kRank * kGroup;
constexpr int kSliceWarps = kSliceThreads / kWarp;
constexpr int kStep = 16;

HR_MATH double standard_at(const Location& job, int query, Index j) {
  const Index within = min(j, job.width - 1);
  const double a = job.standard(job.x(min(Index{blockIdx.x} * kGroup + query, job.sites.count - 1), within), within);
  return j < job.width ? a : 0;
}

HR_MATH double basis_at(const Location& job, int k, Index j) {
  return k < job.placement.rank && j < job.width ? job.basis[k][j] : 0;
}

/// `visit(first)` for this warp's steps.
template <class Visit>
HR_MATH void over_steps(const Location& job, const Visit& visit) {
  for (Index first = (Index{blockIdx.y} * kSliceWarps + threadIdx.x / kWarp) * kStep; first < job.width;
       first += Index{gridDim.y} * kSliceWarps * kStep) {
    visit(first);
  }
}

__global__ void __launch_bounds__(kSliceThreads) project_slices(const __grid_constant__ Location job, Slices slices) {
  __shared__ double of_warps[kSliceWarps][kGroup][kRank];
  const int g = threadIdx.x % kWarp / 4;
  const int t = threadIdx.x % 4;
  double sums[4] = {};
  over_steps(job, [&](Index first) {
    double2 directions[4];
    double a[4];
    for (int k = 0; k < 4; ++k)
      directions[k] = {basis_at(job, g, first + 4 * k + t), basis_at(job, g + 8, first + 4 * k + t)};
    for (int k = 0; k < 4; ++k) a[k] = standard_at(job, g, first + 4 * k + t);
    hr::cuda::multiply_add(sums, directions, a);
  });
  for (int k = 0; k < 4; ++k) of_warps[threadIdx.x / kWarp][2 * t + k % 2][g + k / 2 * 8] = sums[k];
  __syncthreads();
  double sum = 0;
  for (const auto& part : of_warps) sum += part[threadIdx.x / kRank][threadIdx.x % kRank];
  slices.part(Index{blockIdx.x} * kGroup + threadIdx.x / kRank, blockIdx.y)[threadIdx.x % kRank] = sum;
}

__global__ void __launch_bounds__(kSliceThreads) subtract_slices(const __grid_constant__ Location job, Slices slices) {
  __shared__ double coordinates[kGroup][kRank];
  __shared__ double squares[kGroup][kSliceWarps];
  await_earlier_kernel();
  const Index top = Index{blockIdx.x} * kGroup;
  const Index query = top + threadIdx.x / kRank;
  const int own = threadIdx.x % kRank;
  double sum = 0;
#pragma unroll 16
  for (int slice = 0; slice < slices.count; ++slice) sum += slices.part(query, slice)[own];
  coordinates[threadIdx.x / kRank][own] = sum;
  if (blockIdx.y == 0 && query < job.sites.count && own < job.placement.rank) job.coordinates[query][own] = sum;
  __syncthreads();

  const int g = threadIdx.x % kWarp / 4;
  const int t = threadIdx.x % 4;
  double amounts[4];
  for (int k = 0; k < 4; ++k) amounts[k] = -coordinates[g][4 * k + t];
  double outside[2] = {};
  over_steps(job, [&](Index first) {
    double2 directions[4];
    double a[4];
    for (int k = 0; k < 4; ++k)
      directions[k] = {basis_at(job, 4 * k + t, first + g), basis_at(job, 4 * k + t, first + g + 8)};
    for (int k = 0; k < 4; ++k) a[k] = standard_at(job, 2 * t + k % 2, first + g + k / 2 * 8);
    hr::cuda::multiply_add(a, directions, amounts);
    for (int k = 0; k < 4; ++k) outside[k % 2] += a[k] * a[k];
  });
  for (int k = 0; k < 2; ++k) {
    for (int step = 4; step < kWarp; step *= 2) outside[k] += __shfl_xor_sync(kAllLanes, outside[k], step);
    if (g == 0) squares[2 * t + k][threadIdx.x / kWarp] = outside[k];
  }
  __syncthreads();
  if (threadIdx.x >= kGroup) return;
  sum = 0;
  for (const double square : squares[threadIdx.x]) sum += square;
  slices.part(top + threadIdx.x, blockIdx.y)[kRank] = sum;
}

/// A warp for each site.
__global__ void __launch_bounds__(kWarp) describe_sites(const __grid_constant__ Location job, Slices slices) {
  await_earlier_kernel();
  const Index i = blockIdx.x;
  double outside = 0;
  for (int slice = threadIdx.x; i < job.sites.count && slice < slices.count; slice += kWarp)
    outside += slices.part(i, slice)[kRank];
  outside = hr::cuda::sum_over_lanes<kWarp>(outside);
  if (threadIdx.x == 0) job.placement.describe(job.sites, i, job.coordinates[i], outside);
}

}  // namespace

Slices::Slices(Index width, int rank) {
  constexpr Index kMost = 64;
  if (rank > kPrincipal || width > 16 * kThreads)
    count = static_cast<int>(std::min(ceil_div(width, kSliceWarps * kStep), kMost));
}

void locate(Queue queue, const Location& job, const Slices& slices, bool is_hopper) {
  const auto sites = static_cast<unsigned>(job.sites.pitch);
  if (slices.count == 0) return hr::cuda::launch(queue, locate_whole, {sites, kThreads}, job);
  const dim3 blocks(static_cast<unsigned>(ceil_div(job.sites.count, kGroup)), slices.count);
  hr::cuda::launch(queue, project_slices, {blocks, kSliceThreads}, job, slices);
  hr::cuda::hopper::launch_early(queue, subtract_slices, {blocks, kSliceThreads}, is_hopper, job, slices);
  hr::cuda::hopper::launch_early(queue, describe_sites, {sites, kWarp}, is_hopper, job, slices);
}

}  // namespace hr::operators::cuda
