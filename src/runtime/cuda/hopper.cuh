// Hopper's asynchronous machinery: barriers in shared memory, bulk copies, and warpgroup matrix products.
// Code that uses it goes under `#if HR_HOPPER_CODE`; compiled for any other card, its kernels are empty.
#pragma once

#include <cstdint>

#if defined(__CUDA_ARCH_FEAT_SM90_ALL) || !defined(__CUDA_ARCH__)
#define HR_HOPPER_CODE 1
#else
#define HR_HOPPER_CODE 0
#endif

namespace hr::cuda::hopper {

constexpr int kWarpgroup = 128;

__device__ __forceinline__ unsigned shared_address(const void* pointer) {
  return static_cast<unsigned>(__cvta_generic_to_shared(pointer));
}

/// A warpgroup's threads give up all but so many registers each, which others may then claim.
template <int Registers>
__device__ __forceinline__ void keep_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(Registers));
}

template <int Registers>
__device__ __forceinline__ void claim_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(Registers));
}

struct Barrier {
  std::uint64_t state;

  __device__ __forceinline__ void init(int arrivals) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(shared_address(this)), "r"(arrivals));
  }
  __device__ __forceinline__ void arrive() {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(shared_address(this)) : "memory");
  }
  __device__ __forceinline__ void wait(unsigned parity) {
    asm volatile(
        "{ .reg .pred done;\n"
        "again: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1;\n"
        "@!done bra.uni again; }" ::"r"(shared_address(this)),
        "r"(parity)
        : "memory");
  }
};

/// Buffers that one thread fills by bulk copies and whole warps read. Uses are numbered from zero, without end.
template <int Slots, int Bytes>
struct Ring {
  struct Barriers {
    Barrier full[Slots];
    Barrier empty[Slots];
  };
  /// The swizzle repeats every 1024 bytes, and is taken from the address.
  struct alignas(1024) Buffers {
    char slots[Slots][Bytes];
  };

  Buffers& buffers;
  Barriers& barriers;

  /// By one thread, before a `__syncthreads`.
  __device__ __forceinline__ void init(int reading_warps) const {
    for (int slot = 0; slot < Slots; ++slot) {
      barriers.full[slot].init(1);
      barriers.empty[slot].init(reading_warps);
    }
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
  }

  /// Waits until the slot is free, and says how many bytes will fill it.
  __device__ __forceinline__ void reserve(unsigned use, int bytes) const {
    barriers.empty[use % Slots].wait((use / Slots + 1) % 2);
    asm volatile(
        "mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(shared_address(&barriers.full[use % Slots])),
        "r"(bytes)
        : "memory");
  }
  /// Some of those bytes.
  __device__ __forceinline__ void copy(unsigned use, const void* to, const void* from, int bytes) const {
    asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::"r"(
                     shared_address(to)),
                 "l"(from), "r"(bytes), "r"(shared_address(&barriers.full[use % Slots]))
                 : "memory");
  }
  __device__ __forceinline__ void fill(unsigned use, const void* from) const {
    reserve(use, Bytes);
    copy(use, at(use), from, Bytes);
  }

  __device__ __forceinline__ const char* at(unsigned use) const { return buffers.slots[use % Slots]; }
  __device__ __forceinline__ void wait(unsigned use) const { barriers.full[use % Slots].wait(use / Slots % 2); }
  __device__ __forceinline__ void release(unsigned use) const {
    __syncwarp();
    if (threadIdx.x % 32 == 0) barriers.empty[use % Slots].arrive();
  }
  /// For a slot that was read by ordinary loads. Those can queue behind the tensor cores' reads for longer than the
  /// next bulk copy takes to land, and only a fence holds the arrival back for them.
  __device__ __forceinline__ void release_loaded(unsigned use) const {
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
    release(use);
  }
};

/// Lines of 128 bytes in the 128-byte swizzle, as `wgmma` names them. Adding 2 moves on by 16 terms.
__device__ __forceinline__ std::uint64_t describe(const char* lines) {
  constexpr std::uint64_t kEightLines = 1024 / 16;
  return (shared_address(lines) & 0x3ffff) / 16 | 1ULL << 16 | kEightLines << 32 | 1ULL << 62;
}

__device__ __forceinline__ void begin_products() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
__device__ __forceinline__ void commit_products() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

