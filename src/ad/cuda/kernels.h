// The kernels of differentiation.
#pragma once

#include "ad/engine.h"
#include "runtime/cuda/device.h"

namespace hr::ad::cuda {

using hr::cuda::Queue;

void map(Queue queue, const MapJob& job);
void run(Queue queue, const Span& span, const Task& task);

/// Without a workspace it only says how many bytes that needs.
Index sort(Queue queue, void* workspace, const Index* keys, Index count, int bits, Index* order);

/// What a warp, and a block, hold in their registers.
constexpr int kWidestShortRow = 1024;
constexpr int kWidestRow = 8192;
/// With keys of 64 bits if the job is spread, or its indices are that long. The report must start as zeros.
void simplify_short_rows(Queue queue, const RowJob& job, RowReport* report);
void simplify_long_rows(Queue queue, const RowJob& job, RowReport* report);

}  // namespace hr::ad::cuda
