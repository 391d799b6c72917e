// What outlives a call, because it is slow to make.
#pragma once

#include <array>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "runtime/cuda/device.h"

namespace hr::cuda {

/// Makes a device current, and restores the one before: other libraries in the process share the setting.
class CurrentDevice {
 public:
  explicit CurrentDevice(int index);
  CurrentDevice(const CurrentDevice&) = delete;
  CurrentDevice& operator=(const CurrentDevice&) = delete;
  ~CurrentDevice();

 private:
  int index_;
  void* previous_context_ = nullptr;
};

/// For deleters, which run whenever an array dies: without this, one would spoil any CUDA graph that is being captured.
/// A failure in its life is forgotten, or the thread's next launch would be blamed.
class Unobtrusive {
 public:
  Unobtrusive() { cudaThreadExchangeStreamCaptureMode(&mode_); }
  Unobtrusive(const Unobtrusive&) = delete;
  Unobtrusive& operator=(const Unobtrusive&) = delete;
  ~Unobtrusive() {
    cudaThreadExchangeStreamCaptureMode(&mode_);
    cudaGetLastError();
  }

 private:
  cudaStreamCaptureMode mode_ = cudaStreamCaptureModeRelaxed;
};

/// Lends each object to one call at a time, and makes another when all are out. One for each device.
template <class T>
class Shelf {
 public:
  static std::shared_ptr<T> borrow(int device) {
    // Never destroyed: at exit, CUDA may have shut down first.
    static Shelf& shelf = *new Shelf;
    const std::scoped_lock lock(shelf.mutex_);
    std::vector<T*>& idle = shelf.idle_[device];
    T* item = idle.empty() ? new T : idle.back();
    if (!idle.empty()) idle.pop_back();
    return {item, [&idle](T* returned) {
              const std::scoped_lock relock(shelf.mutex_);
              idle.push_back(returned);
            }};
  }

 private:
  std::mutex mutex_;
  std::map<int, std::vector<T*>> idle_;
};

/// Stream-ordered device memory, apart from the pool that other libraries use.
class DevicePool {
 public:
  explicit DevicePool(int device) : device_(device) {}

  std::shared_ptr<void> acquire(Index bytes, cudaStream_t stream);
  /// Gives back what is idle, down to `bytes`.
  void trim(Index bytes) noexcept;
  Index held();

 private:
  int device_;
  std::mutex mutex_;
  cudaMemPool_t pool_ = nullptr;
};

/// Page-locked host memory, which takes about a millisecond for each few megabytes to pin.
class PinnedPool {
 public:
  /// No transfer may be in flight when the block is let go.
  std::shared_ptr<void> acquire(Index bytes);
  /// Gives back what has been idle longest, down to `bytes`.
  void trim(Index bytes) noexcept;
  Index held();

 private:
  struct Block {
    void* memory;
    Index size;
  };

  std::mutex mutex_;
  std::deque<Block> idle_;  // In the order of their return.
  Index held_ = 0;
};

}  // namespace hr::cuda
