// The stencils' kernels.
#pragma once

#include "operators/stencil/jobs.h"
#include "runtime/cuda/device.h"

namespace hr::operators::stencil::cuda {

/// How blocks take stencils of some size.
struct Crews {
  int threads;
  int shared_bytes;
  int each;        ///< That a multiprocessor holds.
  bool overflows;  ///< Whether a block may need `job.room()` numbers of other memory too.

  explicit Crews(const Weighing& job);
};

void weigh(hr::cuda::Queue queue, const Weighing& job, const Crews& crews, Index first, Index end, int blocks,
           double* overflow);
void apply(hr::cuda::Queue queue, const Packing& packing, Index values, const Application& job);

}  // namespace hr::operators::stencil::cuda
