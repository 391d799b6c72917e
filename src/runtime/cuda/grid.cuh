// Blocks that work together: all of a grid's, or on Hopper those of a cluster.
#pragma once

#include <cooperative_groups.h>

#include "runtime/cuda/hopper.cuh"
#include "runtime/cuda/launch.cuh"

namespace hr::cuda {

template <class... Parameters, class... Arguments>
void launch_with(Queue queue, void (*kernel)(Parameters...), Geometry geometry, cudaLaunchAttribute attribute,
                 const Arguments&... arguments) {
  const cudaLaunchConfig_t config{geometry.blocks, geometry.threads, static_cast<std::size_t>(geometry.shared_bytes),
                                  queue.stream,    &attribute,       1};
  check(cudaLaunchKernelEx(&config, kernel, arguments...));
}

/// For `sync_grid`. No more blocks start than can all run at once.
template <class... Parameters, class... Arguments>
void launch_together(Queue queue, void (*kernel)(Parameters...), Geometry geometry, const Arguments&... arguments) {
  int each = 0;
  allow_shared_memory(kernel, geometry.shared_bytes);
  check(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&each, kernel, geometry.threads.x, geometry.shared_bytes));
  geometry.blocks.x = std::min<unsigned>(geometry.blocks.x, each * queue.multiprocessors);
  cudaLaunchAttribute attribute{cudaLaunchAttributeCooperative};
  attribute.val.cooperative = 1;
  launch_with(queue, kernel, geometry, attribute, arguments...);
}

__device__ __forceinline__ void sync_grid() { cooperative_groups::this_grid().sync(); }

namespace hopper {

/// If `early`, the kernel may start while the one before it runs, up to its `await_earlier_kernel`.
template <class... Parameters, class... Arguments>
void launch_early(Queue queue, void (*kernel)(Parameters...), Geometry geometry, bool early,
                  const Arguments&... arguments) {
  if (!early) return launch(queue, kernel, geometry, arguments...);
  allow_shared_memory(kernel, geometry.shared_bytes);
  cudaLaunchAttribute attribute{cudaLaunchAttributeProgrammaticStreamSerialization};
  attribute.val.programmaticStreamSerializationAllowed = 1;
  launch_with(queue, kernel, geometry, attribute, arguments...);
}

/// And lets the next kernel start early in its turn.
__device__ __forceinline__ void await_earlier_kernel() {
#if HR_HOPPER_CODE
  asm volatile("griddepcontrol.wait;\ngriddepcontrol.launch_dependents;" ::: "memory");
#endif
}

template <class... Parameters, class... Arguments>
void launch_clusters(Queue queue, void (*kernel)(Parameters...), Geometry geometry, unsigned blocks_each,
                     const Arguments&... arguments) {
  allow_shared_memory(kernel, geometry.shared_bytes);
  cudaLaunchAttribute attribute{cudaLaunchAttributeClusterDimension};
  attribute.val.clusterDim = {blocks_each, 1, 1};
  launch_with(queue, kernel, geometry, attribute, arguments...);
}

__device__ __forceinline__ void sync_cluster() {
  asm volatile("barrier.cluster.arrive.aligned;\nbarrier.cluster.wait.aligned;" ::: "memory");
}

__device__ __forceinline__ unsigned peer_address(const void* own, int rank) {
  unsigned address;
  asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(address) : "r"(shared_address(own)), "r"(rank));
  return address;
}

/// Stores two numbers at the same place in another block's shared memory. The store itself signals the barrier there.
template <class R>
__device__ __forceinline__ void send(int rank, const void* place, R first, R second, const Barrier& barrier) {
  const unsigned to = peer_address(place, rank);
  const unsigned signal = peer_address(&barrier, rank);
  if constexpr (sizeof(R) == 4) {
    asm volatile("st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v2.f32 [%0], {%1, %2}, [%3];" ::"r"(to),
                 "f"(first), "f"(second), "r"(signal)
                 : "memory");
  } else {
    asm volatile("st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v2.f64 [%0], {%1, %2}, [%3];" ::"r"(to),
                 "d"(first), "d"(second), "r"(signal)
                 : "memory");
  }
}

/// Arrives, and has the barrier wait for so many bytes too.
__device__ __forceinline__ void expect_bytes(Barrier& barrier, int bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(shared_address(&barrier)), "r"(bytes)
               : "memory");
}

/// The same address, whose origin the compiler cannot see. Otherwise it rebuilds it from a slow special register.
template <class T>
__device__ __forceinline__ T* opaque(T* shared) {
  return static_cast<T*>(__cvta_shared_to_generic(__shfl_sync(kAllLanes, shared_address(shared), 0)));
}

}  // namespace hopper
}  // namespace hr::cuda
