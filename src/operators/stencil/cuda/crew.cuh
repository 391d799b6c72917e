// A block of threads as the crew of a stencil's solver. No matrix has more rows than there are threads.
#pragma once

#include "operators/stencil/solver.h"
#include "runtime/cuda/launch.cuh"
#include "runtime/cuda/mma.cuh"

#define HR_MATH __device__ __forceinline__

namespace hr::operators::stencil::cuda {

using hr::cuda::kAllLanes;
using hr::cuda::kWarp;

constexpr int kMostThreads = 512;

class Crew {
 public:
  static constexpr bool kPivotsByRows = true;

  HR_MATH void meet() const { __syncthreads(); }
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
    const unsigned long long own = largest_in_warp(subtract_corner(block));
    if (lane_ == 0) keys[warp_] = own;
    __syncthreads();
    const unsigned long long best = largest_in_warp(lane_ < warps_ ? keys[lane_] : 0);
    return {best > Claim::of(nil, 0, 0).key ? best : 0};
  }

  /// a = L inverse(D) U by panels, unless a pivot is at most `least`. With `order`, it swaps rows there and in `a`.
  HR_MATH bool decompose(const Block& a, double least, int* order) const {
    __shared__ int swaps[kPanel];
    for (int first = 0; first < a.cols; first += kPanel) {
      const int width = min(kPanel, a.cols - first);
      const int end = first + width;
      if (!decompose_panel(a.part(first, first, a.rows - first, width), least, order != nullptr, swaps)) return false;
      each(order != nullptr ? a.cols + 1 : 0, [&](int j) {
        for (int k = first; k < end && (j < first || j >= end); ++k) {
          const int other = first + swaps[k - first];
          j < a.cols ? swap(a(k, j), a(other, j)) : swap(order[k], order[other]);
        }
      });
      if (end == a.cols) break;
      const Block right = a.part(first, end, width, a.cols - end);
      const Block rest = a.part(end, end, a.rows - end, a.cols - end);
      substitute_by_threads(a.part(first, first, width, width).transposed(), right.transposed());
      multiply(-1, a.part(end, first, rest.rows, width), right, rest, rest);
      each(right.rows, right.cols, [&](int i, int j) { right(i, j) *= a(first + i, first + i); });
    }
    return true;
  }

  /// It overwrites the upper triangle.
  HR_MATH bool factor(const Block& a) const {
    each(a.rows, a.rows, [&](int i, int j) {
      if (j < i) a(j, i) = a(i, j);
    });
    if (!decompose(a, 0, nullptr)) return false;
    each(a.rows, [&](int k) { a(k, k) = sqrt(a(k, k)); });
    each(a.rows, a.rows, [&](int i, int j) {
      if (j < i) a(i, j) /= a(j, j);
    });
    return true;
  }

  /// A warp takes 16 x 16 entries at a time to the tensor cores.
  HR_MATH void multiply(double alpha, Block a, Block b, Block c, Block out) const {
    const int g = lane_ / 4;
    const int t = lane_ % 4;
    const int wide = (out.cols + 15) / 16;
    for (int task = warp_; task < (out.rows + 15) / 16 * wide; task += warps_) {
      const int top = task / wide * 16 + g;
      const int left = task % wide * 16;
      double sums[2][4] = {};
      for (int first = 0; first < a.cols; first += 16) {
        double2 rows[4];
        double cols[2][4];
        for (int step = 0; step < 4; ++step) {
          const int k = first + 4 * step + t;
          const auto term = [&](const Block& m, int i) { return k < m.cols && i < m.rows ? m(i, k) : 0; };
          rows[step] = {term(a, top), term(a, top + 8)};
          for (int half = 0; half < 2; ++half) cols[half][step] = term(b.transposed(), left + 8 * half + g);
        }
        for (int half = 0; half < 2; ++half) hr::cuda::multiply_add(sums[half], rows, cols[half]);
      }
      const auto over_sums = [&](const auto& visit) {
        for (int k = 0; k < 8; ++k) {
          const int i = top + k / 2 % 2 * 8;
          const int j = left + k / 4 * 8 + 2 * t + k % 2;
          if (i < out.rows && j < out.cols) visit(i, j, sums[k / 4][k % 4]);
        }
      };
      over_sums([&](int i, int j, double& sum) { sum = fma(alpha, sum, c.data == nullptr ? 0 : c(i, j)); });
      over_sums([&](int i, int j, double sum) { out(i, j) = sum; });
    }
    __syncthreads();
  }

  HR_MATH void divide(const Block& triangle, bool is_lower, const Block& out) const {
    // A lower triangle is an upper one from its other end.
    const int last = triangle.rows - 1;
    const Block upper =
        is_lower ? Block{&triangle(last, last), last + 1, last + 1, -triangle.down, -triangle.across} : triangle;
    const Block rows = is_lower ? Block{&out(0, last), out.rows, out.cols, out.down, -1} : out;
    if (out.rows <= warps_) return substitute_by_warps(upper, rows);
    for (int first = 0; first < upper.rows; first += kPanel) {
      const Block panel = rows.part(0, first, rows.rows, min(kPanel, upper.rows - first));
      if (first > 0)
        multiply(-1, rows.part(0, 0, rows.rows, first), upper.part(0, first, first, panel.cols), panel, panel);
      substitute_by_threads(upper.part(first, first, panel.cols, panel.cols), panel);
    }
  }

 private:
  static constexpr int kPanel = 16;

