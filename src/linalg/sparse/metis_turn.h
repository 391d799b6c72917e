// METIS behaves as if it owned the process. It seeds and draws from the C library's one `rand`, and it catches SIGTERM
// with a jump that crashes any other thread, and then puts the old handlers back as if for one use.
#pragma once

#include <array>
#include <csignal>
#include <mutex>

namespace hr::linalg {

/// One thread at a time may call METIS, while this lives. It leaves the process as it was.
class MetisTurn {
 public:
  MetisTurn();
  MetisTurn(const MetisTurn&) = delete;
  MetisTurn& operator=(const MetisTurn&) = delete;
  ~MetisTurn();

 private:
  std::scoped_lock<std::mutex> lock_;
  alignas(int) std::array<char, 128> random_{};  // As large as the C library's own state, for the same numbers.
  char* outer_random_;
  std::array<std::pair<int, struct sigaction>, 2> handlers_{{{SIGTERM, {}}, {SIGABRT, {}}}};
  sigset_t outer_mask_{};
};

}  // namespace hr::linalg
