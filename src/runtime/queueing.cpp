#include "runtime/queueing.h"

#include "runtime/team.h"

namespace hr {

bool may_leave_running(Call& call, const ArrayView& array) {
  return array.device.is_gpu() && call.team().size() == 1 && call.device().device() == array.device &&
         !call.context().wait;
}

bool settle_waiting(Call& call, const ArrayView& array, Errors errors) {
  const bool waits = errors == Errors::raise || !may_leave_running(call, array);
  if (!array.device.is_gpu()) return waits;
  Link& link = *call.at(array).link();
  if (waits && link.is_captured()) {
    call.fail(R"(a CUDA graph is being captured; pass errors="flag", and leave device out.)");
  }
  if (!waits) link.leave_running();
  return waits;
}

}  // namespace hr
