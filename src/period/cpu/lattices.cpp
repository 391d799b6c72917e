// Boxes on a lattice, a frequency at a time: vectors run along the points, and then along the boxes' starts. Floor: one
// addition into memory for each point, or a look-up for each cell and cycle, and a division for each vector of boxes.
#include <cstddef>
#include <cstring>

#include "period/boxes.h"
#include "period/cpu/loops.h"
#include "runtime/cpu/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "period/cpu/lattices.cpp"
#include <hwy/foreach_target.h>
// After foreach_target.h, which includes this file again for each target.
#include "period/cpu/numbers-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hr::period::cpu::HWY_NAMESPACE {
namespace {

/// `Lookup::sweep` and its `glance` for sums of 32 bits, with an edge in each lane. The dial's slot and the next are
/// one copy of 32 bytes, which is quicker than any gather, and waits for no comparison.
class LookupInLanes : Lookup<std::uint32_t> {
 public:
  using Lookup::Lookup;

  /// Adds to the pairs of sums of so many edges, and of up to a vector's more.
  HWY_INLINE void add_to(std::uint64_t* sums, int edges) const {
    for (int lap = 0; lap < cycles_; ++lap) {
      for (int first = 0; first < edges; first += kBlock)
        add_block(sums + first, first_cycle_ + lap, first, std::min(kBlock, edges - first));
    }
  }

 private:
  static_assert(sizeof(Sample<std::uint32_t>) == 16 && offsetof(Sample<std::uint32_t>, w) == 8);
  static constexpr int kBlock = 128;
  static constexpr int kLanes = Doubles::kLanes;

  /// Without a carry from one half of a lane to the other.
  static HWY_INLINE Longs add_halves(Longs a, Longs b) {
    const Longs low = hn::Set(LongTag(), 0xffffffffU);
    return hn::Or(hn::AndNot(low, hn::AndNot(low, a) + b), hn::And(low, a + b));
  }

  HWY_INLINE Doubles latest(Doubles early) const { return exact_fma(Doubles(2 * margin_), Doubles(period_), early); }

  HWY_INLINE void add_block(std::uint64_t* sums, double cycle, int first, int count) const {
    HWY_ALIGN double times[kBlock];
    HWY_ALIGN std::uint64_t slots[kBlock];
    HWY_ALIGN std::uint64_t pairs[4 * kBlock];
    const Doubles start(start_of(cycle));
    Doubles edge(hn::Iota(Doubles::Tag(), first));
    for (int j = 0; j < count; j += kLanes, edge = edge + Doubles(kLanes)) {
      const Doubles early = exact_fma(edge, Doubles(cell_), start);
      const Doubles place = (early - Doubles(clock_.start)) * Doubles(clock_.rate);
      early.store(times + j);
      hn::Store(to_longs(floor(max(min(place, Doubles(clock_.last)), Doubles(0.0)))), LongTag(), slots + j);
    }
    for (int j = 0; j < count; j += kLanes) {
#pragma GCC unroll 8
      for (int k = j; k < j + kLanes; ++k) std::memcpy(pairs + 4 * k, dial_ + slots[k], 32);
    }
    for (int j = 0; j < count; j += kLanes) {
      Longs words[4];
      hn::LoadInterleaved4(LongTag(), pairs + 4 * j, words[0], words[1], words[2], words[3]);
      const Doubles early = Doubles::load(times + j);
      const Doubles own(hn::BitCast(Doubles::Tag(), words[0]));
      const auto is_past = hn::And(own < early, Doubles(-kInfinity) < own);
      const Doubles tau = select(is_past, Doubles(hn::BitCast(Doubles::Tag(), words[2])), own);
      Longs found = hn::IfThenElse(hn::RebindMask(LongTag(), is_past), words[3], words[1]);
      const auto is_doubtful = hn::And(tau < latest(early), hn::FirstN(Doubles::Tag(), count - j));
      if (!hn::AllFalse(Doubles::Tag(), is_doubtful)) [[unlikely]] {
        found = searched(found, is_doubtful, times + j, cycle, first + j);
      }
      hn::StoreU(add_halves(hn::LoadU(LongTag(), sums + j), found), LongTag(), sums + j);
    }
  }

