// Into working memory and out of it. Floor: the input read twice, and the vectors read twice and written once.
#include "linalg/eigh/cuda/together.cuh"

namespace hr::linalg::spectral::cuda {
namespace {

/// Warps of a block that transposes a square of 32.
constexpr int kWarps = 8;

template <class T>
__global__ void __launch_bounds__(1024) survey(const Problem<T> problem, const Staged<T> staged) {
  using R = RealOf<T>;
  constexpr int kAtOnce = 8;
  const Index b = blockIdx.x;
  const int n = problem.n;
  const bool by_rows = abs(problem.a.col_stride) <= abs(problem.a.row_stride);
  R on = 0;
  R off = 0;
  R poison = 0;
  for (int j = threadIdx.x; j < n; j += blockDim.x) {
    const T diagonal = problem.a.hermitian(b, j, j);
    on = max(on, larger_part(diagonal));
    poison = add_poison(diagonal, poison);
  }
  for (int line = threadIdx.x / kWarp; line < n; line += blockDim.x / kWarp) {
    const int end = by_rows ? line : n;
    for (int start = (by_rows ? 0 : line + 1) + threadIdx.x % kWarp; start < end; start += kAtOnce * kWarp) {
      T elements[kAtOnce];
#pragma unroll
      for (int turn = 0; turn < kAtOnce; ++turn) {
        const int k = start + turn * kWarp;
        elements[turn] = k < end ? problem.a(b, by_rows ? line : k, by_rows ? k : line) : number<T>(0);
      }
#pragma unroll
      for (const T element : elements) {
        off = max(off, larger_part(element));
        poison = add_poison(element, poison);
      }
    }
  }
  on = over_block<Larger>(on);
  off = over_block<Larger>(off);
  const bool finite = over_block(poison) == 0;
  const Scale<R> scale(finite ? max(on, off) : R(1));
  for (int j = threadIdx.x; j < n; j += blockDim.x) {
    staged.values[b * n + j] = finite ? scale.apply(real(problem.a(b, j, j))) : 0;
  }
  if (threadIdx.x != 0) return;
  const Outcome<R> failure(static_cast<R>(EighStatus::not_finite), 0, not_a_number<R>());
  const bool trivial = !finite || off == 0;
  staged.notes[b] = {scale, finite ? Outcome<R>() : failure, 0, trivial, !trivial};
}

template <class T>
__global__ void __launch_bounds__(kWarps* kWarp)
    scale_tiles(const Problem<T> problem, const Staged<T> staged, int tiles) {
  __shared__ T tile[kWarp][kWarp + 1];
  const Index b = blockIdx.x / tiles;
  if (staged.notes[b].trivial) return;
  const Scale<RealOf<T>> scale = staged.notes[b].scale;
  const Pair place = pair_in_triangle(blockIdx.x % tiles);
  const int top = place.p * kWarp;
  const int left = place.q * kWarp;
  const int lane = threadIdx.x % kWarp;
  const bool by_rows = abs(problem.a.col_stride) <= abs(problem.a.row_stride);
#pragma unroll
  for (int k = 0; k < kWarp; k += kWarps) {
    const int line = k + threadIdx.x / kWarp;
    const int i = by_rows ? line : lane;
    const int j = by_rows ? lane : line;
    const bool inside = top + i < problem.n && left + j < problem.n;
    tile[i][j] = inside ? scale.apply(problem.a.hermitian(b, top + i, left + j)) : number<T>(0);
  }
  __syncthreads();
  for (int line = threadIdx.x / kWarp; line < kWarp; line += kWarps) {
    if (left + line < staged.columns && top + lane < staged.stride)
      staged.column(b, left + line)[top + lane] = tile[lane][line];
    if (problem.jacobi && top > left) staged.column(b, top + line)[left + lane] = conj(tile[line][lane]);
  }
}

template <class T>
__global__ void __launch_bounds__(1024) rank_values(const Problem<T> problem, const Staged<T> staged, int* order) {
  using R = RealOf<T>;
  const Index b = blockIdx.x;
  const Note<R> note = staged.notes[b];
  const R* values = staged.values + b * problem.n;
  const bool finite = note.outcome.status != static_cast<R>(EighStatus::not_finite);
  bool overflows = false;
  for (int j = threadIdx.x; j < problem.n; j += blockDim.x) {
    const int slot = problem.ranks.slot(rank_of(j, problem.n, [&](int i) { return values[i]; }));
    if (slot < 0) continue;
    const R value = finite ? note.scale.undo(values[j]) : not_a_number<R>();
    order[b * problem.n + slot] = j;
    problem.w[b * problem.ranks.count + slot] = value;
    overflows |= is_infinite(value);
  }
  overflows = __syncthreads_or(overflows) != 0;
  if (threadIdx.x == 0) problem.report(b, note.outcome, overflows);
}

/// What `fix_phase` does to a vector.
template <class T>
struct Phase {
  T turn;
  RealOf<T> top;
  int place;

