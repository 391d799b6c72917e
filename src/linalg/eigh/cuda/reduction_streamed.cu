// Householder reduction of triangles that stay in global memory: two launches for each column.
// Floor: one pass applies the last step's update and makes this step's product, so n^3 / 6 elements move each way.
#include "linalg/eigh/cuda/tile.cuh"

namespace hr::linalg::spectral::cuda {
namespace {

constexpr int kSide = 4 * kWarp;
constexpr int kWarps = 8;

/// A matrix's q, and then the parts of its product. Those of row i come from the tiles to its left, as row sums, and
/// from the tiles below its column, as column sums; they are added in that order.
template <class T>
struct Vectors {
  T* q;
  int stride;

  static HR_PORTABLE Index size(int stride) { return (ceil_div(stride, kSide) + 2) * stride; }
  __device__ __forceinline__ Vectors(T* scratch, Index b, int stride) : q(scratch + b * size(stride)), stride(stride) {}
  __device__ __forceinline__ T* part(int k) const { return q + (k + 1) * stride; }
};

/// From column `first` on: B -= y q' + q y' for reflector k - 1 and then, if k is before `first`, B x for reflector k.
template <class T>
__global__ void __launch_bounds__(kWarps* kWarp) pass(const Staged<T> staged, T* scratch, int k, int first, int tiles) {
  constexpr int kAtOnce = 32 / sizeof(T);
  __shared__ Quad<T> row_sums[kWarps][kWarp];
  __shared__ T terms[3][kSide];
  const Index b = blockIdx.x / tiles;
  if (staged.notes[b].trivial) return;
  const Vectors<T> vectors(scratch, b, staged.stride);
  const Pair place = pair_in_triangle(blockIdx.x % tiles);
  const int down = first / kSide + place.p;
  const int across = first / kSide + place.q;
  const int lane = threadIdx.x % kWarp;
  const int warp = threadIdx.x / kWarp;
  const int top = down * kSide + 4 * lane;
  const int end = top + 4 > first ? staged.stride : 0;
  const T* y_all = staged.column(b, max(k - 1, 0));
  const T* x_all = staged.column(b, k);
  const Quad<T> y = Rows<T>{y_all, 0, k, end}(0, top);
  const Quad<T> q = Rows<T>{vectors.q, 0, k, end}(0, top);
  const Quad<T> x = Rows<T>{x_all, 0, first - k, end}(0, top);
  if (const int j = across * kSide + threadIdx.x; threadIdx.x < kSide) {
    const bool inside = j >= first && j < staged.n;
    terms[0][threadIdx.x] = inside && k > 0 ? -conj(y_all[j]) : number<T>(0);
    terms[1][threadIdx.x] = inside && k > 0 ? -conj(vectors.q[j]) : number<T>(0);
    terms[2][threadIdx.x] = inside && k < first ? x_all[j] : number<T>(0);
  }
  __syncthreads();

  Quad<T> row_sum{};
  const int begin = max(first - across * kSide, 0) / kWarps * kWarps + warp;
  const int columns = min(kSide, staged.n - across * kSide);
  for (int start = begin; start < columns; start += kAtOnce * kWarps) {
    Quad<T> quads[kAtOnce];
    const auto is_inside = [&](int c) {
      const int j = across * kSide + c;
      return c < columns && j >= first && top + 4 > j && top < staged.stride;
    };
#pragma unroll
    for (int turn = 0; turn < kAtOnce; ++turn) {
      const int c = start + turn * kWarps;
      quads[turn] = is_inside(c) ? Quad<T>::of(staged.column(b, across * kSide + c) + top) : Quad<T>{};
    }
#pragma unroll
    for (int turn = 0; turn < kAtOnce; ++turn) {
      const int c = start + turn * kWarps;
      const int j = across * kSide + c;
      T sum = number<T>(0);
      if (is_inside(c)) {
#pragma unroll
        for (int r = 0; r < 4; ++r) {
          T& element = quads[turn].at[r];
          element = fma(y.at[r], terms[1][c], fma(q.at[r], terms[0][c], element));
          element = top + r > j ? element : top + r == j ? T(real(element)) : number<T>(0);
          row_sum.at[r] = fma(element, terms[2][c], row_sum.at[r]);
          if (top + r > j) sum = fma(conj(element), x.at[r], sum);
        }
        Quad<T>::of(staged.column(b, j) + top) = quads[turn];
      }
      sum = over_lanes(sum);
      if (lane == 0 && c < columns) vectors.part(down + 1)[j] = sum;
    }
  }
  row_sums[warp][lane] = row_sum;
  __syncthreads();
  if (const int i = down * kSide + threadIdx.x; threadIdx.x < kSide && i < staged.n) {
    T sum = number<T>(0);
    for (const auto& sums : row_sums) sum = sum + sums[threadIdx.x / 4].at[threadIdx.x % 4];
    vectors.part(across)[i] = sum;
  }
}

/// Makes q for reflector k, if there is one; and with `goes_on` updates column k + 1 and makes its reflector.
template <class T>
__global__ void __launch_bounds__(1024) finish_step(const Reduced<T> reduced, T* scratch, int k, bool goes_on) {
  using R = RealOf<T>;
  const Staged<T>& staged = reduced.staged;
  const Index b = blockIdx.x;
  if (staged.notes[b].trivial) return;
  const int n = staged.n;
  const int j = k + 1;
  const int own = j + threadIdx.x;
  const Vectors<T> vectors(scratch, b, staged.stride);
  T* q = vectors.q;
  T* x = staged.column(b, j);
  const T* y = staged.column(b, max(k, 0));
  if (k >= 0) {
    const T tau = reduced.taus[b * n + k];
    T dot = number<T>(0);
    for (int i = own; i < n; i += blockDim.x) {
      T p = number<T>(0);
#pragma unroll 8
      for (int part = j / kSide; part <= (n + kSide - 1) / kSide; ++part) p = p + vectors.part(part)[i];
      q[i] = p = tau * p;
      dot = fma(conj(y[i]), p, dot);
    }
    const R half = R(-0.5) * over_block(real(conj(tau) * dot));
    for (int i = own; i < n; i += blockDim.x) q[i] = fma(half, y[i], q[i]);
    __syncthreads();
  } else {
    for (int i = own; i < staged.stride; i += blockDim.x) q[i] = number<T>(0);
  }
  if (!goes_on) return;

  R sigma = 0;
  for (int i = own; i < n; i += blockDim.x) {
    const T element = k >= 0 ? x[i] - fma(y[i], conj(q[j]), q[i]) : x[i];
    x[i] = element;
    if (i == j) staged.values[b * n + j] = real(element);
    if (i > j + 1) sigma = add_square(element, sigma);
  }
  if (j == n - 1) return;
  sigma = over_block(sigma);
  const Reflector<T> h(x[j + 1], sigma);
  __syncthreads();
  for (int i = own; i < n; i += blockDim.x) x[i] = i > j + 1 ? h.scale * x[i] : number<T>(i - j);
  if (threadIdx.x != 0) return;
  reduced.e[b * n + j] = h.beta;
  reduced.taus[b * n + j] = h.tau;
}

}  // namespace

Index streamed_scratch(int stride) { return Vectors<float>::size(stride); }

template <class T>
void reduce_streamed(Queue queue, const Reduced<T>& reduced, int end, T* scratch) {
  const Staged<T>& staged = reduced.staged;
  const auto run_pass = [&](int k, int first) {
    const int side = static_cast<int>(ceil_div(staged.n, kSide)) - first / kSide;
    const int tiles = side * (side + 1) / 2;
    launch(queue, pass<T>, {blocks(staged.count * tiles), kWarps * kWarp}, staged, scratch, k, first, tiles);
  };
  for (int k = -1; k < std::min(end, staged.n - 1); ++k) {
    if (k >= 0) run_pass(k, k + 1);
    launch(queue, finish_step<T>, {blocks(staged.count), threads_for(staged.n - k, 1024)}, reduced, scratch, k,
           k + 1 < end);
  }
  if (end < staged.n) run_pass(end, end);
}

#define HR_INSTANTIATE(T) template void reduce_streamed(Queue, const Reduced<T>&, int, T*);
HR_FOR_ALL_TYPES(HR_INSTANTIATE)

}  // namespace hr::linalg::spectral::cuda
