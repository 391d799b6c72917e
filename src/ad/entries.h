// Rows of any lengths, one after another: the form that every operation can fall back on.
#pragma once

#include "ad/lists.h"
#include "runtime/dtypes.h"

namespace hr::ad {

/// Rows of one width: both are (rows, width).
struct Block {
  Tensor coef;
  Tensor index;

  Index rows() const { return coef.shape[0]; }
  Index width() const { return coef.shape[1]; }
};

/// Whether rows with so many entries in all are even enough to be filled up to one width.
inline bool is_worth_padding(Index rows, Index width, Index entries) { return rows * width <= 4 * entries; }

struct Entries {
  Tensor starts;
  Tensor coef;
  Tensor index;

  Index rows() const { return starts.size() - 1; }
  Index size() const { return coef.size(); }
  /// Each entry's row.
  Tensor owners() const { return labels_of(starts, size()); }
  Entries at(const Place& place) const { return {starts.at(place), coef.at(place), index.at(place)}; }

  static Entries none(const Frame& frame);
  static Entries of(const Block& block);
  /// Rows are cut, or filled up with zeros.
  Block packed(Index width) const;
  Index longest() const { return greatest_of(lengths_of(starts)); }

  /// New row i has the `counts[i]` entries from `firsts[i]` on.
  Entries ranges(const Tensor& firsts, const Tensor& counts) const;
  /// A negative place gives an empty row.
  Entries taken(const Tensor& places) const;
  /// New row i joins the rows from `groups[i]` up to `groups[i + 1]`, which run from the first row to the last.
  Entries grouped(const Tensor& groups) const { return {gather(starts, groups), coef, index}; }
  /// Those entries where the mask is one.
  Entries filtered(const Tensor& mask) const;
  Entries without_zeros() const { return filtered(differs(coef, 0)); }
};

/// Each row of a, followed by that of b.
Entries joined(const Entries& a, const Entries& b);
/// The rows of one part after those of another.
Entries chained(const std::vector<Entries>& parts);

/// A second derivative's index is `row * kPairBase + col`.
constexpr Index kPairBase = Index{1} << 31;
/// For each row, the products of all pairs.
Entries outer(const Entries& a, const Entries& b);

/// `simplify`, on indices that are not negative.
Entries merged(const Entries& entries, const Pruning& pruning = {});
Entries merged(const Block& block, const Pruning& pruning = {});
/// What leaves out sums that cancel, too.
constexpr Pruning kExactZeros{.has_tolerance = true};

}  // namespace hr::ad
