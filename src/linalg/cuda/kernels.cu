#include "linalg/cuda/kernels.h"
#include "runtime/cuda/launch.cuh"

namespace hr::linalg::cuda {
namespace {

using namespace hr::cuda;

constexpr int kSide = 16;
constexpr int kCycles = kLeafOrder / kSide;

// Bound by latency: 128 dependent steps of one barrier each. The triangle stays in registers, dealt out cyclically
// so that every thread has work until the end, and only the pivot's column passes through shared memory.
__global__ void __launch_bounds__(kSide* kSide) cholesky_leaf(Grid matrix, int order, Index offset, double* failure) {
  __shared__ double columns[2][kLeafOrder];
  const int x = threadIdx.x;
  const int y = threadIdx.y;
  double a[kCycles][kCycles];
#pragma unroll
  for (int i = 0; i < kCycles; ++i) {
#pragma unroll
    for (int j = 0; j <= i; ++j) {
      const int row = i * kSide + y;
      const int col = j * kSide + x;
      a[i][j] = row < order && col <= row ? matrix(row, col) : 0;
    }
  }
#pragma unroll
  for (int cycle = 0; cycle < kCycles; ++cycle) {
    for (int owner = 0; owner < kSide && cycle * kSide + owner < order; ++owner) {
      double* column = columns[owner % 2];
      if (x == owner) {
#pragma unroll
        for (int i = cycle; i < kCycles; ++i) column[i * kSide + y] = a[i][cycle];
      }
      __syncthreads();
      const double pivot = column[cycle * kSide + owner];
      if (!(pivot > 0) || isinf(pivot)) {
        if (x == 0 && y == 0 && *failure == 0) *failure = static_cast<double>(offset + cycle * kSide + owner + 1);
        return;
      }
      const double scale = rsqrt(pivot);
      double below[kCycles];
#pragma unroll
      for (int i = cycle; i < kCycles; ++i) below[i] = column[i * kSide + y] * scale;
#pragma unroll
      for (int j = cycle; j < kCycles; ++j) {
        const double beside = j > cycle || x > owner ? column[j * kSide + x] * scale : 0;
#pragma unroll
        for (int i = j; i < kCycles; ++i)
          a[i][j] = j == cycle && x == owner ? below[i] : fma(-below[i], beside, a[i][j]);
      }
    }
  }
#pragma unroll
  for (int i = 0; i < kCycles; ++i) {
#pragma unroll
    for (int j = 0; j <= i; ++j) {
      const int row = i * kSide + y;
      const int col = j * kSide + x;
      if (row < order && col <= row) matrix.set(row, col, a[i][j]);
    }
  }
}

__global__ void dot_columns(Grid a, Grid b, Index rows, double* out) {
  __shared__ double by_warp[kWarp];
  double sum = 0;
  for (Index i = threadIdx.x; i < rows; i += blockDim.x) sum = fma(a(i, blockIdx.x), b(i, blockIdx.x), sum);
  sum = sum_over_lanes<kWarp>(sum);
  if (threadIdx.x % kWarp == 0) by_warp[threadIdx.x / kWarp] = sum;
  __syncthreads();
  sum = sum_over_lanes<kWarp>(by_warp[threadIdx.x % kWarp]);
  if (threadIdx.x == 0) out[blockIdx.x] = sum;
}

}  // namespace

void factor_leaf(Queue queue, const ArrayView& out, Index offset, const ArrayView& failure) {
  launch(queue, cholesky_leaf, {1, {kSide, kSide}}, Grid(out), static_cast<int>(out.rows()), offset,
         failure.as<double>());
}

void column_dots(Queue queue, const ArrayView& a, const ArrayView& b, const ArrayView& out) {
  launch(queue, dot_columns, {static_cast<unsigned>(a.cols()), kWarp * kWarp}, Grid(a), Grid(b), a.rows(),
         out.as<double>());
}

}  // namespace hr::linalg::cuda
