// Algorithms on a lower triangle that stays where it is, while its tiles stream through the devices.
//
// Each holds a band of tile rows on the device and streams the rows below it past: N^3 / (6 b) elements move for
// bands of height b, and since the bands are as high as the memory allows, that is little beyond the matrix itself.
// `allowance` is the working memory of each worker, and at least `Tiles::least_bytes`.
#pragma once

#include "linalg/tiles.h"

namespace hr::linalg {

/// Cholesky, by the call's team. Returns zero, or the order of the first leading minor that is not positive definite.
Index factor_streamed(Call& call, const ArrayView& lower, Index allowance);

/// The lower triangle of out = lower' lower, by the call's team. `out` may be `lower`, or its transpose.
void multiply_transposed_streamed(Call& call, const ArrayView& lower, const ArrayView& out, Index allowance);

/// b = inverse(lower) b, or inverse(lower') b, by one worker. b is on its device.
void solve_streamed(Call& call, Dense& dense, const ArrayView& lower, bool transposed, const ArrayView& b,
                    Index allowance);

/// The lower triangle of out = a a' + beta out, by one worker. a is on its device.
void square_streamed(Call& call, Dense& dense, const ArrayView& a, double beta, const ArrayView& out, Index allowance);

}  // namespace hr::linalg
