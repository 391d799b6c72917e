// Boxes on a lattice. A block takes up to 32 frequencies, each with a column of cells in shared memory, [cell][column].
// The lanes of half a warp are different frequencies, so that its atomic additions never meet in a bank; the block
// shares out the points, and then the cells. Floor: two atomic additions for each point and frequency, and 11
// instructions for each box.
#include "period/boxes.h"
#include "period/cuda/crew.cuh"
#include "period/cuda/stages.h"

namespace hr::period::cuda {
namespace {

constexpr int kMostThreads = 1024;
constexpr int kHalfWarp = kWarp / 2;

/// What one thread works out for all that share its column. A lattice of no cells only keeps the barriers company.
struct Assignment {
  Lattice lattice;
  double f;
  bool looks_up;
};

/// One thread's share of one frequency's column.
template <class U>
class Column {
 public:
  using R = RealOf<U>;

  HR_CREW Column(std::byte* memory, int log_columns)
      : columns_(1 << log_columns),
        column_(threadIdx.x & (columns_ - 1)),
        part_(threadIdx.x >> log_columns),
        parts_(blockDim.x >> log_columns),
        pitch_(sizeof(Cell) << log_columns),
        top_(memory + column_ * sizeof(Cell)) {}

  HR_CREW int column() const { return column_; }
  HR_CREW bool leads() const { return part_ == 0; }

  /// Leaves the sums below each edge.
  HR_CREW void fill(const Job& job, int index, const Assignment* all, Sums<U>* partial) const {
    const Assignment& own = all[column_];
    const Lattice& lattice = own.lattice;
    const int edges = lattice.cells() + (lattice.is_cyclic ? 0 : 1);
#pragma unroll 4
    for (int edge = part_; edge < edges; edge += parts_) set(edge, {});
    if (own.looks_up) {
      Lookup<U>(job, index, own.f, lattice).sweep(part_, edges, parts_, [&](int edge, Sums<U> found) {
        set(edge, at(edge) + found);
      });
    }
    const int folded = own.looks_up ? 0 : edges;
    if (__syncthreads_or(folded) != 0) {
      const Curve& curve = job.data.curves[index];
      if (job.settings.box.search == BlsOptions::Search::duration) {
        fold<1, false>(job, curve, all);
      } else {
        columns_ == kWarp ? fold<2, true>(job, curve, all) : fold<1, true>(job, curve, all);
      }
      __syncthreads();
      accumulate(folded, partial);
    }
    const int starts = lattice.starts;
    const int repeated = lattice.is_cyclic ? lattice.widest : 0;
    for (int edge = part_; edge < repeated; edge += parts_) set(starts + edge, at(edge));
    __syncthreads();
  }

  /// The root of the highest merit, for the power. A few starts at a time share the loop over the widths.
  template <BlsOptions::Sign Sign>
  HR_CREW R highest(const Settings& settings, const Lattice& lattice) const {
    constexpr int kTogether = 4;
    const int starts = lattice.starts;
    const int widest = lattice.widest;
    const int* __restrict__ widths = settings.widths;
    R best = 0;
    for (int first = part_; first < starts; first += kTogether * parts_) {
      const std::byte* cells[kTogether];
      Sums<U> below[kTogether];
#pragma unroll
      for (int i = 0; i < kTogether; ++i)
        below[i] = read(cells[i] = top_ + min(first + i * parts_, starts - 1) * pitch_);
      for (int w = 0, width = 0; w < settings.box.widths && (width = __ldg(widths + w)) <= widest; ++w) {
#pragma unroll
        for (int i = 0; i < kTogether; ++i) {
          const R root = signed_root(read(cells[i] + width * pitch_) - below[i]);
          best = fmax(best, Sign == BlsOptions::Sign::both  ? std::abs(root)
                            : Sign == BlsOptions::Sign::dip ? -root
                                                            : root);
        }
      }
    }
    return best;
  }

