// The stencils' hot loops on one processor.
#pragma once

#include "operators/stencil/jobs.h"
#include "runtime/call.h"

namespace hr::operators::stencil {

class Engine : public Interface {
 public:
  /// Sets the job's batch itself.
  virtual void weigh(Weighing job, Index groups) = 0;
  /// The packed rows have room for a multiple of `kLanes` fields.
  virtual void apply(const Packing& packing, Index values, const Application& job) = 0;

  static constexpr Index kLanes = 8;
};

std::unique_ptr<Engine> make_cpu_engine(Call& call);
extern "C" Engine* headrace_cuda_stencils(Call& call);

}  // namespace hr::operators::stencil
