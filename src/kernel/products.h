// The products of `Kernel` on checked arguments, for any number of centers.
#pragma once

#include <span>

#include "headrace/kernel.h"
#include "runtime/rows.h"

namespace hr::kernel {

/// out = K v + intercept, with K's entries in `precision`. `intercept` is empty, or has one number, or one for each
/// column.
void multiply(Call& call, const Kernel& kernel, const Rows& x, const Rows& z, const ArrayView& v, DType precision,
              std::span<const double> intercept, const ArrayView& out);

}  // namespace hr::kernel
