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

template <class T>
struct Strided {
  T* data;
  Index row_stride, col_stride;

  __device__ T& operator()(Index i, Index j) const { return data[i * row_stride + j * col_stride]; }
};

constexpr int kSubstitutingWarps = 8;
constexpr int kRowsForEachWarp = 2;

// x = x inverse(upper). Bound by latency: one shuffle and two multiplications for each column. A warp keeps its rows
// of x in registers, dealt out over the lanes, while the triangle passes through shared memory a slab at a time.
template <class T>
__global__ void __launch_bounds__(kSubstitutingWarps* kWarp)
    substitute_rows(Strided<T> upper, int order, Strided<T> x, Index rows) {
  constexpr int kGroups = kSubstitutionOrder / kWarp;
  constexpr int kSlab = 16;
  __shared__ T slab[kSlab][kSubstitutionOrder + 1];  // With the diagonal inverted.
  const int lane = threadIdx.x;
  const int thread = threadIdx.y * kWarp + lane;
  const Index top = (Index{blockIdx.x} * kSubstitutingWarps + threadIdx.y) * kRowsForEachWarp;
  const bool by_rows = abs(upper.col_stride) == 1;
  T own[kRowsForEachWarp][kGroups];
#pragma unroll
  for (int r = 0; r < kRowsForEachWarp; ++r) {
#pragma unroll
    for (int g = 0; g < kGroups; ++g) {
      own[r][g] = top + r < rows && g * kWarp + lane < order ? x(top + r, g * kWarp + lane) : T(0);
    }
  }

#pragma unroll
  for (int g = 0; g < kGroups; ++g) {
    for (int first = g * kWarp; first < min((g + 1) * kWarp, order); first += kSlab) {
      T loaded[kSlab];
      const auto row_of = [&](int k) { return by_rows ? k : thread % kSlab; };
      const auto col_of = [&](int k) { return by_rows ? thread : thread / kSlab + k * kSlab; };
#pragma unroll
      for (int k = 0; k < kSlab; ++k) {
        const int i = first + row_of(k);
        loaded[k] = i <= col_of(k) && col_of(k) < order ? upper(i, col_of(k)) : T(0);
      }
      __syncthreads();
#pragma unroll
      for (int k = 0; k < kSlab; ++k) slab[row_of(k)][col_of(k)] = loaded[k];
      __syncthreads();
      if (thread < kSlab && first + thread < order) slab[thread][first + thread] = 1 / slab[thread][first + thread];
      __syncthreads();

#pragma unroll 4
      for (int i = 0; i < kSlab; ++i) {
        const int owner = (first + i) % kWarp;
#pragma unroll
        for (int r = 0; r < kRowsForEachWarp; ++r) {
          const T solved = __shfl_sync(kAllLanes, own[r][g], owner) * slab[i][first + i];
          if (lane == owner) own[r][g] = solved;
#pragma unroll
          for (int later = g; later < kGroups; ++later) {
            if (later > g || lane > owner) own[r][later] = fma(-solved, slab[i][later * kWarp + lane], own[r][later]);
          }
        }
      }
    }
  }

#pragma unroll
  for (int r = 0; r < kRowsForEachWarp; ++r) {
#pragma unroll
    for (int g = 0; g < kGroups; ++g) {
      if (top + r < rows && g * kWarp + lane < order) x(top + r, g * kWarp + lane) = own[r][g];
    }
  }
}

/// A lower triangle is an upper one with the columns of both matrices, and its own rows, in reverse.
template <class T>
void substitute_in(Queue queue, const ArrayView& a, bool upper, const ArrayView& out) {
  static_assert(kSubstitutingWarps * kWarp == kSubstitutionOrder, "a thread loads one element of each row of a slab");
  const Index sign = upper ? 1 : -1;
  const Index corner = upper ? 0 : a.rows() - 1;
  const Strided<T> triangle{a.as<T>() + corner * (a.strides[0] + a.strides[1]), sign * a.strides[0],
                            sign * a.strides[1]};
  const Strided<T> x{out.as<T>() + corner * out.strides[1], out.strides[0], sign * out.strides[1]};
  const auto blocks = static_cast<unsigned>(ceil_div(out.rows(), kSubstitutingWarps * kRowsForEachWarp));
  launch(queue, substitute_rows<T>, {blocks, {kWarp, kSubstitutingWarps}}, triangle, static_cast<int>(a.rows()), x,
         out.rows());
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

void substitute(Queue queue, const ArrayView& a, bool upper, const ArrayView& out) {
  (a.dtype == DType::float32 ? substitute_in<float> : substitute_in<double>)(queue, a, upper, out);
}

void factor_leaf(Queue queue, const ArrayView& out, Index offset, const ArrayView& failure) {
  launch(queue, cholesky_leaf, {1, {kSide, kSide}}, Grid(out), static_cast<int>(out.rows()), offset,
         failure.as<double>());
}

void column_dots(Queue queue, const ArrayView& a, const ArrayView& b, const ArrayView& out) {
  launch(queue, dot_columns, {static_cast<unsigned>(a.cols()), kWarp * kWarp}, Grid(a), Grid(b), a.rows(),
         out.as<double>());
}

}  // namespace hr::linalg::cuda
