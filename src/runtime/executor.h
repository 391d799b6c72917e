// One device for the length of one call: its share of the budget, and the plain operations on its arrays.
#pragma once

#include <memory>
#include <span>

#include "headrace/context.h"
#include "runtime/formula.h"

namespace hr {

/// The base of whatever has one implementation per processor.
class Interface {
 public:
  Interface() = default;
  Interface(const Interface&) = delete;
  Interface& operator=(const Interface&) = delete;
  virtual ~Interface() = default;
};

/// A GPU's three queues, which run at the same time. Each keeps one mark for each slot of the pipeline's ring.
class Link : public Interface {
 public:
  enum class Lane : std::uint8_t { upload, compute, download };
  static constexpr int kMaxSlots = 16;
  /// The most that stays pinned between calls. Pinning takes several times as long as a transfer.
  static constexpr Index kKeptPinnedBytes = Index{512} << 20;

  virtual Array allocate_pinned(const Shape& shape, DType dtype) = 0;
  virtual bool is_pinned(const ArrayView& host) = 0;
  /// Both arrays are alike, and contiguous in some order; or they are matrices whose columns are contiguous.
  virtual void transfer(Lane lane, const ArrayView& from, const ArrayView& out) = 0;
  virtual void mark(Lane lane, int slot) = 0;
  /// Holds back `follower` until `leader` has passed its mark.
  virtual void follow(Lane follower, Lane leader, int slot) = 0;
  /// Holds back the host likewise.
  virtual void wait(Lane lane, int slot) = 0;
  virtual void drain() noexcept = 0;
  /// The lane's `cudaStream_t`.
  virtual void* stream(Lane lane) const = 0;
  /// Whether the compute lane is being captured in a graph, so that the host cannot wait for it.
  virtual bool is_captured() const = 0;
  /// The executor's end will not wait for the compute lane. No work there may use pinned memory.
  virtual void leave_running() = 0;
};

/// A worker's place in a call.
struct Seat {
  Device device;
  int threads = 1;
  int sharers = 1;    ///< The workers among whom the device's budget is divided.
  bool leads = true;  ///< Whether it works on the caller's stream.
};

/// Operations are ordered but may return early. They check nothing, and their arrays have one or two axes.
class Executor : public Interface {
 public:
  Executor(Device device, Index budget) : device_(device), budget_(budget) {}

  Device device() const { return device_; }
  Index budget() const { return budget_; }
  Index available() const { return budget_ - in_use_; }

  /// Of float64 matrix products. For choosing between algorithms: a fixed figure, never a measurement.
  virtual double flops_per_second() const = 0;

  /// Counted working memory, which must not outlive the executor.
  Array allocate(const Shape& shape, DType dtype = DType::float64);
  Array allocate_bytes(Index bytes) { return allocate({ceil_div(bytes, 4)}, DType::float32); }
  Array zeros(const Shape& shape);
  /// Host numbers as a matrix of one row on this device.
  Array row(std::span<const double> values);

  /// out[i, j] = formula(i, j). An operand may be `out` itself.
  virtual void assign(const ArrayView& out, const Formula& formula) = 0;
  /// The same for j <= i only.
  virtual void assign_lower(const ArrayView& out, const Formula& formula) = 0;
  /// Converts type and layout. A GPU's executor also takes one host array, which is free again on return.
  virtual void copy(const ArrayView& from, const ArrayView& out) = 0;
  /// out[i, :] = from[indices[i], :].
  virtual void take(const ArrayView& from, const ArrayView& indices, const ArrayView& out) = 0;
  /// Copies the lower triangle over the upper.
  virtual void mirror(const ArrayView& square) = 0;
  /// Sets `*flag` if `values` has a NaN or an infinity. For a GPU, the flag is in pinned memory.
  virtual void flag_not_finite(const ArrayView& values, Part part, Index* flag) = 0;
  /// Of a sparse matrix whose row pointers are sound. Waits for the answer.
  virtual IndexFaults survey_indices(const ArrayView& indptr, const ArrayView& indices, Index width) = 0;
  virtual void synchronize() {}
  /// Null on the CPU.
  virtual Link* link() { return nullptr; }

 protected:
  virtual std::shared_ptr<void> acquire(Index bytes) = 0;

 private:
  Device device_;
  Index budget_;
  Index in_use_ = 0;
};

}  // namespace hr
