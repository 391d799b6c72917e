// Host memory for arrays that come and go quickly. The first touch of a fresh page costs more than a pass over it.
#pragma once

#include <memory>

#include "headrace/array.h"

namespace hr {

/// As `allocate_host`, but a large block waits for the next request of its size when it is let go.
std::shared_ptr<void> allocate_recycled_host(Index bytes);
/// Frees the blocks that wait.
void empty_recycled_host();

}  // namespace hr
