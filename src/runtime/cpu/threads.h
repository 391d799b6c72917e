// Parallel loops on the host.
#pragma once

#include "headrace/array.h"
#include "runtime/function_ref.h"

namespace hr {

constexpr int kMaxThreads = 1024;

/// OMP_NUM_THREADS, or the cores that this process may use, when the library was loaded.
int default_threads();

/// Runs `task(i)` for every i below `count`, in any order, on up to `threads` threads. An exception comes once all have
/// ended.
void parallel_for(int threads, Index count, FunctionRef<void(Index)> task);

/// Cuts [0, count) into `parts` even ranges and runs `task(part, begin, end)` on each, one thread a part.
/// The cut depends on the arguments alone, so sums kept by part repeat bit for bit.
void parallel_ranges(int parts, Index count, FunctionRef<void(int, Index, Index)> task);

/// Runs `task(k)` once on each of up to `threads` threads, of which the caller's is number 0.
void parallel_team(int threads, FunctionRef<void(int)> task);

/// How many of `threads` are worth waking for so many simple operations.
int threads_for(int threads, double operations);

}  // namespace hr
