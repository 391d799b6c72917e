// Lomb-Scargle for a short curve, a tile of 2048 frequencies to a block: spread, transformed and solved in shared
// memory, so that only the power reaches the device's memory. Floor: about 450 instructions a frequency, most of them
// in the three transforms.
#include "period/cuda/powers.cuh"
#include "period/cuda/stages.h"

namespace hr::period::cuda {
namespace {

/// Points are spread in fixed point, by atomic additions that are exact in any order.
constexpr float kFixedOne = 0x1p30F;

/// Adds `strengths` to consecutive grids, around `at` cells.
template <int Count>
HR_MATH void spread(int* grids, double at, const Complex<float> (&strengths)[Count]) {
  constexpr int kWidth = kSpreadCells<float>;
  const double start = __dadd_ru(at - kWidth / 2.0, kWhole);
  const auto offset = static_cast<float>((start - kWhole) - at);
  // Odd lanes take the imaginary part first, so that each addition can use all the banks.
  const int odd = threadIdx.x % 2;
#pragma unroll
  for (int i = 0; i < kWidth; ++i) {
    const float weight = spread_weight<float>(offset + static_cast<float>(i));
    int* cell = grids + 2 * padded((__double2loint(start) + i) & (kCells - 1));
#pragma unroll
    for (int grid = 0; grid < Count; ++grid) {
      const Complex<float>& z = strengths[grid];
      atomicAdd(cell + 2 * grid * kPaddedCells + odd, __float2int_rn(weight * (odd != 0 ? z.im : z.re)));
      atomicAdd(cell + 2 * grid * kPaddedCells + 1 - odd, __float2int_rn(weight * (odd != 0 ? z.re : z.im)));
    }
  }
}

__global__ void __launch_bounds__(kFftThreads, 2)
    power_of_tiles(const __grid_constant__ Job job, const Taper<float> taper, unsigned tiles) {
  const int index = job.order[blockIdx.x / tiles];
  const Curve& curve = job.data.curves[index];
  const Index first = (job.first / kTile + blockIdx.x % tiles) * kTile;
  if (first >= curve.count) return;
  for (int i = threadIdx.x; i < kSums * kPaddedCells / 2; i += kFftThreads) shared_memory<int4>()[i] = {};
  __syncthreads();

  const Ascending axis(curve);
  const double center = fma(static_cast<double>(first + kTile / 2), axis.df, axis.f0);
  const Sample<float>* samples = job.samples<float>(curve);
  for (int j = threadIdx.x; j < curve.n; j += kFftThreads) {
    const Sample<float> sample = samples[j];
    const double x = sample.tau - curve.tau0;
    const Complex<float> z =
        circle(turn_in(less_nearest(fma(center, x, axis.sign * job.chirp(sample.tau))) + kRounder));
    const double at = less_nearest(axis.df * x) * kCells;
    const Complex<float> weight = z * (sample.w * kFixedOne);
    spread<2>(shared_memory<int>(), at, {z * (sample.s * kFixedOne), weight});
    spread<1>(shared_memory<int>() + 4 * kPaddedCells, 2 * at, {weight * z});
  }
  __syncthreads();

  Complex<float> sums[kSums][kKept];
  const auto load = [](int grid, int row) {
    const int2 cell = shared_memory<int2>()[grid * kPaddedCells + row * kRow + threadIdx.x];
    return Complex<float>{static_cast<float>(cell.x), static_cast<float>(cell.y)};
  };
  transform_tile(shared_memory<Cell<float>>(), load, sums);

  store_powers<1>(job, index, taper, sums, 1 / kFixedOne, first, 0);
}

}  // namespace

bool is_fused(const Curve& curve) { return curve.route.narrow && curve.n <= kMostFusedPoints; }

void transform_fused(Gpu& gpu, const Job& job) {
  const auto tiles = static_cast<unsigned>(ceil_div(job.first + job.width, kTile) - job.first / kTile);
  launch(gpu.queue(), power_of_tiles, {job.curves * tiles, kFftThreads, kSumsBytes}, job, Taper<float>::get(), tiles);
}

}  // namespace hr::period::cuda
