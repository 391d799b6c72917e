#include "linalg/dense.h"

#include <limits>

#include "runtime/gpu.h"

namespace hr::linalg {

std::unique_ptr<Dense> make_dense(Call& call, Executor& device) {
  if (!device.device().is_gpu()) return make_cpu_dense(call);
  const auto make = gpu_function<decltype(headrace_cuda_dense)>("headrace_cuda_dense");
  return std::unique_ptr<Dense>(make(call, device));
}

bool is_operand(const ArrayView& matrix, const Executor& device) {
  const ArrayView lines = matrix.is_column_major() ? matrix.transposed() : matrix;
  return matrix.device == device.device() && lines.strides[1] == 1 && lines.strides[0] >= lines.cols() &&
         lines.strides[0] <= std::numeric_limits<int>::max();
}

ArrayView laid_out_like(const ArrayView& like, const ArrayView& memory, const Shape& shape) {
  if (!like.is_column_major()) return {memory.data, memory.dtype, shape, memory.device};
  return ArrayView(memory.data, memory.dtype, {shape[1], shape[0]}, memory.device).transposed();
}

}  // namespace hr::linalg
