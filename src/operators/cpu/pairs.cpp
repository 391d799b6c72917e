#include "operators/cpu/pairs.h"

#include <atomic>
#include <numbers>

#include "runtime/cpu/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "operators/cpu/pairs.cpp"
#include <hwy/foreach_target.h>
// After foreach_target.h, which includes this file again for each target.
#include "runtime/cpu/pack-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hr::operators::cpu::HWY_NAMESPACE {

using V = hr::HWY_NAMESPACE::Pack<double>;
using hr::HWY_NAMESPACE::both;

template <class T>
HWY_INLINE T load(const double* from) {
  return T::load(from);
}
HWY_INLINE void store(V value, double* out) { value.store(out); }
HWY_INLINE V exp_of(V x) { return exp2(x * V(std::numbers::log2e)); }

#include "operators/pairs_math-inl.h"

struct Tally {
  const Pairs& pairs;
  std::span<Index> bins;
  Index multiplicity;

  HWY_INLINE void operator()(V::Mask mask, V squares) const {
    if (!V::any(mask)) return;
    double lanes[V::kLanes];
    select(mask, squares, V(-1)).store(lanes);
    for (const double square : lanes) {
      if (square >= 0) bins[pairs.bin(square)] += multiplicity;
    }
  }
};

template <Sweep Kind>
void visit_as(const Pairs& given, const Pairs::Tile& tile, Index width, Sums& sums, std::span<Index> bins) {
  const Pairs pairs = given;  // Which no store can then change.
  const Tally tally{pairs, bins, static_cast<Index>(tile.multiplicity)};
  for (Index inner = 0; inner < width; inner += V::kLanes) {
    Visitor<V> visitor(pairs, tile.inner + inner);
    for (Index outer = 0; outer < kTileOrder; ++outer) {
      visitor.template meet<Kind>(tile.outer + outer, tile.offset + outer * tile.pitch + inner, tally);
    }
    for (int k = 0; k < kSums; ++k) sums[k] += tile.multiplicity * visitor.sums[k].sum();
    if (Kind != Sweep::fill || pairs.is_symmetric()) continue;
    double counts[V::kLanes];
    visitor.sums[0].store(counts);
    for (int lane = 0; lane < V::kLanes; ++lane) {
      std::atomic_ref(pairs.inner[kNeighbors][tile.inner + inner + lane])
          .fetch_add(counts[lane], std::memory_order_relaxed);
    }
  }
}

void visit_tile(Sweep kind, const Pairs& pairs, const Pairs::Tile& tile, Index width, Sums& sums,
                std::span<Index> bins) {
  constexpr std::array kVisits{visit_as<Sweep::fill>, visit_as<Sweep::contract>, visit_as<Sweep::soften>,
                               visit_as<Sweep::histogram>};
  kVisits.at(static_cast<std::size_t>(kind))(pairs, tile, width, sums, bins);
}

}  // namespace hr::operators::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hr::operators::cpu {

HWY_EXPORT(visit_tile);

void visit(Sweep kind, const Pairs& pairs, const Pairs::Tile& tile, Index width, Sums& sums, std::span<Index> bins) {
  HWY_DYNAMIC_DISPATCH(visit_tile)(kind, pairs, tile, width, sums, bins);
}

}  // namespace hr::operators::cpu
#endif
