// Boxes on a lattice. A block takes up to 32 frequencies, each with a column of cells in shared memory, [cell][column].
// A warp's lanes are different frequencies, so its atomic additions never meet in a bank; the block's warps share out
// the points, and then the cells. Floor: 4 clocks of shared memory for each point and 32 frequencies, and 18 for each
// cell.
#include <bit>

#include "period/boxes.h"
#include "period/cuda/crew.cuh"
#include "period/cuda/stages.h"

namespace hr::period::cuda {
namespace {

constexpr int kMostThreads = 1024;

/// One thread's share of one frequency's column.
template <class U>
class Column {
 public:
  using R = RealOf<U>;
  using Atom = std::conditional_t<sizeof(U) == 4, unsigned, unsigned long long>;

  HR_CREW Column(std::byte* memory, int extent, int columns)
      : columns_(columns),
        column_(threadIdx.x & (columns - 1)),
        part_(threadIdx.x / columns),
        parts_(blockDim.x / columns),
        w_(reinterpret_cast<Atom*>(memory) + column_),
        s_(w_ + extent * columns) {}

  HR_CREW int column() const { return column_; }
  HR_CREW bool leads() const { return part_ == 0; }

  /// Leaves the sums below each edge. A lattice of no cells only keeps the barriers company.
  HR_CREW void fill(const Job& job, int index, double f, const Lattice& lattice, Sums<U>* partial) const {
    constexpr double kLookupCost = 8;
    const Curve& curve = job.data.curves[index];
    const int edges = lattice.cells() + (lattice.is_cyclic ? 0 : 1);
    const bool looks_up = edges > 0 && Lookup<U>::pays(job, curve, f, lattice, kLookupCost);
    const int folded = looks_up ? 0 : edges;
    if (looks_up) {
      const Lookup<U> lookup(job, index, f, lattice);
      for (int edge = part_; edge < edges; edge += parts_) set_sum(lattice, edge, lookup.below(edge));
    }
    for (int edge = part_; edge < folded; edge += parts_) set(edge, {});
    if (__syncthreads_or(folded) == 0) return;
    if (folded > 0) lattice.is_cyclic ? fold<true>(job, curve, f, lattice) : fold<false>(job, curve, f, lattice);
    __syncthreads();

    const int length = (folded + parts_ - 1) / parts_ | (columns_ < kWarp ? 1 : 0);
    const int begin = part_ * length;
    const int end = min(begin + length, folded);
    Sums<U> own{};
#pragma unroll 4
    for (int edge = begin; edge < end; ++edge) own = own + at(edge);
    const Sums<U> through = scan_lanes(own, columns_);
    if (threadIdx.x % kWarp >= kWarp - columns_) partial[threadIdx.x / kWarp * kWarp + column_] = through;
    __syncthreads();
    Sums<U> sum = through - own;
    for (int warp = 0; warp < threadIdx.x / kWarp; ++warp) sum = sum + partial[warp * kWarp + column_];
#pragma unroll 4
    for (int edge = begin; edge < end; ++edge) {
      const Sums<U> cell = at(edge);
      set_sum(lattice, edge, sum);
      sum = sum + cell;
    }
    __syncthreads();
  }

  /// The highest merit alone, for the power or its root. A few starts at a time share the loop over the widths.
  HR_CREW R highest(const Settings& settings, const Lattice& lattice) const {
    constexpr int kTogether = 4;
    R bump = 0;
    R dip = 0;
    for (int first = part_; first < lattice.starts; first += kTogether * parts_) {
      int starts[kTogether];
      Sums<U> below[kTogether];
#pragma unroll
      for (int i = 0; i < kTogether; ++i) below[i] = at(starts[i] = min(first + i * parts_, lattice.starts - 1));
      for (int w = 0; w < settings.box.widths; ++w) {
        const int width = settings.widths[w];
        if (width > lattice.widest) break;
#pragma unroll
        for (int i = 0; i < kTogether; ++i) {
          const R merit = signed_merit(at(starts[i] + width) - below[i]);
          bump = fmax(bump, merit);
          dip = fmin(dip, merit);
        }
      }
    }
    return fmax(settings.box.sign == BlsOptions::Sign::dip ? 0 : bump,
                settings.box.sign == BlsOptions::Sign::bump ? 0 : std::abs(dip));
  }

