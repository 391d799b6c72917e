// A lock that is held for long: a forked child finds it free, although the thread that held it is gone.
#pragma once

#include <unistd.h>

#include <atomic>

namespace hr {

/// What it guards must be whole at all times: compute first, and then publish.
class ForkSafeMutex {
 public:
  void lock() {
    const pid_t own = getpid();
    while (process_.exchange(own) == own) process_.wait(own);
  }

  void unlock() {
    process_ = 0;
    process_.notify_one();
  }

 private:
  std::atomic<pid_t> process_ = 0;
};

}  // namespace hr
