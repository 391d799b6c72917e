// Jacobi by blocks. In each round, pairs of blocks of 32 form pivots, which get one sweep each in shared memory; their
// rotations then reach the rest of B and V as products. Floor: 8 n^3 flops a sweep.
//
// One cooperative kernel runs all the sweeps, so that the host need not ask when they have converged.
#include "linalg/eigh/cuda/tile.cuh"
#include "runtime/cuda/grid.cuh"

namespace hr::linalg::spectral::cuda {
namespace {

constexpr int kBlock = kTile / 2;

template <class T>
struct Pivot {
  T b[kTile][kTile + 1];       ///< By columns, as is the next.
  T turned[kTile][kTile + 1];  ///< The product of the rotations, less the identity.
  Rotation<T> rotations[kBlock];
  bool wanted[kBlock];
};

template <class T>
union Shared {
  Pivot<T> pivot;
  struct {
    Slices<T> slices;
    Held<T> held;
  } products;
};

/// The indices of one pivot.
struct Blocks {
  Pair pair;

  __device__ __forceinline__ int operator()(int k) const {
    return k < kBlock ? pair.p * kBlock + k : (pair.q - 1) * kBlock + k;
  }
};

template <class T>
struct Sweeper {
  using R = RealOf<T>;

  Staged<T> staged;
  T* vectors;
  T* turned;
  int* moved;
  R tol;
  int max_sweeps;

  __device__ __forceinline__ int pivots() const { return staged.stride / kTile; }
  __device__ __forceinline__ Blocks blocks_of(int round, int k) const { return {pair_of(2 * pivots(), round, k)}; }
  __device__ __forceinline__ T* turned_of(Index b, int k) const { return turned + (b * pivots() + k) * kTile * kTile; }

  /// Decides whether a matrix takes this sweep, and keeps its note and its values up to date.
  __device__ void measure(Index b, int sweep) const {
    Note<R>& note = staged.notes[b];
    const int n = staged.n;
    R* roots = staged.values + b * n;
    double on = 0;
    double off = 0;
    bool pending = false;
    for (int j = threadIdx.x; j < n; j += kTileThreads) {
      roots[j] = sqrt(abs(real(staged.column(b, j)[j])));
      on += square(real(staged.column(b, j)[j]));
    }
    __syncthreads();
    for (int j = threadIdx.x / kWarp; j < n; j += kTileThreads / kWarp) {
      R sum = 0;
#pragma unroll 8
      for (int i = j + 1 + threadIdx.x % kWarp; i < n; i += kWarp) {
        const T element = staged.column(b, j)[i];
        sum = add_square(element, sum);
        pending |= Rotation<T>::is_needed(roots[j], roots[i], modulus(element));
      }
      off += 2.0 * sum;
    }
    on = over_block(on);
    off = over_block(off);
    pending = __syncthreads_or(pending) != 0;
    for (int j = threadIdx.x; j < n; j += kTileThreads) roots[j] = real(staged.column(b, j)[j]);
    if (threadIdx.x != 0) return;
    if (sweep == 0) note.norm = sqrt(on + off);
    const bool unfinished = pending && sqrt(off) > tol * note.norm;
    note.outcome = Outcome<R>(unfinished ? static_cast<R>(EighStatus::not_converged) : 0, static_cast<R>(sweep),
                              static_cast<R>(sqrt(off) / note.norm));
    note.active = unfinished && sweep < max_sweeps;
  }

  /// Pairs within a block are left to a sweep's first round, in which every block is in one pivot.
  static __device__ __forceinline__ Pair pair_in_pivot(bool whole, int round, int k) {
    return whole ? pair_of(kTile, round, k) : Pair{k, kBlock + (k + round) % kBlock};
  }

