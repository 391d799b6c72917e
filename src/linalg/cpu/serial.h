// BLAS and LAPACK on the calling thread alone, for callers that share out the work themselves.
#pragma once

#include "linalg/dense.h"

namespace hr::linalg {

/// As `Dense::multiply` and `Dense::divide`.
void multiply_serially(double alpha, const ArrayView& a, const ArrayView& b, double beta, const ArrayView& out);
void divide_serially(const ArrayView& a, Triangle triangle, const ArrayView& out);

/// Cholesky, in place, of the lower triangle. Returns zero, or the order of the first minor that is not positive.
Index factor_serially(const ArrayView& out);

/// Householder's thin QR of finite float64 columns, each of them contiguous. Q takes their place.
void orthogonalize_serially(const ArrayView& columns, const ArrayView& r);

}  // namespace hr::linalg
