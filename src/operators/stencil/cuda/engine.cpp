#include "operators/stencil/engine.h"

#include "operators/stencil/cuda/kernels.h"
#include "runtime/cuda/executor.h"

namespace hr::operators::stencil {
namespace {

class GpuEngine final : public Engine {
 public:
  explicit GpuEngine(Call& call) : call_(call), gpu_(dynamic_cast<hr::cuda::CudaExecutor&>(call.device())) {}

  /// In waves of a fraction of a second, between which Ctrl-C is heard.
  void weigh(Weighing job, Index groups) override {
    constexpr double kStepsOfAWave = 2e9;
    job.batch = job.jacobian ? 1 : 3;
    const cuda::Crews crews(job);
    const Index room = crews.overflows ? job.room() : 0;
    call_.require_memory(8 * room);
    const Index blocks = std::min(
        {groups, Index{crews.each} * gpu_.queue().multiprocessors, gpu_.available() / std::max<Index>(8 * room, 1)});
    const Array overflow = gpu_.allocate({blocks, room});
    const Index wave = blocks * (1 + static_cast<Index>(kStepsOfAWave / std::pow(job.values() + 100, 3)));
    for (Index first = 0; first < groups; first += wave) {
      if (first > 0) gpu_.synchronize();
      call_.poll();
      cuda::weigh(gpu_.queue(), job, crews, first, std::min(first + wave, groups), static_cast<int>(blocks),
                  overflow.as<double>());
    }
  }

  void apply(const Packing& packing, Index values, const Application& job) override {
    cuda::apply(gpu_.queue(), packing, values, job);
  }

 private:
  Call& call_;
  hr::cuda::CudaExecutor& gpu_;
};

}  // namespace

extern "C" Engine* headrace_cuda_stencils(Call& call) { return new GpuEngine(call); }

}  // namespace hr::operators::stencil
