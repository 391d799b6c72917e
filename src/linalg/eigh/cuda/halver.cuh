// Divide and conquer within a block, with a thread for each eigenpair. A block may hold several tridiagonal matrices.
#pragma once

#include "linalg/eigh/cuda/plan.cuh"

namespace hr::linalg::spectral::cuda {

constexpr int kMostSeats = 4 * kWarp;

/// How a block's threads and shared memory are dealt to its matrices.
struct Seating {
  int width;  ///< Threads for each matrix.
  int matrices;
  int room;  ///< Bytes for each matrix.

  /// Warps that move in step share the instruction cache. Neighbouring threads' numbers lie in neighbouring banks.
  Seating(int width, int bytes, int number_bytes) : width(width), matrices(kMostSeats / width) {
    constexpr int kAllBanks = 128;
    const int skew = width * number_bytes % kAllBanks;
    room = static_cast<int>(round_up(bytes - skew, kAllBanks)) + skew;
  }

  unsigned threads() const { return threads_for(matrices * width, kMostSeats); }
  hr::cuda::Geometry geometry(Index count) const {
    return {blocks(ceil_div(count, matrices)), threads(), matrices * room};
  }

  /// Spare threads count as further members of the last matrix.
  __device__ __forceinline__ int seat() const { return min(static_cast<int>(threadIdx.x) / width, matrices - 1); }
  __device__ __forceinline__ int member() const { return static_cast<int>(threadIdx.x) - seat() * width; }
  __device__ __forceinline__ Index item() const { return Index{blockIdx.x} * matrices + seat(); }
  __device__ __forceinline__ std::byte* memory() const { return shared_memory<std::byte>() + seat() * room; }
};

/// For orders up to N, which is four or six times a power of two.
template <class R, int N>
class Halver {
 public:
  static HR_PORTABLE int bytes(int width) {
    return width * static_cast<int>((12 + kStride) * sizeof(R) + Arrays<R>::kBytesEach);
  }

  /// `width` is a multiple of four, and at least n.
  __device__ __forceinline__ Halver(std::byte* memory, int width, int n, int own)
      : vectors_(reinterpret_cast<R*>(memory)), width_(width), n_(n), own_(own) {
    R* rest = vectors_ + width * kStride;
    spectrum = {rest,
                rest + width,
                rest + 2 * width,
                rest + 3 * width,
                reinterpret_cast<Source<R>*>(rest + 4 * width),
                reinterpret_cast<Target<R>*>(rest + 8 * width)};
    scratch = reinterpret_cast<std::byte*>(rest + 12 * width);
  }

  /// Its values and e are the matrix at first, and a barrier must follow their writing.
  Spectrum<R> spectrum;
  /// Free but during `run`.
  std::byte* scratch;

  /// Leaves this thread's vector in z, if `vectors`, with zeros past n. Returns its leaf's status.
  __device__ __forceinline__ R run(R (&z)[N], bool vectors) const {
    const R status = solve_leaf();
#pragma unroll 1
    for (int half = kLeaf;; half *= 2) {
      const int first = min(own_, width_ - 1) / (2 * half) * (2 * half);
      const int count = own_ < n_ ? min(2 * half, n_ - first) : 0;
      if (count > 0 && count <= half) {  // Without a partner, U is the identity.
        const auto rank = static_cast<R>(own_ - first);
        spectrum.sources[own_] = {kNoPole<R>, 0, 0, rank};
        spectrum.targets[own_] = {0, 1, 0, rank};
      }
      Planner<R, false>{spectrum.from(first), {scratch, width_, first}, half, count > half ? count : 0, own_ - first}
          .run();
      if (2 * half == N) break;
      if (vectors) multiply_in_place<kLeaf>(half, first, count);
    }
    multiply<N / 2>(z, 0, vectors && own_ < n_ ? n_ : 0);
    return status;
  }

