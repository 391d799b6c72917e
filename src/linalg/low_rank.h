// The singular value decomposition of a matrix as far as a tolerance, by a blocked randomised range finder.
#pragma once

#include "linalg/dense.h"

namespace hr::linalg {

/// What must not be missed. Either may be zero.
struct RankTolerance {
  double spectral = 0;   ///< A singular value above this share of the largest.
  double frobenius = 0;  ///< This share of the matrix's norm.
};

/// A = coordinates' basis + residual, with a row of both for each singular value. There may be more than were asked
/// for.
struct LowRank {
  Array coordinates;
  Array basis;  ///< Orthonormal rows.
  std::vector<double> singular_values;
  std::vector<double> row_squares;       ///< Of A.
  std::vector<double> residual_squares;  ///< By row too.
};

/// Of a float64 operand of `dense`, in whose place it leaves the residual. The same matrix gives the same bits.
/// Singular values are right to about 1e-13 of the largest.
LowRank decompose(Call& call, Dense& dense, const ArrayView& matrix, RankTolerance tolerance);
/// The working memory that it takes beside the matrix, if the rank is small.
Index least_decomposition_bytes(Index rows, Index cols);

}  // namespace hr::linalg
