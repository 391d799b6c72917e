#pragma once

#include "headrace/operators.h"
#include "runtime/call.h"

namespace hr::operators {

/// All that can be judged without the data.
void check_options(const Call& call, const OperatorOptions& options);

}  // namespace hr::operators
