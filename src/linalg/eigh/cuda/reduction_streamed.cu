// Householder reduction of triangles that stay in global memory: two launches for each column.
// Floor: a pass reads the triangle to make a step's product, n^3 / 6 elements in all. Only every few passes apply the
// updates and write; in between, the products are corrected for the updates that wait.
#include "linalg/eigh/cuda/tile.cuh"
#include "runtime/cuda/async_copy.cuh"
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

/// One thread's four rows of one tile, with so many updates.
template <class T, int Updates>
struct Strip {
  template <class Entry>
  struct Factors {
    Entry x;
    std::array<Entry, Updates> y, q;
  };

  Factors<Quad<T>> rows;
  Quad<T> sums;

  /// Updates a column's elements, of which the one in row `diagonal` is on the diagonal. Returns their column sum.
  template <bool OnDiagonal>
  __device__ __forceinline__ T visit(Quad<T>& elements, const Factors<T> column, int diagonal) {
    T sum = number<T>(0);
#pragma unroll
    for (int r = 0; r < 4; ++r) {
      T& element = elements.at[r];
#pragma unroll
      for (int l = 0; l != Updates; ++l) {
        element = fma(rows.y[l].at[r], -conj(column.q[l]), fma(rows.q[l].at[r], -conj(column.y[l]), element));
      }
      if (OnDiagonal) element = r > diagonal ? element : r == diagonal ? T(real(element)) : number<T>(0);
      sums.at[r] = fma(element, column.x, sums.at[r]);
      if (!OnDiagonal || r > diagonal) sum = fma(conj(element), rows.x.at[r], sum);
    }
    return sum;
  }
};

/// A warp's columns of one tile, on their way through a ring in shared memory, so that many travel at once.
template <class T>
class Feed {
 public:
  static constexpr int kDepth = 4;
  static constexpr int kAtOnce = 16 / sizeof(T);  ///< Columns in a group. They are `kWarps` apart.
  static constexpr int kSpan = kAtOnce * kWarps;
  static constexpr int kBytes = kDepth * kSpan * kSide * sizeof(T);

  /// Columns `begin` to `end` are wanted, in the rows from `rise` above the column's number up to `rows`.
  __device__ __forceinline__ Feed(const T* corner, int stride, int begin, int end, int rise, int rows)
      : corner_(corner), stride_(stride), begin_(begin), end_(end), rise_(rise), rows_(rows) {}

  __device__ __forceinline__ bool holds(int c, int row) const {
    return c >= begin_ && c < end_ && (row | 3) + rise_ >= c && row < rows_;
  }

  __device__ __forceinline__ void fetch(int span) const {
    constexpr int kInPiece = 16 / sizeof(T);
#pragma unroll
    for (int at = 0; at < kAtOnce * kSide; at += kWarp * kInPiece) {
      const int c = span + at / kSide * kWarps + threadIdx.x / kWarp;
      const int row = at % kSide + threadIdx.x % kWarp * kInPiece;
      if (span < kSide)
        hr::cuda::copy_async(column(c) + row, holds(c, row) ? corner_ + c * stride_ + row : corner_, holds(c, row));
    }
    hr::cuda::close_copies();
  }

  __device__ __forceinline__ void await() const {
    hr::cuda::await_copies<kDepth - 1>();
    __syncwarp();
  }

  static __device__ __forceinline__ T* column(int c) { return shared_memory<T>() + c % (kDepth * kSpan) * kSide; }

 private:
  const T* corner_;
  int stride_, begin_, end_, rise_, rows_;
};

