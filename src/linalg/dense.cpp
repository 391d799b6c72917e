#include "linalg/dense.h"

#include "runtime/gpu.h"

namespace hr::linalg {

std::unique_ptr<Dense> make_dense(Call& call, Executor& device) {
  if (!device.device().is_gpu()) return make_cpu_dense(call);
  const auto make = reinterpret_cast<decltype(&headrace_cuda_dense)>(gpu_symbol("headrace_cuda_dense"));
  return std::unique_ptr<Dense>(make(device));
}

}  // namespace hr::linalg
