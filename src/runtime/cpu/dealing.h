// Uneven tasks for a call's threads, with an ear for Ctrl-C.
#pragma once

#include <functional>

#include "runtime/call.h"
#include "runtime/function_ref.h"

namespace hr {

/// True once the call has been canceled. A long task asks now and then, and returns early.
using Stop = std::function<bool()>;

/// Runs `task(part, i, stop)` for every i below `count`, on `parts` of the call's threads. Tasks must not throw.
void deal(Call& call, int parts, Index count, FunctionRef<void(int, Index, const Stop&)> task);

inline void deal(Call& call, int parts, Index count, FunctionRef<void(int, Index)> task) {
  deal(call, parts, count, [&](int part, Index i, const Stop& /*stop*/) { task(part, i); });
}

}  // namespace hr
