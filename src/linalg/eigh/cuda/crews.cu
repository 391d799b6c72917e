// A few lanes for each matrix, which lies in shared memory. A warp's matrices move in step, and so share the cost of
// QL's scalar chain. Floor: that chain's latency, about n^2 links, for as many matrices as shared memory holds.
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

/// How a block, which is one warp, divides itself and its shared memory.
template <class T>
struct Layout {
  int n, matrices, crew, room;

  /// With an odd stride between columns, and crews that start `crew` banks apart, no two lanes meet in a bank.
  Layout(int n, int matrices) : n(n), matrices(matrices), crew(knob("HR_CREWSIZE", 1)) {
    constexpr int kMostBytes = 40 << 10;
    const int least = matrices * n * (n | 1) + 3 * n;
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
    auto* d = reinterpret_cast<RealOf<T>*>(a + matrices * n * (n | 1));
    return {{crew, static_cast<int>(threadIdx.x) % crew}, n, {a, n | 1}, d, d + n};
  }
};

template <class T, bool ByJacobi>
__global__ void __launch_bounds__(kWarp) solve_each(const Problem<T> problem, const Layout<T> layout) {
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

  Outcome<R> outcome;
  if constexpr (ByJacobi) {
    outcome = small.solve_by_jacobi({vectors ? &small.a(0, n) : nullptr, n | 1}, problem.tol, problem.max_sweeps);
  } else {
    outcome = small.solve_directly(vectors);
  }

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

/// Each cut takes |e| from the diagonal on both sides. A short last leaf is filled up with zeros.
template <class R>
__global__ void __launch_bounds__(kWarp) solve_each_leaf(const Halving<R> halving, const Layout<R> layout, R* vectors) {
  const int n = halving.n;
  const int leaf = layout.n;
  const int leaves = static_cast<int>(ceil_div(n, leaf));
  const Index b = layout.item() / leaves;
  const int first = static_cast<int>(layout.item() % leaves) * leaf;
  const int order = b < halving.count && !halving.notes[b].trivial ? min(leaf, n - first) : 0;
  const Index at = b * n + first;
  Small<R, Crew> small = layout.small();
  const Crew crew = small.crew;
  crew.each(0, leaf, [&](int j) {
    R d = j < order ? halving.values[at + j] : 0;
    if (j == 0 && order > 0 && first > 0) d -= abs(halving.e[at - 1]);
    if (j == order - 1 && first + order < n) d -= abs(halving.e[at + j]);
    small.d[j] = d;
    small.e[j] = j < order - 1 ? halving.e[at + j] : 0;
    for (int i = 0; i < leaf; ++i) small.a(i, j) = i == j ? 1 : 0;
  });
  crew.sync();
  const R status = small.iterate_ql(true);
  if (status != 0 && crew.leads()) halving.notes[b].outcome.status = status;
  crew.each(0, order, [&](int j) {
    halving.values[at + j] = small.d[j];
    halving.tops[at + j] = small.a(0, j);
    halving.bottoms[at + j] = small.a(order - 1, j);
  });
  for (int j = 0; vectors != nullptr && j < order; ++j) {
    R* vector = vectors + b * halving.size() + Index{first + j} * halving.stride + first;
    crew.each(0, min(leaf, halving.stride - first), [&](int i) { vector[i] = small.a(i, j); });
  }
}

}  // namespace

template <class T>
void solve_in_crews(Queue queue, const Problem<T>& problem) {
  // Jacobi's crews are the same with vectors and without, so that their sums are.
  const Layout<T> layout(problem.n, problem.jacobi ? 2 : 1);
  launch(queue, problem.jacobi ? solve_each<T, true> : solve_each<T, false>, layout.geometry(problem.count), problem,
         layout);
}

template <class R>
void solve_leaves(Queue queue, const Halving<R>& halving, int leaf, R* vectors) {
  const Layout<R> layout(leaf, 1);
  launch(queue, solve_each_leaf<R>, layout.geometry(halving.count * ceil_div(halving.n, leaf)), halving, layout,
         vectors);
}

#define HR_INSTANTIATE(T) template void solve_in_crews(Queue, const Problem<T>&);
HR_FOR_ALL_TYPES(HR_INSTANTIATE)
template void solve_leaves(Queue, const Halving<float>&, int, float*);
template void solve_leaves(Queue, const Halving<double>&, int, double*);

}  // namespace hr::linalg::spectral::cuda
