// Lomb-Scargle for any curve, terms and precision, 32768 frequencies at a time, in three passes through memory.
//
// The transform of 16 x 4096 cells is split so that its first step joins the spreading: frequency 16 k + r is number k
// of the transform of row r. Floor: each cell of each sum is written once and read once, and half of them again.
#include "period/cuda/fft.cuh"
#include "period/cuda/stages.h"

namespace hr::period::cuda {
namespace {

constexpr int kAllCells = kRadix * kCells;
constexpr int kSpan = kAllCells / 2;

/// Some spans of some curves, each with its grids: Y_1 to Y_terms, and then Z_1 and on.
template <class R>
struct Units {
  Cell<R>* memory;
  Index first;
  int spans;  ///< Of each curve.
  int grids;

  HR_MATH int curve(const Job& job, int unit) const { return job.order[(first + unit) / spans]; }
  HR_MATH Index start(const Job& job, int unit) const { return (job.first / kSpan + (first + unit) % spans) * kSpan; }
  HR_MATH bool is_idle(const Job& job, int unit) const {
    return start(job, unit) >= job.data.curves[curve(job, unit)].count;
  }
  HR_MATH Cell<R>* grid(int unit, int i) const { return memory + (Index{unit} * grids + i) * kAllCells; }
};

/// A thread gathers one column of cells. The points are sorted by time, so those that reach a cell are a run, on each
/// lap of the grid.
template <class R>
__global__ void __launch_bounds__(kFftThreads) gather(const __grid_constant__ Job job, const Units<R> units) {
  constexpr double kReach = kSpreadCells<R> / 2.0;
  const int unit = blockIdx.z;
  if (units.is_idle(job, unit)) return;
  const int m = blockIdx.y + 1;
  const int column = blockIdx.x * kFftThreads + threadIdx.x;
  const Curve& curve = job.data.curves[units.curve(job, unit)];
  const Sample<R>* __restrict__ samples = job.samples<R>(curve);
  const Ascending axis(curve);
  const double center = fma(static_cast<double>(units.start(job, unit) + kSpan / 2), axis.df, axis.f0);
  const double tau0 = curve.tau0;
  const double rate = axis.df * kAllCells * m;
  const int n = curve.n;
  const double last = (samples[n - 1].tau - tau0) * rate;

  Complex<R> weights[kRadix];
  Complex<R> values[kRadix];
#pragma unroll 1
  for (int row = 0; row < kRadix; ++row) {
    Complex<R> weight{};
    Complex<R> value{};
    const int own = row * kCells + column;
    for (double cell = own < kAllCells - kReach ? own : own - kAllCells; cell - kReach < last; cell += kAllCells) {
      for (int j = bisect(0, n, [&](int i) { return fma(samples[i].tau - tau0, rate, -cell) < -kReach; }); j < n; ++j) {
        const Sample<R> sample = samples[j];
        const double x = sample.tau - tau0;
        const double offset = fma(x, rate, -cell);
        if (offset >= kReach) break;
        const double cycles = product(center, x);
        double turn = less_nearest(cycles);
        if (sizeof(R) == 8) turn += fma(center, x, -cycles);
        if (job.fdot != 0) turn += axis.sign * less_nearest(job.chirp(sample.tau));
        Complex<R> z;
        if constexpr (sizeof(R) == 4) {
          z = circle(turn_in(fma(turn, static_cast<double>(m), kRounder)));
        } else {
          z = circle(less_nearest(turn * m));
        }
        z = z * spread_weight<R>(static_cast<R>(offset));
        weight = multiply_add(z, sample.w, weight);
        value = multiply_add(z, sample.s, value);
      }
    }
    weights[row] = weight;
    values[row] = value;
  }
  const Twiddles<R> twiddles(static_cast<R>(column) / kAllCells);
  const int terms = job.settings.ls.terms;
  twiddles.pass(weights, units.grid(unit, terms + m - 1) + column, kCells);
  if (m <= terms) twiddles.pass(values, units.grid(unit, m - 1) + column, kCells);
}

template <class R>
__global__ void __launch_bounds__(kFftThreads) transform_rows(const __grid_constant__ Job job, const Units<R> units) {
  if (units.is_idle(job, blockIdx.z)) return;
  Cell<R>* cells = units.grid(blockIdx.z, blockIdx.y) + blockIdx.x * kCells + threadIdx.x;
  Complex<R> kept[1][kKept];
  transform_tile(
      shared_memory<Cell<R>>(), [&](int /*grid*/, int row) -> Complex<R> { return Cell<R>(cells[row * kFftThreads]); },
      kept);
#pragma unroll
  for (int i = 0; i < kKept; ++i) cells[i * kFftThreads] = {kept[0][i]};
}

template <class R>
__global__ void __launch_bounds__(kFftThreads) solve(const __grid_constant__ Job job, const Units<R> units,
                                                     const Taper<R> taper, int count, std::byte* memory, Index bytes) {
  const Settings& settings = job.settings;
  const int terms = settings.ls.terms;
  std::byte* const own = memory == nullptr ? shared_memory<std::byte>() : memory + blockIdx.x * bytes;
  const Cells<R> sums{reinterpret_cast<R*>(own) + threadIdx.x, static_cast<int>(blockDim.x)};
  for (int at = blockIdx.x * blockDim.x + threadIdx.x; at < count * kSpan; at += gridDim.x * blockDim.x) {
    const int unit = at / kSpan;
    const int k = at % kSpan;
    const int index = units.curve(job, unit);
    const Curve& curve = job.data.curves[index];
    const Index slot = units.start(job, unit) + k - job.first;
    if (slot < 0 || slot >= job.slots(curve)) continue;
    const R gain = taper(static_cast<R>(k) * (R(2) / kSpan) - 1);
    const auto sum = [&](int grid) { return Cell<R>(units.grid(unit, grid)[k % kRadix * kCells + k / kRadix]) * gain; };
    if (settings.method == Method::nufft) {
      store_shifted(job, index, slot, sum(1).re, sum(1).im, sum(0).re, sum(0).im);
    } else if (sizeof(R) == 4 || terms == 1) {
      job.store(index, slot,
                normalized(settings, curve, OneTerm<R>::template of<R>(settings).power(sum(1), sum(2), sum(0))));
    } else {
      for (int m = 1; m <= 2 * terms; ++m) sums.set(2 * m - 2, sum(terms + m - 1));
      for (int m = 1; m <= terms; ++m) sums.set(2 * m - 1, sum(m - 1));
      job.store(index, slot, normalized(settings, curve, power_of<R>(settings, sums)));
    }
  }
}

int grids_for(const Settings& settings) { return settings.ls.terms + settings.multiples(); }
Index solver_bytes(const Settings& settings) {
  return settings.ls.terms > 1 ? Index{8} * kWarp * solver_cells(settings) : 0;
}

template <class R>
void run(Gpu& gpu, const Job& job) {
  constexpr Index kMostBytes = Index{192} << 20;
  const Settings& settings = job.settings;
  const auto spans = static_cast<int>(ceil_div(job.first + job.width, kSpan) - job.first / kSpan);
  const int grids = grids_for(settings);
  const Index unit_bytes = Index{grids} * kAllCells * sizeof(Cell<R>);
  const Index all = Index{job.curves} * spans;
  const Index room = std::min(kMostBytes, gpu.available() - Scratch::least_bytes(solver_bytes(settings)));
  const Index most = std::clamp<Index>(room / unit_bytes, 1, all);
  const Array memory = gpu.allocate_bytes(most * unit_bytes);
  const int threads = settings.ls.terms > 1 ? kWarp : kFftThreads;
  for (Index first = 0; first < all; first += most) {
    const auto count = static_cast<unsigned>(std::min(most, all - first));
    const Units<R> units{memory.as<Cell<R>>(), first, spans, grids};
    launch(gpu.queue(), gather<R>, {dim3(kCells / kFftThreads, settings.multiples(), count), kFftThreads}, job, units);
    launch(gpu.queue(), transform_rows<R>,
           {dim3(kRadix, grids, count), kFftThreads, kPaddedCells * int{sizeof(Cell<R>)}}, job, units);
    const Scratch scratch(gpu, solver_bytes(settings), count * (kSpan / threads));
    launch(gpu.queue(), solve<R>, {scratch.blocks, static_cast<unsigned>(threads), scratch.shared_bytes}, job, units,
           Taper<R>::get(), static_cast<int>(count), scratch.memory.as<std::byte>(), scratch.bytes);
  }
}

}  // namespace

Index passes_bytes(const Settings& settings) {
  return Index{grids_for(settings)} * kAllCells * Index{sizeof(Cell<double>)} +
         Scratch::least_bytes(solver_bytes(settings));
}

void transform_in_passes(Gpu& gpu, const Job& job) { (job.route.narrow ? run<float> : run<double>)(gpu, job); }

}  // namespace hr::period::cuda
