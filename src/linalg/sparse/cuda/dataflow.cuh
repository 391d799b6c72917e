// Tasks that wait for each other inside one kernel. A block takes the next ticket when it starts, and a task needs only
// those with earlier tickets, so whatever it waits for is already running. It adds its terms in a fixed order.
#pragma once

#include <cuda/atomic>

#include "linalg/sparse/cuda/product.cuh"

namespace hr::linalg::cuda {

/// A counter of tickets, and a flag for each task's result. All start as zero.
struct Board {
  int* words;

  __device__ int take_ticket() const {
    __shared__ int ticket;
    if (threadIdx.x == 0) ticket = atomicAdd(words, 1);
    __syncthreads();
    return ticket;
  }

  /// Of one thread. Result -1 is always there.
  __device__ bool has(int result) const { return result < 0 || flag(result).load(::cuda::memory_order_acquire) != 0; }

  __device__ void await(int result) const {
    while (threadIdx.x == 0 && !has(result)) {
    }
    __syncthreads();
  }

  __device__ void publish(int result) const {
    __syncthreads();
    if (threadIdx.x == 0) flag(result).store(1, ::cuda::memory_order_release);
  }

 private:
  __device__ ::cuda::atomic_ref<int, ::cuda::thread_scope_device> flag(int result) const {
    return ::cuda::atomic_ref<int, ::cuda::thread_scope_device>(words[1 + result]);
  }
};

/// Without factors it is skipped.
struct Term {
  Factors factors{};
  int needs[2] = {-1, -1};
};

/// Hands `add(terms, count)` the terms `term_at(0)` to `term_at(count - 1)`, as many at a time as are ready.
template <class TermAt, class Add>
__device__ __forceinline__ void when_ready(const Board& board, int count, const TermAt& term_at, const Add& add) {
  __shared__ Factors batch[kWarp];
  __shared__ int passed;
  __shared__ int present;
  for (int first = 0; first < count;) {
    if (const int lane = threadIdx.x; lane < kWarp) {
      const Term term = first + lane < count ? term_at(first + lane) : Term();
      unsigned ready = 0;
      while (ready % 2 == 0) ready = __ballot_sync(kAllLanes, board.has(term.needs[0]) && board.has(term.needs[1]));
      const unsigned leading = ready & ~(ready + 1);
      const unsigned taken = __ballot_sync(kAllLanes, term.factors.a != nullptr) & leading;
      if ((taken >> lane & 1) != 0) batch[__popc(taken & ((1U << lane) - 1))] = term.factors;
      if (lane == 0) passed = __popc(leading), present = __popc(taken);
    }
    __syncthreads();
    first += passed;
    add(batch, present);
  }
}

}  // namespace hr::linalg::cuda
