#include "runtime/cuda/elementwise.h"
#include "runtime/cuda/launch.cuh"

namespace hr::cuda {
namespace {

// Through shared memory, so that both the reads and the writes run along rows.
__global__ void mirror_tiles(Grid square, Index order) {
  __shared__ double tile[kWarp][kWarp + 1];
  if (blockIdx.x > blockIdx.y) return;
  const Index top = Index{blockIdx.y} * kWarp;
  const Index left = Index{blockIdx.x} * kWarp;
  const int x = threadIdx.x;
  for (int y = threadIdx.y; y < kWarp; y += blockDim.y) {
    if (top + y < order && left + x < top + y) tile[y][x] = square(top + y, left + x);
  }
  __syncthreads();
  for (int y = threadIdx.y; y < kWarp; y += blockDim.y) {
    if (top + x < order && left + y < top + x) square.set(left + y, top + x, tile[x][y]);
  }
}

}  // namespace

void assign(Queue queue, const ArrayView& out, const Formula& formula) {
  const Grid target(out);
  for_each(queue, out.rows(), out.cols(), [=] __device__(Index i, Index j) { target.set(i, j, formula(i, j)); });
}

void take(Queue queue, const ArrayView& from, const ArrayView& indices, const ArrayView& out) {
  const Grid source(from);
  const Grid target(out);
  const Index* rows = indices.as<Index>();
  for_each(queue, out.rows(), out.cols(), [=] __device__(Index i, Index j) { target.set(i, j, source(rows[i], j)); });
}

void mirror(Queue queue, const ArrayView& square) {
  const auto tiles = static_cast<unsigned>(ceil_div(square.rows(), kWarp));
  launch(queue, mirror_tiles, {{tiles, tiles}, {kWarp, 8}}, Grid(square), square.rows());
}

void flag_not_finite(Queue queue, const ArrayView& values, Index* flag) {
  const ArrayView flat = values.is_contiguous() ? ArrayView(values.data, values.dtype, {values.size()}) : values;
  const Grid source(flat);

  for_each(queue, flat.rows(), flat.cols(), [=] __device__(Index i, Index j) {
    if (!isfinite(source(i, j))) *flag = 1;
  });
}

bool has_kernels() {
  cudaFuncAttributes attributes{};
  const bool found = cudaFuncGetAttributes(&attributes, mirror_tiles) == cudaSuccess;
  cudaGetLastError();
  return found;
}

}  // namespace hr::cuda
