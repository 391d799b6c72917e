// A GPU as a device.
#pragma once

#include <atomic>

#include "headrace/info.h"
#include "runtime/cuda/pools.h"
#include "runtime/executor.h"

namespace hr::cuda {

/// One GPU, for the life of the process.
struct Card {
  Card(const GpuInfo& info, int multiprocessors)
      : info(info), multiprocessors(multiprocessors), pool(info.device.index) {}

  /// Enough for the next call to start at once; the rest is for whoever else uses the card.
  Index kept_bytes() const { return info.memory / 8; }

  GpuInfo info;
  int multiprocessors;
  DevicePool pool;
  std::atomic<bool> has_code = false;  ///< Once that is known.
};

class CudaExecutor final : public Executor, private Link {
 public:
  CudaExecutor(Card& card, PinnedPool& pinned, const Context& context, const Seat& seat, Executor& host);
  ~CudaExecutor() override;

  Queue queue() const { return queue_; }
  double flops_per_second() const override { return 3.5e11 * queue_.multiprocessors; }
  /// Whether Hopper's own kernels may run. HEADRACE_CUDA_PORTABLE=1 says no, to test their siblings.
  bool is_hopper() const;

  void assign(const ArrayView& out, const Formula& formula) override;
  void assign_lower(const ArrayView& out, const Formula& formula) override;
  void copy(const ArrayView& from, const ArrayView& out) override;
  void take(const ArrayView& from, const ArrayView& indices, const ArrayView& out) override;
  void mirror(const ArrayView& square) override;
  void flag_not_finite(const ArrayView& values, Part part, Index* flag) override;
  IndexFaults survey_indices(const ArrayView& indptr, const ArrayView& indices, Index width) override;
  void synchronize() override;
  Link* link() override { return this; }

 private:
  struct Lanes;

  std::shared_ptr<void> acquire(Index bytes) override;
  void copy_through_pinned(const ArrayView& from, const ArrayView& out);
  cudaStream_t stream_of(Lane lane) const;

  Array allocate_pinned(const Shape& shape, DType dtype) override;
  bool is_pinned(const ArrayView& host) override;
  void transfer(Lane lane, const ArrayView& from, const ArrayView& out) override;
  void mark(Lane lane, int slot) override;
  void follow(Lane follower, Lane leader, int slot) override;
  void wait(Lane lane, int slot) override;
  void drain() noexcept override;
  void* stream(Lane lane) const override { return stream_of(lane); }
  bool is_captured() const override { return captured_; }
  void leave_running() override { left_running_ = true; }

  Card& card_;
  PinnedPool& pinned_;
  Executor& host_;
  const Context& context_;
  CurrentDevice current_;
  std::shared_ptr<Lanes> lanes_;
  Queue queue_;
  bool captured_;
  bool left_running_ = false;
};

}  // namespace hr::cuda
