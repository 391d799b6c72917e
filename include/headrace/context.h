// Where a call runs and what it may use.
#pragma once

#include <functional>
#include <optional>
#include <string_view>
#include <vector>

#include "headrace/array.h"

namespace hr {

/// The device that HEADRACE_DEVICE names; none if that is unset or "auto".
std::vector<Device> default_devices();

struct Context {
  using Allocate = std::function<Array(const Shape&, DType, Device)>;

  /// Several share the work, and one may be listed more than once.
  /// With none, GPU arrays stay where they are, and host arrays move to a GPU only when that pays.
  std::vector<Device> devices = default_devices();
  /// Bytes of working memory on each device; inputs and results are not counted. Default: half of what it has.
  std::optional<Index> memory;
  /// CPU threads. Default: OMP_NUM_THREADS, or the cores that this process may use.
  std::optional<int> threads;
  /// Chunks of host data in flight to a GPU.
  int streams = 3;
  /// The `cudaStream_t` on which GPU work is ordered. A call returns when its work is done, unless it says otherwise.
  void* stream = nullptr;
  /// Wait for the stream even in a call that could leave its work running.
  bool wait = false;
  /// Called on the calling thread as work proceeds. Exceptions pass through.
  std::function<void(std::string_view stage, Index done, Index total)> progress;
  /// Polled on the calling thread; true ends the call with `Canceled`.
  std::function<bool()> canceled;
  /// Makes each result, in C order. Default: `Array::empty`.
  Allocate allocate;
  /// Makes the working memory while `stream` is being captured in a CUDA graph; it must live as long as the graph.
  /// Default: the graph allocates its own.
  Allocate allocate_captured;
};

/// Makes `calls` in turn, each with a context of its own, whose streams on `device` run beside each other. Calls that
/// leave their work running then overlap. What follows on `context.stream` follows them all.
void concurrently(Device device, std::span<const std::function<void(const Context&)>> calls,
                  const Context& context = {});

/// "2GB", "512 MiB" or "1000000", in bytes.
Index parse_bytes(std::string_view text);

}  // namespace hr