  HR_CREW void offer_to(BestBox<U>& best, const Settings& settings, const Lattice& lattice) const {
    R most = -1;
    int best_width = 0;
    int best_start = 0;
    for (int w = 0; w < settings.box.widths && settings.widths[w] <= lattice.widest; ++w) {
      const int width = settings.widths[w];
#pragma unroll 2
      for (int start = part_; start < lattice.starts; start += parts_) {
        const R merit = BestBox<U>::merit_of(settings, at(start + width) - at(start));
        if (merit > most) most = merit, best_width = width, best_start = start;
      }
    }
    if (!best.admits(most)) return;
    best.offer(
        {most, at(best_start + best_width) - at(best_start), best_width / lattice.scale, best_start / lattice.scale});
  }

 private:
  HR_CREW Sums<U> at(int edge) const { return {w_[edge * columns_], s_[edge * columns_]}; }
  HR_CREW void set(int edge, Sums<U> sums) const { w_[edge * columns_] = sums.w, s_[edge * columns_] = sums.s; }
  HR_CREW void set_sum(const Lattice& lattice, int edge, Sums<U> sums) const {
    set(edge, sums);
    if (lattice.is_cyclic && edge < lattice.widest) set(edge + lattice.starts, sums);
  }

  template <bool Cyclic>
  HR_CREW void fold(const Job& job, const Curve& curve, double f, const Lattice& lattice) const {
    const Sample<U>* __restrict__ samples = job.samples<U>(curve);
    const int n = curve.n;
#pragma unroll 4
    for (int j = part_; j < n; j += parts_) {
      const Sample<U> sample = samples[j];
      const auto add = [&](int cell) {
        atomicAdd(w_ + cell * columns_, sample.w), atomicAdd(s_ + cell * columns_, sample.s);
      };
      std::conditional_t<sizeof(U) == 4, std::uint32_t, double> phase;
      if constexpr (sizeof(U) == 4) {
        phase = __double2loint(fma(f, sample.tau, kBinRounder));
      } else {
        phase = phase_of(product(f, sample.tau) + job.chirp(sample.tau));
      }
      if constexpr (Cyclic && sizeof(U) == 4) {
        add(__umulhi(phase, lattice.multiplier));
      } else {
        add(lattice.cell_of(phase));
      }
      if (!Cyclic && lattice.cell_of(phase, 1) < lattice.cells()) add(lattice.cell_of(phase, 1));
    }
  }

  int columns_, column_, part_, parts_;
  Atom *w_, *s_;
};

/// Whether `value`, which is not negative, is the least that the column's threads hold. Bits order as such numbers do.
HR_CREW bool is_least(unsigned long long& place, bool competes, unsigned long long bits) {
  if (competes) atomicMin(&place, bits);
  __syncthreads();
  return competes && place == bits;
}

/// `Locates` says whether the box itself is wanted, or an objective that is not the power's kin.
template <class U, bool Locates, bool Shared>
__global__ void __launch_bounds__(kMostThreads)
    search(const __grid_constant__ Job job, int extent, int columns, std::byte* memory, Index bytes) {
  __shared__ unsigned long long contest[3][kWarp];
  __shared__ unsigned highest[kWarp];
  auto* const partial = shared_memory<Sums<U>>();
  auto* const shared = reinterpret_cast<std::byte*>(partial + blockDim.x);
  const Column<U> column(Shared || memory == nullptr ? shared : memory + blockIdx.x * bytes, extent, columns);
  const auto groups = static_cast<unsigned>((job.width + columns - 1) / columns);
  for (unsigned item = blockIdx.x; item < job.curves * groups; item += gridDim.x) {
    const int index = job.order[item / groups];
    const Index slot = Index{item % groups} * columns + column.column();
    const Index k = slot < job.slots(job.data.curves[index]) ? job.index_at(index, slot) : -1;
    const double f = job.frequency_at(job.data.curves[index], k < 0 ? job.first : k);
    __syncthreads();
    if (column.leads()) {
      highest[column.column()] = 0;
      for (auto& places : contest) places[column.column()] = ~0ULL;
    }

    BestBox<U> best;
    Rungs rungs = Rungs::at(job, f, k < 0 ? job.first : k);
    for (bool is_busy = k >= 0; __syncthreads_or(is_busy) != 0; is_busy = is_busy && rungs.next()) {
      const Lattice lattice = is_busy ? rungs.lattice() : Lattice();
      column.fill(job, index, f, lattice, partial);
      if constexpr (Locates) {
        column.offer_to(best, job.settings, lattice);
      } else {
        atomicMax(&highest[column.column()], __float_as_uint(column.highest(job.settings, lattice)));
      }
    }

    bool stores = column.leads();
    if constexpr (Locates) {
      const auto bits = [](double value) { return static_cast<unsigned long long>(__double_as_longlong(value)); };
      stores = is_least(contest[0][column.column()], best.merit >= 0, ~bits(fabs(best.merit)) - 1);
      stores = is_least(contest[1][column.column()], stores, bits(best.q));
      stores = is_least(contest[2][column.column()], stores, bits(best.phi0));
      stores |= column.leads() && contest[0][column.column()] == ~0ULL;
    } else {
      best.merit = __uint_as_float(highest[column.column()]);
    }
    if (stores && k >= 0) best.store(job, index, slot, f);
  }
}

/// Frequencies whose lattices are alike in this are launched together.
struct Fit {
  int columns = kWarp;
  int blocks = 0;  ///< That a multiprocessor holds; none if even one column is too long for shared memory.
  int threads = 256;

