// From a method, its options and the number of moments to a closure; and the verdict on invalid cells.
#pragma once

#include <vector>

#include "headrace/moments_flow.h"
#include "moments/cells.h"

namespace hr::moments {

/// `m` is (M, cells...) in float32 or float64, with few enough axes for results that have one more.
void require_moments(const Call& call, const ArrayView& m);
/// Finite, from `start` on, and never decreasing.
void require_times(const Call& call, std::span<const double> times, double start);

constexpr int stages_of(Scheme scheme) { return scheme == Scheme::euler ? 1 : scheme == Scheme::ssprk2 ? 2 : 3; }

/// Checks `m` and the options.
Closure closure_for(const Call& call, const ArrayView& m, Method method, const InversionOptions& options);
/// The factored method that has so many moments, if there is one.
std::optional<Closure> factored_closure(Index moments, DType dtype);
/// (M, d), by rows.
std::vector<Index> exponents_of(const Closure& closure);

/// Throws an `InputError` with the number of invalid cells and the first of them, if there are any.
void refuse_invalid(Call& call, const Field& m, const Closure& closure, Product product = Product::factored);

}  // namespace hr::moments
