#include "headrace/info.h"

#include "linalg/dense.h"
#include "runtime/cpu/simd.h"
#include "runtime/cpu/threads.h"
#include "runtime/gpu.h"

namespace hr {

Info info() {
  return {.version = HEADRACE_VERSION,
          .simd = simd_target(),
          .simd_targets = simd_targets(),
          .blas = linalg::blas_description(),
          .threads = default_threads(),
          .gpus = find_gpu() != nullptr ? find_gpu()->devices() : std::vector<GpuInfo>(),
          .gpu_status = gpu_status()};
}

}  // namespace hr
