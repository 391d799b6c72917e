#include "linalg/sparse/metis_turn.h"

#include <dlfcn.h>
#include <pthread.h>

#include <cstdlib>

namespace hr::linalg {
namespace {

std::mutex& turns() {
  static std::mutex mutex;
  const auto unlock = [] { mutex.unlock(); };
  [[maybe_unused]] static const int kWatched = pthread_atfork([] { mutex.lock(); }, unlock, unlock);
  return mutex;
}

}  // namespace

MetisTurn::MetisTurn() : lock_(turns()), outer_random_(initstate(1, random_.data(), random_.size())) {
  for (auto& [number, action] : handlers_) sigaction(number, nullptr, &action);
  sigset_t blocked{};
  sigemptyset(&blocked);
  sigaddset(&blocked, SIGTERM);
  pthread_sigmask(SIG_BLOCK, &blocked, &outer_mask_);
}

MetisTurn::~MetisTurn() {
  for (const auto& [number, action] : handlers_) sigaction(number, &action, nullptr);
  pthread_sigmask(SIG_SETMASK, &outer_mask_, nullptr);
  setstate(outer_random_);
}

/// METIS sets its handlers through this name, and finds ours first. It keeps SIGABRT, by which it learns that memory
/// has run out, but SIGTERM goes straight back to the program.
extern "C" [[gnu::weak]] int gk_sigtrap() {
  static const auto set_handlers = reinterpret_cast<int (*)()>(dlsym(RTLD_NEXT, "gk_sigtrap"));
  struct sigaction outer{};
  sigaction(SIGTERM, nullptr, &outer);
  const int result = set_handlers();
  sigaction(SIGTERM, &outer, nullptr);
  return result;
}

}  // namespace hr::linalg
