#include "ad/cuda/kernels.h"
#include "runtime/cuda/launch.cuh"

namespace hr::ad::cuda {
namespace {

constexpr int kThreads = 256;

template <class Step>
__global__ void __launch_bounds__(kThreads) run_task(const __grid_constant__ Step task, Index count, Index cols) {
  const Index at = blockIdx.x * Index{kThreads} + threadIdx.x;
  if (at >= count) return;
  if constexpr (std::is_invocable_v<Step, Index>) {
    task(at);
  } else {
    const Index i = count >> 32 == 0 ? static_cast<unsigned>(at) / static_cast<unsigned>(cols) : at / cols;
    task(i, at - i * cols);
  }
}

}  // namespace

void run(Queue queue, const Span& span, const Task& task) {
  const Index count = span.rows * span.cols;
  const auto blocks = static_cast<unsigned>(ceil_div(count, kThreads));
  std::visit(
      [&]<class Step>(const Step& step) {
        hr::cuda::launch(queue, run_task<Step>, {blocks, kThreads}, step, count, span.cols);
      },
      task);
}

}  // namespace hr::ad::cuda
