// A 64 x 64 tile of a matrix product, by four warps on the tensor cores, as accurate as the format's own arithmetic.
#pragma once

#include <cuda_fp16.h>

#include <functional>

#include "linalg/eigh/cuda/together.cuh"
#include "runtime/cuda/mma.cuh"

namespace hr::linalg::spectral::cuda {

constexpr int kTileThreads = 4 * kWarp;
/// As many as the registers allow.
template <class T>
constexpr int kTilesAtOnce = kIsComplex<T>    ? 16 / sizeof(T)
                             : sizeof(T) == 4 ? 4
                                              : 3;

template <class T>
__device__ __forceinline__ Quad<T> conjugated(Quad<T> quad) {
#pragma unroll
  for (T& element : quad.at) element = conj(element);
  return quad;
}

/// Rows that may be read in quads, with zeros beyond.
template <class T, bool Conjugated = false>
struct Rows {
  const T* data;
  int stride, rows, cols;

  __device__ __forceinline__ Quad<T> operator()(int row, int col) const {
    const Quad<T> quad = row < rows && col < cols ? Quad<T>::of(data + row * stride + col) : Quad<T>{};
    return Conjugated ? conjugated(quad) : quad;
  }
};

/// What an operand's rows are: the tile's own rows or columns, or the terms of its sums.
enum class By : std::uint8_t { lines, terms };

/// A thread's share of an operand of one tensor-core product.
template <class R, int Count>
struct Fragment {
  R at[Count];

  __device__ __forceinline__ void set(int k, R value) { at[k] = value; }
};

/// A float32 is two TF32 numbers, and three of their four products matter.
template <int Count>
struct Fragment<float, Count> {
  unsigned high[Count], low[Count];

  __device__ __forceinline__ void set(int k, float value) {
    high[k] = (__float_as_uint(value) + 0x1000U) & ~0x1fffU;
    low[k] = __float_as_uint(value - __uint_as_float(high[k]));
  }
};

__device__ __forceinline__ void add_product(double (&sums)[4], const Fragment<double, 4>& a,
                                            const Fragment<double, 2>& b) {
  hr::cuda::multiply_add(sums, a.at[0], a.at[1], b.at[0]);
  hr::cuda::multiply_add(sums, a.at[2], a.at[3], b.at[1]);
}

/// The tensor cores truncate, so the long sum is kept outside them.
__device__ __forceinline__ void add_product(float (&sums)[4], const Fragment<float, 4>& a,
                                            const Fragment<float, 2>& b) {
  float part[4] = {};
  hr::cuda::multiply_add(part, a.low, b.high);
  hr::cuda::multiply_add(part, a.high, b.low);
  hr::cuda::multiply_add(part, a.high, b.high);
#pragma unroll
  for (int k = 0; k < 4; ++k) sums[k] += part[k];
}

/// A slice of an operand's terms in shared memory, padded so that a fragment's reads meet in no bank.
template <class T>
struct alignas(16) Slice {
  static constexpr int kTerms = 128 / sizeof(T);
  static constexpr int kQuads = kTile * kTerms / 4 / kTileThreads;  ///< For each thread.
  template <By Way>
  static constexpr int kLength = Way == By::lines ? kTerms : kTile;
  template <By Way>
  static constexpr int kStride = kLength<Way> + (Way == By::terms && sizeof(T) == 4 ? 8 : 4);

  T elements[kTile * (kTerms + 4)];

  /// A thread's quads all start in the same column.
  template <By Way>
  static __device__ __forceinline__ Pair place(int quad) {
    constexpr int kInRow = kLength<Way> / 4;
    return {static_cast<int>(threadIdx.x) / kInRow + quad * (kTileThreads / kInRow),
            static_cast<int>(threadIdx.x) % kInRow * 4};
  }

  template <By Way, class Load>
  static __device__ __forceinline__ void fetch(Quad<T> (&quads)[kQuads], int first_term, const Load& load) {
#pragma unroll
    for (int k = 0; k < kQuads; ++k) {
      const auto [row, col] = place<Way>(k);
      quads[k] = Way == By::lines ? load(row, first_term + col) : load(first_term + row, col);
    }
  }

  template <By Way>
  __device__ __forceinline__ void store(const Quad<T> (&quads)[kQuads]) {
#pragma unroll
    for (int k = 0; k < kQuads; ++k) {
      const auto [row, col] = place<Way>(k);
      Quad<T>::of(elements + row * kStride<Way> + col) = quads[k];
    }
  }

  template <By Way>
  __device__ __forceinline__ T at(int line, int term) const {
    return Way == By::lines ? elements[line * kStride<Way> + term] : elements[term * kStride<Way> + line];
  }
};

template <class T>
struct Slices {
  Slice<T> a, b;
};

/// Two float32 numbers of at most a few units, whose errors matter only beside 1. Each is split into two float16
/// numbers, which the tensor cores take twice as fast as TF32.
struct Halves {
  static constexpr float kScale = 1024;  ///< Keeps the low parts clear of float16's underflow.
  unsigned high, low;

