// A frequency, or a few, for each thread. Its bins are a column of shared memory, [bin][thread], free of conflicts.
#include "period/cuda/numbers.cuh"
#include "period/cuda/stages.h"

namespace hr::period::cuda {
namespace {

#include "period/bins_math-inl.h"

/// Nothing is shared within a block, so it is one warp: small blocks fill shared memory best.
constexpr int kThreads = kWarp;

template <class Real, int Groups>
class Wheel {
 public:
  using R = Real;
  using T = R;
  static constexpr int kGroups = Groups;

  /// Idle threads repeat the last frequency.
  HR_MATH Wheel(const Job& job, int index, Index first_slot, std::byte* memory)
      : job_(job),
        index_(index),
        bins_(job.settings.bins),
        slot_(first_slot + threadIdx.x),
        slots_(job.slots(curve())),
        memory_(memory) {
#pragma unroll
    for (int g = 0; g < Groups; ++g) f_[g] = job.frequency_at(curve(), job.first + min(slot(g), slots_ - 1));
  }

  static HR_MATH R all(R value) { return value; }
  HR_MATH Cells<R> cells() const { return {reinterpret_cast<R*>(memory_) + threadIdx.x, kThreads}; }

  HR_MATH R turn(int g, double tau) const {
    if constexpr (sizeof(R) == 4) {
      return turn_in(fma(f_[g], tau, kRounder));
    } else {
      const double cycles = product(f_[g], tau);
      return less_nearest(less_nearest(cycles) + fma(f_[g], tau, -cycles) + less_nearest(job_.chirp(tau)));
    }
  }

  HR_MATH void clear(int first, int count) const {
    for (int bin = first; bin < first + count; ++bin) {
#pragma unroll
      for (int g = 0; g < Groups; ++g) set(g, bin, {0, 0});
    }
  }
  HR_MATH Complex<R> get(int g, int bin) const {
    const Pair pair = *at(g, bin);
    return {pair.x, pair.y};
  }
  HR_MATH void set(int g, int bin, const Complex<R>& pair) const { *at(g, bin) = {pair.re, pair.im}; }

  HR_MATH void sum(const Sample<R>* __restrict__ samples, int n, int first) const {
    clear(first, bins_);
    const auto add_point = [&](const Sample<R>& sample) {
      Pair* places[Groups];
      Pair sums[Groups];
#pragma unroll
      for (int g = 0; g < Groups; ++g) sums[g] = *(places[g] = at(g, first + bin_of(g, sample.tau)));
#pragma unroll
      for (int g = 0; g < Groups; ++g) *places[g] = {sums[g].x + sample.w, sums[g].y + sample.s};
    };
    // The tables leave room for few warps, so each loads its next points while it adds these.
    constexpr int kAhead = sizeof(R) == 4 ? 8 : 2;
    Sample<R> next[kAhead];
#pragma unroll
    for (int i = 0; i < kAhead; ++i) next[i] = load(samples + min(i, n - 1));
    int j = 0;
    for (; j + 2 * kAhead <= n; j += kAhead) {
#pragma unroll
      for (int i = 0; i < kAhead; ++i) {
        add_point(next[i]);
        next[i] = load(samples + j + kAhead + i);
      }
    }
#pragma unroll
    for (int i = 0; i < kAhead; ++i) {
      if (j + i < n) add_point(next[i]);
    }
#pragma unroll 2
    for (j += kAhead; j < n; ++j) add_point(load(samples + j));
  }

