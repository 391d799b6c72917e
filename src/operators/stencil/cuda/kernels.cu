// A block for each stencil, in shared memory as far as that goes. It is bound by chains of dependent steps: about 600
// for a 3D stencil of degree 4, whose 2.4 million multiply-adds would take a tenth of the time.
#include "operators/stencil/cuda/kernels.h"
#include "operators/stencil/solver.h"
#include "runtime/cuda/launch.cuh"

#define HR_MATH __device__ __forceinline__

namespace hr::operators::stencil::cuda {
namespace {

using hr::cuda::kAllLanes;
using hr::cuda::kWarp;

constexpr int kMostThreads = 512;

struct Crew {
  int lane = threadIdx.x % kWarp;
  int warp = threadIdx.x / kWarp;
  int warps = blockDim.x / kWarp;

  template <class Task>
  HR_MATH void each(int count, const Task& task) const {
    for (int i = threadIdx.x; i < count; i += blockDim.x) task(i);
    __syncthreads();
  }
  template <class Task>
  HR_MATH void each(int rows, int cols, const Task& task) const {
    each(rows * cols, [&](int at) { task(at / cols, at % cols); });
  }

  /// `task(i, j, entry)` for out(i, j) + left(i) right(j), which it stores. A warp has every so many rows, and reads a
  /// few before it writes any, so that their waits overlap.
  template <class Left, class Right, class Task>
  HR_MATH void add_outer(const Block& out, const Left& left, const Right& right, const Task& task) const {
    constexpr int kAtOnce = 4;
    for (int top = warp; top < out.rows; top += kAtOnce * warps) {
      double shares[kAtOnce];
#pragma unroll
      for (int k = 0; k < kAtOnce; ++k) shares[k] = top + k * warps < out.rows ? left(top + k * warps) : 0;
      for (int j = lane; j < out.cols; j += kWarp) {
        double entries[kAtOnce];
        const double factor = right(j);
#pragma unroll
        for (int k = 0; k < kAtOnce; ++k) entries[k] = top + k * warps < out.rows ? out(top + k * warps, j) : 0;
#pragma unroll
        for (int k = 0; k < kAtOnce; ++k) {
          if (const int i = top + k * warps; i < out.rows) task(i, j, out(i, j) = fma(shares[k], factor, entries[k]));
        }
      }
    }
  }

  HR_MATH Claim eliminate(const Block& block, double nil) const {
    __shared__ unsigned long long keys[kMostThreads / kWarp];
    const double inverse = 1 / block(0, 0);
    unsigned long long best = 0;
    add_outer(
        block.part(1, 1, block.rows - 1, block.cols - 1), [&](int i) { return -block(i + 1, 0) * inverse; },
        [&](int j) { return block(0, j + 1); },
        [&](int i, int j, double entry) { best = max(best, Claim::of(entry, i, j).key); });
    keys[warp] = largest_in_warp(best);
    __syncthreads();
    best = largest_in_warp(lane < warps ? keys[lane] : 0);
    return {best > Claim::of(nil, 0, 0).key ? best : 0};
  }

  /// A thread has 4 x 4 entries, spread out so that neighbors read neighbors.
  HR_MATH void multiply(double alpha, const Block& a, const Block& b, double beta, const Block& out) const {
    constexpr int kSide = 4;
    if (out.rows * out.cols <= 2 * static_cast<int>(blockDim.x)) {
      return each(out.rows, out.cols, [&](int i, int j) {
        double sum = 0;
#pragma unroll 8
        for (int k = 0; k < a.cols; ++k) sum = fma(a(i, k), b(k, j), sum);
        out(i, j) = fma(alpha, sum, beta == 0 ? 0 : beta * out(i, j));
      });
    }
    const int high = (out.rows + kSide - 1) / kSide;
    const int wide = (out.cols + kSide - 1) / kSide;
    each(high, wide, [&](int top, int left) {
      const double* rows[kSide];
      const double* cols[kSide];
      for (int i = 0; i < kSide; ++i) {
        rows[i] = &a(min(top + i * high, out.rows - 1), 0);
        cols[i] = &b(0, min(left + i * wide, out.cols - 1));
      }
      double sums[kSide][kSide] = {};
#pragma unroll 2
      for (int k = 0; k < a.cols; ++k) {
        for (int i = 0; i < kSide; ++i) {
          for (int j = 0; j < kSide; ++j) sums[i][j] = fma(rows[i][k * a.across], cols[j][k * b.down], sums[i][j]);
        }
      }
      for (int i = 0; i < kSide; ++i) {
        for (int j = 0; j < kSide; ++j) {
          if (top + i * high >= out.rows || left + j * wide >= out.cols) continue;
          double& entry = out(top + i * high, left + j * wide);
          entry = fma(alpha, sums[i][j], beta == 0 ? 0 : beta * entry);
        }
      }
    });
  }

