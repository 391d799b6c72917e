// At exit, Python ends each daemon thread where it next asks for the GIL, which C++ frames do not survive. So just
// before that, other threads' calls are stopped with SystemExit.
#include <pthread.h>

#include <chrono>
#include <thread>

#include "bindings.h"

namespace hr::python {
namespace {

// The GIL guards these.
int calls = 0;
thread_local int own_calls = 0;
std::optional<std::thread::id> exiting;

void stop_if_exiting() {
  if (!exiting || *exiting == std::this_thread::get_id()) return;
  PyErr_SetNone(PyExc_SystemExit);
  throw nb::python_error();
}

void stop_other_threads() {
  using namespace std::chrono_literals;
  exiting = std::this_thread::get_id();
  const auto deadline = std::chrono::steady_clock::now() + 10s;  // One may be in a callback that never returns.
  while (calls > own_calls && std::chrono::steady_clock::now() < deadline) {
    const nb::gil_scoped_release release;
    std::this_thread::sleep_for(1ms);
  }
}

}  // namespace

GilRelease::GilRelease() {
  stop_if_exiting();
  ++calls;
  ++own_calls;
  state_ = PyEval_SaveThread();
}

GilRelease::~GilRelease() {
  PyEval_RestoreThread(state_);
  --calls;
  --own_calls;
}

void hear_interpreter() {
  const nb::gil_scoped_acquire gil;
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
  stop_if_exiting();
}

void watch_interpreter() {
  pthread_atfork(nullptr, nullptr, [] { calls = own_calls; });
  // Other handlers may yet wait for those threads. But `atexit` lets go of its arguments only when all have run.
  static bool has_run = false;
  const nb::capsule last(&has_run, [](void* /*flag*/) noexcept {
    if (has_run) stop_other_threads();
  });
  nb::module_::import_("atexit").attr("register")(nb::cpp_function([](nb::handle) { has_run = true; }), last);
}

}  // namespace hr::python