  /// Ten counters of three bits in a register; every 7 points they move to six bits, and every 63 to `counts`.
  ///
  /// No bin is worked out. The whole bins since t_ref, times 2^32 / bins, wrap to the phase of the bin's edge, whose
  /// top five bits are at least three more for each bin: they serve as the counter's place.
  HR_MATH void count(const Sample<float>* __restrict__ samples, int n, float (&counts)[Groups][kCountedBins]) const {
    const auto step = static_cast<unsigned>(0x1p32 / bins_ + 0.5);
    const unsigned nudge =
        step / 64;  // Half way between the fractions that a place can have, against the step's rounding.
    const auto place_of = [&](unsigned whole_bins) { return (whole_bins * step + nudge) >> 27U; };
    unsigned evens = 0;
#pragma unroll
    for (int bin = 0; bin < kCountedBins; bin += 2) evens |= bin < bins_ ? 7U << place_of(bin) : 0;
    const int run = bins_ == 7 || bins_ == 9 ? 14 : 63;  // Their last counter has no room for six bits.
    double rates[Groups];
#pragma unroll
    for (int g = 0; g < Groups; ++g) rates[g] = f_[g] * (bins_ * (1 + 0x1p-50));

    for (int begin = 0; begin < n; begin += run) {
      unsigned wide[Groups][2] = {};
      unsigned narrow[Groups] = {};
      const auto tally = [&](const Sample<float>* sample) {
        const double tau = sample->tau;
#pragma unroll
        for (int g = 0; g < Groups; ++g) narrow[g] += 1U << place_of(__double2loint(__fma_rd(rates[g], tau, kWhole)));
      };
      const auto spill = [&] {
#pragma unroll
        for (int g = 0; g < Groups; ++g) {
          wide[g][0] += narrow[g] & evens;
          wide[g][1] += (narrow[g] & ~evens) >> 3U;
          narrow[g] = 0;
        }
      };
      const Sample<float>* sample = samples + begin;
      int left = min(run, n - begin);
#pragma unroll 1
      for (; left >= 7; left -= 7, sample += 7) {
#pragma unroll
        for (int i = 0; i < 7; ++i) tally(sample + i);
        spill();
      }
#pragma unroll 1
      for (; left > 0; --left) tally(sample++);
      spill();
#pragma unroll
      for (int bin = 0; bin < kCountedBins; ++bin) {
        const unsigned shift = place_of(bin) - 3 * (bin % 2);
        const unsigned mask = bin < bins_ ? 63 : 0;
#pragma unroll
        for (int g = 0; g < Groups; ++g) counts[g][bin] += static_cast<float>(wide[g][bin % 2] >> (shift & 31U) & mask);
      }
    }
  }

  /// The line through the bins' middles, whose levels and slopes the first table holds.
  HR_MATH R interpolate(int g, double tau) const {
    if constexpr (sizeof(R) == 4) {
      const unsigned phase = __double2loint(fma(f_[g], tau, kRounder - 0.5 / bins_));
      const Complex<R> line = get(g, __umulhi(phase, bins_));
      return fmaf(static_cast<float>(phase * bins_) * 0x1p-32F, line.im, line.re);
    } else {
      const double own = turn(g, tau);
      const double x = fma(own < 0 ? own + 1 : own, static_cast<double>(bins_), -0.5);
      const double whole = rounded_down(x);
      const Complex<R> line = get(g, x < 0 ? bins_ - 1 : __double2loint(whole));
      return fma(x - (whole - kWhole), line.im, line.re);
    }
  }

  HR_MATH void store(int g, R value) const {
    if (slot(g) < slots_) job_.store(index_, slot(g), value);
  }

  HR_MATH void store_sums(const Cells<R>& sums) const {
    if (job_.settings.method != Method::nufft) {
      store(0, normalized(job_.settings, curve(), power_of<R>(job_.settings, sums)));
    } else if (slot_ < slots_) {
      store(0, sums.z(1).re - sums.y(1).im);
      job_.extra(0, index_, slot_) = sums.z(1).im + sums.y(1).re;
    }
  }

 private:
  using Pair = std::conditional_t<sizeof(R) == 4, float2, double2>;

  HR_MATH const Curve& curve() const { return job_.data.curves[index_]; }
  HR_MATH Index slot(int g) const { return slot_ + g * kThreads; }
  HR_MATH Pair* at(int g, int bin) const {
    return reinterpret_cast<Pair*>(memory_) + threadIdx.x + (bin * Groups + g) * kThreads;
  }

  /// floor(x) + kWhole, whose low word is that integer.
  static HR_MATH double rounded_down(double x) { return __dadd_rd(x, kWhole); }