  __device__ __forceinline__ T operator()(int i, T entry) const {
    return i == place ? T(top) : fma(turn, entry, number<T>(0));
  }
};

/// By one warp.
template <class T>
__device__ __forceinline__ Phase<T> phase_of(const T* x, int n) {
  using R = RealOf<T>;
  const int lane = threadIdx.x % kWarp;
  R largest = -1;
  int place = 0;
#pragma unroll 8
  for (int i = lane; i < n; i += kWarp) {
    const R size = kIsComplex<T> ? square(x[i]) : abs(real(x[i]));
    if (size > largest) largest = size, place = i;
  }
  place = __reduce_min_sync(kAllLanes, largest == over_lanes<Larger>(largest) ? place : n);
  const T pivot = x[place];
  const R size = modulus(pivot);
  if constexpr (kIsComplex<T>) {
    const T turn(pivot.re / size, -pivot.im / size);
    R others = 0;
    for (int i = lane; i < n; i += kWarp)
      others = max(others, i == place ? R(0) : square(fma(turn, x[i], number<T>(0))));
    return {turn, pivot_above(size, over_lanes<Larger>(others)), place};
  } else {
    return {signed_like(R(1), pivot), size, place};
  }
}

template <class T>
__global__ void __launch_bounds__(kWarps* kWarp)
    store_columns(const Problem<T> problem, const Staged<T> staged, const T* vectors, const int* order, int groups) {
  using R = RealOf<T>;
  constexpr int kEach = kWarp / kWarps;
  __shared__ T tile[kWarp][kWarp + 1];
  const Index b = blockIdx.x / groups;
  const int first = blockIdx.x % groups * kWarp;
  const int n = problem.n;
  const int wanted = problem.ranks.count;
  const int lane = threadIdx.x % kWarp;
  const int warp = threadIdx.x / kWarp;
  const bool trivial = staged.notes[b].trivial;
  const bool finite = staged.notes[b].outcome.status != static_cast<R>(EighStatus::not_finite);
  const T* x[kEach];
  Phase<T> phases[kEach];
#pragma unroll
  for (int k = 0; k < kEach; ++k) {
    const int j = order[b * n + min(first + warp * kEach + k, wanted - 1)];
    x[k] = vectors + b * staged.size() + Index{j} * staged.stride;
    phases[k] = trivial ? Phase<T>{number<T>(1), 1, j} : phase_of(x[k], n);
  }
  for (int top = 0; top < n; top += kWarp) {
    T entries[kEach];
#pragma unroll
    for (int k = 0; k < kEach; ++k) entries[k] = top + lane < n && !trivial ? x[k][top + lane] : number<T>(0);
    __syncthreads();
#pragma unroll
    for (int k = 0; k < kEach; ++k) tile[lane][warp * kEach + k] = phases[k](top + lane, entries[k]);
    __syncthreads();
    for (int i = warp; i < min(kWarp, n - top) && first + lane < wanted; i += kWarps) {
      problem.vectors_of(b)[Index{top + i} * wanted + first + lane] = finite ? tile[i][lane] : T(not_a_number<R>());
    }
  }
}

}  // namespace

template <class T>
void stage(Queue queue, const Problem<T>& problem, const Staged<T>& staged) {
  const int side = static_cast<int>(ceil_div(staged.stride, kWarp));
  const int tiles = side * (side + 1) / 2;
  launch(queue, survey<T>, {blocks(problem.count), threads_for(2 * problem.n, 1024)}, problem, staged);
  launch(queue, scale_tiles<T>, {blocks(problem.count * tiles), kWarps * kWarp}, problem, staged, tiles);
}

template <class T>
void sort_values(Queue queue, const Problem<T>& problem, const Staged<T>& staged, int* order) {
  launch(queue, rank_values<T>, {blocks(problem.count), threads_for(problem.n, 1024)}, problem, staged, order);
}

template <class T>
void store_vectors(Queue queue, const Problem<T>& problem, const Staged<T>& staged, const T* vectors,
                   const int* order) {
  const int groups = static_cast<int>(ceil_div(problem.ranks.count, kWarp));
  launch(queue, store_columns<T>, {blocks(problem.count * groups), kWarps * kWarp}, problem, staged, vectors, order,
         groups);
}

template <class T>
void widen(Queue queue, const Staged<T>& staged, const RealOf<T>* vectors, T* out) {
  hr::cuda::for_each(queue, staged.count, staged.size(), [=] __device__(Index b, Index at) {
    if (!staged.notes[b].trivial) out[b * staged.size() + at] = T(vectors[b * staged.size() + at]);
  });
}

#define HR_INSTANTIATE(T)                                                      \
  template void stage(Queue, const Problem<T>&, const Staged<T>&);             \
  template void sort_values(Queue, const Problem<T>&, const Staged<T>&, int*); \
  template void store_vectors(Queue, const Problem<T>&, const Staged<T>&, const T*, const int*);
HR_FOR_ALL_TYPES(HR_INSTANTIATE)
template void widen(Queue, const Staged<Complex<float>>&, const float*, Complex<float>*);
template void widen(Queue, const Staged<Complex<double>>&, const double*, Complex<double>*);

}  // namespace hr::linalg::spectral::cuda
