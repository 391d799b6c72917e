// Element-wise formulas: the glue between hot loops, evaluated in float64 on either processor.
#pragma once

#include <cmath>

#include "runtime/portable.h"

namespace hr {

struct Formula {
  enum class Kind : std::uint8_t { copy, multiply_add, scaled_difference, scaled_root, match };
  Kind kind = Kind::copy;
  Grid a, b, c;

  HR_PORTABLE double operator()(Index i, Index j) const {
    switch (kind) {
      case Kind::multiply_add:
        return a(i, j) * b(i, j) + c(i, j);
      case Kind::scaled_difference:
        return a(i, j) * (b(i, j) - c(i, j));
      case Kind::scaled_root:
        return a(i, j) * sqrt(b(i, j));
      case Kind::match:
        return a(i, j) == b(i, j) ? 1.0 : -1.0;
      default:
        return a(i, j);
    }
  }

  Formula transposed() const { return {kind, a.transposed(), b.transposed(), c.transposed()}; }
};

/// a.
inline Formula just(Grid a) { return {Formula::Kind::copy, a, {}, {}}; }
/// a b + c.
inline Formula multiply_add(Grid a, Grid b, Grid c = 0.0) { return {Formula::Kind::multiply_add, a, b, c}; }
/// a (b - c).
inline Formula scaled_difference(Grid a, Grid b, Grid c) { return {Formula::Kind::scaled_difference, a, b, c}; }
/// a sqrt(b).
inline Formula scaled_root(Grid a, Grid b) { return {Formula::Kind::scaled_root, a, b, {}}; }
/// +1 where a equals b, -1 elsewhere.
inline Formula match(Grid a, Grid b) { return {Formula::Kind::match, a, b, {}}; }

}  // namespace hr
