// This rank's rows, among those of all ranks in their order.
#pragma once

#include "runtime/ranks.h"
#include "runtime/rows.h"

namespace hr::kernel {

struct Shard {
  Ranks* ranks = &Ranks::alone();
  Index first = 0;
  Index count = 0;
  Index total = 0;

  static Shard whole(Index rows) { return {.count = rows, .total = rows}; }
  /// Collective.
  static Shard among(Ranks& ranks, Index rows);

  bool is_shared() const { return ranks->size() > 1; }
  bool holds(Index row) const { return row >= first && row < first + count; }
  double share() const { return static_cast<double>(count) / static_cast<double>(total); }
  /// Those of some rows of all that it holds, in their order and by its own numbers.
  std::vector<Index> own(std::span<const Index> rows) const;

  // All collective.
  /// Some rows of the matrix of which this rank has `x`, on the host.
  Matrix gather_rows(Call& call, const Rows& x, std::span<const Index> rows) const;
  /// The same for a vector.
  std::vector<double> gather_values(Call& call, const ArrayView& values, std::span<const Index> rows) const;
  /// Sums the lower triangle of a square over the ranks, and leaves the rest. Unless it `counts`, this rank adds none.
  void sum_triangle(Call& call, const ArrayView& lower, bool counts) const;
};

/// For `Ranks::require_same`: those of an array in C order on the host.
inline std::string bytes_of(const ArrayView& array) {
  return array.data == nullptr ? std::string() : std::string(array.as<char>(), array.bytes());
}

}  // namespace hr::kernel