  HR_CREW void offer_to(BestBox<U>& best, const Settings& settings, const Lattice& lattice) const {
    const int starts = lattice.starts;
    R most = -1;
    int best_width = 0;
    int best_start = 0;
    for (int w = 0; w < settings.box.widths && settings.widths[w] <= lattice.widest; ++w) {
      const int width = settings.widths[w];
#pragma unroll 2
      for (int start = part_; start < starts; start += parts_) {
        const R merit = BestBox<U>::merit_of(settings, at(start + width) - at(start));
        if (merit > most) most = merit, best_width = width, best_start = start;
      }
    }
    if (!best.admits(most)) return;
    best.offer(
        {most, at(best_start + best_width) - at(best_start), best_width / lattice.scale, best_start / lattice.scale});
  }

 private:
  using Atom = std::conditional_t<sizeof(U) == 4, unsigned, unsigned long long>;
  using Cell = std::conditional_t<sizeof(U) == 4, uint2, ulonglong2>;

  static HR_CREW Sums<U> read(const std::byte* cell) {
    const Cell both = *reinterpret_cast<const Cell*>(cell);
    return {both.x, both.y};
  }
  HR_CREW Sums<U> at(int edge) const { return read(top_ + edge * pitch_); }
  HR_CREW void set(int edge, Sums<U> sums) const { *reinterpret_cast<Cell*>(top_ + edge * pitch_) = {sums.w, sums.s}; }

  /// With two `Turns`, a thread serves its own column and the one half a warp away, so that each load is used twice.
  /// The upper half of a warp adds s first, in the banks that the lower half leaves free.
  template <int Turns, bool Cyclic>
  HR_CREW void fold(const Job& job, const Curve& curve, const Assignment* all) const {
    const int upper = threadIdx.x / kHalfWarp % 2;
    const int lowest = Turns == 1 ? column_ : column_ % kHalfWarp;
    Lattice lattices[Turns];
    double f[Turns];
    bool folds[Turns];
#pragma unroll
    for (int turn = 0; turn < Turns; ++turn) {
      const Assignment& own = all[lowest + turn * kHalfWarp];
      lattices[turn] = own.lattice, f[turn] = own.f, folds[turn] = own.lattice.starts > 0 && !own.looks_up;
    }
    std::byte* const firsts = top_ + (lowest - column_) * int{sizeof(Cell)} + upper * int{sizeof(U)};
    std::byte* const seconds = firsts + (1 - 2 * upper) * int{sizeof(U)};
    const Sample<U>* samples = job.samples<U>(curve);
    const auto add_point = [&](const Sample<U>& sample, bool is_sure) {
#pragma unroll
      for (int turn = 0; turn < Turns; ++turn) {
        if (!is_sure && !folds[turn]) continue;
        const auto add = [&](int cell) {
          const int offset = cell * pitch_ + turn * kHalfWarp * int{sizeof(Cell)};
          atomicAdd(reinterpret_cast<Atom*>(firsts + offset), upper != 0 ? sample.s : sample.w);
          atomicAdd(reinterpret_cast<Atom*>(seconds + offset), upper != 0 ? sample.w : sample.s);
        };
        const Lattice& lattice = lattices[turn];
        std::conditional_t<sizeof(U) == 4, std::uint32_t, double> phase;
        if constexpr (sizeof(U) == 4) {
          phase = __double2loint(fma(f[turn], sample.tau, kBinRounder));
        } else {
          phase = phase_of(product(f[turn], sample.tau) + job.chirp(sample.tau));
        }
        if constexpr (Cyclic && sizeof(U) == 4) {
          add(__umulhi(phase, lattice.multiplier));
        } else {
          add(lattice.cell_of(phase));
        }
        if (!Cyclic && lattice.cell_of(phase, 1) < lattice.cells()) add(lattice.cell_of(phase, 1));
      }
    };
    constexpr int kAhead = sizeof(U) == 4 ? 4 : 1;
    const int step = Turns * parts_;
    const int n = curve.n;
    int j = Turns == 1 ? part_ : 2 * part_ + upper;
    for (const bool is_sure = folds[0] && folds[Turns - 1]; is_sure && j + (kAhead - 1) * step < n;
         j += kAhead * step) {
      Sample<U> loaded[kAhead];
#pragma unroll
      for (int i = 0; i < kAhead; ++i) loaded[i] = load(samples + j + i * step);
#pragma unroll
      for (int i = 0; i < kAhead; ++i) add_point(loaded[i], true);
    }
#pragma unroll 1
    for (; j < n; j += step) add_point(load(samples + j), false);
  }

