// The options of `simplify`, checked.
#pragma once

#include "ad/engine.h"
#include "ad/shapes.h"

namespace hr::ad {

inline Pruning pruning_of(const SimplifyOptions& options, DType dtype) {
  if (options.width.value_or(0) < 0) fail("simplify", "width is {}; it must not be negative.", *options.width);
  Pruning pruning{.drop_zeros = options.drop_zeros};
  const auto read = [&](std::string_view name, const Tolerance& tolerance) {
    if (tolerance == Tolerance(false)) return 0.0;
    pruning.has_tolerance = true;
    const double usual = dtype == DType::float32 ? 1e-6 : 1e-15;
    const double value = tolerance == Tolerance(true) ? usual : std::get<double>(tolerance);
    if (!(value >= 0)) fail("simplify", "{} is {}; it must be zero or more.", name, value);
    return std::min(value, largest_of(dtype));
  };
  pruning.atol = read("atol", options.atol);
  pruning.rtol = read("rtol", options.rtol);
  return pruning;
}

inline void require_width(const SimplifyOptions& options, Index widest) {
  if (widest > options.width.value_or(widest)) {
    fail("simplify", "a row keeps {} entries, but width is {}; raise it, or leave it out.", widest, *options.width);
  }
}

}  // namespace hr::ad
