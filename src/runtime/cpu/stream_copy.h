#pragma once

#include "headrace/array.h"

namespace hr {

/// `memcpy`, with stores that bypass the caches when the block is large. Ordinary stores read each line before they
/// overwrite it, a third more traffic, and this copy is what limits streaming from pageable memory to a GPU.
void stream_copy(const void* from, void* out, Index bytes);

}  // namespace hr
