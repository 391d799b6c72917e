#include "runtime/cpu/dealing.h"

#include <atomic>
#include <thread>

#include "runtime/cpu/threads.h"

namespace hr {
namespace {

/// Each starts on a range of its own, so that no two wait for the same fresh page of results; then it helps others.
void share_out(int threads, int parts, Index count, const Stop& stop, FunctionRef<void(int, Index, const Stop&)> task) {
  struct alignas(64) Range {
    std::atomic<Index> taken = 0;
  };
  std::vector<Range> ranges(parts);
  std::atomic<int> busy = 0;
  parallel_team(threads, [&](int part) {
    ++busy;
    for (int turn = 0; part < parts && turn < parts; ++turn) {
      const int owner = (part + turn) % parts;
      const Index first = count * owner / parts;
      const Index end = count * (owner + 1) / parts;
      for (Index k = 0; !stop() && (k = first + ranges[owner].taken++) < end;) task(part, k, stop);
    }
    --busy;
    // The caller goes on listening while others work. It sleeps only once a late waking would cost little.
    using namespace std::chrono_literals;
    for (const auto start = std::chrono::steady_clock::now(); part == 0 && busy > 0 && !stop();) {
      if (std::chrono::steady_clock::now() - start > 20ms) std::this_thread::sleep_for(200us);
    }
  });
}

}  // namespace

void deal(Call& call, int parts, Index count, FunctionRef<void(int, Index, const Stop&)> task) {
  std::atomic<bool> stopped = false;
  std::exception_ptr reason;
  // The caller's own thread listens, and tells the others.
  const auto listen = [&, caller = std::this_thread::get_id()] {
    if (stopped || std::this_thread::get_id() != caller) return stopped.load();
    try {
      call.poll();
    } catch (...) {
      reason = std::current_exception();
      stopped = true;
    }
    return stopped.load();
  };
  const Stop stop = std::cref(listen);
  if (std::min<Index>(parts, count) > 1) {
    share_out(call.host().threads(), static_cast<int>(std::min<Index>(parts, count)), count, stop, task);
  } else {
    for (Index k = 0; k < count && !stop(); ++k) task(0, k, stop);
  }
  if (reason) std::rethrow_exception(reason);
}

}  // namespace hr
