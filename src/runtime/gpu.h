// The door to the GPU library, which the core opens at the first use of a GPU and does not link.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "headrace/info.h"
#include "runtime/executor.h"

namespace hr {

class Gpu : public Interface {
 public:
  virtual const std::vector<GpuInfo>& devices() const = 0;
  /// Whether the library has code for the card.
  virtual bool supports(Device device) = 0;
  /// `host` does the host's share of transfers, and must outlive the result.
  virtual std::unique_ptr<Executor> open(const Seat& seat, const Context& context, Executor& host) = 0;
  /// Memory that belongs to the caller, outside the pool.
  virtual std::shared_ptr<void> allocate(Device device, Index bytes) = 0;
  /// The same from the pool, which is far quicker. It may be used on the default stream alone.
  virtual std::shared_ptr<void> allocate_recycled(Device device, Index bytes) = 0;
  /// Gives back as much of a pool as the end of a call does.
  virtual void trim(Device device) = 0;
  virtual std::shared_ptr<void> allocate_pinned(Index bytes) = 0;
  /// What the fullest pool holds.
  virtual Index held() = 0;
  virtual void empty_cache() = 0;
};

/// The library, started if need be; null if no GPU can be used.
Gpu* find_gpu();
/// Why `find_gpu` is null.
std::string gpu_status();
/// The library, or a `DeviceError` that says why `device` cannot be used.
Gpu& gpu(Device device);
/// The library if it is running already.
Gpu* started_gpu();

/// An `extern "C"` function of the running library. Each topic declares its own, so the runtime knows no solver.
void* gpu_symbol(const char* name);
template <class Function>
Function* gpu_function(const char* name) {
  return reinterpret_cast<Function*>(gpu_symbol(name));
}

extern "C" Gpu* headrace_cuda_start();

}  // namespace hr
