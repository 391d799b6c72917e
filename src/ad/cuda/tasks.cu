#include "ad/cuda/kernels.h"
#include "runtime/cuda/launch.cuh"

namespace hr::ad::cuda {
namespace {

using hr::cuda::kWarp;
using hr::cuda::thread_for_each;

constexpr int kThreads = 8 * kWarp;

__device__ Index thread_index() { return blockIdx.x * Index{kThreads} + threadIdx.x; }

template <class Step>
__global__ void __launch_bounds__(kThreads) run_task(const __grid_constant__ Step task, Index count, Index cols) {
  const Index at = thread_index();
  if (at >= count) return;
  if constexpr (std::is_invocable_v<Step, Index>) {
    task(at);
  } else {
    const Index i = count >> 32 == 0 ? static_cast<unsigned>(at) / static_cast<unsigned>(cols) : at / cols;
    task(i, at - i * cols);
  }
}

/// A block's rows are next to each other in the result, so they pass through shared memory and leave in whole lines.
template <class T>
__global__ void __launch_bounds__(kThreads) compact_rows(const __grid_constant__ task::Compact<T> task, Index rows) {
  const Index first = Index{blockIdx.x} * blockDim.x;
  const Index begin = task.starts[first];
  const auto count = static_cast<int>(task.starts[min(first + blockDim.x, rows)] - begin);
  Index* const index = hr::cuda::shared_memory<Index>();
  T* const coef = reinterpret_cast<T*>(index + blockDim.x * task.width);
  if (const Index row = first + threadIdx.x; row < rows) {
    const Index at = task.starts[row] - begin;
    task.write_row(row, coef + at, index + at);
  }
  __syncthreads();
  for (int at = threadIdx.x; at < count; at += blockDim.x) {
    task.coef[begin + at] = coef[at];
    task.index[begin + at] = index[at];
  }
}

/// A warp's lanes take turns at the numbers of their blocks, so that they write whole lines.
__global__ void __launch_bounds__(kThreads) search_in_turns(const __grid_constant__ task::Search task) {
  const Index lane = threadIdx.x % kWarp;
  task.find((thread_index() - lane) * task::kBlock + lane, kWarp);
}

/// A warp takes a block, so that it reads and writes whole lines.
__global__ void __launch_bounds__(kThreads) scan_in_warps(const __grid_constant__ task::ScanBlocks task) {
  static_assert(task::kBlock == kWarp);
  const Index i = thread_index();
  const Index own = i < task.size ? task.counts[i] : 0;
  const Index sum = hr::cuda::scan_lanes(own);
  if (i <= task.size) task.out[i] = sum - own + (task.before != nullptr ? task.before[i / kWarp] : 0);
}

template <class Step>
void launch_task(Queue queue, const Span& span, const Step& step) {
  const Index count = span.rows * span.cols;
  hr::cuda::launch(queue, run_task<Step>, thread_for_each(count, kThreads), step, count, span.cols);
}

void launch_task(Queue queue, const Span& span, const task::Search& step) {
  hr::cuda::launch(queue, search_in_turns, thread_for_each(span.rows, kThreads), step);
}

void launch_task(Queue queue, const Span& span, const task::ScanBlocks& step) {
  hr::cuda::launch(queue, scan_in_warps, thread_for_each(span.rows * kWarp, kThreads), step);
}

template <class T>
void launch_task(Queue queue, const Span& span, const task::Compact<T>& step) {
  constexpr int kRoom = 24 << 10;
  const int row_bytes = step.width * static_cast<int>(sizeof(T) + sizeof(Index));
  const auto rows = static_cast<unsigned>(std::clamp(kRoom / row_bytes / 16 * 16, 16, kThreads));
  hr::cuda::launch(queue, compact_rows<T>,
                   {static_cast<unsigned>(ceil_div(span.rows, rows)), rows, static_cast<int>(rows) * row_bytes}, step,
                   span.rows);
}

}  // namespace

void run(Queue queue, const Span& span, const Task& task) {
  std::visit([&](const auto& step) { launch_task(queue, span, step); }, task);
}

}  // namespace hr::ad::cuda
