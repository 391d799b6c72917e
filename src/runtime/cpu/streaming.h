// Copies that are too large for the caches.
#pragma once

#include "headrace/array.h"

namespace hr {

/// Copies a matrix whose rows are contiguous into one alike, by stores that do not read their cache lines first.
void stream_rows(const ArrayView& from, const ArrayView& out);

}  // namespace hr
