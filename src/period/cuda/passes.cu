// Lomb-Scargle for any curve, terms and precision, 32768 frequencies at a time, in three passes through memory.
//
// The transform of 16 x 4096 cells is split so that its first step joins the spreading: frequency 16 k + r is number k
// of the transform of row r. Floor: each cell of each sum is written once and read once, and half of them again.
#include "period/cuda/powers.cuh"
#include "period/cuda/stages.h"

namespace hr::period::cuda {
namespace {

constexpr int kAllCells = kRadix * kCells;
constexpr int kSpan = kRadix * kTile;

/// Some spans of some curves, each with its grids: Y_1 to Y_terms, and then Z_1 and on.
template <class R>
struct Units {
  Cell<R>* memory;
  Index first;
  int count;
  int spans;  ///< Of each curve.
  int grids;

  HR_MATH int curve(const Job& job, int unit) const { return job.order[(first + unit) / spans]; }
  HR_MATH Index start(const Job& job, int unit) const { return (job.first / kSpan + (first + unit) % spans) * kSpan; }
  HR_MATH bool is_idle(const Job& job, int unit) const {
    return start(job, unit) >= job.data.curves[curve(job, unit)].count;
  }
  /// A curve's spans go in groups of `most`. Gives the size of the group that this unit leads, or 0.
  HR_MATH int led_by(int unit, int most) const {
    const auto span = static_cast<int>((first + unit) % spans);
    return unit > 0 && span % most != 0 ? 0 : min(min(most - span % most, spans - span), count - unit);
  }
  HR_MATH Cell<R>* grid(int unit, int i) const { return memory + (Index{unit} * grids + i) * kAllCells; }
};

/// A point's place among a block's cells: in float32's stead, fixed point.
template <class R>
struct Place {
  using Type = std::conditional_t<sizeof(R) == 4, int, double>;
  static constexpr double kCell = sizeof(R) == 4 ? 0x1p22 : 1;

