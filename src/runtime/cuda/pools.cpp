#include "runtime/cuda/pools.h"

#include <cuda.h>
#include <fmt/format.h>

#include <algorithm>
#include <limits>

#include "headrace/error.h"
#include "runtime/cuda/driver.h"

namespace hr::cuda {
namespace {

/// Both are found at once, so that a destructor has nothing left to fail.
struct ContextCalls {
  decltype(cuCtxGetCurrent)* get = HR_FIND(driver, cuCtxGetCurrent);
  decltype(cuCtxSetCurrent)* set = HR_FIND(driver, cuCtxSetCurrent);
};

const ContextCalls& context_calls() {
  static const ContextCalls calls;
  return calls;
}

}  // namespace

void check(cudaError_t status) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // Clears it, so that the next call starts clean.
  if (status == cudaErrorMemoryAllocation) {
    throw MemoryError(
        "CUDA has run out of memory, which other programs or libraries may hold. Free some, or lower memory=.");
  }
  throw DeviceError(fmt::format("CUDA reports: {}", cudaGetErrorString(status)));
}

// Going back by cudaSetDevice would make a context on device 0 for a thread that never had one.
CurrentDevice::CurrentDevice(int index) : index_(index) {
  context_calls().get(reinterpret_cast<CUcontext*>(&previous_context_));
  check(cudaSetDevice(index));
}

CurrentDevice::~CurrentDevice() {
  if (index_ != 0 || previous_context_ != nullptr) context_calls().set(static_cast<CUcontext>(previous_context_));
}

std::shared_ptr<void> DevicePool::acquire(Index bytes, cudaStream_t stream) {
  if (const std::scoped_lock lock(mutex_); pool_ == nullptr) {
    cudaMemPoolProps properties{};
    properties.allocType = cudaMemAllocationTypePinned;
    properties.location.type = cudaMemLocationTypeDevice;
    properties.location.id = device_;
    check(cudaMemPoolCreate(&pool_, &properties));
    std::uint64_t keep = std::numeric_limits<std::uint64_t>::max();  // Until `trim`.
    check(cudaMemPoolSetAttribute(pool_, cudaMemPoolAttrReleaseThreshold, &keep));
  }
  void* memory = nullptr;
  check(cudaMallocFromPoolAsync(&memory, std::max<Index>(bytes, 1), pool_, stream));
  return {memory, [stream](void* block) { cudaFreeAsync(block, stream); }};
}

void DevicePool::trim(Index bytes) noexcept {
  const std::scoped_lock lock(mutex_);
  if (pool_ != nullptr) cudaMemPoolTrimTo(pool_, bytes);
}

Index DevicePool::held() {
  const std::scoped_lock lock(mutex_);
  std::uint64_t bytes = 0;
  if (pool_ != nullptr) check(cudaMemPoolGetAttribute(pool_, cudaMemPoolAttrReservedMemCurrent, &bytes));
  return static_cast<Index>(bytes);
}

std::shared_ptr<void> PinnedPool::acquire(Index bytes) {
  constexpr Index kPage = 4096;
  const std::scoped_lock lock(mutex_);
  Block block{nullptr, round_up(std::max<Index>(bytes, 1), kPage)};
  const auto waste = [&](const Block& idle) {
    return idle.size >= block.size ? idle.size - block.size : std::numeric_limits<Index>::max();
  };
  if (const auto best = std::ranges::min_element(idle_, {}, waste); best != idle_.end() && waste(*best) <= block.size) {
    block = *best;
    idle_.erase(best);
  } else {
    check(cudaHostAlloc(&block.memory, block.size, cudaHostAllocPortable | cudaHostAllocMapped));
    held_ += block.size;
  }
  return {block.memory, [this, block](void* /*memory*/) {
            const std::scoped_lock relock(mutex_);
            idle_.push_back(block);
          }};
}

void PinnedPool::trim(Index bytes) noexcept {
  const std::scoped_lock lock(mutex_);
  for (; held_ > bytes && !idle_.empty(); idle_.pop_front()) {
    const Unobtrusive quietly;
    cudaFreeHost(idle_.front().memory);
    held_ -= idle_.front().size;
  }
}

Index PinnedPool::held() {
  const std::scoped_lock lock(mutex_);
  return held_;
}

}  // namespace hr::cuda
