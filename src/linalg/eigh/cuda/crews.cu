// Jacobi's method with a few lanes for each matrix, which lies in shared memory. A warp's matrices move in step, and so
// share the cost of each rotation's scalar chain. Floor: that chain's latency, n^2 / 2 times a sweep.
#include "linalg/eigh/cuda/together.cuh"

namespace hr::linalg::spectral::cuda {
namespace {

struct Crew {
  static constexpr int kShare = 4;  ///< The most rows or columns that a member takes.
  int size, member;

  template <class Task>
  __device__ __forceinline__ void each(int first, int end, const Task& task) const {
#pragma unroll
    for (int k = 0; k < kShare; ++k) {
      if (const int i = first + member + k * size; i < end) task(i);
    }
  }
  /// All loads come before the first store, which the compiler could not prove to be harmless.
  template <class T, class Turn>
  __device__ __forceinline__ void turn(T* left, T* right, int n, const Turn& change) const {
    T x[kShare] = {};
    T y[kShare] = {};
#pragma unroll
    for (int k = 0; k < kShare; ++k) {
      if (const int i = member + k * size; i < n) x[k] = left[i], y[k] = right[i];
    }
#pragma unroll
    for (int k = 0; k < kShare; ++k) {
      change(x[k], y[k]);
      if (const int i = member + k * size; i < n) left[i] = x[k], right[i] = y[k];
    }
  }
  template <class T>
  __device__ __forceinline__ T sum(T value) const {
    return over_lanes(value, size);
  }
  template <class R>
  __device__ __forceinline__ R largest(R value) const {
    return over_lanes<Larger>(value, size);
  }
  __device__ __forceinline__ bool any(bool mask) const { return __any_sync(kAllLanes, mask) != 0; }
  __device__ __forceinline__ bool leads() const { return member == 0; }
  __device__ __forceinline__ void sync() const { __syncwarp(); }
};

/// How a block, which is one warp, divides itself and its shared memory: alike with vectors and without, so that its
/// sums are.
template <class T>
struct Layout {
  int n, crew, room;

  /// With an odd stride between columns, and crews that start `crew` banks apart, no two lanes meet in a bank.
  explicit Layout(int n) : n(n), crew(1) {
    constexpr int kMostBytes = 40 << 10;
    const int least = 2 * n * (n | 1) + 3 * n;
    while (crew * Crew::kShare < n || (crew < kWarp && kWarp / crew * least * sizeof(T) > kMostBytes)) crew *= 2;
    room = static_cast<int>(round_up(least - crew, kWarp)) + crew;
  }

  hr::cuda::Geometry geometry(Index count) const {
    return {blocks(ceil_div(count, kWarp / crew)), kWarp, static_cast<int>(kWarp / crew * room * sizeof(T))};
  }

  __device__ __forceinline__ Index item() const { return (Index{blockIdx.x} * kWarp + threadIdx.x) / crew; }

  /// The second matrix follows the first, and a third vector the other two.
  __device__ __forceinline__ Small<T, Crew> small() const {
    T* a = shared_memory<T>() + threadIdx.x / crew * room;
    auto* d = reinterpret_cast<RealOf<T>*>(a + 2 * n * (n | 1));
    return {{crew, static_cast<int>(threadIdx.x) % crew}, n, {a, n | 1}, d, d + n};
  }
};

template <class T>
__global__ void __launch_bounds__(kWarp) sweep_each(const Problem<T> problem, const Layout<T> layout) {
  using R = RealOf<T>;
  const int n = problem.n;
  const Ranks ranks = problem.ranks;
  const bool vectors = problem.v != nullptr;
  Small<T, Crew> small = layout.small();
  const Crew crew = small.crew;
  const Index b = std::min(layout.item(), problem.count - 1);  // Idle crews repeat the last matrix.
#pragma unroll 4
  for (int i = 0; i < n; ++i) crew.each(0, i + 1, [&](int j) { small.a(i, j) = problem.a(b, i, j); });
  crew.sync();

  const Outcome<R> outcome =
      small.solve_by_jacobi({vectors ? &small.a(0, n) : nullptr, n | 1}, problem.tol, problem.max_sweeps);

  int* order = reinterpret_cast<int*>(small.e + n);
  R largest = 0;
  crew.each(0, n, [&](int j) {
    const int slot = ranks.slot(static_cast<int>(small.e[j]));
    if (slot < 0) return;
    order[slot] = j;
    largest = max(largest, abs(small.d[j]));
  });
  largest = crew.largest(largest);
  crew.sync();
  if (layout.item() != b) return;
  if (crew.leads()) problem.report(b, outcome, is_infinite(largest));
  crew.each(0, ranks.count, [&](int slot) {
    const int j = order[slot];
    problem.w[b * ranks.count + slot] = small.d[j];
    for (int i = 0; vectors && i < n; ++i) problem.vectors_of(b)[i * ranks.count + slot] = small.a(i, j);
  });
}

}  // namespace

template <class T>
void solve_in_crews(Queue queue, const Problem<T>& problem) {
  const Layout<T> layout(problem.n);
  launch(queue, sweep_each<T>, layout.geometry(problem.count), problem, layout);
}

#define HR_INSTANTIATE(T) template void solve_in_crews(Queue, const Problem<T>&);
HR_FOR_ALL_TYPES(HR_INSTANTIATE)

}  // namespace hr::linalg::spectral::cuda