  Fit(Index column_bytes, int sum_bytes, Index width, int most_shared) {
    constexpr int kOverhead = 2 << 10;
    for (columns = static_cast<int>(std::bit_ceil<std::uint64_t>(std::min<Index>(width, kWarp))); columns > 0;
         columns /= 2) {
      for (const int count : {8, 6, 4, 3, 2, 1}) {
        threads = count > 6 ? 128 : count > 2 ? 256 : kMostThreads / count;
        blocks = count;
        if (column_bytes * columns + threads * sum_bytes + kOverhead <= most_shared / count) return;
      }
    }
    columns = 1, blocks = 0, threads = 256;
  }

  friend bool operator==(const Fit&, const Fit&) = default;
};

template <class U>
void run(Gpu& gpu, const Job& job, const Mirror& mirror) {
  constexpr int kSumBytes = sizeof(Sums<U>);
  constexpr bool kIsQuick = sizeof(U) == 4;
  const int most_shared = hr::cuda::most_shared_bytes();
  const bool picks = job.picks != nullptr;
  const auto extent_at = [&](Index slot) {
    return picks ? std::ranges::max(mirror.extents) : mirror.extents[(job.first + slot) / Mirror::kStretch];
  };
  const auto fit_at = [&](Index slot) {
    return Fit(Index{extent_at(slot)} * kSumBytes, kSumBytes, picks ? 1 : job.width, most_shared);
  };
  for (Index begin = 0, end = 0; begin < job.width; begin = end) {
    const Fit fit = fit_at(begin);
    int extent = 0;
    while (end < job.width && fit_at(end) == fit) {
      extent = std::max(extent, extent_at(end));
      end = picks ? job.width : std::min(job.width, round_up(job.first + end + 1, Mirror::kStretch) - job.first);
    }
    const Job part = job.window(begin, end - begin);
    const Scratch scratch(gpu, Index{extent} * fit.columns * kSumBytes, part.curves * ceil_div(part.width, fit.columns),
                          fit.blocks > 0 ? most_shared : 0);
    auto* kernel = scratch.memory ? search<U, true, false> : search<U, true, kIsQuick>;
    if constexpr (kIsQuick) {
      const bool locates = job.extras[kQ] != nullptr || job.settings.box.objective == BlsOptions::Objective::likelihood;
      if (!locates && !scratch.memory) kernel = search<U, false, true>;
    }
    launch(gpu.queue(), kernel,
           {scratch.blocks, static_cast<unsigned>(fit.threads), scratch.shared_bytes + fit.threads * kSumBytes}, part,
           extent, fit.columns, scratch.memory.as<std::byte>(), scratch.bytes);
  }
}

}  // namespace

Index lattice_bytes(int extent) { return Index{extent} * Index{sizeof(Sums<std::uint64_t>)}; }

void search_lattices(Gpu& gpu, const Job& job, const Mirror& mirror) {
  (job.route.narrow ? run<std::uint32_t> : run<std::uint64_t>)(gpu, job, mirror);
}

}  // namespace hr::period::cuda
