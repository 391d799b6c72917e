// The factored methods. Floor: the bytes of the result, 108 and 432 for a float32 cell of 9 and 27 nodes.
// A hundred rows that each get a vector at a time would defeat the write-combining buffers. So a tile's rules stay in
// the cache, and each row of the result is computed from them in one piece, and streamed.
#include <hwy/cache_control.h>

#include "runtime/cpu/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "moments/cpu/factored.cpp"
#include <hwy/foreach_target.h>
// After foreach_target.h, which includes this file again for each target.
#include "moments/cpu/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hr::moments::HWY_NAMESPACE {

/// Rows begin anywhere in a cache line. So a tile has one line of cells more than it advances, and each row takes the
/// whole lines that it has there.
template <class T, int D, int P>
class Tiles {
 public:
  HWY_INLINE Tiles(const Inversion& job, Index first, Index count, bool streams)
      : job_(job), first_(first), count_(count), streams_(streams) {}

  /// Says whether any cell is invalid.
  bool run() {
    bool invalid = false;
    for (done_ = 0; done_ < count_; done_ += kCells) {
      invalid |= fill(std::min<Index>(kPitch, count_ - done_));
      if (job_.product == Product::nodes || job_.product == Product::expanded) {
        write_nodes();
      } else if (job_.out.data != nullptr) {
        for (int a = 0; a < Places::kMoments; ++a) write(job_.out, a, [a](Rule rule) HWY_ATTR { return rule[a]; });
      }
    }
    if (streams_) hwy::FlushStream();
    return invalid;
  }

 private:
  using V = Pack<T>;
  using W = Wide<T>;
  using Places = Order<D, P>;
  static constexpr int kLine = 64 / sizeof(T);
  static constexpr int kCells = 33 * kLine;
  static constexpr int kPitch = kCells + kLine;
  static constexpr int kAhead = 8 * kLine;
  static_assert(kPitch % W::kLanes == 0);

  struct Rule {
    const T* cells;
    HWY_INLINE V operator[](int place) const { return V::load(cells + place * kPitch); }
  };

  HWY_NOINLINE bool fill(Index cells) {
    const Thresholds<W> thresholds(job_.closure.max_skewness, job_.closure.min_mass);
    const Product product = job_.product;
    const Table from = job_.m;
    W worst(0);
    for (Index i = 0; i < cells; i += W::kLanes) {
      const Index cell = first_ + done_ + i;
      W m[Places::kMoments];
      for (int a = 0; a < Places::kMoments; ++a) m[a] = load_lanes<W>(from.row<T>(a) + cell, cells - i);
      for (int a = 0; a < Places::kMoments; ++a) {
        for (int lane = 0; lane < W::kLanes; lane += kLine) hwy::Prefetch(from.row<T>(a) + cell + kAhead + lane);
      }
      if (product != Product::expanded) {
        const Factors<W, D, P> factors(m, thresholds);
        W status = factors.status();
        if (product == Product::realized) {
          status = select(realize_in_range(factors, m, m), W(Status::kInvalid), status);
        } else {
          factors.write(m);
        }
        worst = max(worst, status);
        if (job_.status != nullptr) store_lanes(status, job_.status + cell, cells - i);
      }
      for (int a = 0; a < Places::kMoments; ++a) m[a].store(rules_ + a * kPitch + i);
    }
    if (product == Product::nodes || product == Product::expanded) complete(cells);
    return any(W(Status::kInvalid) <= worst);
  }

  HWY_INLINE void complete(Index cells) {
    for (Index i = 0; i < cells; i += V::kLanes) {
      V rule[Places::kRule];
      for (int a = 0; a < Places::kMoments; ++a) rule[a] = V::load(rules_ + a * kPitch + i);
      complete_rule<D, P>(rule);
      for (int a = Places::kMoments; a < Places::kRule; ++a) rule[a].store(rules_ + a * kPitch + i);
    }
  }

  template <int I = 0>
  HWY_INLINE void write_nodes() {
    for (int node = 0; node < Places::kNodes; ++node) {
      if (I == 0) write(job_.out, node, [node](Rule rule) HWY_ATTR { return node_weight<D, P>(rule, node); });
      write(job_.abscissas[I], node, [node](Rule rule) HWY_ATTR { return node_abscissa<D, P>(rule, I, node); });
    }
    if constexpr (I + 1 < D) write_nodes<I + 1>();
  }

  template <class Value>
  HWY_NOINLINE void write(const Table& table, int row, Value value) {
    T* out = table.row<T>(row) + first_ + done_;
    const auto shift = static_cast<Index>(-reinterpret_cast<std::uintptr_t>(out) % 64 / sizeof(T));
    const Index end = std::min(count_ - done_, kCells + shift);
    const auto store = [&](Index from, Index to) HWY_ATTR {
      for (Index i = from; i < to; i += V::kLanes) store_lanes(value(Rule{rules_ + i}), out + i, to - i);
    };
    if (done_ == 0) store(0, std::min(shift, end));
    Index i = shift;
    for (const Index lines_end = streams_ ? shift + (end - shift) / kLine * kLine : 0; i < lines_end; i += V::kLanes) {
      hn::Stream(value(Rule{rules_ + i}).lanes, typename V::Tag(), out + i);
    }
    store(i, end);
  }

  const Inversion& job_;
  Index first_;
  Index count_;
  bool streams_;
  Index done_ = 0;
  alignas(64) T rules_[Places::kRule * kPitch + kLine] = {};
};

bool invert_factored(const Inversion& job, Index first, Index count, bool streams) {
  return with_family(job.closure, [&]<int D, int P>(Family<D, P>) HWY_ATTR {
    return job.closure.single ? Tiles<float, D, P>(job, first, count, streams).run()
                              : Tiles<double, D, P>(job, first, count, streams).run();
  });
}

}  // namespace hr::moments::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hr::moments {

HWY_EXPORT(invert_factored);

void CpuEngine::invert(const Inversion& job) {
  if (job.closure.wheeler) return invert_by_recurrence(job);
  constexpr Index kCachedBytes = Index{4} << 20;
  const bool has_nodes = job.product == Product::nodes || job.product == Product::expanded;
  const Index rows = has_nodes ? (1 + job.closure.dims) * job.closure.nodes : job.closure.moments;
  const bool streams = job.cells * rows * (job.closure.single ? 4 : 8) > kCachedBytes;
  const bool invalid = over_cells(job.cells, operations_of(job.closure), [&](Index first, Index count) {
    return HWY_DYNAMIC_DISPATCH(invert_factored)(job, first, count, streams);
  });
  if (invalid && job.flag != nullptr) *job.flag = 1;
}

}  // namespace hr::moments
#endif