/// Keeps the compiler from moving any use of the registers across this point.
template <int N>
__device__ __forceinline__ void pin(float (&registers)[N]) {
#pragma unroll
  for (int i = 0; i < N; ++i) asm volatile("" : "+f"(registers[i])::"memory");
}

template <int N>
__device__ __forceinline__ void pin(unsigned (&registers)[N]) {
#pragma unroll
  for (int i = 0; i < N; ++i) asm volatile("" : "+r"(registers[i])::"memory");
}

template <int N>
__device__ __forceinline__ void await_products(float (&sums)[N]) {
  asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory");
  pin(sums);
}

/// Tells the compiler that the registers' old contents are dead, at no cost.
template <int N>
__device__ __forceinline__ void forget(float (&registers)[N]) {
#pragma unroll
  for (int i = 0; i < N; ++i) asm volatile("" : "=f"(registers[i]));
}

// d = a b' + (Add ? d : 0) over 16 fp16 terms, for 64 lines of a and twice as many of b as d has elements.
// Thread t holds d[4j + 2h + e] at line 16 (t / 32) + t % 32 / 4 + 8h of a, and line 8j + 2 (t % 4) + e of b.
// `a` is in shared memory, or in four registers laid out as two neighbouring j of a result.
#define HR_EIGHT(i)                                                                                           \
  "+f"(d[i]), "+f"(d[i + 1]), "+f"(d[i + 2]), "+f"(d[i + 3]), "+f"(d[i + 4]), "+f"(d[i + 5]), "+f"(d[i + 6]), \
      "+f"(d[i + 7])

template <bool Add>
__device__ __forceinline__ void multiply(float (&d)[64], std::uint64_t a, std::uint64_t b) {
  asm volatile(
      "wgmma.mma_async.sync.aligned.m64n128k16.f32.f16.f16 {%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, "
      "%12, %13, %14, %15, %16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31, %32, "
      "%33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47, %48, %49, %50, %51, %52, %53, "
      "%54, %55, %56, %57, %58, %59, %60, %61, %62, %63}, %64, %65, %66, 1, 1, 0, 0;"
      : HR_EIGHT(0), HR_EIGHT(8), HR_EIGHT(16), HR_EIGHT(24), HR_EIGHT(32), HR_EIGHT(40), HR_EIGHT(48), HR_EIGHT(56)
      : "l"(a), "l"(b), "n"(int{Add}));
}

template <bool Add>
__device__ __forceinline__ void multiply(float (&d)[8], const unsigned* a, std::uint64_t b) {
  asm volatile(
      "wgmma.mma_async.sync.aligned.m64n16k16.f32.f16.f16 {%0, %1, %2, %3, %4, %5, %6, %7}, {%8, %9, %10, %11}, "
      "%12, %13, 1, 1, 0;"
      : HR_EIGHT(0)
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b), "n"(int{Add}));
}

template <bool Add>
__device__ __forceinline__ void multiply(float (&d)[24], const unsigned* a, std::uint64_t b) {
  asm volatile(
      "wgmma.mma_async.sync.aligned.m64n48k16.f32.f16.f16 {%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, "
      "%12, %13, %14, %15, %16, %17, %18, %19, %20, %21, %22, %23}, {%24, %25, %26, %27}, %28, %29, 1, 1, 0;"
      : HR_EIGHT(0), HR_EIGHT(8), HR_EIGHT(16)
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b), "n"(int{Add}));
}

template <bool Add>
__device__ __forceinline__ void multiply(float (&d)[72], const unsigned* a, std::uint64_t b) {
  asm volatile(
      "wgmma.mma_async.sync.aligned.m64n144k16.f32.f16.f16 {%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, "
      "%12, %13, %14, %15, %16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31, %32, "
      "%33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47, %48, %49, %50, %51, %52, %53, "
      "%54, %55, %56, %57, %58, %59, %60, %61, %62, %63, %64, %65, %66, %67, %68, %69, %70, %71}, {%72, %73, "
      "%74, %75}, %76, %77, 1, 1, 0;"
      : HR_EIGHT(0), HR_EIGHT(8), HR_EIGHT(16), HR_EIGHT(24), HR_EIGHT(32), HR_EIGHT(40), HR_EIGHT(48), HR_EIGHT(56),
        HR_EIGHT(64)
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b), "n"(int{Add}));
}

#undef HR_EIGHT

}  // namespace hr::cuda::hopper
