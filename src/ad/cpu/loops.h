// The CPU's vector loops, each of which chooses its instruction set at run time.
#pragma once

#include "ad/engine.h"

namespace hr::ad::cpu {

void map(const MapJob& job, int threads);
void sweep(const Sweep& sweep, const SweepJob& job, int threads);
/// For the nodes from `begin` up to `end`.
void relax(const task::Relax<float>& task, Index begin, Index end);
void relax(const task::Relax<double>& task, Index begin, Index end);

/// Beyond this, a tile's keys and its network leave the second cache.
constexpr int kWidestRow = 4096;
RowReport simplify(const RowJob& job, int threads);

}  // namespace hr::ad::cpu
