// The stencils' loops on the vector units.
#pragma once

#include "operators/stencil/solver.h"

namespace hr::operators::stencil::cpu {

/// Takes the corner's row and column out of the rest of a block with contiguous rows. Returns the best claim there
/// to be the next pivot, or none if no entry is above `nil`.
Claim eliminate(const Block& block, double nil);

/// All the fields at some points.
void apply(const Application& job, Index first, Index end);

}  // namespace hr::operators::stencil::cpu
