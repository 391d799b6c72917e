// All stages of a step along one axis, on tiles that stay in the cache. Bound by arithmetic: about 700 vector
// operations for a stage of 27 nodes, while the grid is read and written once for the whole step.
#include <span>

#include "runtime/cpu/dealing.h"
#include "runtime/cpu/simd.h"
#include "runtime/cpu/threads.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "moments/cpu/sweep.cpp"
#include <hwy/foreach_target.h>
// After foreach_target.h, which includes this file again for each target.
#include "moments/cpu/lanes-inl.h"
#include "moments/cpu/tiling.h"

HWY_BEFORE_NAMESPACE();
namespace hr::moments::HWY_NAMESPACE {

#include "moments/flow_math-inl.h"

/// Consecutive slots of the padded lines, with `width` cells of the inner axis side by side in each.
template <class T>
class Tile {
 public:
  HWY_INLINE Tile(const Sweep& job, double step) : job_(job), tiling_(job), pace_(job, step) {}

  template <int D, int P>
  HWY_NOINLINE void run(Index tile, Tally& tally) {
    locate(tile);
    load();
    for (int stage = 0; stage < job_.stages; ++stage) {
      fill_ghosts();
      ship<D, P>(stage, tally);
      update(stage);
    }
    survey<D, P>(tally);
    if (job_.to[0] != nullptr) store();
  }

 private:
  using V = Pack<T>;
  static constexpr int kMargin = Tiling::kLineBytes / sizeof(T);
  static constexpr int kPitch = Tiling::kRowBytes / sizeof(T) + kMargin;

  /// A neighbor of the first or the last slot is in the margin, and its value does not matter.
  struct Rows {
    alignas(64) T data[kMargin + kMaxFlowMoments * kPitch] = {};
    HWY_INLINE T* operator[](int a) { return data + kMargin + a * kPitch; }
  };

  /// Slots that follow each other in a line. All are written or none, and a ghost is alone.
  struct Run {
    int slot;
    int slots;
    Index source;
    int ghost_side;
    bool written;
  };

  HWY_NOINLINE void locate(Index tile) {
    const Index first = tile / tiling_.across * tiling_.advance;
    const Index column = tile % tiling_.across * tiling_.width;
    const auto slots = static_cast<int>(std::min<Index>(tiling_.slots, job_.outer * job_.padded() - first));
    cells_ = slots * tiling_.width;
    columns_ = static_cast<int>(std::min<Index>(tiling_.width, job_.inner - column));
    runs_.clear();
    for (int slot = 0; slot < slots; slot += runs_.back().slots) {
      const Index position = job_.begin - job_.stages + (first + slot) % job_.padded();
      const bool written = job_.is_written(position) && slot >= job_.stages && slot < tiling_.slots - job_.stages;
      const Index length =
          written ? std::min<Index>(job_.begin + job_.count - position, tiling_.slots - job_.stages - slot) : 1;
      runs_.push_back({slot, static_cast<int>(length), job_.source((first + slot) / job_.padded(), position) + column,
                       job_.ghost_side(position), written});
    }
  }

  /// `move(cell of the tile, cell of the grid, count)` for a run's contiguous pieces.
  template <class Move>
  HWY_INLINE void each_piece(const Run& run, const Move& move) const {
    if (tiling_.across == 1) return move(run.slot * columns_, run.source, run.slots * columns_);
    for (int k = 0; k < run.slots; ++k) move((run.slot + k) * tiling_.width, run.source + k * job_.inner, columns_);
  }

  static HWY_INLINE void copy(const T* from, T* out, int count) {
    int i = 0;
    for (; i + V::kLanes <= count; i += V::kLanes) V::load(from + i).store(out + i);
    for (; i < count; ++i) out[i] = from[i];
  }

  HWY_NOINLINE void load() {
    std::fill_n(written_, kPitch, T(0));
    for (const Run& run : runs_) {
      each_piece(run, [&](int cell, Index source, int count) HWY_ATTR {
        std::fill_n(written_ + cell, count, T(run.written));
        for (int a = 0; a < moments_; ++a) copy(static_cast<const T*>(job_.from[a]) + source, state_[a] + cell, count);
      });
    }
  }

  HWY_NOINLINE void store() {
    for (const Run& run : runs_) {
      if (!run.written) continue;
      each_piece(run, [&](int cell, Index source, int count) HWY_ATTR {
        for (int a = 0; a < moments_; ++a) copy(state_[a] + cell, static_cast<T*>(job_.to[a]) + source, count);
      });
    }
  }

  HWY_NOINLINE void fill_ghosts() {
    const int width = tiling_.width;
    for (const Run& run : runs_) {
      if (run.ghost_side < 0) continue;
      for (int a = 0; a < moments_; ++a) {
        T* ghost = state_[a] + run.slot * width;
        if (job_.ends[run.ghost_side] == End::inflow) {
          std::fill_n(ghost, width, static_cast<T>(job_.inflow[run.ghost_side][a]));
        } else {
          std::copy_n(run.ghost_side == 0 ? ghost + width : ghost - width, width, ghost);
        }
      }
    }
  }

