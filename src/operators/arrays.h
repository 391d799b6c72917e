// Users' arrays of runs: their checks, and their way to the device.
#pragma once

#include "operators/engine.h"
#include "runtime/shapes.h"

namespace hr::operators {

/// An argument with a run along its first axis.
struct Table {
  Table(const Call& call, std::string_view name, const ArrayView& array);

  std::string_view name;
  Shape shape;     ///< Of one run.
  ArrayView rows;  ///< With the other axes flattened.

  Index first = 0;  ///< The user's number of its first run.
  DType precision;  ///< To which the values were rounded.

  Index count() const { return rows.rows(); }
  Table part(Index from, Index most) const;
  void require_finite(Call& call) const;
  /// Its runs have this shape, or else one of the two is flat and they are of one size.
  void require_runs_like(const Call& call, const Shape& expected) const;
  void require_same_count(const Call& call, const Table& other) const;
};

/// The outputs of the runs in `x`, of which there must be some.
Table outputs_for(const Call& call, std::string_view name, const ArrayView& y, const Table& x, const Shape& shape);

/// A result in float64, which a caller's library may lack.
Array double_result(const Call& call, const Shape& shape, Device device);

/// Row k of `out` becomes row `rows[k]` of `from`, in float64, over `divisors[k]` if there are any. No row is named
/// twice.
void load_rows(Bench& bench, const ArrayView& from, std::span<const int> rows, const ArrayView& out,
               std::span<const double> divisors = {});
std::vector<int> all_rows(Index count);

/// A figure of each column, of the values less `center` and times `unit`.
struct ColumnFigures {
  std::vector<double> sums, squares, least, most;
};
ColumnFigures summarize(Bench& bench, const ArrayView& matrix, const Grid& center = 0.0, const Grid& unit = 1.0);

/// A power of two that brings the largest entry near 1, so that squares neither overflow nor vanish.
double unit_of(Bench& bench, const ArrayView& matrix);

}  // namespace hr::operators
