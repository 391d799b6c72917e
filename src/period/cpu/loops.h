// The CPU's hot loops, in the best instruction set that it has. Each call is one thread's.
#pragma once

#include "period/layout.h"

namespace hr::period::cpu {

/// Fills the slots from `begin` up to `end` of one curve's row. `memory` is aligned for any vector.
using Loop = void(const Job& job, int index, Index begin, Index end, std::byte* memory);

/// The most lanes of any target, which plans assume so that a budget means the same everywhere.
constexpr int kVectorBytes = 64;

/// A frequency in each lane: direct sums, series and bins. Takes `wheel_cells` vectors.
Loop turn_wheels;

/// A tile of frequencies in each lane.
struct Tiling {
  int cells;
  Index frequencies;  ///< In all lanes. Groups start at multiples of this.

  Tiling(const Settings& settings, Route route, int points, Index count);
  Index bytes(const Settings& settings) const;
};
Loop transform_tiles;

Index lattice_bytes(int extent);
Loop search_lattices;

}  // namespace hr::period::cpu
