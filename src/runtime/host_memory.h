// The host's memory, as the system hands it out.
#pragma once

#include <memory>

#include "headrace/memory.h"

namespace hr {

/// The size of an array; throws if an extent is negative or the product overflows.
Index checked_bytes(const Shape& shape, DType dtype);

/// Aligned for any vector unit, and on huge pages if it is large.
std::shared_ptr<void> allocate_host(Index bytes);

/// Of float64, outside the working memory.
Array zeros_on_host(const Shape& shape);

}  // namespace hr