  /// One round within a pivot. Returns whether this thread's pair was rotated.
  static __device__ __forceinline__ bool rotate(Pivot<T>& pivot, bool whole, int round) {
    const int lane = threadIdx.x % kWarp;
    const Pair rows = pair_in_pivot(whole, round, lane);
    bool wanted = false;
    if (threadIdx.x < kBlock) {
      const R pp = real(pivot.b[rows.p][rows.p]);
      const R qq = real(pivot.b[rows.q][rows.q]);
      const T pq = conj(pivot.b[rows.p][rows.q]);
      const R size = modulus(pq);
      wanted = pivot.wanted[lane] = Rotation<T>::is_needed(sqrt(abs(pp)), sqrt(abs(qq)), size);
      pivot.rotations[lane] = Rotation<T>(pp, qq, pq, size, wanted);
    }
    if (__syncthreads_or(wanted) == 0) return false;
    const Rotation<T> left = pivot.rotations[lane];
#pragma unroll 2
    for (int k = threadIdx.x / kWarp; k < kBlock; k += kTileThreads / kWarp) {
      const auto [p, q] = pair_in_pivot(whole, round, k);
      const Rotation<T> right = pivot.rotations[k];
      T x[4] = {pivot.b[p][rows.p], pivot.b[q][rows.p], pivot.b[p][rows.q], pivot.b[q][rows.q]};
      T e[4] = {pivot.turned[p][lane], pivot.turned[q][lane], pivot.turned[p][kBlock + lane],
                pivot.turned[q][kBlock + lane]};
      const T cleared[4] = {T(real(x[0]) - right.shift), number<T>(0), number<T>(0), T(real(x[3]) + right.shift)};
#pragma unroll
      for (int r = 0; r < 2; ++r) {
        right.apply(x[2 * r], x[2 * r + 1]);
        right.apply_less_identity(e[2 * r], e[2 * r + 1], r * kBlock + lane == p, r * kBlock + lane == q);
      }
      left.apply_adjoint(x[0], x[2]);
      left.apply_adjoint(x[1], x[3]);
      const bool clears = k == lane && pivot.wanted[k];
#pragma unroll
      for (int r = 0; r < 4; ++r) {
        pivot.b[r % 2 == 0 ? p : q][r < 2 ? rows.p : rows.q] = clears ? cleared[r] : x[r];
        pivot.turned[r % 2 == 0 ? p : q][r / 2 * kBlock + lane] = e[r];
      }
    }
    __syncthreads();
    return true;
  }

  __device__ __forceinline__ void sweep_pivot(Pivot<T>& pivot, Index b, int round, int k) const {
    const Blocks index = blocks_of(round, k);
    const int i = threadIdx.x % kTile;
    __syncthreads();
#pragma unroll 8
    for (int j = threadIdx.x / kTile; j < kTile; j += kTileThreads / kTile) {
      pivot.b[j][i] = staged.column(b, index(j))[index(i)];
      pivot.turned[j][i] = number<T>(0);
    }
    __syncthreads();
    bool any = false;
#pragma unroll 1
    for (int inner = 0; inner < (round == 0 ? kTile - 1 : kBlock); ++inner) any |= rotate(pivot, round == 0, inner);
    if (threadIdx.x == 0) moved[b * pivots() + k] = any ? 1 : 0;
    for (int j = threadIdx.x / kTile; j < kTile; j += kTileThreads / kTile) {
      staged.column(b, index(j))[index(i)] = i > j   ? pivot.b[j][i]
                                             : i < j ? conj(pivot.b[i][j])
                                                     : T(real(pivot.b[j][j]));
      turned_of(b, k)[j * kTile + i] = pivot.turned[j][i];
    }
  }

