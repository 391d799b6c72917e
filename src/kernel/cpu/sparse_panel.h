// The vector loop that fills a panel from sparse points. sparse.h describes the method.
#pragma once

#include <span>

#include "kernel/cpu/panel.h"
#include "kernel/sparse.h"

namespace hr::kernel::cpu {

/// Centers that share an index: one row's sums for them take half of L1.
template <class T>
inline constexpr Index kIndexed = 16384 / sizeof(T);
/// Vectors of sums in registers: enough to hide the latency of the multiply-adds.
inline constexpr int kSums = 8;

template <class T>
constexpr bool is_dense(const FeatureList& list) {
  return Index{list.count} * kDenseShare >= kIndexed<T>;
}

template <class T>
struct FeatureIndex {
  std::span<FeatureList> table;
  ListEntry<T>* entries = nullptr;
  T* dense = nullptr;  ///< As [run of `kSums` vectors of centers][list][center]. A dense list's `start` is its number.
  Index dense_lists = 0;
};

template <class T>
struct SparseCenters {
  Profile profile;
  Doubt doubt;
  Grid scale;
  SparsePoints points;
  Index count = 0;
  const T* norms = nullptr;  ///< Padded with zeros to a multiple of `kIndexed`.
  const FeatureIndex<T>* indexes = nullptr;
};

/// Rows `top` up to `end` of some points; the last repeats to fill the panel.
struct SparsePanel {
  SparsePoints points;
  const double* norms;
  Index top, end;
};

/// Fills the panel's strips for the centers of one index.
template <class T>
using SparseLoop = void (*)(const SparseCenters<T>& centers, const SparsePanel& rows, Index index, T* panel);

template <class T>
SparseLoop<T> sparse_loop();

}  // namespace hr::kernel::cpu
