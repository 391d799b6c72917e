#include "runtime/team.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace hr {
namespace {

constexpr std::chrono::milliseconds kPatience(20);

/// The budget that a failure asks for; zero if it is of another kind.
Index budget_wanted(const std::exception_ptr& failure) {
  try {
    std::rethrow_exception(failure);
  } catch (const BudgetError& error) {
    return error.least;
  } catch (...) {
    return 0;
  }
}

}  // namespace

Team::Team(Call& lead, const std::vector<Seat>& seats) : calls_(seats.size(), &lead) {
  if (size() == 1) return;
  failures_.resize(seats.size());
  try {
    for (int worker = 1; worker < size(); ++worker) {
      const std::scoped_lock lock(mutex_);
      threads_.emplace_back(&Team::serve, this, worker, seats[worker]);
      ++busy_;
    }
    finish();
  } catch (...) {
    dismiss();
    throw;
  }
}

void Team::dismiss() {
  announce([&] { dismissed_ = true; });
  for (std::thread& thread : threads_) thread.join();
}

// A worker's call lives on its own thread, because CUDA's current device belongs to the thread.
void Team::serve(int worker, const Seat& seat) {
  const Context context{.devices = {}, .memory = calls_[0]->context().memory, .streams = calls_[0]->context().streams};
  Call call(calls_[0]->name(), context);
  calls_[worker] = &call;
  attempt(worker, [&] { call.join(*this, seat); });
  for (Index round = 1;; ++round) {
    {
      std::unique_lock lock(mutex_);
      --busy_;
      changed_.notify_all();
      changed_.wait(lock, [&] { return round_ == round || dismissed_; });
      if (dismissed_) return;
    }
    attempt(worker, [&] {
      (*task_)(worker, call);
      call.check_watched();
    });
  }
}

void Team::attempt(int worker, const std::function<void()>& work) {
  try {
    work();
  } catch (const Stopped&) {  // NOLINT(bugprone-empty-catch): the cause is another worker's to report
  } catch (...) {
    failures_[worker] = std::current_exception();
    stopping_ = true;
  }
}

void Team::run(Task task) {
  Call& lead = *calls_[0];
  if (size() == 1) {
    task(0, lead);
    return;
  }
  lead.synchronize();  // The others' streams do not follow the caller's.
  announce([&] {
    task_ = &task;
    busy_ = size() - 1;
    ++round_;
  });
  attempt(0, [&] {
    task(0, lead);
    await(lead, [&] { return busy_ == 0; });
  });
  finish();
}

void Team::finish() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return busy_ == 0; });
  stopping_ = false;
  std::vector<std::exception_ptr> failures = std::exchange(failures_, std::vector<std::exception_ptr>(size()));
  std::erase(failures, nullptr);
  if (!failures.empty()) std::rethrow_exception(std::ranges::max(failures, {}, budget_wanted));
}

void Team::require_memory(FunctionRef<Index(int)> bytes, std::string_view advice) const {
  int neediest = 0;
  const auto budget = [&](int worker) { return calls_[worker]->budget_for(bytes(worker)); };
  for (int worker = 1; worker < size(); ++worker) neediest = budget(worker) > budget(neediest) ? worker : neediest;
  calls_[neediest]->require_memory(bytes(neediest), advice);
  for (int worker = 0; worker < size(); ++worker) {
    if (worker != neediest) calls_[worker]->require_memory(bytes(worker), advice);
  }
}

std::vector<Index> Team::split(Index rows) const {
  if (size() == 1) return {0, rows};
  std::vector<double> sums{0};
  for (Call* call : calls_) sums.push_back(sums.back() + call->device().flops_per_second());
  std::vector<Index> starts;
  starts.reserve(sums.size());
  for (const double sum : sums) starts.push_back(std::llround(static_cast<double>(rows) * (sum / sums.back())));
  return starts;
}

void Team::over_rows(Index rows, FunctionRef<void(int, Call&, Index, Index)> task) {
  const std::vector<Index> starts = split(rows);
  run([&](int worker, Call& call) {
    if (const Index count = starts[worker + 1] - starts[worker]; count > 0) task(worker, call, starts[worker], count);
  });
}

void Team::deal_rows(Index rows, FunctionRef<void(Call&, RowQueue&, Index)> task) {
  const auto on_gpu = [](Call& call) { return call.device().device().is_gpu(); };
  const std::vector<Index> starts = split(rows);
  Index gpu_rows = 0;
  for (int worker = 0; worker < size(); ++worker) {
    if (on_gpu(*calls_[worker])) gpu_rows += starts[worker + 1] - starts[worker];
  }
  RowQueue for_gpus(0, gpu_rows);
  RowQueue for_cpus(gpu_rows, rows - gpu_rows);
  over_rows(rows, [&](int /*worker*/, Call& call, Index /*first*/, Index share) {
    task(call, on_gpu(call) ? for_gpus : for_cpus, share);
  });
}

Array sum_of(Call& call, const std::vector<Array>& sums) {
  Array total;
  for (const Array& sum : sums) {
    if (sum && total) call.host().assign(total, multiply_add(1.0, sum, total));
    if (!total) total = sum;
  }
  return total;
}

void Team::announce(const std::function<void()>& change) {
  const std::scoped_lock lock(mutex_);
  change();
  changed_.notify_all();
}

bool Team::holds(const std::function<bool()>& ready) {
  const std::scoped_lock lock(mutex_);
  return ready();
}

void Team::await(Call& call, const std::function<bool()>& ready) {
  for (;; call.poll()) {
    std::unique_lock lock(mutex_);
    if (changed_.wait_for(lock, kPatience, ready)) return;
  }
}

}  // namespace hr
