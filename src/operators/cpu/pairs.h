// Pairs on the vector units.
#pragma once

#include <span>

#include "operators/sites.h"

namespace hr::operators::cpu {

/// The most lanes of any target. Inner sites are visited in multiples of this.
constexpr Index kLanes = 8;

/// A tile's outer sites with `width` inner ones. Adds to `sums` and `bins`, and may add to the queries' counts of
/// neighbors while other threads do.
void visit(Sweep kind, const Pairs& pairs, const Pairs::Tile& tile, Index width, Sums& sums, std::span<Index> bins);

}  // namespace hr::operators::cpu
