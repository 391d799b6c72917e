// The library's one device-wide algorithm from CUB, which is slow to compile.
#include <cub/device/device_radix_sort.cuh>

#include "ad/cuda/kernels.h"
#include "runtime/cuda/launch.cuh"

namespace hr::ad::cuda {

Index sort(Queue queue, void* workspace, const Index* keys, Index count, int bits, Index* order) {
  const Index list_bytes = round_up(8 * count, 256);
  char* const room = static_cast<char*>(workspace);
  auto* const sorted = reinterpret_cast<std::uint64_t*>(room);
  auto* const places = room == nullptr ? nullptr : reinterpret_cast<Index*>(room + list_bytes);
  std::size_t bytes = 0;
  const auto call = [&](void* rest) {
    hr::cuda::check(cub::DeviceRadixSort::SortPairs(rest, bytes, reinterpret_cast<const std::uint64_t*>(keys), sorted,
                                                    places, order, count, 0, bits, queue.stream));
  };
  call(nullptr);
  if (room != nullptr) {
    hr::cuda::for_each(queue, count, 1, [=] __device__(Index i, Index /*j*/) { places[i] = i; });
    call(room + 2 * list_bytes);
  }
  return 2 * list_bytes + static_cast<Index>(bytes);
}

}  // namespace hr::ad::cuda