  /// out = out inverse(triangle). Rows are independent, so only a warp's lanes wait for each other.
  HR_MATH void divide(const Block& triangle, bool is_lower, const Block& out) const {
    const int order = triangle.rows;
    for (int done = 0; done < order && warp < out.rows; done += kWarp) {
      const auto column_at = [&](int step) { return is_lower ? order - 1 - step : step; };
      const int own = column_at(min(done + lane, order - 1));
      const double inverses = 1 / triangle(own, own);
      for (int step = done; step < min(done + kWarp, order); ++step) {
        const int k = column_at(step);
        const int first = is_lower ? 0 : k + 1;
        const double inverse = __shfl_sync(kAllLanes, inverses, step - done);
        add_outer(
            out.part(0, first, out.rows, order - 1 - step), [&](int i) { return -out(i, k) * inverse; },
            [&](int j) { return triangle(k, first + j); }, [](int /*i*/, int /*j*/, double /*entry*/) {});
        __syncwarp();
      }
      for (int i = warp; i < out.rows && done + lane < order; i += warps) out(i, own) *= inverses;
    }
    __syncthreads();
  }

  /// Cholesky of the lower triangle. It overwrites the upper.
  HR_MATH bool factor(const Block& a) const {
    for (int k = 0; k < a.rows; ++k) {
      if (!(a(k, k) > 0)) return false;
      const double inverse = 1 / a(k, k);
      const Block column = a.part(k + 1, k, a.rows - k - 1, 1);
      add_outer(
          a.part(k + 1, k + 1, column.rows, column.rows), [&](int i) { return -column(i, 0) * inverse; },
          [&](int j) { return column(j, 0); }, [](int /*i*/, int /*j*/, double /*entry*/) {});
      __syncthreads();
    }
    each(a.rows, [&](int k) { a(k, k) = sqrt(a(k, k)); });
    each(a.rows, a.rows, [&](int i, int j) {
      if (j < i) a(i, j) /= a(j, j);
    });
    return true;
  }

 private:
  static HR_MATH unsigned long long largest_in_warp(unsigned long long key) {
    const unsigned high = __reduce_max_sync(kAllLanes, static_cast<unsigned>(key >> 32));
    return static_cast<unsigned long long>(high) << 32 |
           __reduce_max_sync(kAllLanes, key >> 32 == high ? static_cast<unsigned>(key) : 0);
  }
};

template <int Dims>
__global__ void __launch_bounds__(kMostThreads) weigh_groups(const __grid_constant__ Weighing job, Index first,
                                                             Index end, int shared, double* overflow, Index room) {
  const Crew crew;
  const Memory memory{hr::cuda::shared_memory<double>(), shared, overflow + blockIdx.x * room};
  for (Index k = first + blockIdx.x; k < end; k += gridDim.x) {
    const int rank = Solver<Crew, Dims>(crew, job, job.groups[k], memory).run();
    if (threadIdx.x == 0) job.ranks[k] = rank;
    __syncthreads();
  }
}

template <class T>
HR_MATH T load(const double* from) {
  return __ldg(from);
}

#include "operators/stencil/apply_math-inl.h"

template <int Dims, int Outputs>
void apply_as(hr::cuda::Queue queue, const Application& job) {
  hr::cuda::for_each(queue, job.points, job.fields, [job] __device__(Index point, Index field) {
    double sums[Outputs];
    interpolate<Dims>(job, point, field, sums);
    for (int i = 0; i < Outputs; ++i) job.result(point, field)[i] = sums[i];
  });
}

}  // namespace

Crews::Crews(const Weighing& job) : threads(job.values() > 96 ? kMostThreads : job.values() > 48 ? 256 : 2 * kWarp) {
  constexpr int kReserved = 2048;  // For the kernel's own shared memory, and the system's.
  const int most = hr::cuda::most_shared_bytes() - kReserved;
  shared_bytes = static_cast<int>(std::min<Index>(8 * job.room(), most));
  each = std::clamp(most / shared_bytes, 1, kMostThreads / threads);
  overflows = shared_bytes < 8 * job.room();
}

void weigh(hr::cuda::Queue queue, const Weighing& job, const Crews& crews, Index first, Index end, int blocks,
           double* overflow) {
  hr::cuda::launch(queue, job.domain.dims == 2 ? weigh_groups<2> : weigh_groups<3>,
                   {static_cast<unsigned>(blocks), static_cast<unsigned>(crews.threads), crews.shared_bytes}, job,
                   first, end, crews.shared_bytes / 8, overflow, job.room());
}

void apply(hr::cuda::Queue queue, const Packing& packing, Index values, const Application& job) {
  hr::cuda::for_each(queue, values, job.fields, packing);
  const bool is_value = job.outputs == job.dims;
  (job.dims == 2 ? (is_value ? apply_as<2, 2> : apply_as<2, 4>) : (is_value ? apply_as<3, 3> : apply_as<3, 9>))(queue,
                                                                                                                job);
}

}  // namespace hr::operators::stencil::cuda
