// The workers of a call: one for each device listed, each with a thread, a stream and a share of the budget.
#pragma once

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <thread>

#include "runtime/call.h"
#include "runtime/row_queue.h"

namespace hr {

/// Worker 0 is the public call itself, on the caller's thread. It has a GPU if any worker does.
class Team : public Interface {
 public:
  using Task = FunctionRef<void(int worker, Call& call)>;

  /// `seats` are those of all workers.
  Team(Call& lead, const std::vector<Seat>& seats);
  ~Team() override { dismiss(); }

  int size() const { return static_cast<int>(calls_.size()); }
  /// For planning. All work on another worker's device belongs in `run`.
  Call& operator[](int worker) const { return *calls_[worker]; }

  /// Runs `task` on all workers at once. The others' devices are idle on return. If one fails, the rest stop at their
  /// next poll, and its exception passes on. Tasks must not call `run`.
  void run(Task task);
  /// Throws `MemoryError` unless each worker has `bytes(worker)` to spare.
  void require_memory(FunctionRef<Index(int worker)> bytes, std::string_view advice = "") const;
  /// Worker k's rows start at element k and end at k + 1. Their numbers follow the devices' speeds.
  std::vector<Index> split(Index rows) const;

  /// `run` for the workers that `split` gives any rows: `task(worker, call, first, count)`.
  void over_rows(Index rows, FunctionRef<void(int, Call&, Index, Index)> task);
  /// Likewise, for rows that do not depend on each other: `task(call, queue, share)` takes them from a queue, and
  /// `share` is the number to expect. GPUs have one queue and CPUs another, so that no bit depends on who is faster.
  void deal_rows(Index rows, FunctionRef<void(Call&, RowQueue&, Index)> task);

  /// For tasks that depend on each other: `change` and `ready` run under one lock.
  void announce(const std::function<void()>& change);
  bool holds(const std::function<bool()>& ready);
  void await(Call& call, const std::function<bool()>& ready);

  /// Thrown by `Call::poll` once another worker has failed.
  struct Stopped : std::exception {};
  bool is_stopping() const { return stopping_; }

 private:
  void serve(int worker, const Seat& seat);
  void attempt(int worker, const std::function<void()>& work);
  void finish();
  void dismiss();

  std::vector<Call*> calls_;
  std::vector<std::exception_ptr> failures_;
  std::vector<std::thread> threads_;
  std::mutex mutex_;
  std::condition_variable changed_;
  const Task* task_ = nullptr;
  Index round_ = 0;
  int busy_ = 0;
  bool dismissed_ = false;
  std::atomic<bool> stopping_ = false;
};

/// Adds the workers' float64 sums on the host, in their order, into the first that is present.
Array sum_of(Call& call, const std::vector<Array>& sums);

}  // namespace hr
