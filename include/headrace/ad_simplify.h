// Sorting and merging the rows of sparse derivatives.
#pragma once

#include <optional>
#include <variant>

#include "headrace/context.h"

namespace hr::ad {

/// None (false), the usual one (true: 1e-6 in float32, 1e-15 in float64), or a number.
using Tolerance = std::variant<bool, double>;

struct SimplifyOptions {
  /// With either tolerance, finite sums up to `atol + rtol * (the row's largest finite sum)` in size are discarded.
  Tolerance atol = false;
  Tolerance rtol = false;
  /// Discard zero coefficients before summing.
  bool drop_zeros = true;
  /// A promised bound on the counts, which becomes the result's width. Default: the largest count.
  std::optional<Index> width;
};

struct Simplified {
  Array coef;   ///< [..., width], packed at the front and filled up with zeros.
  Array index;  ///< Likewise, ascending.
  Array count;  ///< [...], int32.
};

/// Sorts each row of `coef[..., K]` by `index[..., K]`, and adds up equal indices in their stored order.
/// For K up to 1024, every device gives the same bits.
Simplified simplify(const ArrayView& coef, const ArrayView& index, const SimplifyOptions& options = {},
                    const Context& context = {});

}  // namespace hr::ad
