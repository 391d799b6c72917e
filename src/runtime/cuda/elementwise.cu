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

/// Runs `task(i, j)` over a part of a matrix, in the order of its memory.
template <class Task>
void for_part(Queue queue, const ArrayView& matrix, Part part, const Task& task) {
  const bool flip = matrix.is_column_major();
  const ArrayView lines = flip ? matrix.transposed() : matrix;
  for_each(queue, lines.rows(), lines.cols(), [=] __device__(Index line, Index place) {
    const Index i = flip ? place : line;
    const Index j = flip ? line : place;
    if (part == Part::whole || j <= i) task(i, j);
  });
}

}  // namespace

void assign(Queue queue, const ArrayView& out, const Formula& formula) {
  const Grid target(out);
  if (out.dtype == DType::uint8) {  // Bytes are only ever copied.
    return for_each(queue, out.rows(), out.cols(), [target, from = formula.a] __device__(Index i, Index j) {
      static_cast<char*>(target.data)[i * target.row_stride + j * target.col_stride] =
          static_cast<const char*>(from.data)[i * from.row_stride + j * from.col_stride];
    });
  }
  for_each(queue, out.rows(), out.cols(), [=] __device__(Index i, Index j) { target.set(i, j, formula(i, j)); });
}

void assign_lower(Queue queue, const ArrayView& out, const Formula& formula) {
  const Grid target(out);
  for_part(queue, out, Part::lower, [=] __device__(Index i, Index j) { target.set(i, j, formula(i, j)); });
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

void flag_not_finite(Queue queue, const ArrayView& values, Part part, Index* flag) {
  const ArrayView flat = part == Part::whole && values.is_contiguous() ? values.flat() : values;
  const Grid source(flat);
  for_part(queue, flat, part, [=] __device__(Index i, Index j) {
    if (!isfinite(source(i, j))) *flag = 1;
  });
}

void survey_indices(Queue queue, const ArrayView& indptr, const ArrayView& indices, Index width, IndexFaults* out) {
  const Grid starts(indptr);
  const Grid columns(indices);
  for_each(queue, indptr.rows() - 1, kWarp, [=] __device__(Index i, Index lane) {
    const auto first = static_cast<Index>(starts(i, 0));
    const auto last = static_cast<Index>(starts(i + 1, 0));
    IndexFaults faults;
    for (Index k = first + lane; k < last; k += kWarp) faults.look(columns, first, k, width);
    // `out` is across the link, so one lane speaks for its neighbours.
    const unsigned present = __activemask();
    const bool out_of_range = __any_sync(present, faults.out_of_range != 0);
    const bool unsorted = __any_sync(present, faults.unsorted != 0);
    if (threadIdx.x % kWarp != __ffs(present) - 1) return;
    if (out_of_range) out->out_of_range = 1;
    if (unsorted) out->unsorted = 1;
  });
}

bool has_kernels() {
  cudaFuncAttributes attributes{};
  const bool found = cudaFuncGetAttributes(&attributes, mirror_tiles) == cudaSuccess;
  cudaGetLastError();
  return found;
}

}  // namespace hr::cuda