  /// From cells to the sums before them. Each thread takes a run of cells.
  HR_CREW void accumulate(int cells, Sums<U>* partial) const {
    const int length = ((cells + parts_ - 1) >> (__ffs(parts_) - 1)) | (columns_ < kHalfWarp ? 1 : 0);
    const int begin = part_ * length;
    const int end = min(begin + length, cells);
    Sums<U> own{};
#pragma unroll 4
    for (int edge = begin; edge < end; ++edge) own = own + at(edge);
    const Sums<U> through = scan_lanes(own, columns_);
    if (threadIdx.x % kWarp >= kWarp - columns_) partial[threadIdx.x / kWarp * kWarp + column_] = through;
    __syncthreads();
    Sums<U> sum = through - own;
#pragma unroll 2
    for (int warp = 0; warp < threadIdx.x / kWarp; ++warp) sum = sum + partial[warp * kWarp + column_];
#pragma unroll 4
    for (int edge = begin; edge < end; ++edge) {
      const Sums<U> cell = at(edge);
      set(edge, sum);
      sum = sum + cell;
    }
    __syncthreads();
  }

  int columns_, column_, part_, parts_, pitch_;
  std::byte* top_;
};

/// Whether `bits` are the least that the column's competing threads hold.
HR_CREW bool is_least(unsigned long long& place, bool competes, unsigned long long bits) {
  if (competes) atomicMin(&place, bits);
  __syncthreads();
  return competes && place == bits;
}

/// `Locates` says whether the box itself is wanted, or an objective that does not follow the power.
template <class U, bool Locates, bool Shared>
__global__ void __launch_bounds__(kMostThreads)
    search(const __grid_constant__ Job job, int log_columns, unsigned groups, std::byte* memory, Index bytes) {
  using enum BlsOptions::Sign;
  constexpr double kLookupCost = 8;
  __shared__ unsigned long long contest[3][kWarp];
  __shared__ unsigned highest[kWarp];
  __shared__ __align__(8) char room[kWarp * sizeof(Assignment)];
  auto* const assignments = reinterpret_cast<Assignment*>(room);
  auto* const partial = shared_memory<Sums<U>>();
  auto* const shared = reinterpret_cast<std::byte*>(partial + blockDim.x);
  const Column<U> column(Shared || memory == nullptr ? shared : memory + blockIdx.x * bytes, log_columns);
  const int c = column.column();
  const Settings& settings = job.settings;
  for (unsigned item = blockIdx.x; item < job.curves * groups; item += gridDim.x) {
    const int index = job.order[item / groups];
    const Curve& curve = job.data.curves[index];
    const Index slot = (Index{item % groups} << log_columns) + c;
    bool is_real = false;
    Rungs rungs(settings);
    __syncthreads();
    if (column.leads()) {
      const Index k = slot < job.slots(curve) ? job.index_at(index, slot) : -1;
      is_real = k >= 0;
      assignments[c].f = is_real ? job.frequency_at(curve, k) : 0;
      if (is_real) rungs = Rungs::at(job, assignments[c].f, k);
      highest[c] = 0;
      for (auto& places : contest) places[c] = ~0ULL;
    }

    BestBox<U> best;
    for (bool is_busy = is_real;; is_busy = is_busy && rungs.next()) {
      if (column.leads()) {
        Assignment& own = assignments[c];
        own.lattice = is_busy ? rungs.lattice() : Lattice();
        own.looks_up = is_busy && Lookup<U>::pays(job, curve, own.f, own.lattice, kLookupCost);
      }
      if (__syncthreads_or(is_busy) == 0) break;
      column.fill(job, index, assignments, partial);
      const Lattice& lattice = assignments[c].lattice;
      if constexpr (Locates) {
        column.offer_to(best, settings, lattice);
      } else {
        const float root = settings.box.sign == both  ? column.template highest<both>(settings, lattice)
                           : settings.box.sign == dip ? column.template highest<dip>(settings, lattice)
                                                      : column.template highest<bump>(settings, lattice);
        atomicMax(&highest[c], __float_as_uint(root * root));
      }
      __syncthreads();
      if (settings.box.search != BlsOptions::Search::ladder) break;
    }

    bool stores = is_real;
    if constexpr (Locates) {
      // Numbers that are not negative are ordered as their bits are.
      const auto bits = [](double value) { return static_cast<unsigned long long>(__double_as_longlong(value)); };
      stores = is_least(contest[0][c], best.merit >= 0, ~bits(fabs(best.merit)) - 1);
      stores = is_least(contest[1][c], stores, bits(best.q));
      stores = is_least(contest[2][c], stores, bits(best.phi0));
      stores |= is_real && contest[0][c] == ~0ULL;
    } else {
      best.merit = __uint_as_float(highest[c]);
    }
    if (stores) best.store(job, index, slot, assignments[c].f);
  }
}

/// Frequencies whose lattices are alike in this are launched together.
struct Fit {
  int columns = kWarp;
  int blocks = 0;  ///< That a multiprocessor holds; none if even one column is too long for shared memory.
  int threads = 256;

