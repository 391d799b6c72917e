// Householder reduction of triangles that stay in global memory: two launches for each column.
// Floor: a pass reads the triangle to make a step's product, n^3 / 6 elements in all. It applies the last few steps'
// updates on the way, so that only every few passes need write.
#include "linalg/eigh/cuda/tile.cuh"
#include "runtime/cuda/grid.cuh"

namespace hr::linalg::spectral::cuda {
namespace {

namespace hopper = hr::cuda::hopper;

constexpr int kSide = 4 * kWarp;
constexpr int kWarps = 8;
constexpr int kMostSharedBytes = 64 << 10;

/// The most updates that wait to be written. Each costs two quads of registers.
template <class T>
constexpr int kPending = sizeof(T) == 4   ? 4
                         : sizeof(T) == 8 ? 3
                                          : 2;

/// A matrix's latest q, and then the parts of its product. Those of row i come from the tiles to its left, as row sums,
/// and from the tiles below its column, as column sums; they are added in that order.
template <class T>
struct Vectors {
  T* data;
  int stride;

  static HR_PORTABLE Index size(int stride) { return (kPending<T> + ceil_div(stride, kSide) + 1) * stride; }
  __device__ __forceinline__ Vectors(T* scratch, Index b, int stride)
      : data(scratch + b * size(stride)), stride(stride) {}
  __device__ __forceinline__ T* q(int k) const { return data + k % kPending<T> * stride; }
  __device__ __forceinline__ T* part(int k) const { return data + (kPending<T> + k) * stride; }
};

/// Leaves the warp's sum of values[k] in the k-th of `Count` groups of lanes, for little more than a shuffle each.
template <int Count, int Lanes = kWarp, class T>
__device__ __forceinline__ T spread_sums(T* values) {
  if constexpr (Count == 1) {
    return over_lanes(values[0], Lanes);
  } else {
    const bool upper = (threadIdx.x & Lanes / 2) != 0;
#pragma unroll
    for (int k = 0; k < Count / 2; ++k) {
      const T low = values[k];
      const T high = values[k + Count / 2];
      values[k] = select(upper, high, low) + from_lane_xor(select(upper, low, high), Lanes / 2);
    }
    return spread_sums<Count / 2, Lanes / 2>(values);
  }
}

/// One thread's four rows of one tile.
template <class T>
struct Strip {
  static constexpr int kAtOnce = 32 / sizeof(T);

  struct alignas(16) Terms {
    T y[kPending<T>], q[kPending<T>], x;
  };

  Quad<T> y[kPending<T>], q[kPending<T>], x, sums;

