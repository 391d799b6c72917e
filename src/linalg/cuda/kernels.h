// What cuBLAS lacks. `Dense` describes both.
#pragma once

#include "runtime/cuda/device.h"

namespace hr::linalg::cuda {

inline constexpr int kLeafOrder = 128;

void factor_leaf(hr::cuda::Queue queue, const ArrayView& out, Index offset, const ArrayView& failure);
void column_dots(hr::cuda::Queue queue, const ArrayView& a, const ArrayView& b, const ArrayView& out);

}  // namespace hr::linalg::cuda
