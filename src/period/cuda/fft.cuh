// A transform of 4096 cells by 256 threads: three passes of 16, in registers, through shared memory.
#pragma once

#include "period/cuda/numbers.cuh"

namespace hr::period::cuda {

constexpr int kRadix = 16;
constexpr int kFftThreads = kRadix * kRadix;
constexpr int kCells = kRadix * kFftThreads;
/// The middle half of the frequencies, where the spreading kernel is accurate.
constexpr int kTile = kCells / 2;
constexpr int kKept = kRadix / 2;
/// One cell of padding in each row keeps all three passes free of bank conflicts.
constexpr int kRow = kFftThreads + 1;
constexpr int kPaddedCells = kRadix * kRow;

HR_MATH int padded(int cell) { return cell + cell / kFftThreads; }

/// A complex number that moves as one.
template <class R>
struct alignas(2 * sizeof(R)) Cell : Complex<R> {};

/// Frequency k ends up at `reversed(k)`.
template <class R>
HR_MATH void transform16(Complex<R> (&x)[kRadix]) {
  constexpr R kCos = 0.92387953251128675613;
  constexpr R kSin = 0.38268343236508977173;
  constexpr R kHalf = M_SQRT1_2;
#pragma unroll
  for (int i = 0; i < 4; ++i) butterfly(x[i], x[i + 4], x[i + 8], x[i + 12]);
  const auto eighth = [](const Complex<R>& z) { return Complex<R>{z.re - z.im, z.re + z.im} * R(kHalf); };
  const auto quarter = [](const Complex<R>& z) { return Complex<R>{-z.im, z.re}; };
  x[5] = x[5] * Complex<R>{kCos, kSin};
  x[6] = eighth(x[6]);
  x[7] = x[7] * Complex<R>{kSin, kCos};
  x[9] = eighth(x[9]);
  x[10] = quarter(x[10]);
  x[11] = quarter(eighth(x[11]));
  x[13] = x[13] * Complex<R>{kSin, kCos};
  x[14] = quarter(eighth(x[14]));
  x[15] = x[15] * Complex<R>{-kCos, -kSin};
#pragma unroll
  for (int i = 0; i < kRadix; i += 4) butterfly(x[i], x[i + 1], x[i + 2], x[i + 3]);
}

HR_MATH constexpr int reversed(int k) { return 4 * (k % 4) + k / 4; }

/// exp(2 pi i k turn) for k < 16. Four are exact, and the rest their products.
template <class R>
struct Twiddles {
  Complex<R> at[kRadix];

  HR_MATH explicit Twiddles(R turn) {
#pragma unroll
    for (int high = 1; high < kRadix; high *= 2) {
      if constexpr (sizeof(R) == 4) {
        sincospif(2 * high * turn, &at[high].im, &at[high].re);
      } else {
        sincospi(2 * high * turn, &at[high].im, &at[high].re);
      }
#pragma unroll
      for (int low = 1; low < high; ++low) at[high + low] = at[high] * at[low];
    }
  }

  /// One pass: transforms `x`, and stores frequency k, turned, at `out[k * stride]`.
  HR_MATH void pass(Complex<R> (&x)[kRadix], Cell<R>* out, int stride) const {
    transform16(x);
    out[0] = {x[0]};
#pragma unroll
    for (int k = 1; k < kRadix; ++k) out[k * stride] = {x[reversed(k)] * at[k]};
  }
};

/// Transforms `Count` grids, whose row `r` has `load(grid, r)` in this thread's column. `kept[grid][i]` is then at
/// place 256 i + thread of the tile.
template <int Count, class R, class Load>
HR_MATH void transform_tile(Cell<R>* grids, const Load& load, Complex<R> (&kept)[Count][kKept]) {
  const int low = threadIdx.x % kRadix;
  const int high = threadIdx.x / kRadix;
  Complex<R> x[kRadix];
  const Twiddles<R> first(static_cast<R>(threadIdx.x) / kCells);
#pragma unroll 1
  for (int grid = 0; grid < Count; ++grid) {
#pragma unroll
    for (int i = 0; i < kRadix; ++i) x[i] = load(grid, i);
    first.pass(x, grids + grid * kPaddedCells + threadIdx.x, kRow);
  }
  const Twiddles<R> second(static_cast<R>(low) / kFftThreads);
  __syncthreads();
#pragma unroll 1
  for (int grid = 0; grid < Count; ++grid) {
    Cell<R>* own = grids + grid * kPaddedCells + high * kRow + low;
#pragma unroll
    for (int i = 0; i < kRadix; ++i) x[i] = Cell<R>(own[i * kRadix]);
    second.pass(x, own, kRadix);
  }
  __syncthreads();
#pragma unroll
  for (int grid = 0; grid < Count; ++grid) {
#pragma unroll
    for (int i = 0; i < kRadix; ++i) x[i] = Cell<R>(grids[grid * kPaddedCells + low * kRow + high * kRadix + i]);
    transform16(x);
#pragma unroll
    for (int i = 0; i < kKept; ++i) kept[grid][i] = x[reversed((i + kRadix - kKept / 2) % kRadix)];
  }
}

}  // namespace hr::period::cuda