/// From column `first` on: B -= y q' + q y' for the waiting reflectors before k, unless `Updates` is zero; and then, if
/// k is before `first`, B x for reflector k.
template <class T, int Updates>
__global__ void __launch_bounds__(kWarps* kWarp, Updates == 0 || sizeof(T) == 4 ? 3 : 16 / sizeof(T))
    pass(const Staged<T> staged, T* scratch, int k, int first, int tiles) {
  using Terms = typename Strip<T, Updates>::template Factors<T>;
  constexpr int kAtOnce = Feed<T>::kAtOnce;
  constexpr int kSpan = Feed<T>::kSpan;
  __shared__ Quad<T> row_sums[kWarps][kWarp];
  __shared__ Terms terms[kSide];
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
  const int begin = max(first - left, 0);
  const int end = min(kSide, staged.n - left);
  T* corner = staged.column(b, left) + down * kSide;
  const Feed<T> feed(corner, staged.stride, begin, end, (down - across) * kSide, staged.stride - down * kSide);
  const bool trivial = staged.notes[b].trivial;
  const int start = begin / kSpan * kSpan;
  // The kernel before this one changes none of these columns, and has itself waited for the last pass.
#pragma unroll
  for (int ahead = 0; ahead < Feed<T>::kDepth && !trivial; ++ahead) feed.fetch(start + ahead * kSpan);
  hopper::await_earlier_kernel();
  if (trivial) return;

  const Vectors<T> vectors(scratch, b, staged.stride);
  const int oldest = max(k - 1, 0) / kPending<T> * kPending<T>;
  const int rows = top + 4 > first ? staged.stride : 0;
  const bool has_column = static_cast<int>(threadIdx.x) >= begin && static_cast<int>(threadIdx.x) < end;
  Strip<T, Updates> strip{};
  Terms own{};
  const auto read = [&](const T* vector, Quad<T>& of_rows, T& of_column) {
    if (top < rows) of_rows = Quad<T>::of(vector + top);
    if (has_column) of_column = vector[left + threadIdx.x];
  };
  if (k < first) read(staged.column(b, k), strip.rows.x, own.x);
#pragma unroll
  for (int l = 0; l != Updates; ++l) {
    if (oldest + l >= k) continue;
    read(staged.column(b, oldest + l), strip.rows.y[l], own.y[l]);
    read(vectors.q(l), strip.rows.q[l], own.q[l]);
  }
  if (threadIdx.x < kSide) terms[threadIdx.x] = own;
  __syncthreads();

  const auto visit_all = [&](auto on_diagonal) {
#pragma unroll 1
    for (int span = start; span < end; span += kSpan) {
      T sums[kAtOnce];
      feed.await();
#pragma unroll
      for (int turn = 0; turn < kAtOnce; ++turn) {
        const int c = span + turn * kWarps + warp;
        Quad<T> quad = Quad<T>::of(feed.column(c) + 4 * lane);
        sums[turn] = strip.template visit<on_diagonal>(quad, terms[c], left + c - top);
        if (Updates > 0 && feed.holds(c, 4 * lane)) Quad<T>::of(corner + c * staged.stride + 4 * lane) = quad;
      }
      __syncwarp();
      feed.fetch(span + Feed<T>::kDepth * kSpan);
      const T sum = spread_sums<kAtOnce>(sums);
      const int c = span + lane / (kWarp / kAtOnce) * kWarps + warp;
      if (lane % (kWarp / kAtOnce) == 0 && c < end) vectors.part(down + 1)[left + c] = sum;
    }
  };
  down == across ? visit_all(std::true_type()) : visit_all(std::false_type());
  row_sums[warp][lane] = strip.sums;
  __syncthreads();
  if (const int i = down * kSide + threadIdx.x; threadIdx.x < kSide && i < staged.n) {
    T sum = number<T>(0);
    for (const auto& sums : row_sums) sum = sum + sums[threadIdx.x / 4].at[threadIdx.x % 4];
    vectors.part(across)[i] = sum;
  }
}

/// Makes q for reflector k, and updates column k + 1 into x. Only the first loop waits for global memory, if `p` and
/// `x` lie in shared memory.
template <class T>
__device__ __forceinline__ void finish_reflector(const Reduced<T>& reduced, const Vectors<T>& vectors, Index b, int k,
                                                 T* p, T* x) {
  using R = RealOf<T>;
  constexpr int kOld = kPending<T> - 1;
  constexpr int kAtOnce = 8;
  const Staged<T>& staged = reduced.staged;
  const int n = staged.n;
  const int j = k + 1;
  const int last_part = (n + kSide - 1) / kSide;
  const T* y = staged.column(b, k);
  const T tau = reduced.taus[b * n + k];
  const auto each_waiting = [&](const auto& task) {
#pragma unroll
    for (int l = 0; l < kOld; ++l) {
      if (l < k % kPending<T>) task(l, staged.column(b, k - k % kPending<T> + l), vectors.q(l));
    }
  };

  T dots[2 * kOld + 1] = {};  // Of y with the waiting q, with their y, and with the product.
  for (int i = j + threadIdx.x; i < n; i += blockDim.x) {
    T element = staged.column(b, j)[i];
    each_waiting([&](int l, const T* old_y, const T* old_q) {
      element = fma(old_y[i], -conj(old_q[j]), fma(old_q[i], -conj(old_y[j]), element));
      dots[l] = fma(conj(old_q[i]), y[i], dots[l]);
      dots[kOld + l] = fma(conj(old_y[i]), y[i], dots[kOld + l]);
    });
    T sum = number<T>(0);
    for (int part = j / kSide; part <= last_part; part += kAtOnce) {
      T parts[kAtOnce];
#pragma unroll
      for (int l = 0; l < kAtOnce; ++l) parts[l] = part + l <= last_part ? vectors.part(part + l)[i] : number<T>(0);
#pragma unroll
      for (const T term : parts) sum = sum + term;
    }
    dots[2 * kOld] = fma(conj(y[i]), sum, dots[2 * kOld]);
    p[i] = sum;
    x[i] = element;
  }
  over_block_each(dots);

  R yby = real(dots[2 * kOld]);
#pragma unroll
  for (int l = 0; l < kOld; ++l) yby -= 2 * real(conj(dots[l]) * dots[kOld + l]);
  const auto q_at = [&](int i) {
    T product = p[i];
    each_waiting([&](int l, const T* old_y, const T* old_q) {
      product = fma(old_y[i], -dots[l], fma(old_q[i], -dots[kOld + l], product));
    });
    return fma(R(-0.5) * square(tau) * yby, y[i], tau * product);
  };
  const T q_j = q_at(j);
  for (int i = j + threadIdx.x; i < n; i += blockDim.x) {
    const T q = q_at(i);
    x[i] = fma(y[i], -conj(q_j), x[i] - q);
    vectors.q(k)[i] = q;
  }
}

/// Finishes reflector k, if there is one; and with `goes_on` makes that of column k + 1.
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
    finish_reflector(reduced, vectors, b, k, p, x);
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
    const bool updates = k == first || (k > 0 && k % kPending<T> == 0);
    hopper::launch_early(queue, updates ? pass<T, kPending<T>> : pass<T, 0>,
                         {blocks(staged.count * tiles), kWarps * kWarp, Feed<T>::kBytes}, is_hopper, staged, scratch, k,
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