 private:
  static constexpr int kLeaf = N % 3 == 0 ? 6 : 4;
  /// Between vectors, which are at most half as long as the matrix. An odd number of quads avoids bank conflicts.
  static constexpr int kStride = (N / 2 + 3) / 4 * 4 | 4;

  /// Every thread of a leaf runs its whole QL, and keeps one row of the vectors.
  struct OneRow : Alone {
    template <class Turn>
    __device__ __forceinline__ void turn(R* left, R* right, int /*n*/, const Turn& change) const {
      change(*left, *right);
    }
  };

  /// Each cut takes |e| from the diagonal on both sides. A short last leaf is filled up with zeros.
  __device__ __forceinline__ R solve_leaf() const {
    const int row = own_ % kLeaf;
    const int first = own_ - row;
    const int order = own_ < n_ ? min(kLeaf, n_ - first) : 0;
    R z[kLeaf];
    R d[kLeaf];
    R e[kLeaf];
#pragma unroll
    for (int j = 0; j < kLeaf; ++j) {
      const R coupling = j < order && first + j + 1 < n_ ? spectrum.e[first + j] : R(0);
      z[j] = j == row ? 1 : 0;
      d[j] = (j < order ? spectrum.values[first + j] : R(0)) - (j == kLeaf - 1 ? abs(coupling) : R(0));
      e[j] = j == kLeaf - 1 ? R(0) : coupling;
    }
    if (order > 0 && first > 0) d[0] -= abs(spectrum.e[first - 1]);
    const R status = Small<R, OneRow>{{}, kLeaf, {z, 1}, d, e}.iterate_ql(true);
#pragma unroll
    for (int i = 0; i < kStride; i += 4) {
      if (own_ < n_) Quad<R>::of(vectors_ + own_ * kStride + i) = {};
    }
    __syncthreads();
#pragma unroll
    for (int j = 0; j < kLeaf; ++j) {
      if (j >= order) continue;
      vectors_[(first + j) * kStride + row] = z[j];
      if (row == 0) spectrum.values[first + j] = d[j], spectrum.tops[first + j] = z[j];
      if (row == order - 1) spectrum.bottoms[first + j] = z[j];
    }
    __syncthreads();
    return status;
  }

  /// z = the old vectors times this thread's column of U.
  template <int Half>
  __device__ __forceinline__ void multiply(R (&z)[2 * Half], int first, int count) const {
    constexpr int kAtOnce = Half % 4 == 0 ? 4 : 2;
    constexpr int kUnrolled = Half <= 32 ? 2 : 1;
    const Target<R> target = count > 0 ? spectrum.targets[own_] : Target<R>{};
#pragma unroll
    for (R& element : z) element = 0;
#pragma unroll
    for (int offset = 0; offset < 2 * Half; offset += Half) {
#pragma unroll kUnrolled
      for (int i = first + offset; i < first + min(count, offset + Half); ++i) {
        const R u = entry(Source<R>(spectrum.sources[i]), target, static_cast<R>(own_ - first));
#pragma unroll
        for (int k = 0; k < Half; k += kAtOnce) {
          const auto old = Run<R, kAtOnce>::of(vectors_ + i * kStride + k);
#pragma unroll
          for (int l = 0; l < kAtOnce; ++l) z[offset + k + l] = fma(u, old.at[l], z[offset + k + l]);
        }
      }
    }
  }

  /// Registers need fixed indices, so each level has its own copy.
  template <int Half>
  __device__ __forceinline__ void multiply_in_place(int half, int first, int count) const {
    if constexpr (2 * Half < N) {
      if (half != Half) return multiply_in_place<2 * Half>(half, first, count);
      R z[2 * Half];
      multiply<Half>(z, first, count);
      __syncthreads();
#pragma unroll
      for (int k = 0; k < 2 * Half; k += 4) {
        if (count > 0) Quad<R>::of(vectors_ + own_ * kStride + k) = {z[k], z[k + 1], z[k + 2], z[k + 3]};
      }
    }
  }

  R* vectors_;
  int width_, n_, own_;
};

}  // namespace hr::linalg::spectral::cuda
