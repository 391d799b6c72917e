// A matrix in each thread's registers. Floor: its bytes in and out, which pass through shared memory to be coalesced.
#include <utility>

#include "linalg/eigh/cuda/together.cuh"

namespace hr::linalg::spectral::cuda {
namespace {

constexpr int kThreads = 64;

/// Copies `length` numbers for each matrix from rows of shared memory. `Most` is the usual length, and cheap to divide
/// by.
template <int Most, class T, int Stride>
__device__ __forceinline__ void copy_out(const T (*rows)[Stride], int matrices, int length, T* out) {
#pragma unroll 4
  for (int at = threadIdx.x; at < matrices * length; at += kThreads) {
    const int m = length == Most ? at / Most : at / length;
    out[at] = rows[m][at - m * length];
  }
}

template <class T, int N>
__global__ void __launch_bounds__(kThreads) solve_each(const Problem<T> problem) {
  using R = RealOf<T>;
  // Odd strides keep the threads in different banks.
  __shared__ T matrices[kThreads][N * N | 1];
  __shared__ R values[kThreads][N | 1];
  const Index first = Index{blockIdx.x} * kThreads;
  const int count = static_cast<int>(std::min<Index>(Index{kThreads}, problem.count - first));
  const int own = threadIdx.x;
  const Ranks ranks = problem.ranks;
  const bool vectors = problem.v != nullptr;
#pragma unroll 16
  for (int k = 0; k < N * N; ++k) {
    const int at = k * kThreads + own;
    const int m = at / (N * N);
    const int element = at % (N * N);
    if (m < count && element % N <= element / N) matrices[m][element] = problem.a(first + m, element / N, element % N);
  }
  __syncthreads();

  if (own < count) {
    T a[N * N];
    R d[N];
    R e[N];
    Small<T, Alone> small{{}, N, {a, N}, d, e};
#pragma unroll
    for (int element = 0; element < N * N; ++element) {
      if (element % N <= element / N) small.a(element / N, element % N) = matrices[own][element];
    }
    const Outcome<R> outcome = small.solve_directly(vectors);
    bool overflows = false;
#pragma unroll
    for (int j = 0; j < N; ++j) {
      const int slot = ranks.slot(static_cast<int>(e[j]));
      if (slot < 0) continue;
      values[own][slot] = d[j];
      overflows |= is_infinite(d[j]);
#pragma unroll
      for (int i = 0; i < N; ++i) matrices[own][i * ranks.count + slot] = small.a(i, j);
    }
    problem.report(first + own, outcome, overflows);
  }
  __syncthreads();
  copy_out<N>(values, count, ranks.count, problem.w + first * ranks.count);
  if (vectors) copy_out<N * N>(matrices, count, N * ranks.count, problem.vectors_of(first));
}

template <class T, int... Below>
auto kernel_for(int n, std::integer_sequence<int, Below...> /*orders*/) {
  return std::array{solve_each<T, Below + 1>...}[n - 1];
}

}  // namespace

template <class T>
void solve_in_threads(Queue queue, const Problem<T>& problem) {
  launch(queue, kernel_for<T>(problem.n, std::make_integer_sequence<int, kThreadOrder<T>>()),
         {blocks(ceil_div(problem.count, kThreads)), kThreads}, problem);
}

#define HR_INSTANTIATE(T) template void solve_in_threads(Queue, const Problem<T>&);
HR_FOR_ALL_TYPES(HR_INSTANTIATE)

}  // namespace hr::linalg::spectral::cuda
