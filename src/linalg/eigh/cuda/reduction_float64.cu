// Where a float64 triangle lies, for each order. A multiprocessor holds about 270 KB of it, beside the vectors.
#include "linalg/eigh/cuda/reducer.cuh"

namespace hr::linalg::spectral::cuda {

// The figures are those of a `Placement`.
using Plans = Reducers<double, Reducer<double, 128, 1, 4, 0, 1, 3>, Reducer<double, 256, 1, 8, 1, 3, 1>,
                       Reducer<double, 512, 2, 8, 7, 3, 1>>;

template <>
Index on_chip_spill<double>(int order) {
  return Plans::spill(order);
}

template <>
void reduce_on_chip(Queue queue, const Reduced<double>& reduced, int first, double* spill) {
  Plans::run(queue, reduced, first, spill);
}

}  // namespace hr::linalg::spectral::cuda
