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
  /// Several share the work, and one may be listed more than once.
  /// With none, GPU arrays stay where they are, and host arrays move to a GPU only when that pays.
  std::vector<Device> devices = default_devices();
  /// Bytes of working memory on each device; inputs and results are not counted. Default: half of what it has.
  std::optional<Index> memory;
  /// CPU threads. Default: OMP_NUM_THREADS, or the cores that this process may use.
  std::optional<int> threads;
  /// Chunks of host data in flight to a GPU.
  int streams = 3;
  /// The `cudaStream_t` on which GPU work is ordered. A call returns when its work is done.
  void* stream = nullptr;
  /// Called on the calling thread as work proceeds. Exceptions pass through.
  std::function<void(std::string_view stage, Index done, Index total)> progress;
  /// Polled on the calling thread; true ends the call with `Cancelled`.
  std::function<bool()> cancelled;
  /// Makes each result, in C order. Default: `Array::empty`.
  std::function<Array(const Shape&, DType, Device)> allocate;
};

/// "2GB", "512 MiB" or "1000000", in bytes.
Index parse_bytes(std::string_view text);

}  // namespace hr
