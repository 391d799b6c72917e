// k(x_i, z_i) for matching rows.
#pragma once

#include "headrace/kernel.h"
#include "runtime/rows.h"

namespace hr::kernel {

/// `out` is a vector, anywhere. Under a precomputed kernel x is square, and the result its diagonal.
void pair_up(Call& call, const Kernel& kernel, const Rows& x, const Rows& z, const ArrayView& out);

/// The sum of |k(x_i, x_i)|.
double trace_of(Call& call, const Kernel& kernel, const Rows& x);

/// `task(first, rows)` for pieces of a matrix, as `Rows::compressed` makes them, each within `bytes` if it can be.
void over_compressed(Call& call, const Rows& x, Index bytes, const std::function<void(Index, const Rows&)>& task);

}  // namespace hr::kernel
