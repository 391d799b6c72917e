// What kernels and their launches need of the runtime.
#pragma once

#include <cuda_runtime_api.h>

#include "runtime/portable.h"

namespace hr::cuda {

/// Where a launch goes.
struct Queue {
  cudaStream_t stream = nullptr;
  int multiprocessors = 0;
};

/// Throws `MemoryError` or `DeviceError` unless `status` is success.
void check(cudaError_t status);

}  // namespace hr::cuda