  template <int D, int P>
  HWY_NOINLINE void ship(int stage, Tally& tally) {
    constexpr int kMoments = Order<D, P>::kMoments;
    const Pace<V> pace = pace_;
    const bool projects = job_.base == Base::realized;
    V sums[Tally::kKinds];
    for (int i = 0; i < cells_; i += V::kLanes) {
      V m[kMoments];
      for (int a = 0; a < kMoments; ++a) m[a] = V::load(state_[a] + i);
      const Shipment<V, D, P> shipment(m, pace, projects);
      for (int a = 0; a < kMoments; ++a) {
        m[a].store((stage == 0 ? start_ : state_)[a] + i);
        shipment.right[a].store(right_[a] + i);
        shipment.left[a].store(left_[a] + i);
      }
      const auto written = V(0) < V::load(written_ + i);
      for (int kind = 0; kind < Tally::kKinds; ++kind)
        sums[kind] = sums[kind] + select(written, shipment.sums[kind], V(0));
    }
    for (int kind = 0; kind < Tally::kKinds; ++kind) tally.values[stage * Tally::kKinds + kind] += sums[kind].sum();
  }

  HWY_NOINLINE void update(int stage) {
    if (job_.base > Base::moments) start_from_output();
    const V share(stage_share(stage, job_.stages));
    const int width = tiling_.width;
    for (int a = 0; a < moments_; ++a) {
      for (int i = 0; i < cells_; i += V::kLanes) {
        const V gain = net_gain(V::load(right_[a] + i - width), V::load(left_[a] + i), V::load(right_[a] + i),
                                V::load(left_[a] + i + width));
        const V start = V::load(start_[a] + i);
        (stage == 0 ? start + gain : blend(start, V::load(state_[a] + i), gain, share)).store(state_[a] + i);
      }
    }
  }

  HWY_NOINLINE void start_from_output() {
    start_ = {};
    for (const Run& run : runs_) {
      if (job_.base == Base::nothing || !run.written) continue;
      each_piece(run, [&](int cell, Index source, int count) HWY_ATTR {
        for (int a = 0; a < moments_; ++a) copy(static_cast<const T*>(job_.to[a]) + source, start_[a] + cell, count);
      });
    }
  }

  template <int D, int P>
  HWY_NOINLINE void survey(Tally& tally) {
    constexpr int kMoments = Order<D, P>::kMoments;
    V fastest[D];
    for (int i = 0; i < cells_; i += V::kLanes) {
      const auto written = V(0) < V::load(written_ + i);
      V m[kMoments];
      for (int a = 0; a < kMoments; ++a) m[a] = V::load(state_[a] + i);
      if (any(both(written, opposite(probe(m, kMoments) <= V(0))))) tally.values[Tally::kFaults] = 1;
      for (int d = 0; d < job_.timed_directions && d < D; ++d) {
        fastest[d] = max(fastest[d], select(written, fastest_node<D, P>(m, d, pace_.thresholds), V(0)));
      }
    }
    for (int d = 0; d < D; ++d) {
      double& most = tally.values[Tally::kFastest + d];
      most = std::max<double>(most, hn::GetLane(hn::MaxOfLanes(typename V::Tag(), fastest[d].lanes)));
    }
  }

  const Sweep& job_;
  int moments_ = job_.closure.moments;
  Tiling tiling_;
  Pace<V> pace_;
  std::vector<Run> runs_;
  int cells_ = 0;
  int columns_ = 0;
  Rows state_, start_, right_, left_;
  alignas(64) T written_[kPitch] = {};
};

/// The tallies share the tiles evenly. This sweeps those of the tallies from `first` up to `end`.
template <class T>
HWY_NOINLINE void sweep_range(const Sweep& job, double step, std::span<Tally> tallies, Index first, Index end) {
  Tile<T> tile(job, step);
  const auto start_of = [&, tiles = Tiling(job).tiles](Index share) { return tiles * share / std::ssize(tallies); };
  with_family(job.closure, [&]<int D, int P>(Family<D, P>) HWY_ATTR {
    for (Index share = first; share < end; ++share) {
      for (Index k = start_of(share); k < start_of(share + 1); ++k) tile.template run<D, P>(k, tallies[share]);
    }
  });
}

void sweep_tiles(const Sweep& job, double step, std::span<Tally> tallies, Index first, Index end) {
  (job.closure.single ? sweep_range<float> : sweep_range<double>)(job, step, tallies, first, end);
}

}  // namespace hr::moments::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hr::moments {

HWY_EXPORT(sweep_tiles);

void CpuEngine::sweep(const Sweep& job) {
  if (job.clock != nullptr && job.clock->step == 0) return;
  const double step = job.clock != nullptr ? job.clock->step : job.step;
  // The tallies' shares do not depend on the threads, and so neither do the sums.
  constexpr Index kMostShares = 1024;
  const Index tiles = Tiling(job).tiles;
  const Index shares = std::min(tiles, kMostShares);
  std::vector<Tally> tallies(shares);
  // A task first clears its rows, so it takes several tiles, unless that would leave threads idle.
  constexpr Index kTilesATask = 16;
  constexpr double kOperationsACell = 32;  // On vectors, in a stage.
  const auto cells = static_cast<double>(job.outer * job.count * job.inner);
  const int threads = threads_for(call_.host().threads(), kOperationsACell * job.stages * cells);
  const Index tasks = std::min(shares, round_up(ceil_div(tiles, kTilesATask), threads));
  deal(call_, threads, tasks, [&](int /*part*/, Index k) {
    HWY_DYNAMIC_DISPATCH(sweep_tiles)(job, step, tallies, shares * k / tasks, shares * (k + 1) / tasks);
  });
  Tally sum;
  for (const Tally& tally : tallies) sum.merge(tally);
  job.deliver(sum);
}

}  // namespace hr::moments
#endif
