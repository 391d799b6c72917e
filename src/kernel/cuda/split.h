// Float32 accuracy from Hopper's fp16 tensor cores. A number is split as hi + lo, two fp16 numbers with 22 bits
// between them, and a product is lo hi + hi lo + hi hi, the small terms first because the tensor cores truncate.
//
// Operands lie in planes of 32 terms. A plane has one 128-byte line for each point: 32 hi, then 32 lo, in the
// 128-byte swizzle that `wgmma` reads. So any run of points is one contiguous bulk copy, and either side can be held.
//
// A point's terms are z and then (q, 1) for a row or (1, q) for a center, with q = -|z|^2 / 2: their product is the
// score.
#pragma once

#include "kernel/cuda/sweep.h"

namespace hr::kernel::cuda::split {

inline constexpr int kPlaneTerms = 32;
inline constexpr int kLineBytes = 128;
/// Held points of a block that sums or stores, and of one that folds.
inline constexpr int kHeldRows = 192;
inline constexpr int kFoldRows = 128;
/// With more planes than this, the held side does not fit in shared memory and is read again for each tile.
inline constexpr int kHeldPlanes = 4;
/// Sums take one column of v, or this many.
inline constexpr int kManyColumns = 16;
/// A product with a stored K takes either of these many, and goes through its terms in steps of `kStoredStep`.
inline constexpr int kNarrowStored = 48;
inline constexpr int kWideStored = 144;
inline constexpr int kStoredStep = 64;

struct Setting {
  Family family;
  int features;

  HR_PORTABLE int terms() const { return features + 2; }
  HR_PORTABLE int planes() const { return (terms() + kPlaneTerms - 1) / kPlaneTerms; }
};

void pack_points(Queue queue, const Setting& setting, const ArrayView& points, const Axes& axes, bool centers,
                 const Side& out);

/// One float32 for each padded point, in the order in which a thread meets them.
void pack_column(Queue queue, const Columns& v, const Selection& points, float* out);

/// v' as an operand with `width` lines a plane, each column scaled by a power of two into fp16's range.
/// `factors` gets what undoes that scaling and that of K, and has room for 2 `width` numbers.
void pack_columns(Queue queue, const Columns& v, const Selection& points, int width, void* out, double* factors);

/// The schedule's units are tiles. `v` comes from `pack_column` if `out` has one column, and else from `pack_columns`.
void sum(Queue queue, const Setting& setting, const Side& held, const Side& streamed, const void* v,
         const Schedule& schedule, const Partials& out);

/// The schedule's units are tiles of the sink's rows. To fold, `coefficients` comes from `pack_column`.
void write(Queue queue, const Setting& setting, const Side& centers, const Side& rows, const float* coefficients,
           const Schedule& schedule, const Sink& sink);

/// The schedule's units are steps, and its held tiles have `kTile` rows. `v` comes from `pack_columns`.
void sum_stored(Queue queue, const ArrayView& k, bool transposed, const void* v, const Schedule& schedule,
                const Partials& out);

}  // namespace hr::kernel::cuda::split