  /// The tile of B between pivots k and l or, past those, of V under pivot k. Tiles hold transposes.
  __device__ __forceinline__ void turn_tile(Shared<T>& shared, Index b, int round, int item) const {
    auto& [slices, held] = shared.products;
    const int between = pivots() * (pivots() - 1) / 2;
    const bool of_b = item < between;
    const Pair pair = pair_in_triangle(of_b ? item : 0);
    const int k = of_b ? pair.p + 1 : (item - between) / pivots();
    const int l = of_b ? pair.q : (item - between) % pivots();
    if (moved[b * pivots() + k] == 0 && (!of_b || moved[b * pivots() + l] == 0)) return;
    const Blocks columns = blocks_of(round, k);
    const Blocks rows = of_b ? blocks_of(round, l) : Blocks{{2 * l, 2 * l + 1}};
    T* matrix = (of_b ? staged.a : vectors) + b * staged.size();
    const auto at = [&](int j, int i) { return matrix + columns(j) * staged.stride + rows(i); };
    const auto plus = [](Duo<T>& duo, const T* other) {
      const Duo<T> old = Duo<T>::of(other);
      duo = {duo.at[0] + old.at[0], duo.at[1] + old.at[1]};
    };

    Tile<T> tile;
    tile.template add<By::lines, By::terms>(slices, kTile, Rows<T>{turned_of(b, k), kTile, kTile, kTile},
                                            [&](int j, int i) { return Quad<T>::of(at(j, i)); });
    tile.each([&](int j, int i, Duo<T>& duo) { plus(duo, at(j, i)); });
    if (of_b) {
      tile.hold(held);
      tile = {};
      tile.template add<By::lines, By::lines>(slices, kTile, held, Rows<T, true>{turned_of(b, l), kTile, kTile, kTile});
      tile.each([&](int j, int i, Duo<T>& duo) {
        plus(duo, &held.at[j][i]);
        matrix[rows(i) * staged.stride + columns(j)] = conj(duo.at[0]);
        matrix[rows(i + 1) * staged.stride + columns(j)] = conj(duo.at[1]);
      });
    }
    tile.each([&](int j, int i, const Duo<T>& duo) { Duo<T>::of(at(j, i)) = duo; });
  }

  HR_PORTABLE int tiles() const {
    const int side = staged.stride / kTile;
    return side * (side - 1) / 2 + (vectors != nullptr ? side * side : 0);
  }

  /// `task(b, k)` for k below `each`, in every matrix that is active; and then a barrier for the whole grid.
  template <class Task>
  __device__ __forceinline__ void over_active(int each, const Task& task) const {
    for (Index item = blockIdx.x; item < staged.count * each; item += gridDim.x) {
      if (staged.notes[item / each].active) task(item / each, static_cast<int>(item % each));
    }
    hr::cuda::sync_grid();
  }
};

template <class T>
__global__ void __launch_bounds__(kTileThreads, kTilesAtOnce<T>) sweep_all(const Sweeper<T> sweeper) {
  Shared<T>& shared = *shared_memory<Shared<T>>();
  const Staged<T>& staged = sweeper.staged;
  for (int sweep = 0;; ++sweep) {
    sweeper.over_active(1, [&](Index b, int /*item*/) { sweeper.measure(b, sweep); });
    bool any = false;
    for (Index b = threadIdx.x; b < staged.count; b += kTileThreads) any |= staged.notes[b].active;
    if (__syncthreads_or(any) == 0) return;
    for (int round = 0; round < 2 * sweeper.pivots() - 1; ++round) {
      sweeper.over_active(sweeper.pivots(), [&](Index b, int k) { sweeper.sweep_pivot(shared.pivot, b, round, k); });
      sweeper.over_active(sweeper.tiles(), [&](Index b, int item) { sweeper.turn_tile(shared, b, round, item); });
    }
  }
}

}  // namespace

template <class T>
void iterate_jacobi(Queue queue, const Problem<T>& problem, const Staged<T>& staged, T* vectors, T* turned,
                    int* moved) {
  if (vectors != nullptr) {
    hr::cuda::for_each(queue, staged.count * staged.columns, staged.stride, [=] __device__(Index j, Index i) {
      vectors[j * staged.stride + i] = number<T>(j % staged.columns == i ? 1 : 0);
    });
  }
  const Sweeper<T> sweeper{staged, vectors, turned, moved, problem.tol, problem.max_sweeps};
  const Index items = staged.count * std::max(sweeper.tiles(), staged.stride / kTile);
  hr::cuda::launch_together(queue, sweep_all<T>, {blocks(items), kTileThreads, sizeof(Shared<T>)}, sweeper);
}

#define HR_INSTANTIATE(T) template void iterate_jacobi(Queue, const Problem<T>&, const Staged<T>&, T*, T*, int*);
HR_FOR_ALL_TYPES(HR_INSTANTIATE)

}  // namespace hr::linalg::spectral::cuda
