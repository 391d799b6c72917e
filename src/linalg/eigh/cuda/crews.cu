// Jacobi's method with a lane for each pair of a round. The matrix lies in shared memory, and a warp may have several.
// Floor: shared memory, where a round reads and writes all of V, writes all of B and reads half of it.
#include "linalg/eigh/cuda/together.cuh"

namespace hr::linalg::spectral::cuda {
namespace {

struct Crew {
  int size, member;

  template <class Task>
  __device__ __forceinline__ void each(int first, int end, const Task& task) const {
#pragma unroll
    for (int k = 0; k < 2; ++k) {
      if (const int i = first + member + k * size; i < end) task(i);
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
  __device__ __forceinline__ void sync() const { __syncwarp(); }

  /// An odd order has a further row and column of zeros. The values' place is free meanwhile, and holds the rotations.
  template <class T>
  __device__ __forceinline__ void sweep(const Small<T, Crew>& small, Square<T> turned, bool active) const {
    const int pairs = (small.n + 1) / 2;
    const Square<T> a = small.a;
    auto* rotations = reinterpret_cast<Rotation<T>*>(small.d);
    for (int round = 0; round < 2 * pairs - 1; ++round) {
      const Pair own = pair_of(2 * pairs, round, min(member, pairs - 1));
      const auto pp = real(a(own.p, own.p));
      const auto qq = real(a(own.q, own.q));
      const T pq = a(own.p, own.q);
      const bool wanted = active && member < pairs && Rotation<T>::is_needed(sqrt(abs(pp)), sqrt(abs(qq)), modulus(pq));
      if (!any(wanted)) continue;
      const Rotation<T> left(pp, qq, pq, modulus(pq), wanted);
      if (member < pairs) rotations[member] = left;
      sync();
      if (wanted) {
        a(own.p, own.p) = T(pp - left.shift);
        a(own.q, own.q) = T(qq + left.shift);
        a(own.p, own.q) = a(own.q, own.p) = number<T>(0);
      }
      // Of two blocks that mirror each other, the pair that is less than half the ring behind takes both.
      for (int ahead = 1; member < pairs && 2 * ahead <= pairs - (member < ahead ? 0 : 1); ++ahead) {
        const int k = member + ahead - (member + ahead < pairs ? 0 : pairs);
        turn_block(a, own, left, pair_of(2 * pairs, round, k), rotations[k]);
      }
#pragma unroll 2
      for (int k = 0; turned.data != nullptr && k < pairs; ++k) {
        turn_columns(turned, pairs, pair_of(2 * pairs, round, k), rotations[k]);
      }
      sync();
    }
  }

  template <class T>
  static __device__ __forceinline__ void turn_block(Square<T> a, Pair rows, Rotation<T> left, Pair cols,
                                                    Rotation<T> right) {
    T x[4] = {a(rows.p, cols.p), a(rows.p, cols.q), a(rows.q, cols.p), a(rows.q, cols.q)};
    right.apply(x[0], x[1]);
    right.apply(x[2], x[3]);
    left.apply_adjoint(x[0], x[2]);
    left.apply_adjoint(x[1], x[3]);
#pragma unroll
    for (int k = 0; k < 4; ++k) {
      const int i = k < 2 ? rows.p : rows.q;
      const int j = k % 2 == 0 ? cols.p : cols.q;
      a(i, j) = x[k];
      a(j, i) = conj(x[k]);
    }
  }

  /// All loads come before the first store, which the compiler could not prove to be harmless.
  template <class T>
  __device__ __forceinline__ void turn_columns(Square<T> turned, int pairs, Pair cols, Rotation<T> rotation) const {
    if (member >= pairs) return;
    const int rows[] = {member, pairs + member};
    T x[2][2] = {{turned(rows[0], cols.p), turned(rows[0], cols.q)},
                 {turned(rows[1], cols.p), turned(rows[1], cols.q)}};
#pragma unroll
    for (int k = 0; k < 2; ++k) {
      rotation.apply_less_identity(x[k][0], x[k][1], rows[k] == cols.p, rows[k] == cols.q);
      turned(rows[k], cols.p) = x[k][0];
      turned(rows[k], cols.q) = x[k][1];
    }
  }
};

/// How a block, which is one warp, divides itself and its shared memory.
template <class T>
struct Layout {
  int n, even, crew, room;

  /// With an odd stride between columns, and crews that start `crew` banks apart, few lanes meet in a bank.
  explicit Layout(int n) : n(n), even(n + n % 2), crew(static_cast<int>(std::bit_ceil(even / 2U))) {
    room = static_cast<int>(round_up(2 * even * (even + 1) + 3 * even - crew, kWarp)) + crew;
  }

  hr::cuda::Geometry geometry(Index count) const {
    return {blocks(ceil_div(count, kWarp / crew)), kWarp, static_cast<int>(kWarp / crew * room * sizeof(T))};
  }

  __device__ __forceinline__ Index item() const { return (Index{blockIdx.x} * kWarp + threadIdx.x) / crew; }

  /// All zeros. The second matrix follows the first, and a third vector the other two.
  __device__ __forceinline__ Small<T, Crew> small() const {
    T* a = shared_memory<T>() + threadIdx.x / crew * room;
    for (int k = threadIdx.x % crew; k < room; k += crew) a[k] = number<T>(0);
    __syncwarp();
    auto* d = reinterpret_cast<RealOf<T>*>(a + 2 * even * (even + 1));
    return {{crew, static_cast<int>(threadIdx.x) % crew}, n, {a, even + 1}, d, d + n};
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

  const Outcome<R> outcome = small.solve_by_jacobi({vectors ? &small.a(0, layout.even) : nullptr, small.a.stride},
                                                   problem.tol, problem.max_sweeps);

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
  if (crew.member == 0) problem.report(b, outcome, is_infinite(largest));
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
