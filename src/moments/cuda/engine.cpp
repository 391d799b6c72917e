#include <fmt/format.h>

#include "expr/cuda/compiler.h"
#include "moments/cuda/kernels.h"
#include "runtime/call.h"
#include "runtime/cuda/executor.h"

namespace hr::moments {
namespace {

constexpr expr::cuda::Header kHeaders[] = {
#include "moments_headers.inc"
};

/// All that shapes the kernel is a constant of its source, and all else an argument.
std::string balance_source(const Integration& job, const expr::Program& program) {
  const Closure& closure = job.closure;
  const Formulas& formulas = job.formulas;
  const std::string equations =
      closure.wheeler ? fmt::format("GaussEquations<double, {}, true>", closure.nodes)
                      : fmt::format("FactoredEquations<double, {}, {}>", closure.dims, 2 + closure.nodes % 2);
  return fmt::format(R"(#include "moments/cuda/balances.cuh"
{}
extern "C" __global__ void run(const __grid_constant__ hr::moments::Integration job, hr::moments::Leg leg) {{
  using namespace hr::moments::cell;
  run_course<{}, Program, {}>(job, {{{}, {}, {}, {}}}, leg);
}}
)",
                     program.cuda_source("Program"), equations, closure.moments, formulas.aggregates, formulas.breaks,
                     formulas.needs_positive, formulas.parameters);
}

class CudaEngine final : public Engine {
 public:
  CudaEngine(Call& call, hr::cuda::CudaExecutor& device) : call_(call), device_(device), queue_(device.queue()) {}

  void regroup(const Regrouping& job) override { cuda::regroup(queue_, job); }
  void project(const Projection& job) override { cuda::project(queue_, job); }

  void invert(const Inversion& job) override {
    (job.closure.wheeler ? cuda::invert_by_recurrence : cuda::invert_factored)(queue_, job);
  }

  Extremes extremes(const Table& row, Index cells, bool single) override {
    const Array on_device = device_.zeros({Extremes::kKinds});
    cuda::find_extremes(queue_, row, cells, single, on_device.as<double>());
    Extremes found;
    device_.copy(on_device, ArrayView(found.most, on_device.shape));
    return found;
  }

  void sweep(const Sweep& job) override {
    if (!tallies_) tallies_ = device_.allocate({cuda::kMaxSweepBlocks, Tally::kSize});
    cuda::sweep(queue_, job, tallies_.as<Tally>());
  }

  void evolve(const Integration& job, const expr::Program& program) override {
    constexpr int kThreads = 64;
    constexpr double kOperationsOfALeg = 2e6;  // For each thread: about 50 ms when the card is full.
    if (!kernel_) kernel_.emplace(balance_source(job, program), kHeaders);
    const Array saved = job.rate_only ? Array() : device_.allocate({course_bytes(job.closure) / 8, job.systems});
    const Array unfinished = device_.allocate({1}, DType::int32);
    Integration own = job;
    Leg leg{.saved = {saved.data, job.systems},
            .attempts = 1 + static_cast<int>(kOperationsOfALeg / (job.stages * operations_of(job, program))),
            .unfinished = unfinished.as<int>()};
    std::array<void*, 2> arguments{&own, &leg};
    for (int goes_on = 1; goes_on != 0; leg.resumes = true) {
      call_.poll();
      hr::cuda::check(cudaMemsetAsync(leg.unfinished, 0, sizeof(int), queue_.stream));
      kernel_->launch(queue_, ceil_div(job.systems, kThreads), kThreads, arguments);
      if (job.rate_only) return;
      device_.copy(unfinished, ArrayView(&goes_on, {1}));
    }
  }

 private:
  Call& call_;
  hr::cuda::CudaExecutor& device_;
  cuda::Queue queue_;
  Array tallies_;
  std::optional<expr::cuda::Kernel> kernel_;  // An engine serves one balance.
};

}  // namespace

extern "C" Engine* headrace_cuda_moments(Call& call, Executor& device) {
  return new CudaEngine(call, static_cast<hr::cuda::CudaExecutor&>(device));
}

extern "C" Index headrace_cuda_compile_balance(const Integration& job, const expr::Program& program, int capability) {
  return std::ssize(expr::cuda::compile(balance_source(job, program), kHeaders, capability));
}

}  // namespace hr::moments
