// The offsets of a finite difference, and an array seen through them.
#pragma once

#include "ad/state.h"
#include "headrace/ad_grid.h"

namespace hr::ad {

/// One offset: the same at all nodes, or a field (d, *grid).
struct Offset {
  Extents steps;
  std::optional<Tensor> field;

  Offset times(Index factor) const;
  /// As a field, which broadcasts to the grid.
  Tensor spread(const Frame& grid) const;
  Offset plus(const Offset& other, const Frame& grid) const;
};

struct Offsets {
  Shape batch;
  std::vector<Offset> all;  ///< In C order.

  static Offsets read(std::string_view name, std::string_view argument, const ArrayView& e, const Frame& grid,
                      bool uniform);
  /// Along each axis.
  static Offsets units(int axes);
};

/// u at other nodes. It is padded once, as far as the offsets reach, and each shift is a view of that.
class Neighbors {
 public:
  /// For multiples of the offsets up to `farthest`. Without `fill`, the grid wraps around.
  Neighbors(const State& u, std::optional<double> fill, const std::vector<Offset>& offsets, Index farthest);

  Dual operator()(const Offset& offset) const;

 private:
  /// A step to the same values that is no longer than the axis.
  Index shortened(Index step, int axis) const;

  State u_;
  std::optional<double> fill_;
  Shape margin_;
  State padded_;
};

}  // namespace hr::ad
