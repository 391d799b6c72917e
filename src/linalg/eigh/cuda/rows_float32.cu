// Complex matrices are rarer, and have fewer kernels.
#include "linalg/eigh/cuda/rows.cuh"

namespace hr::linalg::spectral::cuda {

template <>
void solve_in_rows(Queue queue, const Problem<float>& problem) {
  solve_in_rows_of<float, 12, 16, 24, 32, 48, 64, 96>(queue, problem);
}

template <>
void solve_in_rows(Queue queue, const Problem<Complex<float>>& problem) {
  solve_in_rows_of<Complex<float>, 8, 16, 32, 64, 96>(queue, problem);
}

}  // namespace hr::linalg::spectral::cuda
