// A grid with its boundaries, checked; and the pieces of it that a worker holds.
#pragma once

#include "headrace/moments_flow.h"
#include "moments/cells.h"
#include "runtime/ranks.h"

namespace hr::moments {

/// Some of the first axis's planes, in a table that may have more before and after them.
struct Slab {
  Index first = 0;  ///< In the whole grid.
  Index count = 0;
  Index before = 0;
  Index after = 0;

  Index planes() const { return before + count + after; }
};

class Domain {
 public:
  Domain(const Call& call, const ArrayView& m, const GridOptions& options);

  /// Makes the moments the planes from `first` on of a grid that has so many.
  void lie_within(Index first, Index planes) { std::tie(first_, planes_) = std::pair(first, planes); }
  /// Settles the mass of a vacuum, and the speeds that flow in. The call must have been placed.
  void survey(Call& call, Ranks& ranks = Ranks::alone());

  const Field& moments() const { return m_; }
  const Closure& closure() const { return closure_; }
  bool raises() const { return options_.errors == Errors::raise; }
  int axes() const { return m_.first_row.ndim(); }
  Index planes() const { return planes_; }
  Index plane_cells() const { return plane_cells_; }
  Index plane_bytes() const { return plane_cells() * m_.cell_bytes(); }
  double dx(int axis) const { return options_.dx[options_.dx.size() > 1 ? axis : 0]; }
  double inflow_speed(int axis) const { return inflow_speed_[axis]; }

  /// With `halo` planes wherever it has a neighbor.
  Slab slab(Index first, Index count, Index halo) const;
  /// Room for a slab: (M, cells).
  Array allocate(Executor& device, Index planes) const;
  /// So many planes of such a table, from `first` on.
  ArrayView planes_of(const ArrayView& table, Index first, Index count) const {
    return table.slice_cols(first * plane_cells(), count * plane_cells());
  }
  /// Where a slab's own planes start among the cells of the moments.
  Index first_cell(const Slab& slab) const { return (slab.first - first_) * plane_cells(); }
  /// Reads those, and its halos too if the moments are the whole grid.
  void load(Call& call, const Slab& slab, const ArrayView& table) const;

  /// One stage along `axis`, over a slab's own planes. The tables start at the slab's first halo.
  Sweep sweep(int axis, const Slab& slab, const Table& from, const Table& to) const;

 private:
  const Boundary& boundary(int axis) const { return options_.boundary[options_.boundary.size() > 1 ? axis : 0]; }
  /// The rows of the moments, with `axis` as the first direction.
  std::vector<int> rows_along(int axis) const;

  Field m_;
  Index first_ = 0;
  Index planes_ = 0;
  Index plane_cells_ = 0;
  const GridOptions& options_;
  Closure closure_;
  std::array<std::vector<int>, kMaxGridAxes> rows_;
  std::array<double, kMaxGridAxes> inflow_speed_{};
};

}  // namespace hr::moments
