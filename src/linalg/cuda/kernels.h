// What cuBLAS lacks, or is slow at. `Dense` describes them.
#pragma once

#include "runtime/cuda/device.h"

namespace hr::linalg::cuda {

inline constexpr int kLeafOrder = 128;
inline constexpr int kSubstitutionOrder = 256;

/// `Dense::divide`, up to that order.
void substitute(hr::cuda::Queue queue, const ArrayView& a, bool upper, const ArrayView& out);
void factor_leaf(hr::cuda::Queue queue, const ArrayView& out, Index offset, const ArrayView& failure);
void column_dots(hr::cuda::Queue queue, const ArrayView& a, const ArrayView& b, const ArrayView& out);

}  // namespace hr::linalg::cuda
