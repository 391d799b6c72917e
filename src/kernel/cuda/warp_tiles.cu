// Floor, in float64 on Hopper: d / 128 clocks a pair on the tensor cores, plus 11 / 64 for the exponential and the
// sum. Operands are packed in the order of the lanes and come straight from L1: no shared memory, and no barriers.
#include "kernel/cuda/math.cuh"
#include "kernel/cuda/sink.cuh"
#include "kernel/cuda/warp_tiles.h"
#include "runtime/cuda/launch.cuh"
#include "runtime/cuda/mma.cuh"

namespace hr::kernel::cuda::warp_tiles {
namespace {

using hr::cuda::for_each;
using hr::cuda::kWarp;
using hr::cuda::launch;

/// A lane's share of a tile, as the tensor cores deal it: held points row() + 8 i, streamed points col(j).
template <class T>
using Tile = T[4][8];
__device__ __forceinline__ int row() { return threadIdx.x % kWarp / 4; }
__device__ __forceinline__ int col(int j) { return j / 2 * 8 + threadIdx.x % 4 * 2 + j % 2; }

template <class T, class Task>
__device__ __forceinline__ void each(Tile<T>& tile, const Task& task) {
#pragma unroll
  for (int i = 0; i < 4; ++i) {
#pragma unroll
    for (int j = 0; j < 8; ++j) task(tile[i][j], i, j);
  }
}

__device__ __forceinline__ void load4(const float* from, float* out) {
  const float4 v = __ldg(reinterpret_cast<const float4*>(from));
  out[0] = v.x, out[1] = v.y, out[2] = v.z, out[3] = v.w;
}

__device__ __forceinline__ void load4(const double* from, double* out, int second_pair = 2) {
  const double2 a = __ldg(reinterpret_cast<const double2*>(from));
  const double2 b = __ldg(reinterpret_cast<const double2*>(from + second_pair));
  out[0] = a.x, out[1] = a.y, out[2] = b.x, out[3] = b.y;
}

/// A group is [feature][32], with point p at 4 (p % 8) + p / 8: a lane's 4 held or 8 streamed points are neighbours.
template <class T>
struct Differences {
  using Number = T;
  static constexpr bool kDistanceOnly = true;
  static __device__ int place(int point, int feature) { return feature * kGroup + point % 8 * 4 + point / 8; }

  /// `scaled(step, f)` is a difference in units of sigma, or as it is.
  template <class Scaled>
  static __device__ __forceinline__ void add_squares(int features, const T* held, const T* streamed, Tile<T>& tile,
                                                     const Scaled& scaled) {
#pragma unroll 2
    for (int f = 0; f < features; ++f) {
      T a[4];
      T b[2][4];
      load4(held + f * kGroup + 4 * row(), a);
      load4(streamed + f * kGroup + 8 * (threadIdx.x % 4), b[0]);
      load4(streamed + f * kGroup + 8 * (threadIdx.x % 4) + 4, b[1]);
      each(tile, [&](T& sum, int i, int j) {
        const T step = scaled(a[i] - b[j % 2][j / 2], f);
        sum = fma(step, step, sum);
      });
    }
  }

  static __device__ __forceinline__ void score(const Setting& setting, const T* held, const T* streamed,
                                               Tile<T>& tile) {
    const auto scale = [&](int f) { return static_cast<T>(__ldg(static_cast<const double*>(setting.scale.data) + f)); };
    each(tile, [](T& sum, int, int) { sum = 0; });
    T factor = -0.5;
    if (setting.features > 1 && setting.scale.col_stride == 0) {  // One scale, whose square `Frame` keeps in range.
      add_squares(setting.features, held, streamed, tile, [](T step, int) { return step; });
      factor *= scale(0) * scale(0);
    } else {
      add_squares(setting.features, held, streamed, tile, [&](T step, int f) { return step * scale(f); });
    }
    each(tile, [&](T& sum, int, int) { sum = fmax(sum * factor, T(kLowestScore)); });
  }
};

/// A group is [step of 4 features][half][lane][2], as the tensor cores take it, and then the 32 norms.
struct Dots {
  using Number = double;
  static constexpr bool kDistanceOnly = false;
  static __device__ int place(int point, int feature) {
    return feature / 4 * 128 + point / 16 * 64 + (point % 8 * 4 + feature % 4) * 2 + point / 8 % 2;
  }

  /// 16 held points against 8 streamed ones, over 4 features.
  static __device__ __forceinline__ void multiply(const double* a, double b, double* top, double* bottom) {
    double sums[] = {top[0], top[1], bottom[0], bottom[1]};
    hr::cuda::multiply_add(sums, a[0], a[1], b);
    top[0] = sums[0], top[1] = sums[1], bottom[0] = sums[2], bottom[1] = sums[3];
  }