  /// A thread keeps a row in its registers. Each warp offers its best row before the one barrier of a step.
  HR_MATH bool decompose_panel(Block panel, double least, bool pivots, int* swaps) const {
    constexpr int kPlace = kMostThreads - 1;
    __shared__ double offers[2][kMostThreads / kWarp][kPanel];
    __shared__ int keys[2][kMostThreads / kWarp];
    int place = threadIdx.x;
    const bool exists = place < panel.rows;
    double row[kPanel];
    for (int j = 0; j < kPanel; ++j) row[j] = exists && j < panel.cols ? panel(place, j) : 0;
#pragma unroll
    for (int k = 0; k < kPanel; ++k) {
      if (k == panel.cols) break;
      const bool may_lead = exists && (pivots ? place >= k : place == k);
      const int key = may_lead ? (__double2hiint(fabs(row[k])) & ~kPlace) | place : -1;
      const int own_best = __reduce_max_sync(kAllLanes, key);
      if (lane_ == 0) keys[k % 2][warp_] = own_best;
      for (int j = k; j < kPanel && may_lead && key == own_best; ++j) offers[k % 2][warp_][j] = row[j];
      __syncthreads();
      const int other = lane_ < warps_ ? keys[k % 2][lane_] : -1;
      const int best = __reduce_max_sync(kAllLanes, other);
      const double* const leader = offers[k % 2][__ffs(__ballot_sync(kAllLanes, other == best)) - 1];
      if (!((pivots ? fabs(leader[k]) : leader[k]) > least)) return false;
      if (threadIdx.x == 0) swaps[k] = best & kPlace;
      place = place == (best & kPlace) ? k : place == k ? best & kPlace : place;
      if (!exists || place <= k) continue;
      const double share = -row[k] / leader[k];
      for (int j = k + 1; j < kPanel; ++j) row[j] = fma(share, leader[j], row[j]);
    }
    for (int j = 0; j < kPanel; ++j) {
      if (exists && j < panel.cols) panel(place, j) = row[j];
    }
    __syncthreads();
    return true;
  }

  static HR_MATH unsigned long long largest_in_warp(unsigned long long key) {
    const unsigned high = __reduce_max_sync(kAllLanes, static_cast<unsigned>(key >> 32));
    const unsigned low = __reduce_max_sync(kAllLanes, key >> 32 == high ? static_cast<unsigned>(key) : 0);
    return static_cast<unsigned long long>(high) << 32 | low;
  }

  /// Takes the corner's row and column out of the rest of a block, and returns this thread's best claim there.
  HR_MATH unsigned long long subtract_corner(const Block& block) const {
    const double inverse = 1 / block(0, 0);
    unsigned long long best = 0;
    for (int first = 1; first < block.cols; first += 3 * kWarp) {
      const int rest = block.cols - first;
      best = max(best, rest <= kWarp       ? subtract_band<1>(block, first, inverse)
                       : rest <= 2 * kWarp ? subtract_band<2>(block, first, inverse)
                                           : subtract_band<3>(block, first, inverse));
    }
    return best;
  }

  /// A lane has `Each` columns. A warp has every so many rows, two at a time so that their waits overlap.
  template <int Each>
  HR_MATH unsigned long long subtract_band(const Block& block, int first, double inverse) const {
    const int left = first + lane_;
    const bool has_last = left + (Each - 1) * kWarp < block.cols;
    const auto exists = [&](int k) { return k + 1 < Each || has_last; };
    double factors[Each];
    for (int k = 0; k < Each; ++k) factors[k] = exists(k) ? block(0, left + k * kWarp) : 0;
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
          if (own > size) size = own, place = (top + r * warps_) * Each + k;
        }
      }
    };
    int top = 1 + warp_;
    for (; top + warps_ < block.rows; top += 2 * warps_) subtract.template operator()<2>(top);
    if (top < block.rows) subtract.template operator()<1>(top);
    return size > 0 ? Claim::of(__hiloint2double(size, 0), place / Each - 1, left + place % Each * kWarp - 1).key : 0;
  }

  /// For a triangle within a panel. A thread keeps a row in its registers.
  HR_MATH void substitute_by_threads(Block upper, Block out) const {
    __shared__ double scaled[kPanel][kPanel];  // Each column over its diagonal, whose own place has the reciprocal.
    each(kPanel, kPanel,
         [&](int k, int j) { scaled[k][j] = k <= j && j < upper.rows ? (k < j ? upper(k, j) : 1) / upper(j, j) : 0; });
    each(out.rows, [&](int i) {
      double x[kPanel];
      for (int j = 0; j < kPanel; ++j) x[j] = j < out.cols ? out(i, j) * scaled[j][j] : 0;
#pragma unroll
      for (int k = 0; k < kPanel; ++k) {
        for (int j = k + 1; j < kPanel; ++j) x[j] = fma(-x[k], scaled[k][j], x[j]);
        if (k < out.cols) out(i, k) = x[k];
      }
    });
  }

  /// A warp takes a row through the triangle, with a column in each lane.
  HR_MATH void substitute_by_warps(const Block& upper, const Block& out) const {
    const int order = upper.rows;
    for (int first = 0; first < order && warp_ < out.rows; first += kWarp) {
      const int own = min(first + lane_, order - 1);
      const double inverse = 1 / upper(own, own);
      double x = out(warp_, own);
#pragma unroll 8
      for (int k = 0; k < first; ++k) x = fma(-out(warp_, k), upper(k, own), x);
      x *= inverse;
#pragma unroll 8
      for (int k = first; k < min(first + kWarp, order) - 1; ++k) {
        x = fma(__shfl_sync(kAllLanes, x, k - first), k < own ? -upper(k, own) * inverse : 0, x);
      }
      __syncwarp();
      if (first + lane_ < order) out(warp_, own) = x;
      __syncwarp();
    }
    __syncthreads();
  }

  int lane_ = threadIdx.x % kWarp;
  int warp_ = threadIdx.x / kWarp;
  int warps_ = blockDim.x / kWarp;
};

}  // namespace hr::operators::stencil::cuda