  HWY_NOINLINE Longs searched(Longs found, hn::Mask<Doubles::Tag> is_doubtful, const double* times, double cycle,
                              int first) const {
    std::uint64_t pairs[kLanes];
    std::uint8_t bits[8] = {};
    hn::StoreU(found, LongTag(), pairs);
    hn::StoreMaskBits(Doubles::Tag(), is_doubtful, bits);
    for (unsigned left = bits[0]; left != 0; left &= left - 1) {
      const int lane = std::countr_zero(left);
      const Sample<std::uint32_t> sample = search(times[lane], cycle, first + lane);
      pairs[lane] = std::bit_cast<std::uint64_t>(Sums<std::uint32_t>{sample.w, sample.s});
    }
    return hn::LoadU(LongTag(), pairs);
  }
};

template <class U>
class Folded {
 public:
  using R = RealOf<U>;
  using T = Pack<R>;
  using Signed = std::make_signed_t<U>;
  using Tag = hn::ScalableTag<Signed>;

  HWY_INLINE Folded(const Job& job, int index, double f, const Lattice& lattice, std::byte* memory)
      : settings_(job.settings),
        lattice_(lattice),
        cells_(reinterpret_cast<Two*>(memory)),
        w_(reinterpret_cast<Signed*>(cells_ + lattice.extent())),
        s_(w_ + lattice.extent() + T::kLanes) {
    constexpr double kLookupCost = 5;
    const Curve& curve = job.data.curves[index];
    const int cells = lattice.cells();
    // Not `fill_n`: a template would drop the type's loose alignment.
    for (int cell = 0; cell <= cells; ++cell) cells_[cell] = Two{};
    if (Lookup<U>::pays(job, curve, f, lattice, kLookupCost)) {
      const int edges = cells + (lattice.is_cyclic ? 0 : 1);
      if constexpr (sizeof(U) == 4 && Doubles::kLanes > 1) {
        LookupInLanes(job, index, f, lattice).add_to(reinterpret_cast<std::uint64_t*>(cells_), edges);
      } else {
        Lookup<U>(job, index, f, lattice).sweep(0, edges, 1, [sums = cells_](int edge, Sums<U> found) {
          sums[edge] += Two{found.w, found.s};
        });
      }
      for (int edge = 0; edge < edges; ++edge) set(edge, {cells_[edge][0], cells_[edge][1]});
    } else {
      lattice.is_cyclic ? fold<true>(job, curve, f) : fold<false>(job, curve, f);
      Sums<U> sum{};
      for (int edge = 0; edge <= cells; ++edge) {
        set(edge, sum);
        sum = sum + Sums<U>{cells_[edge][0], cells_[edge][1]};
      }
    }
    for (int edge = cells; lattice.is_cyclic && edge < lattice.extent(); ++edge) set(edge, below(edge - cells));
  }

  HWY_INLINE void offer_to(BestBox<U>& best, bool locates) const {
    R most = -1;
    int width = 0;
    for (int i = 0; i < settings_.box.widths && settings_.widths[i] <= lattice_.widest; ++i) {
      T highest(-1.0);
      for (int start = 0; start < lattice_.starts; start += T::kLanes) {
        const T merit = merits(start, settings_.widths[i]);
        highest = select(highest < merit, merit, highest);
      }
      if (const R merit = hn::GetLane(hn::MaxOfLanes(typename T::Tag(), highest.lanes)); merit > most) {
        most = merit;
        width = settings_.widths[i];
      }
    }
    if (!best.admits(most)) return;
    int start = 0;
    for (; locates; start += T::kLanes) {
      const auto lane =
          hn::FindFirstTrue(typename T::Tag(), hn::Eq(merits(start, width).lanes, T::broadcast(most).lanes));
      if (lane < 0) continue;
      start += static_cast<int>(lane);
      break;
    }
    best.offer({most, below(start + width) - below(start), width / lattice_.scale, start / lattice_.scale});
  }

 private:
  using Two [[gnu::vector_size(2 * sizeof(U)), gnu::aligned(8), gnu::may_alias]] = U;

  HWY_INLINE Sums<U> below(int edge) const { return {static_cast<U>(w_[edge]), static_cast<U>(s_[edge])}; }
  HWY_INLINE void set(int edge, Sums<U> sum) const {
    w_[edge] = static_cast<Signed>(sum.w), s_[edge] = static_cast<Signed>(sum.s);
  }

