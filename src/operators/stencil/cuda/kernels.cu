// A block for each stencil, in shared memory as far as that goes. It is bound by chains of dependent steps: about 600
// for a 3D stencil of degree 4, whose 2.4 million multiply-adds would take a tenth of the time.
#include "operators/stencil/cuda/crew.cuh"
#include "operators/stencil/cuda/kernels.h"

namespace hr::operators::stencil::cuda {
namespace {

template <int Dims>
__global__ void __launch_bounds__(kMostThreads) weigh_groups(const __grid_constant__ Weighing job, Index first,
                                                             Index end, int shared, double* overflow, Index room) {
  const Crew crew;
  const Memory memory{hr::cuda::shared_memory<double>(), shared, overflow + blockIdx.x * room};
  for (Index k = first + blockIdx.x; k < end; k += gridDim.x) {
    const int rank = Solver<Crew, Dims>(crew, job, job.groups[k], memory).run();
    if (threadIdx.x == 0) job.ranks[k] = rank;
    __syncthreads();
  }
}

template <class T>
HR_MATH T load(const double* from) {
  return __ldg(from);
}

#include "operators/stencil/apply_math-inl.h"

template <int Dims, int Outputs>
void apply_as(hr::cuda::Queue queue, const Application& job) {
  hr::cuda::for_each(queue, job.points, job.fields, [job] __device__(Index point, Index field) {
    double sums[Outputs];
    interpolate<Dims>(job, point, field, sums);
    for (int i = 0; i < Outputs; ++i) job.result(point, field)[i] = sums[i];
  });
}

}  // namespace

Crews::Crews(const Weighing& job) : threads(job.values() > 96 ? kMostThreads : job.values() > 48 ? 256 : 2 * kWarp) {
  constexpr int kReserved = 8192;  // For the kernel's own shared memory, and the system's.
  const int most = hr::cuda::most_shared_bytes() - kReserved;
  shared_bytes = static_cast<int>(std::min<Index>(8 * job.room(), most));
  each = std::clamp((most + kReserved) / (shared_bytes + kReserved), 1, kMostThreads / threads);
  overflows = shared_bytes < 8 * job.room();
}

void weigh(hr::cuda::Queue queue, const Weighing& job, const Crews& crews, Index first, Index end, int blocks,
           double* overflow) {
  hr::cuda::launch(queue, job.domain.dims == 2 ? weigh_groups<2> : weigh_groups<3>,
                   {static_cast<unsigned>(blocks), static_cast<unsigned>(crews.threads), crews.shared_bytes}, job,
                   first, end, crews.shared_bytes / 8, overflow, job.room());
}

void apply(hr::cuda::Queue queue, const Packing& packing, Index values, const Application& job) {
  hr::cuda::for_each(queue, values, job.fields, packing);
  const bool is_value = job.outputs == job.dims;
  (job.dims == 2 ? (is_value ? apply_as<2, 2> : apply_as<2, 4>) : (is_value ? apply_as<3, 3> : apply_as<3, 9>))(queue,
                                                                                                                job);
}

}  // namespace hr::operators::stencil::cuda