  /// Updates a column's elements, of which the one in row `diagonal` is on the diagonal. Returns their column sum.
  template <bool OnDiagonal>
  __device__ __forceinline__ T visit(Quad<T>& elements, const Terms terms, int diagonal) {
    T sum = number<T>(0);
#pragma unroll
    for (int r = 0; r < 4; ++r) {
      T& element = elements.at[r];
#pragma unroll
      for (int l = 0; l < kPending<T>; ++l) element = fma(y[l].at[r], terms.q[l], fma(q[l].at[r], terms.y[l], element));
      if (OnDiagonal) element = r > diagonal ? element : r == diagonal ? T(real(element)) : number<T>(0);
      sums.at[r] = fma(element, terms.x, sums.at[r]);
      if (!OnDiagonal || r > diagonal) sum = fma(conj(element), x.at[r], sum);
    }
    return sum;
  }
};

/// From column `first` on: B -= y q' + q y' for the waiting reflectors before k and then, if k is before `first`, B x
/// for reflector k.
template <class T>
__global__ void __launch_bounds__(kWarps* kWarp, sizeof(T) < 16 ? 2 : 1)
    pass(const Staged<T> staged, T* scratch, int k, int first, int tiles) {
  constexpr int kAtOnce = Strip<T>::kAtOnce;
  __shared__ Quad<T> row_sums[kWarps][kWarp];
  __shared__ typename Strip<T>::Terms terms[kSide];
  // Each pass starts with the tiles that the last one left in the cache.
  const unsigned block = k % 2 == 0 ? blockIdx.x : gridDim.x - 1 - blockIdx.x;
  const Index b = block / tiles;
  const Pair place = pair_in_triangle(block % tiles);
  const int down = first / kSide + place.p;
  const int across = first / kSide + place.q;
  const int left = across * kSide;
  const int lane = threadIdx.x % kWarp;
  const int warp = threadIdx.x / kWarp;
  const int top = down * kSide + 4 * lane;
  T* corner = staged.column(b, left) + top;
  const int begin = max(first - left, 0);
  const int end = top < staged.stride ? min(min(kSide, top + 4 - left), staged.n - left) : 0;
  if (lane * sizeof(Quad<T>) % 64 == 0) {
    for (int c = begin + warp; c < end; c += kWarps) hr::cuda::prefetch(corner + c * staged.stride);
  }
  hopper::await_earlier_kernel();
  if (staged.notes[b].trivial) return;

  const Vectors<T> vectors(scratch, b, staged.stride);
  const int oldest = max(k - 1, 0) / kPending<T> * kPending<T>;
  const bool stores = k == oldest + kPending<T> || k == first;
  const int rows = top + 4 > first ? staged.stride : 0;
  Strip<T> strip{};
  strip.x = Rows<T>{staged.column(b, k), 0, first - k, rows}(0, top);
#pragma unroll
  for (int l = 0; l < kPending<T>; ++l) {
    strip.y[l] = Rows<T>{staged.column(b, oldest), staged.stride, k - oldest, rows}(l, top);
    strip.q[l] = Rows<T>{vectors.q(0), staged.stride, k - oldest, rows}(l, top);
  }
  if (const int j = left + threadIdx.x; threadIdx.x < kSide) {
    const bool inside = j >= first && j < staged.n;
    typename Strip<T>::Terms own{};
#pragma unroll
    for (int l = 0; l < kPending<T>; ++l) {
      if (inside && oldest + l < k)
        own.y[l] = -conj(staged.column(b, oldest + l)[j]), own.q[l] = -conj(vectors.q(l)[j]);
    }
    if (inside && k < first) own.x = staged.column(b, k)[j];
    terms[threadIdx.x] = own;
  }

  constexpr int kSpan = kAtOnce * kWarps;
  const int start = begin / kSpan * kSpan;
#pragma unroll 1
  for (int at = start + warp; at - warp < min(kSide, staged.n - left); at += kSpan) {
    Quad<T> quads[kAtOnce];
    T sums[kAtOnce];
#pragma unroll
    for (int turn = 0; turn < kAtOnce; ++turn) {
      const int c = at + turn * kWarps;
      quads[turn] = c >= begin && c < end ? Quad<T>::of(corner + c * staged.stride) : Quad<T>{};
    }
    if (at - warp == start) __syncthreads();
    const auto visit_all = [&](auto on_diagonal) {
#pragma unroll
      for (int turn = 0; turn < kAtOnce; ++turn) {
        const int c = at + turn * kWarps;
        sums[turn] = strip.template visit<on_diagonal>(quads[turn], terms[c], left + c - top);
        if (stores && c >= begin && c < end) Quad<T>::of(corner + c * staged.stride) = quads[turn];
      }
    };
    down == across ? visit_all(std::true_type()) : visit_all(std::false_type());
    const T sum = spread_sums<kAtOnce>(sums);
    const int j = left + at + lane / (kWarp / kAtOnce) * kWarps;
    if (lane % (kWarp / kAtOnce) == 0 && j < staged.n) vectors.part(down + 1)[j] = sum;
  }
  row_sums[warp][lane] = strip.sums;
  __syncthreads();
  if (const int i = down * kSide + threadIdx.x; threadIdx.x < kSide && i < staged.n) {
    T sum = number<T>(0);
    for (const auto& sums : row_sums) sum = sum + sums[threadIdx.x / 4].at[threadIdx.x % 4];
    vectors.part(across)[i] = sum;
  }
}

/// Makes q for reflector k, if there is one; and with `goes_on` updates column k + 1 and makes its reflector.
/// Only the first loop waits for global memory, if shared memory holds two vectors.
template <class T>
__global__ void __launch_bounds__(1024)
    finish_step(const Reduced<T> reduced, T* scratch, int k, bool goes_on, bool in_shared) {
  using R = RealOf<T>;
  const Staged<T>& staged = reduced.staged;
  const Index b = blockIdx.x;
  const bool trivial = staged.notes[b].trivial;
  hopper::await_earlier_kernel();
  if (trivial) return;
  const int n = staged.n;
  const int j = k + 1;
  const int own = j + threadIdx.x;
  const Vectors<T> vectors(scratch, b, staged.stride);
  T* column = staged.column(b, j);
  T* p = in_shared ? shared_memory<T>() : vectors.part(0);
  T* x = in_shared ? p + n : vectors.part(1);
  if (k < 0) {
    for (int i = own; i < kPending<T> * staged.stride; i += blockDim.x) vectors.q(0)[i] = number<T>(0);
    for (int i = own; i < n; i += blockDim.x) x[i] = column[i];
  } else {
    const T* y = staged.column(b, k);
    const T tau = reduced.taus[b * n + k];
    T dot = number<T>(0);
    for (int i = own; i < n; i += blockDim.x) {
      T element = column[i];
#pragma unroll
      for (int back = kPending<T> - 1; back > 0; --back) {
        if (back > k % kPending<T>) continue;
        const T* old_y = staged.column(b, k - back);
        const T* old_q = vectors.q(k - back);
        element = fma(old_y[i], -conj(old_q[j]), fma(old_q[i], -conj(old_y[j]), element));
      }
      T sum = number<T>(0);
      for (int part = j / kSide; part <= (n + kSide - 1) / kSide; part += 8) {
        T parts[8];
#pragma unroll
        for (int l = 0; l < 8; ++l)
          parts[l] = part + l <= (n + kSide - 1) / kSide ? vectors.part(part + l)[i] : number<T>(0);
#pragma unroll
        for (const T term : parts) sum = sum + term;
      }
      sum = tau * sum;
      dot = fma(conj(y[i]), sum, dot);
      p[i] = sum;
      x[i] = element;
    }
    const R half = R(-0.5) * over_block(real(conj(tau) * dot));
    const T q_j = p[j] + T(half);
    for (int i = own; i < n; i += blockDim.x) {
      const T q = fma(half, y[i], p[i]);
      x[i] = fma(y[i], -conj(q_j), x[i] - q);
      vectors.q(k)[i] = q;
    }
  }
  if (!goes_on) return;

  if (own == j) staged.values[b * n + j] = real(x[j]);
  if (j == n - 1) return;
  R sigma = 0;
  for (int i = own; i < n; i += blockDim.x) sigma = i > j + 1 ? add_square(x[i], sigma) : sigma;
  sigma = over_block(sigma);
  const Reflector<T> h(x[j + 1], sigma);
  for (int i = own; i < n; i += blockDim.x) column[i] = i > j + 1 ? h.scale * x[i] : number<T>(i - j);
  if (own != j) return;
  reduced.e[b * n + j] = h.beta;
  reduced.taus[b * n + j] = h.tau;
}

}  // namespace

template <class T>
Index streamed_scratch(int stride) {
  return Vectors<T>::size(stride);
}

template <class T>
void reduce_streamed(Queue queue, const Reduced<T>& reduced, int end, T* scratch, bool is_hopper) {
  const Staged<T>& staged = reduced.staged;
  const int bytes = 2 * staged.n * static_cast<int>(sizeof(T));
  const bool in_shared = bytes <= kMostSharedBytes;
  const auto run_pass = [&](int k, int first) {
    const int side = static_cast<int>(ceil_div(staged.n, kSide)) - first / kSide;
    const int tiles = side * (side + 1) / 2;
    hopper::launch_early(queue, pass<T>, {blocks(staged.count * tiles), kWarps * kWarp}, is_hopper, staged, scratch, k,
                         first, tiles);
  };
  for (int k = -1; k < std::min(end, staged.n - 1); ++k) {
    if (k >= 0) run_pass(k, k + 1);
    hopper::launch_early(queue, finish_step<T>,
                         {blocks(staged.count), threads_for(staged.n - k, 1024), in_shared ? bytes : 0}, is_hopper,
                         reduced, scratch, k, k + 1 < end, in_shared);
  }
  if (end < staged.n) run_pass(end, end);
}

#define HR_INSTANTIATE(T)                  \
  template Index streamed_scratch<T>(int); \
  template void reduce_streamed(Queue, const Reduced<T>&, int, T*, bool);
HR_FOR_ALL_TYPES(HR_INSTANTIATE)

}  // namespace hr::linalg::spectral::cuda
