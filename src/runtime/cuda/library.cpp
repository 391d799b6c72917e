// The GPU library's entry point.
#include <algorithm>

#include "headrace/error.h"
#include "runtime/cuda/elementwise.h"
#include "runtime/cuda/executor.h"
#include "runtime/gpu.h"

namespace hr {
namespace {

using cuda::check;

template <cudaError_t (*Free)(void*)>
void release(void* memory) {
  const cuda::Unobtrusive quietly;
  Free(memory);
}

class Library final : public Gpu {
 public:
  Library() {
    int count = 0;
    check(cudaGetDeviceCount(&count));
    for (int index = 0; index < count; ++index) {
      cudaDeviceProp card{};
      check(cudaGetDeviceProperties(&card, index));
      devices_.push_back(
          {Device::cuda(index), card.name, static_cast<Index>(card.totalGlobalMem), 10 * card.major + card.minor});
      cards_.push_back(std::make_unique<cuda::Card>(devices_.back(), card.multiProcessorCount));
    }
  }

  const std::vector<GpuInfo>& devices() const override { return devices_; }

  bool supports(Device device) override {
    const cuda::CurrentDevice current(device.index);
    return cuda::has_kernels();
  }

  std::unique_ptr<Executor> open(const Seat& seat, const Context& context, Executor& host) override {
    return std::make_unique<cuda::CudaExecutor>(*cards_.at(seat.device.index), pinned_, context, seat, host);
  }

  std::shared_ptr<void> allocate(Device device, Index bytes) override {
    const cuda::CurrentDevice current(device.index);
    void* memory = nullptr;
    check(cudaMalloc(&memory, std::max<Index>(bytes, 1)));
    return {memory, release<cudaFree>};
  }

  std::shared_ptr<void> allocate_recycled(Device device, Index bytes) override {
    const cuda::CurrentDevice current(device.index);
    std::shared_ptr<void> block = cards_.at(device.index)->pool.acquire(bytes, nullptr);
    void* const memory = block.get();
    // Each device has a default stream of its own, and any thread may let the block go.
    return {memory, [block = std::move(block), index = device.index](void* /*memory*/) mutable {
              const cuda::Unobtrusive quietly;
              try {
                const cuda::CurrentDevice own(index);
                block.reset();
              } catch (const Error&) {  // NOLINT(bugprone-empty-catch): in a forked child, or at exit, CUDA is gone
              }
            }};
  }

  void trim(Device device) override { cards_.at(device.index)->pool.trim(cards_.at(device.index)->kept_bytes()); }

  std::shared_ptr<void> allocate_pinned(Index bytes) override {
    void* memory = nullptr;
    check(cudaHostAlloc(&memory, std::max<Index>(bytes, 1), cudaHostAllocPortable));
    return {memory, release<cudaFreeHost>};
  }

  Index held() override {
    Index most = pinned_.held();
    for (const auto& card : cards_) most = std::max(most, card->pool.held());
    return most;
  }

  void empty_cache() override {
    const cuda::Unobtrusive quietly;
    pinned_.trim(0);
    for (const auto& card : cards_) card->pool.trim(0);
  }

 private:
  std::vector<GpuInfo> devices_;
  std::vector<std::unique_ptr<cuda::Card>> cards_;
  cuda::PinnedPool pinned_;
};

}  // namespace

// Never destroyed: at exit, CUDA may have shut down first.
extern "C" Gpu* headrace_cuda_start() { return new Library; }

}  // namespace hr
