// Eliminating a band from several places at once, for a device that a band's chain of diagonal tiles would leave idle.
#pragma once

#include "linalg/sparse/pattern.h"

namespace hr::linalg {

struct SplitBand {
  std::vector<int> order;  ///< Of the rows of tiles. The last, which may hold padding, stays last.
  TilePattern pattern;
};

/// Halves an envelope `depth` times at separators as wide as itself, and takes the pieces' tiles in turns. The two
/// outer pieces start from their free ends, so a depth of one adds next to no fill.
SplitBand split_band(const TilePattern& envelope, int depth);

/// The depth at which a factorisation, and sweeps with so many right-hand sides, take a GPU least time. Zero for none.
int quickest_split(const TilePattern& envelope, Index columns);

}  // namespace hr::linalg