  static HR_MATH Type of(double cells) {
    if constexpr (sizeof(R) == 4) return __double2loint(fma(cells, kCell, kWhole));
    return static_cast<Type>(cells);
  }
};

template <class R>
constexpr int kStaged = (sizeof(R) == 4 ? 6 : 3) * kFftThreads;

/// A point has the same place and spreading weights in every span, so a block gathers several spans at once.
template <class R>
constexpr int kAbreast = sizeof(R) == 4 ? 2 : 1;

template <class R>
constexpr int kGatherBytes = kStaged<R> * (4 * kAbreast<R> + 1) * sizeof(R);

/// `bisect` by each group of `Lanes` neighbours, in a third of the steps.
template <int Lanes, class Before>
HR_MATH int search_together(int n, const Before& before) {
  const unsigned group = (1U << Lanes) - 1 << threadIdx.x % kWarp / Lanes * Lanes;
  int low = 0;
  for (int length = n; length > 0;) {
    const int step = length / (Lanes + 1) + 1;
    const int probe = low + (threadIdx.x % Lanes + 1) * step - 1;
    low += step * __popc(__ballot_sync(kAllLanes, probe < n && before(probe)) & group);
    length = step - 1;
  }
  return low;
}

/// A thread gathers one column of cells. The points are sorted by time, so those that reach a block's cells in one row
/// are a run, on each lap of the grid. Their places and strengths are worked out once, into shared memory.
template <class R, bool WithValues>
HR_MATH void gather_column(const Job& job, const Units<R>& units, int unit, int abreast, int m) {
  using Spot = typename Place<R>::Type;
  constexpr double kReach = kSpreadCells<R> / 2.0;
  constexpr int kEach = kStaged<R> / kFftThreads;
  Cell<R>* const strengths = shared_memory<Cell<R>>();
  Spot* const places = reinterpret_cast<Spot*>(strengths + 2 * kAbreast<R> * kStaged<R>);
  __shared__ int runs[2][kRadix];

  const int column = blockIdx.x * kFftThreads + threadIdx.x;
  const Curve& curve = job.data.curves[units.curve(job, unit)];
  const Sample<R>* samples = job.samples<R>(curve);
  const Ascending axis(curve);
  double centers[kAbreast<R>];
  for (int s = 0; s < kAbreast<R>; ++s) {
    centers[s] = fma(static_cast<double>(units.start(job, unit) + s * kSpan + kSpan / 2), axis.df, axis.f0);
  }
  const double tau0 = curve.tau0;
  const double rate = axis.df * kAllCells * m;
  const double last = (samples[curve.n - 1].tau - tau0) * rate;

  const auto stage = [&](int i, const Sample<R>& sample, double origin) {
    const double x = sample.tau - tau0;
    places[i] = Place<R>::of(fma(x, rate, -origin));
    for (int s = 0; s < kAbreast<R>; ++s) {
      const double cycles = product(centers[s], x);
      double turn = less_nearest(cycles);
      if (sizeof(R) == 8) turn += fma(centers[s], x, -cycles);
      if (job.fdot != 0) turn += axis.sign * less_nearest(job.chirp(sample.tau));
      const Complex<R> z = circle(static_cast<R>(less_nearest(turn * m)));
      strengths[2 * s * kStaged<R> + i] = {z * sample.w};
      if (WithValues) strengths[(2 * s + 1) * kStaged<R> + i] = {z * sample.s};
    }
  };

  // Each span's weights, and then its values.
  constexpr int kKinds = 2 * kAbreast<R>;
  constexpr int kNext = WithValues ? 1 : 2;
  Complex<R> sums[kKinds][kRadix];
  const Spot own = Place<R>::of(threadIdx.x);
  const Spot reach = Place<R>::of(kReach);
  // The last cells of the grid are also just before the first point.
  const int first_lap = blockIdx.x == gridDim.x - 1 ? -kAllCells : 0;
  for (double corner = first_lap + static_cast<int>(blockIdx.x) * kFftThreads; corner - kReach < last;
       corner += kAllCells) {
    __syncthreads();
    constexpr int kSearchers = kFftThreads / (2 * kRadix);
    const int task = threadIdx.x / kSearchers;
    const double edge = corner + task % kRadix * kCells + (task < kRadix ? -kReach : kFftThreads + kReach);
    const int found =
        search_together<kSearchers>(curve.n, [&](int j) { return (samples[j].tau - tau0) * rate < edge; });
    if (threadIdx.x % kSearchers == 0) runs[task / kRadix][task % kRadix] = found;
    __syncthreads();
#pragma unroll 1
    for (int row = 0; row < kRadix; ++row) {
      for (int begin = runs[0][row]; begin < runs[1][row]; begin += kStaged<R>) {
        const int count = min(kStaged<R>, runs[1][row] - begin);
        Sample<R> loaded[kEach];
#pragma unroll
        for (int i = 0; i < kEach; ++i) {
          if (const int j = i * kFftThreads + threadIdx.x; j < count) loaded[i] = load(samples + begin + j);
        }
        __syncthreads();
#pragma unroll
        for (int i = 0; i < kEach; ++i) {
          if (const int j = i * kFftThreads + threadIdx.x; j < count) stage(j, loaded[i], corner + row * kCells);
        }
        __syncthreads();

        int low = 0;
        int high = 0;
        for (int step = 1 << (31 - __clz(count)); step > 0; step /= 2) {
          if (low + step <= count && places[low + step - 1] < own - reach) low += step;
          if (high + step <= count && places[high + step - 1] < own + reach) high += step;
        }
        Complex<R> gains[kKinds];
        // At each step a thread takes its point whose index is that step, modulo one length for the warp. Neighbours,
        // whose runs overlap, then read the same point at once, and so do not meet in a bank.
        const int length = __reduce_max_sync(kAllLanes, high - low) | 1;
        const int end = low + length;
        int i = end - 1 - (end - 1) % length;
#pragma unroll 4
        for (int step = 0; step < length; ++step, i = i + 1 == end ? low : i + 1) {
          const int j = min(i, count - 1);
          const R near = spread_weight<R>(static_cast<R>(places[j] - own) * R(1 / Place<R>::kCell));
          const R share = i < high ? near : R(0);
          for (int k = 0; k < kKinds; k += kNext) {
            gains[k] = multiply_add(Cell<R>(strengths[k * kStaged<R> + j]), share, gains[k]);
          }
        }
        for (int k = 0; k < kKinds; k += kNext) sums[k][row] = sums[k][row] + gains[k];
      }
    }
  }
  const Twiddles<R> twiddles(static_cast<R>(column) / kAllCells);
#pragma unroll 1
  for (int k = 0; k < 2 * abreast; k += kNext) {
    Complex<R> cells[kRadix];
    for (int row = 0; row < kRadix; ++row) cells[row] = sums[k][row];
    twiddles.pass(cells, units.grid(unit + k / 2, (k % 2 == 0 ? job.settings.ls.terms : 0) + m - 1) + column, kCells);
  }
}

template <class R>
__global__ void __launch_bounds__(kFftThreads, 16 / sizeof(R))
    gather(const __grid_constant__ Job job, const Units<R> units) {
  const int abreast = units.led_by(blockIdx.z, kAbreast<R>);
  if (abreast == 0 || units.is_idle(job, blockIdx.z)) return;
  const int m = blockIdx.y + 1;
  m <= job.settings.ls.terms ? gather_column<R, true>(job, units, blockIdx.z, abreast, m)
                             : gather_column<R, false>(job, units, blockIdx.z, abreast, m);
}

/// In float32 there is one term, and a block has room for a row of each of its sums: the last two passes are one.
__global__ void __launch_bounds__(kFftThreads, 2)
    power_of_rows(const __grid_constant__ Job job, const Units<float> units, const Taper<float> taper) {
  const int unit = blockIdx.y;
  if (units.is_idle(job, unit)) return;
  const Cell<float>* __restrict__ cells = units.grid(unit, 0) + blockIdx.x * kCells + threadIdx.x;
  Complex<float> sums[kSums][kKept];
  const auto load = [&](int grid, int row) -> Complex<float> {
    return Cell<float>(cells[grid * kAllCells + row * kFftThreads]);
  };
  transform_tile(shared_memory<Cell<float>>(), load, sums);
  store_powers<kRadix>(job, units.curve(job, unit), taper, sums, 1, units.start(job, unit), blockIdx.x);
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
__global__ void __launch_bounds__(kFftThreads)
    solve(const __grid_constant__ Job job, const Units<R> units, const Taper<R> taper, std::byte* memory, Index bytes) {
  const Settings& settings = job.settings;
  const int terms = settings.ls.terms;
  std::byte* const own = memory == nullptr ? shared_memory<std::byte>() : memory + blockIdx.x * bytes;
  const Cells<R> sums{reinterpret_cast<R*>(own) + threadIdx.x, static_cast<int>(blockDim.x)};
  for (int at = blockIdx.x * blockDim.x + threadIdx.x; at < units.count * kSpan; at += gridDim.x * blockDim.x) {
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
    } else if (terms == 1) {
      job.store(index, slot, normalized(settings, curve, OneTerm<R>::of(settings).power(sum(1), sum(2), sum(0))));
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

  for (Index first = 0; first < all; first += most) {
    const auto count = static_cast<unsigned>(std::min(most, all - first));
    const Units<R> units{memory.as<Cell<R>>(), first, static_cast<int>(count), spans, grids};
    launch(gpu.queue(), gather<R>,
           {dim3(kCells / kFftThreads, settings.multiples(), count), kFftThreads, kGatherBytes<R>}, job, units);
    if constexpr (sizeof(R) == 4) {
      launch(gpu.queue(), power_of_rows, {dim3(kRadix, count), kFftThreads, kSumsBytes}, job, units, Taper<R>::get());
    } else {
      launch(gpu.queue(), transform_rows<R>,
             {dim3(kRadix, grids, count), kFftThreads, kPaddedCells * int{sizeof(Cell<R>)}}, job, units);
      const unsigned threads = settings.ls.terms > 1 ? kWarp : kFftThreads;
      const Scratch scratch(gpu, solver_bytes(settings), count * (kSpan / threads));
      launch(gpu.queue(), solve<R>, {scratch.blocks, threads, scratch.shared_bytes}, job, units, Taper<R>::get(),
             scratch.memory.as<std::byte>(), scratch.bytes);
    }
  }
}

}  // namespace

Index passes_bytes(const Settings& settings) {
  return Index{grids_for(settings)} * kAllCells * Index{sizeof(Cell<double>)} +
         Scratch::least_bytes(solver_bytes(settings));
}

void transform_in_passes(Gpu& gpu, const Job& job) { (job.route.narrow ? run<float> : run<double>)(gpu, job); }

}  // namespace hr::period::cuda