  Fit(Index column_bytes, int sum_bytes, Index width, int most_shared) {
    constexpr int kOverhead = 3584;  // The kernel's own shared memory, and the system's.
    const auto fits = [&](int most_columns, int count) {
      columns = static_cast<int>(std::bit_ceil<std::uint64_t>(std::min<Index>(width, most_columns)));
      blocks = count;
      threads = count > 4 ? 128 : count > 2 ? 256 : kMostThreads / count;
      return column_bytes * columns + threads * sum_bytes + kOverhead <= most_shared / count;
    };
    // Blocks hide each other's barriers, and half a warp of columns is still free of conflicts.
    for (const auto& [most_columns, count] : {std::pair(32, 8),
                                              {32, 6},
                                              {32, 4},
                                              {32, 3},
                                              {16, 4},
                                              {16, 3},
                                              {16, 2},
                                              {16, 1},
                                              {8, 1},
                                              {4, 1},
                                              {2, 1},
                                              {1, 1}}) {
      if (fits(most_columns, count)) return;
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
    return picks ? mirror.extents.largest : mirror.extents.each[(job.first + slot) / mirror.extents.stretch];
  };
  const auto fit_at = [&](Index slot) {
    return Fit(Index{extent_at(slot)} * kSumBytes, kSumBytes, picks ? 1 : job.width, most_shared);
  };
  for (Index begin = 0, end = 0; begin < job.width; begin = end) {
    const Fit fit = fit_at(begin);
    int extent = 0;
    while (end < job.width && fit_at(end) == fit) {
      extent = std::max(extent, extent_at(end));
      end = picks ? job.width : std::min(job.width, round_up(job.first + end + 1, mirror.extents.stretch) - job.first);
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
           std::countr_zero<unsigned>(fit.columns), static_cast<unsigned>(ceil_div(part.width, fit.columns)),
           scratch.memory.as<std::byte>(), scratch.bytes);
  }
}

}  // namespace

Index lattice_bytes(int extent) { return Index{extent} * Index{sizeof(Sums<std::uint64_t>)}; }

void search_lattices(Gpu& gpu, const Job& job, const Mirror& mirror) {
  (job.route.narrow ? run<std::uint32_t> : run<std::uint64_t>)(gpu, job, mirror);
}

}  // namespace hr::period::cuda
