// A GPU for the pipeline alone, in host memory, so that its order of transfers is tested on any machine.
#pragma once

#include <array>
#include <deque>
#include <functional>

#include "runtime/cpu/executor.h"
#include "runtime/host_memory.h"

namespace hr::test {

/// A lane does its work only when something waits for it. So a wait that is missing shows as wrong data.
class LazyLink final : public Link {
 public:
  explicit LazyLink(bool all_pinned) : all_pinned_(all_pinned) {}

  void enqueue(Lane lane, std::function<void()> work) { at(lane).waiting.push_back(std::move(work)); }

  Array allocate_pinned(const Shape& shape, DType dtype) override { return Array::empty(shape, dtype); }
  bool is_pinned(const ArrayView& /*host*/) override { return all_pinned_; }
  void transfer(Lane lane, const ArrayView& from, const ArrayView& out) override {
    enqueue(lane, [from, out] { CpuExecutor(0, 1).copy(from, out); });
  }
  void mark(Lane lane, int slot) override { at(lane).marks.at(slot) = at(lane).done + std::ssize(at(lane).waiting); }
  void follow(Lane follower, Lane leader, int slot) override {
    enqueue(follower, [this, leader, mark = at(leader).marks.at(slot)] { advance(at(leader), mark); });
  }
  void wait(Lane lane, int slot) override { advance(at(lane), at(lane).marks.at(slot)); }
  void drain() noexcept override {
    for (Queue& queue : queues_) advance(queue, queue.done + std::ssize(queue.waiting));
  }
  void* stream(Lane /*lane*/) const override { return nullptr; }
  bool is_captured() const override { return false; }
  void leave_running() override {}

 private:
  struct Queue {
    std::deque<std::function<void()>> waiting;
    Index done = 0;
    std::array<Index, kMaxSlots> marks{};
  };

  Queue& at(Lane lane) { return queues_.at(static_cast<std::size_t>(lane)); }

  static void advance(Queue& queue, Index mark) {
    while (queue.done < mark) {
      const std::function<void()> work = std::move(queue.waiting.front());
      queue.waiting.pop_front();
      ++queue.done;
      work();
    }
  }

  bool all_pinned_;
  std::array<Queue, 3> queues_;
};

class SimulatedGpu final : public Executor {
 public:
  explicit SimulatedGpu(bool all_pinned) : Executor(Device::cuda(0), Index{1} << 30), link_(all_pinned) {}

  void launch(std::function<void()> kernel) { link_.enqueue(Link::Lane::compute, std::move(kernel)); }
  Link* link() override { return &link_; }

  double flops_per_second() const override { refuse(); }
  void assign(const ArrayView& /*out*/, const Formula& /*formula*/) override { refuse(); }
  void assign_lower(const ArrayView& /*out*/, const Formula& /*formula*/) override { refuse(); }
  void copy(const ArrayView& /*from*/, const ArrayView& /*out*/) override { refuse(); }
  void take(const ArrayView& /*from*/, const ArrayView& /*indices*/, const ArrayView& /*out*/) override { refuse(); }
  void mirror(const ArrayView& /*square*/) override { refuse(); }
  void flag_not_finite(const ArrayView& /*values*/, Part /*part*/, Index* /*flag*/) override { refuse(); }
  IndexFaults survey_indices(const ArrayView& /*indptr*/, const ArrayView& /*indices*/, Index /*width*/) override {
    refuse();
  }

 private:
  [[noreturn]] static void refuse() { throw std::logic_error("a simulated GPU has only memory and a link."); }
  std::shared_ptr<void> acquire(Index bytes) override { return allocate_host(bytes); }

  LazyLink link_;
};

}  // namespace hr::test