  __device__ __forceinline__ Halves(float first, float second) {
    const __half2 highs = __floats2half2_rn(kScale * first, kScale * second);
    const __half2 lows = __floats2half2_rn(kScale * first - __low2float(highs), kScale * second - __high2float(highs));
    memcpy(&high, &highs, sizeof(high));
    memcpy(&low, &lows, sizeof(low));
  }
};

/// sums += sign a b, from `Halves`. Each fragment of a has 16 terms, and each of b 32. The small products go first, as
/// the tensor cores truncate.
template <int Count>
__device__ __forceinline__ void add_halves(float (&sums)[4], float sign, const Fragment<float, 4>* a,
                                           const Fragment<float, 4> (&b)[Count]) {
  float part[4] = {};
  const auto add = [&](const auto& x, const auto& y, int k) {
    hr::cuda::multiply_add_halves(part, x, y[k % 2 * 2], y[k % 2 * 2 + 1]);
  };
#pragma unroll
  for (int k = 0; k < 2 * Count; ++k) add(a[k].low, b[k / 2].high, k), add(a[k].high, b[k / 2].low, k);
#pragma unroll
  for (int k = 0; k < 2 * Count; ++k) add(a[k].high, b[k / 2].high, k);
#pragma unroll
  for (int k = 0; k < 4; ++k) sums[k] = fmaf(part[k], sign / (Halves::kScale * Halves::kScale), sums[k]);
}

/// A slice of `Halves`.
struct alignas(128) HalfSlice {
  static constexpr int kPlane = kTile * Slice<float>::kTerms;

  __half high[kPlane], low[kPlane];

  /// Runs of eight are permuted within their row, so that eight rows' runs lie in different banks.
  template <By Way>
  static __device__ __forceinline__ int place(int row, int col) {
    return row * Slice<float>::kLength<Way> + (col ^ 8 * (Way == By::lines ? row / 2 % 4 : row % 8));
  }

  template <By Way>
  __device__ __forceinline__ void store(const Quad<float> (&quads)[Slice<float>::kQuads]) {
#pragma unroll
    for (int k = 0; k < Slice<float>::kQuads; ++k) {
      const auto [row, col] = Slice<float>::place<Way>(k);
      const Halves first(quads[k].at[0], quads[k].at[1]);
      const Halves second(quads[k].at[2], quads[k].at[3]);
      *reinterpret_cast<uint2*>(high + place<Way>(row, col)) = {first.high, second.high};
      *reinterpret_cast<uint2*>(low + place<Way>(row, col)) = {first.low, second.low};
    }
  }

  /// Four squares of eight lines and terms. Each lane names the corner of square lane / 8.
  template <By Way>
  __device__ __forceinline__ Fragment<float, 4> squares(int line, int term) const {
    const int row = threadIdx.x % 8;
    const int at = Way == By::lines ? place<Way>(line + row, term) : place<Way>(term + row, line);
    Fragment<float, 4> fragment;
    hr::cuda::load_squares<Way == By::terms>(fragment.high, high + at);
    hr::cuda::load_squares<Way == By::terms>(fragment.low, low + at);
    return fragment;
  }
};

struct HalfSlices {
  HalfSlice a, b;
};

/// For the entries of orthonormal vectors and of reflectors.
template <class T>
using UnitSlices = std::conditional_t<std::is_same_v<T, float>, HalfSlices, Slices<T>>;

/// A whole tile in shared memory, to serve as an operand.
template <class T>
struct alignas(16) Held {
  T at[kTile][kTile + 4];

  __device__ __forceinline__ Quad<T> operator()(int row, int col) const { return Quad<T>::of(&at[row][col]); }
};

template <class T>
class Tile {
 public:
  using R = RealOf<T>;

  /// Adds the sums over `terms` of a(row, term) b(col, term). Operands give the quad that starts at a row and a column
  /// of their own. They are first read before any barrier, and are no longer read on return. `make_a` turns what was
  /// read into the quad itself, a slice later.
  template <By WayA, By WayB, class Buffers, class LoadA, class LoadB, class MakeA = std::identity>
  __device__ __forceinline__ void add(Buffers& slices, int terms, const LoadA& load_a, const LoadB& load_b,
                                      const MakeA& make_a = {}) {
    using S = Slice<T>;
    Quad<T> a[S::kQuads];
    Quad<T> b[S::kQuads];
    S::template fetch<WayB>(b, 0, load_b);
    S::template fetch<WayA>(a, 0, load_a);
#pragma unroll 1
    for (int next = S::kTerms;; next += S::kTerms) {
#pragma unroll
      for (Quad<T>& quad : a) quad = make_a(quad);
      __syncthreads();
      slices.a.template store<WayA>(a);
      slices.b.template store<WayB>(b);
      __syncthreads();
      if (next < terms) {
        S::template fetch<WayB>(b, next, load_b);
        S::template fetch<WayA>(a, next, load_a);
      }
      add_slice<WayA, WayB>(slices);
      if (next >= terms) break;
    }
  }

