#include "ad/engine.h"

#include "runtime/gpu.h"

namespace hr::ad {

Engine& engine_at(const Place& place) {
  if (!place.device.is_gpu()) return cpu_engine();
  gpu(place.device);  // Refuses a forked child.
  static Engine& engine = *gpu_function<decltype(headrace_cuda_ad)>("headrace_cuda_ad")();
  return engine;
}

std::shared_ptr<void> allocate(const Place& place, Index bytes) {
  if (place.worker == nullptr) return engine_at(place).allocate(place, bytes);
  const auto block = std::make_shared<Array>(place.worker->allocate_bytes(bytes));
  return {block, block->data};
}

}  // namespace hr::ad
