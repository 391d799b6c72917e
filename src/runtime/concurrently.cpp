#include <algorithm>

#include "runtime/call.h"

namespace hr {

void concurrently(Device device, std::span<const std::function<void(const Context&)>> calls, const Context& context) {
  using Lane = Link::Lane;
  if (!device.is_gpu() || calls.size() < 2) {
    for (const auto& call : calls) call(context);
    return;
  }
  ArrayView on_device;
  on_device.device = device;
  Call fork("concurrently", context);
  fork.place({on_device}, 0);
  Link& link = *fork.at(on_device).link();
  if (!context.wait) link.leave_running();

  // Under a budget of the caller's, each call may need all of it.
  constexpr std::array kLanes{Lane::compute, Lane::upload, Lane::download};
  const std::span lanes(kLanes.data(), context.memory ? 1 : std::min(kLanes.size(), calls.size()));
  const auto join = [&] {
    for (const Lane lane : lanes.subspan(1)) {
      link.mark(lane, 0);
      link.follow(Lane::compute, lane, 0);
    }
  };
  link.mark(Lane::compute, 0);
  for (const Lane lane : lanes.subspan(1)) link.follow(lane, Lane::compute, 0);
  Context own = context;
  own.memory = context.memory.value_or(fork.device().budget() / std::ssize(lanes));
  own.wait = false;
  try {
    for (std::size_t k = 0; k < calls.size(); ++k) {
      own.stream = link.stream(lanes[k % lanes.size()]);
      calls[k](own);
    }
  } catch (...) {
    join();
    throw;
  }
  join();
}

}  // namespace hr
