// A block of threads as the crew of a stencil's solver. Matrices that it changes have contiguous rows.
#pragma once

#include "operators/stencil/solver.h"
#include "runtime/cuda/launch.cuh"

#define HR_MATH __device__ __forceinline__

namespace hr::operators::stencil::cuda {

using hr::cuda::kAllLanes;
using hr::cuda::kWarp;

constexpr int kMostThreads = 512;

class Crew {
 public:
  template <class Task>
  HR_MATH void each(int count, const Task& task) const {
    for (int i = threadIdx.x; i < count; i += blockDim.x) task(i);
    __syncthreads();
  }
  template <class Task>
  HR_MATH void each(int rows, int cols, const Task& task) const {
    each(rows * cols, [&](int at) { task(at / cols, at % cols); });
  }

  HR_MATH Claim eliminate(const Block& block, double nil) const {
    __shared__ unsigned long long keys[kMostThreads / kWarp];
    const unsigned long long own = largest_in_warp(subtract_corner<false>(block));
    if (lane_ == 0) keys[warp_] = own;
    __syncthreads();
    const unsigned long long best = largest_in_warp(lane_ < warps_ ? keys[lane_] : 0);
    return {best > Claim::of(nil, 0, 0).key ? best : 0};
  }

  /// It overwrites the upper triangle.
  HR_MATH bool factor(const Block& a) const {
    for (int k = 0; k < a.rows; ++k) {
      if (!(a(k, k) > 0)) return false;
      subtract_corner<true>(a.part(k, k, a.rows - k, a.rows - k));
      __syncthreads();
    }
    each(a.rows, a.rows, [&](int i, int j) {
      if (j < i) a(i, j) *= rsqrt(a(j, j));
    });
    each(a.rows, [&](int k) { a(k, k) = sqrt(a(k, k)); });
    return true;
  }

  /// A thread has 4 x 5 entries, spread out so that neighbors read neighbors.
  HR_MATH void multiply(double alpha, const Block& a, const Block& b, const Block& c, const Block& out) const {
    constexpr int kHigh = 4;
    constexpr int kWide = 5;
    if (out.rows * out.cols <= 2 * static_cast<int>(blockDim.x)) {
      return each(out.rows, out.cols, [&](int i, int j) {
        double sum = 0;
#pragma unroll 16
        for (int k = 0; k < a.cols; ++k) sum = fma(a(i, k), b(k, j), sum);
        out(i, j) = fma(alpha, sum, c.data == nullptr ? 0 : c(i, j));
      });
    }
    const int high = (out.rows + kHigh - 1) / kHigh;
    const int wide = (out.cols + kWide - 1) / kWide;
    each(high, wide, [&](int top, int left) {
      int rows[kHigh];
      int cols[kWide];
      for (int i = 0; i < kHigh; ++i) rows[i] = min(top + i * high, out.rows - 1);
      for (int j = 0; j < kWide; ++j) cols[j] = min(left + j * wide, out.cols - 1);
      double sums[kHigh][kWide] = {};
#pragma unroll 2
      for (int k = 0; k < a.cols; ++k) {
        for (int i = 0; i < kHigh; ++i) {
          for (int j = 0; j < kWide; ++j) sums[i][j] = fma(a(rows[i], k), b(k, cols[j]), sums[i][j]);
        }
      }
      for (int i = 0; i < kHigh; ++i) {
        for (int j = 0; j < kWide; ++j)
          sums[i][j] = fma(alpha, sums[i][j], c.data == nullptr ? 0 : c(rows[i], cols[j]));
      }
      for (int i = 0; i < kHigh; ++i) {
        for (int j = 0; j < kWide; ++j) {
          if (top + i * high < out.rows && left + j * wide < out.cols) out(rows[i], cols[j]) = sums[i][j];
        }
      }
    });
  }

  HR_MATH void divide(const Block& triangle, bool is_lower, const Block& out) const {
    // A lower triangle is an upper one from its other end.
    const int last = triangle.rows - 1;
    const Block upper =
        is_lower ? Block{&triangle(last, last), last + 1, last + 1, -triangle.down, -triangle.across} : triangle;
    const Block rows = is_lower ? Block{&out(0, last), out.rows, out.cols, out.down, -1} : out;
    out.rows <= warps_ ? substitute<1>(upper, rows) : substitute<6>(upper, rows);
    __syncthreads();
  }

