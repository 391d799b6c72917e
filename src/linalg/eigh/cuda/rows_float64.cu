// Complex matrices are rarer, and have fewer kernels.
#include "linalg/eigh/cuda/rows.cuh"

namespace hr::linalg::spectral::cuda {

template <>
void solve_in_rows(Queue queue, const Problem<double>& problem) {
  solve_in_rows_of<double, 12, 16, 24, 32, 48, 64, 96>(queue, problem);
}

template <>
void solve_in_rows(Queue queue, const Problem<Complex<double>>& problem) {
  solve_in_rows_of<Complex<double>, 8, 16, 32, 48>(queue, problem);
}

}  // namespace hr::linalg::spectral::cuda
