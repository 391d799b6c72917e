// The derivatives of an array as vectors and sparse matrices, whose rows are sorted and hold no zeros.
#pragma once

#include "ad/state.h"

namespace hr::ad {

/// Numbered in C order from `start`.
State unknowns(const Tensor& values, Index start, Index n_vars, int order);

Entries jacobian_of(const State& state);
/// The sum of all rows, as a dense vector.
Tensor column_sums(const Rows& rows, Index n_vars);

// Of the sum of all elements.
Tensor gradient_of(const State& state);
Entries hessian_of(std::string_view name, const State& state);

}  // namespace hr::ad
