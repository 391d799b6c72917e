// Outputs in a basis of few fields: Y is about (coordinates)(basis).
#pragma once

#include "operators/objectives.h"

namespace hr::operators {

struct Compression {
  double tolerance = 0;       ///< In Frobenius norm. Zero keeps the outputs as they are.
  std::optional<Index> rank;  ///< To keep, in place of the least that meets the tolerance.
};

struct Compressed {
  Array outputs;  ///< A panel. Absent if the outputs are all zero.
  Array basis;
};

/// Overwrites `outputs`, the panel of `count` runs.
Compressed compress(Bench& bench, const ArrayView& outputs, Index count, const Compression& compression,
                    const linalg::Allocator& allocate, Index spare);

/// For `output_tol`, and the validation error that the winner of a search has under it.
std::pair<Compression, double> choose_compression(Bench& bench, const Training& training, const Validation& validation,
                                                  const Candidate& winner);

}  // namespace hr::operators
