// The launches behind `Engine`, which describes them.
#pragma once

#include "moments/engine.h"
#include "runtime/cuda/device.h"

namespace hr::moments::cuda {

using hr::cuda::Queue;

void regroup(Queue queue, const Regrouping& job);
void invert_factored(Queue queue, const Inversion& job);
void invert_by_recurrence(Queue queue, const Inversion& job);
void project(Queue queue, const Projection& job);
/// Raises the `Extremes` at `most`.
void find_extremes(Queue queue, const Table& row, Index cells, bool single, double* most);

constexpr int kMaxSweepBlocks = 1024;
static_assert(kMaxSweepBlocks * sizeof(Tally) + 1024 <= kSweepBytes);
/// `tallies` has room for one of each block.
void sweep(Queue queue, const Sweep& job, Tally* tallies);

}  // namespace hr::moments::cuda
