// One public call: its name in messages, its device, and its duties to the caller.
#pragma once

#include <fmt/format.h>

#include <chrono>
#include <initializer_list>
#include <optional>
#include <span>

#include "headrace/error.h"
#include "runtime/cpu/executor.h"

namespace hr {

/// Thrown by `Call::check_watched`, for the solver to find the cause and say it in its own terms.
struct NotFinite : std::exception {};

class Call {
 public:
  /// `context` must outlive the call.
  Call(std::string_view name, const Context& context) : name_(name), context_(context) {}

  /// Chooses the device. `operations` counts the arithmetic, by which "auto" judges whether a GPU pays.
  void place(std::initializer_list<ArrayView> arguments, double operations);

  const Context& context() const { return context_; }
  /// The device that computes.
  Executor& device() { return *device_; }
  CpuExecutor& host() { return *host_; }
  /// The device that holds `array`.
  Executor& at(const ArrayView& array);

  /// Between any two of the call's devices, converting type and layout.
  void copy(const ArrayView& from, const ArrayView& out);
  /// out[i, :] = from[indices[i], :], likewise. Takes 8 bytes an index and, between devices, a second `out`.
  void take(const ArrayView& from, std::span<const Index> indices, const ArrayView& out);
  /// A float64 copy in the device's working memory.
  Array widened(const ArrayView& array);
  /// A result, from the caller's allocator.
  Array result(const Shape& shape, DType dtype, Device device) const;

  /// Looks for NaN and infinity in an array, where it lies, without waiting for the answer.
  void watch(const ArrayView& values);
  /// Waits for the device, and says whether `watch` has seen one.
  bool saw_not_finite();
  void check_watched() {
    if (saw_not_finite()) throw NotFinite();
  }

  /// Throws `Cancelled` if the caller wishes.
  void poll();
  void report(std::string_view stage, Index done, Index total);

  /// Throws `MemoryError` unless the budget has `bytes` to spare.
  void require_memory(Index bytes, std::string_view advice = "");

  template <class Failure = InputError, class... Arguments>
  [[noreturn]] void fail(fmt::format_string<Arguments...> format, Arguments&&... arguments) const {
    throw Failure(fmt::format("{}: {}", name_, fmt::format(format, std::forward<Arguments>(arguments)...)));
  }

 private:
  Device choose(std::optional<Device> holder, Index host_bytes, double operations, int threads) const;
  Executor& gpu_executor(Device device);

  std::string_view name_;
  const Context& context_;
  Index host_flag_ = 0;
  Array gpu_flag_;  // Before the GPU's executor, whose end waits for every kernel that might write to it.
  std::optional<CpuExecutor> host_;
  std::unique_ptr<Executor> gpu_;
  Executor* device_ = nullptr;

  std::chrono::steady_clock::time_point last_poll_ = std::chrono::steady_clock::now();
};

}  // namespace hr
