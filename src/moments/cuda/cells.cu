// A cell in each thread: the recurrence and the projections in float64, and the plain passes over an array.
#include "headrace/moments_cell.h"
#include "moments/cuda/kernels.h"
#include "runtime/cuda/launch.cuh"

namespace hr::moments::cell {
#include "moments/wheeler_math-inl.h"
// After the quadrature, which it uses.
#include "moments/cells_math-inl.h"
}  // namespace hr::moments::cell

namespace hr::moments::cuda {
namespace {

using hr::cuda::launch;
using hr::cuda::thread_for_each;

constexpr unsigned kThreads = 128;

struct OwnCell {
  bool single;
  Index at = blockIdx.x * Index{blockDim.x} + threadIdx.x;

  __device__ explicit OwnCell(bool single) : single(single) {}

  __device__ double load(const Table& table, Index row) const {
    return single ? table.row<float>(row)[at] : table.row<double>(row)[at];
  }
  __device__ void store(const Table& table, Index row, double value) const {
    if (single) {
      table.row<float>(row)[at] = static_cast<float>(value);
    } else {
      table.row<double>(row)[at] = value;
    }
  }
};

/// Below the most nodes, N is the exact number.
template <int N>
__global__ void __launch_bounds__(kThreads) invert_cells(const Inversion job) {
  const OwnCell own(job.closure.single);
  if (own.at >= job.cells) return;
  double used = 0;
  const double status =
      cell::invert_by_recurrence<double, N>(job, N < kMaxGaussNodes ? N : job.closure.nodes, own, used);
  if (job.status != nullptr) job.status[own.at] = static_cast<unsigned char>(status);
  if (job.used != nullptr) job.used[own.at] = static_cast<int>(used);
  if (status == Status::kInvalid && job.flag != nullptr) *job.flag = 1;
}

__global__ void project_cells(const __grid_constant__ Projection job) {
  const OwnCell own(job.single);
  if (own.at >= job.cells) return;
  if (!job.gaussian) return cell::project_nodes<double>(job, own);
  if (!cell::project_gaussians<double>(job, own) && job.flag != nullptr) *job.flag = 1;
}

template <class T>
__global__ void regroup_cells(const __grid_constant__ Regrouping job) {
  const Index at = blockIdx.x * Index{blockDim.x} + threadIdx.x;
  if (at >= job.cells) return;
  const Index offset = job.axes.offset(job.first + at);
#pragma unroll 4
  for (Index row = 0; row < job.rows; ++row) job.move<T>(row, at, offset);
}

template <class T>
__global__ void raise_extremes(const T* values, Index count, double* most) {
  T own[Extremes::kKinds] = {};
#pragma unroll 8
  for (Index at = blockIdx.x * Index{blockDim.x} + threadIdx.x; at < count; at += Index{gridDim.x} * blockDim.x) {
    for (int kind = 0; kind < Extremes::kKinds; ++kind) own[kind] = fmax(own[kind], Extremes::of(kind, values[at]));
  }
  for (int kind = 0; kind < Extremes::kKinds; ++kind) {
    T value = own[kind];
    for (int k = 1; k < hr::cuda::kWarp; k *= 2) value = fmax(value, __shfl_xor_sync(hr::cuda::kAllLanes, value, k));
    if (threadIdx.x % hr::cuda::kWarp > 0 || value <= most[kind]) continue;
    // Numbers that are not negative are in the order of their bits.
    atomicMax(reinterpret_cast<long long*>(most + kind), __double_as_longlong(value));
  }
}

}  // namespace

void invert_by_recurrence(Queue queue, const Inversion& job) {
  constexpr std::array kInRegisters{invert_cells<1>, invert_cells<2>, invert_cells<3>,
                                    invert_cells<4>, invert_cells<5>, invert_cells<6>};
  const int nodes = job.closure.nodes;
  launch(queue, nodes <= std::ssize(kInRegisters) ? kInRegisters[nodes - 1] : invert_cells<kMaxGaussNodes>,
         thread_for_each(job.cells, kThreads), job);
}

void project(Queue queue, const Projection& job) {
  launch(queue, project_cells, thread_for_each(job.cells, kThreads), job);
}

void regroup(Queue queue, const Regrouping& job) {
  with_size(job.element_bytes,
            [&]<class T>(T /*tag*/) { launch(queue, regroup_cells<T>, thread_for_each(job.cells, kThreads), job); });
}

void find_extremes(Queue queue, const Table& row, Index cells, bool single, double* most) {
  const hr::cuda::Geometry geometry =
      thread_for_each(std::min<Index>(cells, 8 * kThreads * queue.multiprocessors), kThreads);
  if (single) return launch(queue, raise_extremes<float>, geometry, row.row<float>(0), cells, most);
  launch(queue, raise_extremes<double>, geometry, row.row<double>(0), cells, most);
}

}  // namespace hr::moments::cuda
