// Floor, for each pair: one vector load for each dense list that its row meets, about 1.5 clocks for each other
// feature that the two share, and the profile.
#include "kernel/cpu/sparse_panel.h"

#include <algorithm>

#include "runtime/cpu/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernel/cpu/sparse_panel.cpp"
#include <hwy/foreach_target.h>
// After foreach_target.h, which includes this file again for each target.
#include "runtime/cpu/pack-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hr::kernel::cpu::HWY_NAMESPACE {
namespace {

using hr::HWY_NAMESPACE::Pack;

/// Rows that share each part of the dense lists while it is in L1.
constexpr int kGroupRows = 16;
template <class T>
constexpr Index kRun = kSums * Pack<T>::kLanes;

/// A row's dot products with one index's centers: the sparse lists' share, and the dense lists still to be added.
template <class T>
struct Row {
  static constexpr int kMostPending = 128;
  alignas(64) T sums[kIndexed<T>];
  Index places[kMostPending];  // Within a run.
  T factors[kMostPending];
  int pending;
};

template <class T>
HWY_INLINE void add_dense(const FeatureIndex<T>& index, const Row<T>& row, Index first, Pack<T> (&sums)[kSums]) {
  using P = Pack<T>;
  const T* run = index.dense + first * index.dense_lists;
  for (int k = 0; k < kSums; ++k) sums[k] = P::load(row.sums + first + k * P::kLanes);
  for (int list = 0; list < row.pending; ++list) {
    const P factor = P::broadcast(row.factors[list]);
    const T* values = run + row.places[list];
    asm("" : "+r"(values));  // Or g++ keeps a pointer for each vector, and spills them.
    for (int k = 0; k < kSums; ++k) sums[k] = fma(factor, P::load(values + k * P::kLanes), sums[k]);
  }
}

template <class T>
void settle(const FeatureIndex<T>& index, Row<T>& row) {
  for (Index first = 0; first < kIndexed<T>; first += kRun<T>) {
    Pack<T> sums[kSums];
    add_dense(index, row, first, sums);
    for (int k = 0; k < kSums; ++k) sums[k].store(row.sums + first + k * Pack<T>::kLanes);
  }
  row.pending = 0;
}

HWY_INLINE void prefetch(const void* from, Index bytes) {
  for (Index at = 0; at < bytes; at += 64) __builtin_prefetch(static_cast<const char*>(from) + at, 0, 2);
}

template <class T>
HWY_INLINE void add_list(std::span<const ListEntry<T>> list, T factor, T* sums) {
  asm("" : "+r"(sums));  // Or g++ adds the row's place on the stack to every center.
#pragma GCC unroll 4
  for (const ListEntry<T>& entry : list) sums[entry.center] += factor * entry.value;
}

/// In batches, so that the table's misses overlap each other, and those of the lists the work on earlier ones.
template <class T>
void scatter(const FeatureIndex<T>& index, const Grid& scale, const SparsePoints& x, Index i, Row<T>& row) {
  constexpr Index kBatch = 128;
  constexpr int kAhead = 4;
  const FeatureList* table = index.table.data();
  const Index slots = std::ssize(index.table);
  for (Index first = x.offsets[i]; first < x.offsets[i + 1]; first += kBatch) {
    const Index count = std::min(kBatch, x.offsets[i + 1] - first);
    const Index* features = x.features + first;
    std::span<const ListEntry<T>> lists[kBatch];
    T factors[kBatch];
    int found = 0;
    for (Index k = 0; k < count; ++k) __builtin_prefetch(table + FeatureList::first_slot(features[k], slots));
    for (Index k = 0; k < count; ++k) {
      const FeatureList& list = table[FeatureList::find(table, slots, features[k])];
      const auto factor = static_cast<T>(x.values[first + k] * scale(0, features[k]));
      if (is_dense<T>(list)) {
        if (row.pending == Row<T>::kMostPending) settle(index, row);
        row.places[row.pending] = list.start * kRun<T>;
        row.factors[row.pending++] = factor;
      } else if (list.count > 0) {
        lists[found] = {index.entries + list.start, static_cast<std::size_t>(list.count)};
        factors[found++] = factor;
      }
    }
    for (int k = 0; k < found; ++k) {
      if (k + kAhead < found) prefetch(lists[k + kAhead].data(), static_cast<Index>(lists[k + kAhead].size_bytes()));
      add_list(lists[k], factors[k], row.sums);
    }
  }
}

template <class T>
HWY_NOINLINE void mend(const SparseCenters<T>& centers, const SparsePanel& rows, Index i, Index first, T* scores) {
  for (Index j = first; j < first + Pack<T>::kLanes; ++j, ++scores) {
    double score = *scores;
    if (j < centers.count && centers.doubt.applies(score, static_cast<T>(rows.norms[i]) + centers.norms[j])) {
      score = exact_score(true, rows.points, i, centers.points, j, centers.scale);
    }
    *scores = static_cast<T>(score > kLowestScore ? score : kLowestScore);
  }
}

/// The scores of row i with `kSums` vectors of centers from `first` on, as far as the strips reach.
template <class T>
HWY_INLINE void write_scores(const SparseCenters<T>& centers, const SparsePanel& rows, Index i, const Row<T>& row,
                             Index first, T* out) {
  using P = Pack<T>;
  constexpr Index kWidth = strip_vectors(HWY_TARGET == HWY_AVX3) * P::kLanes;
  const bool distance = is_distance(centers.profile.family);
  P sums[kSums];
  add_dense(centers.indexes[first / kIndexed<T>], row, first % kIndexed<T>, sums);
#pragma GCC unroll 8
  for (int k = 0; k < kSums; ++k) {
    const Index strip = k * P::kLanes / kWidth;
    if (first + strip * kWidth >= centers.count) break;
    T* at = out + strip * kPanelRows * kWidth + k * P::kLanes % kWidth;
    const P norms = P(rows.norms[i]) + P::load(centers.norms + first + k * P::kLanes);
    const P scores = sums[k] + norms;
    const P margin = select(P(-centers.doubt.reach) < norms, P(-1), scores - P(centers.doubt.share) * norms);
    if (!distance || P::all(margin < P(0))) {
      (distance ? max(scores, P(kLowestScore)) : scores).store(at);
    } else {
      scores.store(at);
      mend(centers, rows, i, first + k * P::kLanes, at);
    }
  }
}

template <class T>
void evaluate_sparse(const SparseCenters<T>& centers, const SparsePanel& rows, Index index, T* panel) {
  const PanelLoops<T> loops = panel_loops<T>();
  const Index begin = index * kIndexed<T>;
  const Index end = std::min(begin + kIndexed<T>, centers.count);
  Row<T> group[kGroupRows];
  for (Index top = 0; top < kPanelRows; top += kGroupRows) {
    const auto point = [&](Index r) { return std::min(rows.top + top + r, rows.end - 1); };
    for (Index r = 0; r < kGroupRows; ++r) {
      std::fill_n(group[r].sums, round_up(end - begin, kRun<T>), T(0));
      group[r].pending = 0;
      scatter(centers.indexes[index], centers.scale, rows.points, point(r), group[r]);
    }
    for (Index first = begin; first < end; first += kRun<T>) {
      const FeatureIndex<T>& lists = centers.indexes[index];
      const Index share = ceil_div(lists.dense_lists, kGroupRows) * kRun<T>;
      for (Index r = 0; r < kGroupRows; ++r) {
        prefetch(lists.dense + (first - begin + kRun<T>)*lists.dense_lists + r * share, share * Index{sizeof(T)});
        write_scores(centers, rows, point(r), group[r], first, panel + first * kPanelRows + (top + r) * loops.width);
      }
    }
  }
  for (Index first = begin; first < end; first += loops.width) {
    T* strip = panel + first * kPanelRows;
    // Spare lanes repeat the last center, and so hold no value that the real pairs lack.
    for (Index r = 0; first + loops.width > end && r < kPanelRows; ++r) {
      T* lanes = strip + r * loops.width;
      std::fill(lanes + (end - first), lanes + loops.width, lanes[end - first - 1]);
    }
    loops.to_values(centers.profile, strip);
  }
}

}  // namespace

SparseLoop<float> float_sparse_loop() { return evaluate_sparse<float>; }
SparseLoop<double> double_sparse_loop() { return evaluate_sparse<double>; }

}  // namespace hr::kernel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hr::kernel::cpu {

HWY_EXPORT(float_sparse_loop);
HWY_EXPORT(double_sparse_loop);

template <>
SparseLoop<float> sparse_loop() {
  return HWY_DYNAMIC_DISPATCH(float_sparse_loop)();
}

template <>
SparseLoop<double> sparse_loop() {
  return HWY_DYNAMIC_DISPATCH(double_sparse_loop)();
}

}  // namespace hr::kernel::cpu
#endif
