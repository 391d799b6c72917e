// Copies from global to shared memory that pass no register, for any card from sm_80.
#pragma once

namespace hr::cuda {

/// Sixteen bytes, of which all but the first `bytes` are zeros and are not read.
__device__ __forceinline__ void copy_some_async(void* to, const void* from, int bytes) {
  asm volatile(
      "cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(static_cast<unsigned>(__cvta_generic_to_shared(to))),
      "l"(from), "r"(bytes)
      : "memory");
}

/// Sixteen bytes; or zeros, unless `wanted`.
__device__ __forceinline__ void copy_async(void* to, const void* from, bool wanted) {
  copy_some_async(to, from, wanted ? 16 : 0);
}

/// One number of four or eight bytes; or zero, unless `wanted`.
template <class T>
__device__ __forceinline__ void copy_one_async(T* to, const T* from, bool wanted) {
  asm volatile(
      "{ .reg .pred ignored; setp.eq.u32 ignored, %3, 0; cp.async.ca.shared.global [%0], [%1], %2, ignored; }" ::"r"(
          static_cast<unsigned>(__cvta_generic_to_shared(to))),
      "l"(from), "n"(sizeof(T)), "r"(unsigned{wanted})
      : "memory");
}

/// Ends a group of this thread's copies.
__device__ __forceinline__ void close_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

/// Until no more than the latest `Open` groups are unfinished.
template <int Open>
__device__ __forceinline__ void await_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(Open) : "memory");
}

}  // namespace hr::cuda