  /// `task(row, col, sums)` for this thread's sums, which come in neighbouring pairs and may be changed.
  template <class Task>
  __device__ __forceinline__ void each(const Task& task) {
#pragma unroll
    for (int k = 0; k < 16; ++k) {
      const int i = k / 8;
      const int half = k / 4 % 2;
      const int j = k % 4;
      Duo<T> duo;
#pragma unroll
      for (int side = 0; side < 2; ++side) {
        if constexpr (kIsComplex<T>) {
          duo.at[side] = T(sums_[0][i][j][2 * half + side], sums_[1][i][j][2 * half + side]);
        } else {
          duo.at[side] = sums_[0][i][j][2 * half + side];
        }
      }
      task(top() + 16 * i + 8 * half + group(), left() + 8 * j + 2 * member(), duo);
#pragma unroll
      for (int side = 0; side < 2; ++side) {
        sums_[0][i][j][2 * half + side] = real(duo.at[side]);
        if constexpr (kIsComplex<T>) sums_[1][i][j][2 * half + side] = duo.at[side].im;
      }
    }
  }

  /// Between barriers.
  __device__ __forceinline__ void hold(Held<T>& held) {
    __syncthreads();
    each([&](int row, int col, const Duo<T>& duo) { Duo<T>::of(&held.at[row][col]) = duo; });
    __syncthreads();
  }

  /// `cols` is even.
  __device__ __forceinline__ void store(T* out, int stride, int rows, int cols) {
    each([&](int row, int col, const Duo<T>& duo) {
      if (row < rows && col < cols) Duo<T>::of(out + row * stride + col) = duo;
    });
  }

 private:
  static constexpr int kParts = kIsComplex<T> ? 2 : 1;

  // A warp has a square of 32.
  static __device__ __forceinline__ int top() { return threadIdx.x / kWarp / 2 * 32; }
  static __device__ __forceinline__ int left() { return threadIdx.x / kWarp % 2 * 32; }
  static __device__ __forceinline__ int group() { return threadIdx.x % kWarp / 4; }
  static __device__ __forceinline__ int member() { return threadIdx.x % 4; }

  template <By WayA, By WayB>
  __device__ __forceinline__ void add_slice(const Slices<T>& slices) {
#pragma unroll
    for (int term = 0; term < Slice<T>::kTerms; term += 8) add_eight<WayA, WayB>(slices, term);
  }

  template <By WayA, By WayB>
  __device__ __forceinline__ void add_slice(const HalfSlices& slices) {
    const int square = threadIdx.x % kWarp / 8;
    Fragment<float, 4> a[2][2];
#pragma unroll
    for (int k = 0; k < 4; ++k) {
      a[k / 2][k % 2] = slices.a.squares<WayA>(top() + k / 2 * 16 + square % 2 * 8, k % 2 * 16 + square / 2 * 8);
    }
#pragma unroll
    for (int j = 0; j < 4; ++j) {
      const Fragment<float, 4> b[] = {slices.b.squares<WayB>(left() + 8 * j, square * 8)};
#pragma unroll
      for (int i = 0; i < 2; ++i) add_halves(sums_[0][i][j], 1, a[i], b);
    }
  }

  template <By WayA, By WayB>
  __device__ __forceinline__ void add_eight(const Slices<T>& slices, int term) {
    Fragment<R, 4> a[kParts][2];
#pragma unroll
    for (int k = 0; k < 8; ++k) {
      const T element =
          slices.a.template at<WayA>(top() + k / 4 * 16 + k % 2 * 8 + group(), term + k / 2 % 2 * 4 + member());
      a[0][k / 4].set(k % 4, real(element));
      if constexpr (kIsComplex<T>) a[1][k / 4].set(k % 4, element.im);
    }
#pragma unroll
    for (int j = 0; j < 4; ++j) {
      Fragment<R, 2> b[2 * kParts - 1];  // The real part, the imaginary one, and its negative.
#pragma unroll
      for (int k = 0; k < 2; ++k) {
        const T element = slices.b.template at<WayB>(left() + 8 * j + group(), term + 4 * k + member());
        b[0].set(k, real(element));
        if constexpr (kIsComplex<T>) b[1].set(k, element.im), b[2].set(k, -element.im);
      }
#pragma unroll
      for (int i = 0; i < 2; ++i) {
        add_product(sums_[0][i][j], a[0][i], b[0]);
        if constexpr (kIsComplex<T>) {
          add_product(sums_[0][i][j], a[1][i], b[2]);
          add_product(sums_[1][i][j], a[0][i], b[1]);
          add_product(sums_[1][i][j], a[1][i], b[0]);
        }
      }
    }
  }

  R sums_[kParts][2][4][4] = {};
};

}  // namespace hr::linalg::spectral::cuda