 private:
  static HR_MATH unsigned long long largest_in_warp(unsigned long long key) {
    const unsigned high = __reduce_max_sync(kAllLanes, static_cast<unsigned>(key >> 32));
    const unsigned low = __reduce_max_sync(kAllLanes, key >> 32 == high ? static_cast<unsigned>(key) : 0);
    return static_cast<unsigned long long>(high) << 32 | low;
  }

  /// Takes the corner's row and column out of the rest of a block, and returns this thread's best claim there. Of a
  /// symmetric block it reads the lower triangle alone.
  template <bool Symmetric>
  HR_MATH unsigned long long subtract_corner(const Block& block) const {
    const double inverse = 1 / block(0, 0);
    unsigned long long best = 0;
    for (int first = 1; first < block.cols; first += 3 * kWarp) {
      const int rest = block.cols - first;
      best = max(best, rest <= kWarp       ? subtract_band<Symmetric, 1>(block, first, inverse)
                       : rest <= 2 * kWarp ? subtract_band<Symmetric, 2>(block, first, inverse)
                                           : subtract_band<Symmetric, 3>(block, first, inverse));
    }
    return best;
  }

  /// A lane has `Each` columns. A warp has every so many rows, two at a time so that their waits overlap.
  template <bool Symmetric, int Each>
  HR_MATH unsigned long long subtract_band(const Block& block, int first, double inverse) const {
    const int left = first + lane_;
    const bool has_last = left + (Each - 1) * kWarp < block.cols;
    const auto exists = [&](int k) { return k + 1 < Each || has_last; };
    double factors[Each];
    for (int k = 0; k < Each; ++k)
      factors[k] = !exists(k) ? 0 : Symmetric ? block(left + k * kWarp, 0) : block(0, left + k * kWarp);
    int size = -1;
    int place = 0;
    const auto subtract = [&]<int Rows>(int top) {
      double shares[Rows];
      double entries[Rows][Each];
      for (int r = 0; r < Rows; ++r) {
        const double* const row = &block(top + r * warps_, 0);
        shares[r] = -row[0] * inverse;
        for (int k = 0; k < Each; ++k) entries[r][k] = exists(k) ? row[left + k * kWarp] : 0;
      }
      for (int r = 0; r < Rows; ++r) {
        for (int k = 0; k < Each; ++k) {
          const double entry = fma(shares[r], factors[k], entries[r][k]);
          if (exists(k)) (&block(top + r * warps_, 0))[left + k * kWarp] = entry;
          const int own = __double2hiint(entry) & 0x7fffffff;
          if (!Symmetric && own > size) size = own, place = (top + r * warps_) * Each + k;
        }
      }
    };
    int top = 1 + warp_;
    for (; top + warps_ < block.rows; top += 2 * warps_) subtract.template operator()<2>(top);
    if (top < block.rows) subtract.template operator()<1>(top);
    return size > 0 ? Claim::of(__hiloint2double(size, 0), place / Each - 1, left + place % Each * kWarp - 1).key : 0;
  }

  /// A warp takes `Rows` rows at a time through the triangle, with a column in each lane's registers.
  template <int Rows>
  HR_MATH void substitute(const Block& upper, const Block& out) const {
    const int order = upper.rows;
    for (int top = warp_ * Rows; top < out.rows; top += warps_ * Rows) {
      const auto entry = [&](int r, int j) -> double& { return out(min(top + r, out.rows - 1), j); };
      for (int first = 0; first < order; first += kWarp) {
        const int own = min(first + lane_, order - 1);
        const double inverse = 1 / upper(own, own);
        double x[Rows];
        for (int r = 0; r < Rows; ++r) x[r] = entry(r, own);
#pragma unroll 4
        for (int k = 0; k < first; ++k) {
          const double factor = -upper(k, own);
          for (int r = 0; r < Rows; ++r) x[r] = fma(entry(r, k), factor, x[r]);
        }
        for (int r = 0; r < Rows; ++r) x[r] *= inverse;
#pragma unroll 4
        for (int k = first; k < min(first + kWarp, order) - 1; ++k) {
          const double factor = k < own ? -upper(k, own) * inverse : 0;
          for (int r = 0; r < Rows; ++r) x[r] = fma(__shfl_sync(kAllLanes, x[r], k - first), factor, x[r]);
        }
        __syncwarp();
        for (int r = 0; r < Rows; ++r) {
          if (top + r < out.rows && first + lane_ < order) entry(r, own) = x[r];
        }
        __syncwarp();
      }
    }
  }

  int lane_ = threadIdx.x % kWarp;
  int warp_ = threadIdx.x / kWarp;
  int warps_ = blockDim.x / kWarp;
};

}  // namespace hr::operators::stencil::cuda
