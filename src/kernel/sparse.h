// Sparse points as the hot loops of both processors see them.
//
// Centers are indexed by feature, a strip at a time. A row then adds each of its entries, times that feature's list,
// into the strip's dot products. A common feature's list is dense, and takes vector operations instead of a scatter.
#pragma once

#include "kernel/profile.h"

namespace hr::kernel {

/// Sorted and without repeats. The values are the original ones.
struct SparsePoints {
  const Index* offsets = nullptr;
  const Index* features = nullptr;
  const double* values = nullptr;
};

/// The score of x[i, :] and z[j, :], by differences in float64. Without z, that of x[i, :] and the origin.
HR_PORTABLE double exact_score(bool distance, const SparsePoints& x, Index i, const SparsePoints& z, Index j,
                               const Grid& scale) {
  constexpr Index kNone = std::numeric_limits<Index>::max();
  Index a = x.offsets[i];
  Index b = z.offsets != nullptr ? z.offsets[j] : 0;
  const Index a_end = x.offsets[i + 1];
  const Index b_end = z.offsets != nullptr ? z.offsets[j + 1] : 0;
  double sum = 0;
  while (a < a_end || b < b_end) {
    const Index in_x = a < a_end ? x.features[a] : kNone;
    const Index in_z = b < b_end ? z.features[b] : kNone;
    const double left = in_x <= in_z ? x.values[a++] : 0;
    const double right = b < b_end && in_z <= in_x ? z.values[b++] : 0;
    sum += score_term(distance, left, right, scale(0, in_x < in_z ? in_x : in_z));
  }
  return sum;
}

/// Sparse points cannot be centered, so a score from norms and a dot product has an error of eps times the norms.
/// Where those are beyond `reach`, and the score is a small `share` of them, it is computed by differences.
struct Doubt {
  double reach = 0;
  double share = 0;

  /// `norms` is the sum of the two points' scores with the origin. A NaN is in doubt.
  HR_PORTABLE bool applies(double score, double norms) const { return !(-norms < reach) && !(score < share * norms); }
};

/// A list with at least this share of its strip's centers is dense.
inline constexpr int kDenseShare = 8;

template <class T>
struct alignas(2 * sizeof(T)) ListEntry {
  T value;
  int center;  ///< Within the strip.
};

/// A slot of a strip's hash table.
struct alignas(16) FeatureList {
  static constexpr Index kFree = -1;
  Index feature = kFree;
  unsigned start = 0;
  int count = 0;

  /// A table is at most half full.
  static HR_PORTABLE Index slots_for(Index entries) { return 2 * entries + 1; }
  static HR_PORTABLE Index first_slot(Index feature, Index slots) {
    const std::uint64_t hash = static_cast<std::uint64_t>(feature) * 0x9e3779b97f4a7c15ULL;
    return static_cast<Index>((hash >> 32U) * static_cast<std::uint64_t>(slots) >> 32U);
  }
  /// The feature's slot, or the free one that it would take.
  static HR_PORTABLE Index find(const FeatureList* table, Index slots, Index feature) {
    Index slot = first_slot(feature, slots);
    while (table[slot].feature != feature && table[slot].feature != kFree) slot = slot + 1 < slots ? slot + 1 : 0;
    return slot;
  }
};

/// So that slots and starts have 32 bits.
inline constexpr Index kMostCenterEntries = Index{1} << 30;

/// A bound on the index: tables, and lists that are at worst just dense.
template <class T>
constexpr Index index_bytes(Index entries, Index strips) {
  return (2 * entries + strips) * Index{sizeof(FeatureList)} + entries * kDenseShare * Index{sizeof(T)};
}

}  // namespace hr::kernel
