// The hot loops of differentiation, behind one interface for both processors. They check nothing.
#pragma once

#include <variant>

#include "ad/map.h"
#include "ad/solve/stencil_tasks.h"
#include "runtime/executor.h"

namespace hr::ad {

/// Where an array lies and computes.
struct Place {
  Device device;
  Device home;  ///< Where the caller's arrays are, and plain results go.
  int threads = 1;
  /// Inside a call with a budget: its working memory, which must not outlive it, and its stream.
  Executor* worker = nullptr;
  void* stream = nullptr;
};

template <template <class> class... Tasks>
struct OfFloats {
  template <class... Others>
  using And = std::variant<Tasks<float>..., Tasks<double>..., Others...>;
};

using Task = OfFloats<task::Gather, task::Scatter, task::ReduceBlocks, task::ReduceRanges, task::Cumulate,
                      task::CountNonzero, task::Compact, task::Interleave, task::Pack, task::Unpack, task::FillStencil,
                      task::Truncate, task::SmoothingWeights, task::Coarsen, task::Relax, task::Enter, task::Leave,
                      task::Restrict, task::Prolong, task::ApplyDense,
                      task::Collect>::And<task::Gather<Index>, task::Scatter<Index>, task::ReduceBlocks<Index>,
                                          task::ReduceRanges<Index>, task::Pack<Index>, task::Unpack<Index>,
                                          task::Claim, task::Search, task::Locate, task::ScanBlocks, task::SortKeys,
                                          task::RankInLines, task::FindOffsets, task::ClassifyRows, task::Dots>;

/// The calls of a task. One that takes a single number has one column.
struct Span {
  Index rows = 0;
  Index cols = 1;
  Index work = 1;  ///< Roughly the elements that each call touches.
};

/// What `simplify` discards.
struct Pruning {
  bool drop_zeros = true;
  bool has_tolerance = false;
  double atol = 0;
  double rtol = 0;
};

/// `simplify` for contiguous rows. A row that outgrows `out_width` gets its count, and spoils its tile's entries.
struct RowJob {
  const void* coef = nullptr;
  const void* index = nullptr;
  DType dtype = DType::float64;
  DType index_type = DType::int64;
  Index rows = 0;
  int width = 0;
  Pruning pruning;

  void* out_coef = nullptr;
  void* out_index = nullptr;
  int out_width = 0;  ///< At most `width`.
  std::int32_t* count = nullptr;
  /// For a sample: only every so many tiles of rows.
  int every = 1;
  /// To mend an earlier job on the same rows: tiles in which no `count` is above this may be skipped.
  int only_above = -1;
  /// That keys of 32 bits are known to be too short.
  bool is_spread = false;
};

struct RowReport {
  int widest = 0;
  int has_negative = 0;
  int is_spread = 0;
  /// That even keys of 64 bits are too short, and nothing else holds.
  int is_unsortable = 0;
};

struct Sweep;
struct SweepJob;

/// A sweep, ready to run.
class Sweeper : public Interface {
 public:
  virtual void run(const Place& place, const SweepJob& job) const = 0;
};

class Engine : public Interface {
 public:
  virtual std::shared_ptr<void> allocate(const Place& place, Index bytes) = 0;
  /// Between the host and the device, either way. The host's side is done with on return.
  virtual void transfer(const Place& place, const void* from, void* to, Index bytes) = 0;
  /// Waits for the work on a stream.
  virtual void wait(const Place& place, void* stream) = 0;

  /// Runs two independent jobs, side by side if it can, and waits for both. `small` must allocate nothing.
  virtual void overlap(const Place& place, const std::function<void()>& large,
                       const std::function<void(const Place&)>& small) {
    large();
    small(place);
  }

  virtual void map(const Place& place, const MapJob& job) = 0;
  virtual void run(const Place& place, const Span& span, const Task& task) = 0;
  /// The stable order of keys, as unsigned numbers below 2^bits.
  virtual void sort(const Place& place, const Index* keys, Index count, int bits, Index* order) = 0;

  /// The sweep must outlive the result.
  virtual std::unique_ptr<Sweeper> prepare(const Place& place, const Sweep& sweep) = 0;
  /// A zero on the host, for a sweep to raise.
  virtual std::shared_ptr<int> alarm(const Place& place) = 0;

  virtual int widest_row() const = 0;
  /// Waits for the answer.
  virtual RowReport simplify(const Place& place, const RowJob& job) = 0;
};

Engine& engine_at(const Place& place);
Engine& cpu_engine();
extern "C" Engine* headrace_cuda_ad();
/// The size of a sweep's machine code for cards of a capability such as 90. It needs no card.
extern "C" Index headrace_cuda_compile_sweep(const Sweep& sweep, int capability);

/// From the place's worker, if it has one.
std::shared_ptr<void> allocate(const Place& place, Index bytes);

inline void run(const Place& place, const Span& span, const Task& task) {
  if (span.rows > 0 && span.cols > 0) engine_at(place).run(place, span, task);
}

}  // namespace hr::ad
