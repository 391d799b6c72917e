// The products of `Kernel` on checked arguments, for any number of centers.
#pragma once

#include <span>

#include "headrace/kernel.h"
#include "runtime/call.h"

namespace hr::kernel {

/// out = K v + intercept, with K's entries in `precision`. `intercept` is empty, or has a number for each column.
void multiply(Call& call, const Kernel& kernel, const ArrayView& x, const ArrayView& z, const ArrayView& v,
              DType precision, std::span<const double> intercept, const ArrayView& out);

}  // namespace hr::kernel