  HR_MATH double phase(int g, double tau) const {
    const double cycles = product(f_[g], tau) + job_.chirp(tau);
    return cycles - (rounded_down(cycles) - kWhole);
  }

  HR_MATH int bin_of(int g, double tau) const {
    if constexpr (sizeof(R) == 4) {
      return __umulhi(__double2loint(fma(f_[g], tau, kBinRounder)), bins_);
    } else {
      return min(__double2loint(rounded_down(product(phase(g, tau), bins_))), bins_ - 1);
    }
  }

  const Job& job_;
  int index_, bins_;
  Index slot_, slots_;
  std::byte* memory_;
  double f_[kGroups];
};

enum class Work : std::uint8_t { sums, series, counts, table, dispersion };

/// Groups share each point's load, and hide each other's latency.
template <class R>
__host__ __device__ constexpr int groups_for(Work work) {
  return sizeof(R) == 8 || work == Work::sums || work == Work::series ? 1 : 4;
}

template <class R, Work Kind, bool Shared>
__global__ void __launch_bounds__(kThreads, 16) turn(const __grid_constant__ Job job, std::byte* memory, Index bytes) {
  constexpr int kGroups = groups_for<R>(Kind);
  // Only float32 is worth compiling twice, for its addresses to be known as shared.
  std::byte* const own = Shared || memory == nullptr ? shared_memory<std::byte>() : memory + blockIdx.x * bytes;
  const int width = kGroups * kThreads;
  const Index stretches = ceil_div(job.width, width);
  for (Index item = blockIdx.x; item < job.curves * stretches; item += gridDim.x) {
    const int index = job.order[item / stretches];
    const Curve& curve = job.data.curves[index];
    const Index first = item % stretches * width;
    if (first >= job.slots(curve)) continue;
    const Wheel<R, kGroups> wheel(job, index, first, own);
    if constexpr (Kind == Work::sums) sum_directly(wheel, job, curve);
    if constexpr (Kind == Work::series) smooth_by_series(wheel, job, curve);
    if constexpr (Kind == Work::counts) entropy_by_counts(wheel, job, index);
    if constexpr (Kind == Work::table) entropy_by_table(wheel, job, index);
    if constexpr (Kind == Work::dispersion) binned_dispersion(wheel, job, curve);
  }
}

template <class R, Work Kind>
void run(Gpu& gpu, const Job& job, const Mirror& mirror) {
  constexpr int kGroups = groups_for<R>(Kind);
  const Index each = wheel_cells(job.settings, job.route, mirror.longest().n) * kGroups * Index{sizeof(R)};
  const Scratch scratch(gpu, each * kThreads, job.curves * ceil_div(job.width, kGroups * kThreads));
  constexpr bool kIsQuick = sizeof(R) == 4;
  launch(gpu.queue(), scratch.memory ? turn < R, Kind, Kind == Work::counts > : turn<R, Kind, kIsQuick>,
         {scratch.blocks, kThreads, scratch.shared_bytes}, job, scratch.memory.as<std::byte>(), scratch.bytes);
}

template <class R>
auto* launcher(const Settings& settings, Route route) {
  if (settings.is_harmonic()) return run<R, Work::sums>;
  if (settings.is_binless()) return run<R, Work::series>;
  if (settings.method == Method::pdm) return run<R, Work::dispersion>;
  return is_counted(settings, route) ? run<float, Work::counts> : run<R, Work::table>;
}

}  // namespace

Index wheel_bytes(const Settings& settings, int points) {
  const Index cells = std::max(wheel_cells(settings, {.narrow = true}, points), wheel_cells(settings, {}, points));
  return Scratch::least_bytes(cells * 4 * groups_for<float>(Work::table) * kThreads);
}

void turn_wheels(Gpu& gpu, const Job& job, const Mirror& mirror) {
  by_runs(
      job, mirror, [&](const Curve& curve) { return wheel_cells(job.settings, job.route, curve.n); },
      [&](const Job& part, const Mirror& own) {
        (job.route.narrow ? launcher<float> : launcher<double>)(job.settings, job.route)(gpu, part, own);
      });
}

}  // namespace hr::period::cuda
