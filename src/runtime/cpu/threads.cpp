#include "runtime/cpu/threads.h"

#include <dlfcn.h>
#include <omp.h>
#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <exception>

namespace hr {
namespace {

using Pause = int (*)(omp_pause_resource_t);

/// Of the OpenMP that we were bound to, which may be another package's copy, and too old to have it.
Pause find_pause() {
  Dl_info library;
  if (dladdr(reinterpret_cast<void*>(&omp_get_num_procs), &library) == 0) return nullptr;
  void* const handle = dlopen(library.dli_fname, RTLD_NOW | RTLD_NOLOAD);
  return reinterpret_cast<Pause>(dlsym(handle != nullptr ? handle : RTLD_DEFAULT, "omp_pause_resource_all"));
}

// A forked child inherits GNU OpenMP's record of its threads but not the threads, and would wait for them for ever.
// So they end before a fork. Where they cannot be ended, the child works on one thread.
const Pause kPause = find_pause();
bool has_lost_threads = false;
[[maybe_unused]] const int kForkHandler = pthread_atfork(
    [] {
      if (kPause != nullptr) kPause(omp_pause_soft);
    },
    nullptr, [] { has_lost_threads = kPause == nullptr; });

// Not omp_get_max_threads: torch and others change that for one thread, whose bits would then differ from the rest's.
const int kDefaultThreads = [] {
  const char* const text = std::getenv("OMP_NUM_THREADS");  // NOLINT(concurrency-mt-unsafe): only read
  const Index asked = text != nullptr ? std::strtoll(text, nullptr, 10) : 0;
  return static_cast<int>(std::min<Index>(asked > 0 ? asked : omp_get_num_procs(), kMaxThreads));
}();

/// An exception must not leave a parallel region, and any task may run out of memory.
class FirstFailure {
 public:
  template <class Task>
  void watch(const Task& task) noexcept {
    try {
      task();
    } catch (...) {
      if (!is_taken_.test_and_set()) failure_ = std::current_exception();
    }
  }

  void rethrow() const {
    if (failure_) std::rethrow_exception(failure_);
  }

 private:
  std::atomic_flag is_taken_;
  std::exception_ptr failure_;
};

}  // namespace

int default_threads() { return kDefaultThreads; }

void parallel_for(int threads, Index count, FunctionRef<void(Index)> task) {
  if (threads <= 1 || count <= 1 || has_lost_threads) {
    for (Index i = 0; i < count; ++i) task(i);
    return;
  }
  FirstFailure failure;
#pragma omp parallel for num_threads(threads) schedule(dynamic)
  for (Index i = 0; i < count; ++i) failure.watch([&] { task(i); });
  failure.rethrow();
}

void parallel_ranges(int parts, Index count, FunctionRef<void(int, Index, Index)> task) {
  if (parts == 1) return task(0, 0, count);
  parallel_for(parts, parts,
               [&](Index part) { task(static_cast<int>(part), count * part / parts, count * (part + 1) / parts); });
}

void parallel_team(int threads, FunctionRef<void(int)> task) {
  if (threads <= 1 || has_lost_threads) {
    task(0);
    return;
  }
  FirstFailure failure;
#pragma omp parallel num_threads(threads)
  failure.watch([&] { task(omp_get_thread_num()); });
  failure.rethrow();
}

int threads_for(int threads, double operations) {
  // All or one: GNU OpenMP ends and restarts threads whenever a team changes its size.
  constexpr double kWorthWaking = 1 << 16;
  return operations < kWorthWaking ? 1 : threads;
}

}  // namespace hr