  template <bool Cyclic>
  HWY_INLINE void fold(const Job& job, const Curve& curve, double f) const {
    constexpr int kBlock = 64;
    const Sample<U>* samples = job.samples<U>(curve);
    const double* times = job.data.times + curve.first;
    Two* const cells = cells_;
    for (int begin = 0; begin < curve.n; begin += kBlock) {
      const int count = std::min(kBlock, curve.n - begin);
      HWY_ALIGN std::uint64_t places[2][kBlock];
      for (int j = 0; j < count; j += Doubles::kLanes) {
        for (int turns = 0; turns < (Cyclic ? 1 : 2); ++turns) {
          hn::Store(cell_of(job, f, Doubles::load(times + begin + j), turns), LongTag(), places[turns] + j);
        }
      }
      const auto end = static_cast<std::uint64_t>(lattice_.cells());
#pragma GCC unroll 4
      for (int j = 0; j < count; ++j) {
        const Two pair = *reinterpret_cast<const Two*>(&samples[begin + j].w);
        cells[places[0][j]] += pair;
        if (!Cyclic && places[1][j] < end) cells[places[1][j]] += pair;
      }
    }
  }

  /// As `Lattice::cell_of`.
  HWY_INLINE Longs cell_of(const Job& job, double f, Doubles tau, int turns) const {
    if constexpr (sizeof(U) == 4) {
      const Longs high = hn::ShiftRight<32>(
          low_product(bits_of(exact_fma(Doubles(f), tau, Doubles(kBinRounder))), lattice_.multiplier));
      return hn::ShiftRightSame(high + hn::Set(LongTag(), turns * lattice_.multiplier), lattice_.shift);
    } else {
      const Doubles cycles = Doubles(f) * tau + Doubles(0.5 * job.fdot) * tau * tau;
      const Doubles cell =
          floor((min(cycles - floor(cycles), Doubles(1 - 0x1p-53)) + Doubles(turns)) * Doubles(lattice_.scale));
      return to_longs(turns == 0 ? min(cell, Doubles(lattice_.starts - 1.0)) : cell);
    }
  }

  /// As `BestBox::merit_of`, and negative past the last start.
  HWY_INLINE T merits(int start, int width) const {
    const auto box = [&](const Signed* sums) HWY_ATTR {
      return T(
          hn::ConvertTo(typename T::Tag(), hn::LoadU(Tag(), sums + start + width) - hn::LoadU(Tag(), sums + start)));
    };
    const T w = box(w_);
    const T s = box(s_);
    T spread = fma(abs(w) * T(-kUnit<U>), abs(w), abs(w));
    if (settings_.box.objective == BlsOptions::Objective::likelihood) {
      spread = spread * fma(w, T(-kUnit<U>), select(w < T(0.0), T(0.0), T(1.0)));
    }
    auto counts = hn::FirstN(typename T::Tag(), lattice_.starts - start);
    if (settings_.box.sign != BlsOptions::Sign::both) {
      counts = hn::And(counts, T(0.0) < (settings_.box.sign == BlsOptions::Sign::dip ? -s : s));
    }
    return select(counts, s * s / spread, T(-1.0));
  }

  const Settings& settings_;
  Lattice lattice_;
  Two* cells_;
  Signed *w_, *s_;
};

template <class U>
void search_all(const Job& job, int index, Index begin, Index end, std::byte* memory) {
  for (Index slot = begin; slot < end; ++slot) {
    const Index k = job.index_at(index, slot);
    if (k < 0) continue;
    const double f = job.frequency_at(job.data.curves[index], k);
    BestBox<U> best;
    Rungs rungs = Rungs::at(job, f, k);
    do {
      Folded<U>(job, index, f, rungs.lattice(), memory).offer_to(best, job.extras[kQ] != nullptr);
    } while (rungs.next());
    best.store(job, index, slot, f);
  }
}

void search_either(const Job& job, int index, Index begin, Index end, std::byte* memory) {
  (job.route.narrow ? search_all<std::uint32_t> : search_all<std::uint64_t>)(job, index, begin, end, memory);
}

}  // namespace
}  // namespace hr::period::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hr::period::cpu {

HWY_EXPORT(search_either);

Index lattice_bytes(int extent) { return 32 * Index{extent} + 2 * kVectorBytes; }

void search_lattices(const Job& job, int index, Index begin, Index end, std::byte* memory) {
  HWY_DYNAMIC_DISPATCH(search_either)(job, index, begin, end, memory);
}

}  // namespace hr::period::cpu
#endif
