// V = H_0 H_1 ... Z. A block of 64 reflectors is I - W Y', where W = Y S and S is upper triangular.
// Floor: 2 n^3 flops. Y, W and the vectors are all stored by columns, so tiles hold their transposes.
#include "linalg/eigh/cuda/tile.cuh"

namespace hr::linalg::spectral::cuda {
namespace {

template <class T>
struct Shared {
  UnitSlices<T> slices;
  Held<T> held;
};

/// Replaces Y' Y by the transpose of S. Two threads make each row of S, from alternate quads of its columns.
template <class T>
__device__ __forceinline__ void invert_overlaps(Held<T>& held, const T* taus) {
  const int row = threadIdx.x / 2;
  const int side = threadIdx.x % 2;
  T sums[kTile / 2] = {};  // Of S's row so far times Y' Y; and S itself, in the columns that are done.
#pragma unroll
  for (int l = 0; l < kTile; ++l) {
    T& sum = sums[l / 8 * 4 + l % 4];
    const bool is_own = side == l / 4 % 2;
    if (is_own) sum = l == row ? taus[l] : -(taus[l] * sum);
    const T other = from_lane_xor(sum, 1);
    const T entry = is_own ? sum : other;
#pragma unroll
    for (int group = l / 8; group < kTile / 8; ++group) {
      const Quad<T> overlaps = held(l, 8 * group + 4 * side);
#pragma unroll
      for (int k = 0; k < 4; ++k) {
        if (group > l / 8 || 4 * side + k > l % 8)
          sums[4 * group + k] = fma(entry, overlaps.at[k], sums[4 * group + k]);
      }
    }
  }
  __syncthreads();
#pragma unroll
  for (int k = 0; k < kTile / 2; ++k) held.at[k / 4 * 8 + 4 * side + k % 4][row] = sums[k];
  __syncthreads();
}

/// Of a tile, in place.
__device__ __forceinline__ void split_runs(float* corner, int stride, int rows, int cols) {
  constexpr int kRuns = kTile / 8;
  constexpr int kRowsAtOnce = kTileThreads / kRuns;
  const int top = threadIdx.x / kRuns;
  const int col = threadIdx.x % kRuns * 8;
  Run<float, 8> runs[kTile / kRowsAtOnce] = {};
  const auto each = [&](const auto& task) {
#pragma unroll
    for (int k = 0; k < kTile / kRowsAtOnce; ++k) {
      if (const int row = top + k * kRowsAtOnce; row < rows && col < cols) task(runs[k], corner + row * stride + col);
    }
  };
  each([](Run<float, 8>& run, const float* place) { run = Run<float, 8>::of(place); });
  each([](const Run<float, 8>& run, float* place) {
    Run<float, 8> parts;
#pragma unroll
    for (int k = 0; k < 4; ++k) {
      const Halves halves(run.at[2 * k], run.at[2 * k + 1]);
      parts.at[k] = __uint_as_float(halves.high);
      parts.at[4 + k] = __uint_as_float(halves.low);
    }
    Run<float, 8>::of(place) = parts;
  });
}

/// Makes Y's columns whole, and W from them. A block of threads for each block of reflectors.
template <class T>
__global__ void __launch_bounds__(kTileThreads, kTilesAtOnce<T>)
    weigh_blocks(const Reduced<T> reduced, T* weighted, int count) {
  __shared__ T taus[kTile];
  auto& [slices, held] = *shared_memory<Shared<T>>();
  const Staged<T>& staged = reduced.staged;
  const Index b = blockIdx.x / count;
  if (staged.notes[b].trivial) return;
  const int first = blockIdx.x % count * kTile;
  const int width = min(kTile, staged.n - 1 - first);
  const int length = staged.stride - first;
  T* y = staged.column(b, first) + first;
  for (int j = threadIdx.x / kWarp; j < width; j += kTileThreads / kWarp) {
    for (int i = threadIdx.x % kWarp; i <= j + 1; i += kWarp) y[j * staged.stride + i] = number<T>(i == j + 1 ? 1 : 0);
  }
  const int own = threadIdx.x;
  if (own < kTile) taus[own] = own < width ? reduced.taus[b * staged.n + first + own] : number<T>(0);
  __syncthreads();

  Tile<T> gram;
  gram.template add<By::lines, By::lines>(slices, length, Rows<T, true>{y, staged.stride, width, length},
                                          Rows<T>{y, staged.stride, width, length});
  gram.hold(held);
  invert_overlaps(held, taus);

  T* w = weighted + (y - staged.a);
  for (int left = 0; left < length; left += kTile) {
    Tile<T> tile;
    tile.template add<By::lines, By::terms>(slices, width, held,
                                            Rows<T>{y + left, staged.stride, width, length - left});
    tile.store(w + left, staged.stride, width, length - left);
    if constexpr (std::is_same_v<T, float>) {
      __syncthreads();
      for (float* matrix : {y, w}) split_runs(matrix + left, staged.stride, width, length - left);
    }
  }
}

/// A block of threads takes 64 vectors through all the reflectors, from the last.
template <class T>
__global__ void __launch_bounds__(kTileThreads, kTilesAtOnce<T>)
    reflect_vectors(const Staged<T> staged, const T* weighted, const int* order, int wanted, T* vectors) {
  __shared__ int offsets[kTile];
  auto& [slices, held] = *shared_memory<Shared<T>>();
  const int groups = (wanted + kTile - 1) / kTile;
  const Index b = blockIdx.x / groups;
  if (staged.notes[b].trivial) return;
  const int top = blockIdx.x % groups * kTile;
  const int rows = wanted - top;
  const int stride = staged.stride;
  if (threadIdx.x < kTile && static_cast<int>(threadIdx.x) < rows)
    offsets[threadIdx.x] = order[b * staged.n + top + threadIdx.x] * stride;

  for (int first = (staged.n - 2) / kTile * kTile; first >= 0; first -= kTile) {
    const int width = min(kTile, staged.n - 1 - first);
    const int length = (staged.n + 3) / 4 * 4 - first;
    const Index corner = b * staged.size() + Index{first} * stride + first;
    T* z = vectors + b * staged.size() + first;
    __syncthreads();
    Tile<T> overlaps;
    overlaps.template add<By::lines, By::lines>(
        slices, length,
        [&](int row, int col) { return row < rows && col < length ? Quad<T>::of(z + offsets[row] + col) : Quad<T>{}; },
        Rows<T, true>{staged.a + corner, stride, width, length});
    overlaps.each([](int /*row*/, int /*col*/, Duo<T>& duo) { duo = {-duo.at[0], -duo.at[1]}; });
    overlaps.hold(held);
    for (int left = 0; left < length; left += kTile) {
      Tile<T> tile;
      tile.each([&](int row, int col, Duo<T>& duo) {
        if (row < rows && left + col < length) duo = Duo<T>::of(z + offsets[row] + left + col);
      });
      tile.template add<By::lines, By::terms>(slices, width, held,
                                              Rows<T>{weighted + corner + left, stride, width, length - left});
      tile.each([&](int row, int col, const Duo<T>& duo) {
        if (row < rows && left + col < length) Duo<T>::of(z + offsets[row] + left + col) = duo;
      });
    }
  }
}

}  // namespace

template <class T>
void transform_back(Queue queue, const Reduced<T>& reduced, const int* order, int wanted, T* vectors, T* spare) {
  const Staged<T>& staged = reduced.staged;
  const int count = static_cast<int>(ceil_div(staged.n - 1, kTile));
  launch(queue, weigh_blocks<T>, {blocks(staged.count * count), kTileThreads, sizeof(Shared<T>)}, reduced, spare,
         count);
  if constexpr (std::is_same_v<T, float>) {
    reflect_split(queue, staged, spare, order, wanted, vectors);
  } else {
    launch(queue, reflect_vectors<T>, {blocks(staged.count * ceil_div(wanted, kTile)), kTileThreads, sizeof(Shared<T>)},
           staged, spare, order, wanted, vectors);
  }
}

#define HR_INSTANTIATE(T) template void transform_back(Queue, const Reduced<T>&, const int*, int, T*, T*);
HR_FOR_ALL_TYPES(HR_INSTANTIATE)

}  // namespace hr::linalg::spectral::cuda
