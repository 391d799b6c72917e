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

/// A `MemoryError` that knows the least budget that would do.
struct BudgetError : MemoryError {
  BudgetError(const std::string& message, Index least) : MemoryError(message), least(least) {}
  Index least;
};

/// Runs the plans of stages that follow each other. If any lacks memory, throws the error that asks for the most.
void plan_all(const std::vector<std::function<void()>>& plans);

class Team;

class Call {
 public:
  /// `context` must outlive the call.
  Call(std::string_view name, const Context& context);
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;
  ~Call();

  /// Chooses the devices. `operations` counts the arithmetic, by which "auto" judges whether a GPU pays.
  void place(std::initializer_list<ArrayView> arguments, double operations);
  /// Instead of `place`, for the other workers of a team.
  void join(Team& team, const Seat& seat);
  /// All the call's workers, of which this is one.
  Team& team() { return *team_; }

  std::string_view name() const { return name_; }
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
  void watch(const ArrayView& values, Part part = Part::whole);
  /// Waits for the GPU, if one is in use.
  void synchronize();
  /// Waits for the device, and says whether `watch` has seen one.
  bool saw_not_finite();
  void forget_watched();
  void check_watched() {
    if (saw_not_finite()) throw NotFinite();
  }

  /// Throws `Canceled` if the caller wishes, and stops a worker whose team has failed.
  void poll();
  void report(std::string_view stage, Index done, Index total);

  /// Throws `MemoryError` unless the budget has `bytes` to spare.
  void require_memory(Index bytes, std::string_view advice = "");
  /// The device's whole budget under which this worker would have just so much to spare.
  Index budget_for(Index bytes) const;

  template <class Failure = InputError, class... Arguments>
  [[noreturn]] void fail(fmt::format_string<Arguments...> format, Arguments&&... arguments) const {
    throw Failure(fmt::format("{}: {}", name_, fmt::format(format, std::forward<Arguments>(arguments)...)));
  }

 private:
  std::vector<Device> choose(std::optional<Device> holder, Index host_bytes, double operations, int threads) const;
  void sit(const Seat& seat);
  Executor& gpu_executor(Device device);

  std::string_view name_;
  const Context& context_;
  Index host_flag_ = 0;
  Array gpu_flag_;  // Before the GPU's executor, whose end waits for every kernel that might write to it.
  std::optional<CpuExecutor> host_;
  std::unique_ptr<Executor> gpu_;
  Executor* device_ = nullptr;
  Seat seat_;
  Team* team_ = nullptr;
  std::unique_ptr<Team> own_team_;

  std::chrono::steady_clock::time_point last_poll_ = std::chrono::steady_clock::now();
};

}  // namespace hr
