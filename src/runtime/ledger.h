// The process-wide count of working memory.
#pragma once

#include "headrace/array.h"

namespace hr {

/// Records that `bytes` more (or, if negative, fewer) are in use on `device`.
void count_memory(Device device, Index bytes);

}  // namespace hr