  static __device__ __forceinline__ void score(const Setting& setting, const double* held, const double* streamed,
                                               Tile<double>& tile) {
    const int norms = (numbers_per_point(Method::dot64, setting.features) - 1) * kGroup;
    each(tile, [&](double& sum, int i, int j) {
      sum = __ldg(held + norms + row() + 8 * i) + __ldg(streamed + norms + col(j));
    });
    for (int at = 2 * (threadIdx.x % kWarp), step = 0; step < norms; at += 128, step += 128) {
      double a[4];
      double b[4];
      load4(held + at, a, 64);
      load4(streamed + at, b, 64);
#pragma unroll
      for (int j = 0; j < 4; ++j) {
        multiply(a, b[j], &tile[0][2 * j], &tile[1][2 * j]);
        multiply(a + 2, b[j], &tile[2][2 * j], &tile[3][2 * j]);
      }
    }
    if (setting.profile.family == Family::laplacian) mend_close_pairs(setting.features, held, streamed, norms, tile);
  }

  static __device__ __forceinline__ void mend_close_pairs(int features, const double* held, const double* streamed,
                                                          int norms, Tile<double>& tile) {
    unsigned close = 0;
    each(tile, [&](double score, int i, int j) {
      if (score > __ldg(held + norms + row() + 8 * i) * kCloseShare<double>) close |= 1U << (8 * i + j);
    });
    for (; close != 0; close &= close - 1) {
      const int which = __ffs(close) - 1;
      double sum = 0;
      for (int f = 0; f < features; ++f) {
        const double step = held[place(row() + which / 8 * 8, f)] - streamed[place(col(which % 8), f)];
        sum = fma(step, step, sum);
      }
      each(tile, [&](double& score, int i, int j) { score = 8 * i + j == which ? -0.5 * sum : score; });
    }
    __syncwarp();
  }
};

/// K for one group of each side.
template <class Scorer, class T>
__device__ __forceinline__ void evaluate(const Setting& setting, const Side& held, Index held_group,
                                         const Side& streamed, Index streamed_group, Tile<T>& tile) {
  const Index size = numbers_per_point(setting.method, setting.features) * kGroup;
  Scorer::score(setting, static_cast<const T*>(held.data) + held_group * size,
                static_cast<const T*>(streamed.data) + streamed_group * size, tile);
  const Family family = setting.profile.family;
  if (family == Family::gaussian) {
    each(tile, [](T& s, int, int) { s = fast::distance_value<Family::gaussian>(s); });
  } else if (family == Family::laplacian) {
    each(tile, [](T& s, int, int) { s = fast::distance_value<Family::laplacian>(s); });
  } else if (family == Family::matern32) {
    each(tile, [](T& s, int, int) { s = fast::distance_value<Family::matern32>(s); });
  } else if (family == Family::matern52) {
    each(tile, [](T& s, int, int) { s = fast::distance_value<Family::matern52>(s); });
  } else if constexpr (!Scorer::kDistanceOnly) {
    each(tile, [&](T& s, int, int) { s = fast::dot_value(s, setting.profile); });
  }
}

__device__ __forceinline__ Index held_group(const Schedule& schedule) {
  return Index{schedule.held_tile(blockIdx.x)} * (kHeldRows / kGroup) + threadIdx.x / kWarp;
}

/// `v` is [group][column][32].
template <class Scorer, int C>
__global__ void __launch_bounds__(kHeldRows, C == 1 ? 2 : 1)
    sum_tiles(Setting setting, Side held, Side streamed, const typename Scorer::Number* v, Schedule schedule,
              Partials out) {
  using T = typename Scorer::Number;
  fast::fill_power_table();
  const Index group = held_group(schedule);
  if (group * kGroup >= held.points.count) return;
  double totals[4][C] = {};
  for (int unit = schedule.first_unit(blockIdx.x), end = schedule.end_unit(blockIdx.x); unit < end; ++unit) {
    Tile<T> tile;
    evaluate<Scorer>(setting, held, group, streamed, unit, tile);
#pragma unroll
    for (int c = 0; c < C; ++c) {
      const T* factors = v + (Index{unit} * C + c) * kGroup;
      T sums[4] = {};
      each(tile, [&](T value, int i, int j) { sums[i] = fma(value, __ldg(factors + col(j)), sums[i]); });
#pragma unroll
      for (int i = 0; i < 4; ++i) totals[i][c] += sums[i];
    }
  }
#pragma unroll
  for (int k = 0; k < 4 * C; ++k) {
    const double total = hr::cuda::sum_over_lanes<4>(totals[k / C][k % C]);
    if (threadIdx.x % 4 == 0) out(blockIdx.x, threadIdx.x / kWarp * kGroup + row() + k / C * 8, k % C) = total;
  }
}

template <class Scorer>
__global__ void __launch_bounds__(kHeldRows, 1)
    write_tiles(Setting setting, Side centers, Side rows, Schedule schedule, Sink sink) {
  using T = typename Scorer::Number;
  constexpr int kGroups = kTile / kGroup;
  fast::fill_power_table();
  const Index group = held_group(schedule);
  if (group * kGroup >= centers.points.count) return;
  const auto column = [&](int i) { return SinkColumn(sink, centers.points, group * kGroup + row() + 8 * i); };
  const SinkColumn columns[4] = {column(0), column(1), column(2), column(3)};
  for (int unit = schedule.first_unit(blockIdx.x), end = schedule.end_unit(blockIdx.x); unit < end; ++unit) {
    Tile<T> sums = {};
    for (Index run = 0; run < sink.runs; ++run) {
      const Index source = (unit / kGroups * sink.runs + run) * kGroups + unit % kGroups;
      Tile<T> tile;
      evaluate<Scorer>(setting, centers, group, rows, source, tile);
      each(sums, [&](T& sum, int i, int j) {
        const T factor =
            sink.coefficients != nullptr ? static_cast<T>(__ldg(sink.coefficients + source * kGroup + col(j))) : 1;
        sum = fma(tile[i][j], factor, sum);
      });
    }
    const Index top = Index{unit} * kGroup;
    if (sink.coefficients != nullptr) {
      each(sums, [&](T sum, int i, int j) { columns[i].add(sink, top + col(j), sum); });
    } else if (sink.out.dtype == DType::float32) {
      each(sums, [&](T sum, int i, int j) { columns[i].template put<float>(sink, top + col(j), sum); });
    } else {
      each(sums, [&](T sum, int i, int j) { columns[i].template put<double>(sink, top + col(j), sum); });
    }
  }
}

template <class T>
void pack_differences(Queue queue, int features, const Grid& x, const Side& out) {
  for_each(queue, out.points.padded(), features, [=] __device__(Index p, Index f) {
    T* group = static_cast<T*>(out.data) + p / kGroup * kGroup * features;
    group[Differences<T>::place(p % kGroup, f)] = static_cast<T>(x(out.points[min(p, out.points.count - 1)], f));
  });
}

// Four lanes a point.
__global__ void pack_dots(Setting setting, Grid x, Axes axes, Side out) {
  const Index p = (blockIdx.x * Index{blockDim.x} + threadIdx.x) / 4;
  const Index source = out.points[min(p, out.points.count - 1)];
  const int padded = numbers_per_point(Method::dot64, setting.features) - 1;
  double* group = static_cast<double*>(out.data) + p / kGroup * kGroup * (padded + 1);
  double score = 0;
  for (int f = threadIdx.x % 4; f < padded; f += 4) {
    const double z = f < setting.features ? axes(x, source, f) : 0;
    group[Dots::place(p % kGroup, f)] = z;
    score -= 0.5 * z * z;
  }
  score = hr::cuda::sum_over_lanes<4>(score);
  if (!is_distance(setting.profile.family)) {
    score = 0;
  } else if (!(score > kLowestScore)) {
    for (int f = threadIdx.x % 4; f < padded; f += 4) group[Dots::place(p % kGroup, f)] = 0;
    score = kLowestScore;
  }
  if (threadIdx.x % 4 == 0) group[padded * kGroup + p % kGroup] = score;
}

template <class Scorer>
void sum_with(Queue queue, const Setting& setting, const Side& held, const Side& streamed, const Columns& v,
              void* scratch, const Schedule& schedule, const Partials& out) {
  using T = typename Scorer::Number;
  T* packed = static_cast<T*>(scratch);
  const int width = out.width;
  for_each(queue, streamed.points.padded(), width, [=] __device__(Index p, Index c) {
    const bool real = p < streamed.points.count && c < v.count;
    packed[(p / kGroup * width + c) * kGroup + p % kGroup] = real ? static_cast<T>(v(streamed.points[p], c)) : 0;
  });
  launch(queue, width == 1 ? sum_tiles<Scorer, 1> : sum_tiles<Scorer, kManyColumns>,
         {static_cast<unsigned>(schedule.items()), kHeldRows}, setting, held, streamed, packed, schedule, out);
}

template <class Function>
Function by_method(Method method, Function dot64, Function difference32, Function difference64) {
  return method == Method::dot64 ? dot64 : (method == Method::difference32 ? difference32 : difference64);
}

}  // namespace

void pack_points(Queue queue, const Setting& setting, const ArrayView& points, const Axes& axes, const Side& out) {
  if (setting.method == Method::dot64) {
    constexpr int kThreads = 4 * kGroup;
    launch(queue, pack_dots, {static_cast<unsigned>(out.points.padded() / kGroup), kThreads}, setting, Grid(points),
           axes, out);
  } else if (setting.method == Method::difference32) {
    pack_differences<float>(queue, setting.features, points, out);
  } else {
    pack_differences<double>(queue, setting.features, points, out);
  }
}

void sum(Queue queue, const Setting& setting, const Side& held, const Side& streamed, const Columns& v, void* scratch,
         const Schedule& schedule, const Partials& out) {
  by_method(setting.method, sum_with<Dots>, sum_with<Differences<float>>, sum_with<Differences<double>>)(
      queue, setting, held, streamed, v, scratch, schedule, out);
}

void write(Queue queue, const Setting& setting, const Side& centers, const Side& rows, const Schedule& schedule,
           const Sink& sink) {
  const auto kernel =
      by_method(setting.method, write_tiles<Dots>, write_tiles<Differences<float>>, write_tiles<Differences<double>>);
  launch(queue, kernel, {static_cast<unsigned>(schedule.items()), kHeldRows}, setting, centers, rows, schedule, sink);
}

}  // namespace hr::kernel::cuda::warp_tiles
