// Where a float32 triangle lies, for each order. A multiprocessor holds about 270 KB of it, beside the vectors.
#include "linalg/eigh/cuda/reducer.cuh"

namespace hr::linalg::spectral::cuda {

// The figures are those of a `Placement`.
using Plans = Reducers<float, Reducer<float, 128, 1, 4, 0, 0, 4>, Reducer<float, 256, 1, 8, 0, 2, 2>,
                       Reducer<float, 512, 2, 8, 0, 4, 1>>;

template <>
Index on_chip_spill<float>(int order) {
  return Plans::spill(order);
}

template <>
void reduce_on_chip(Queue queue, const Reduced<float>& reduced, int first, float* spill) {
  Plans::run(queue, reduced, first, spill);
}

}  // namespace hr::linalg::spectral::cuda
