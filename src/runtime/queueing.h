// Calls on GPU arrays that only queue their work.
#pragma once

#include "runtime/call.h"

namespace hr {

/// Whether the call works where `array` lies, on the caller's stream alone, and has not been asked to wait.
bool may_leave_running(Call& call, const ArrayView& array);

/// Says whether the call must wait for its work on `array`, and otherwise lets it end first. One that raises errors
/// must wait, and so is refused while a CUDA graph is being captured.
bool settle_waiting(Call& call, const ArrayView& array, Errors errors);

}  // namespace hr
