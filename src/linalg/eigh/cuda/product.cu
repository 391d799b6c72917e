// Products of whole matrices. Unlike a library's, their sums do not depend on the size of the batch.
#include "linalg/eigh/cuda/tile.cuh"

namespace hr::linalg::spectral::cuda {
namespace {

/// A matrix as it is stored, from a corner on. Its rows need not be aligned.
template <class T>
struct Stored {
  const T* data;
  int n, rows, cols;
  bool is_conjugated;

  __device__ __forceinline__ Stored(const Stack<T>& stack, Index b, int n, int top, int left)
      : data(stack.data + b * stack.stride + Index{top} * n + left),
        n(n),
        rows(n - top),
        cols(n - left),
        is_conjugated(stack.conjugated) {}

  __device__ __forceinline__ Quad<T> operator()(int row, int col) const {
    Quad<T> quad{};
    if (n % 4 == 0) {
      quad = Rows<T>{data, n, rows, cols}(row, col);
    } else {
#pragma unroll
      for (int k = 0; k < 4; ++k) {
        if (row < rows && col + k < cols) quad.at[k] = data[row * n + col + k];
      }
    }
    return is_conjugated ? conjugated(quad) : quad;
  }
};

template <class T, By WayA, By WayB>
__global__ void __launch_bounds__(kTileThreads, kTilesAtOnce<T>) multiply_tiles(const Product<T> product, int side) {
  __shared__ Slices<T> slices;
  const Index b = blockIdx.x / (side * side);
  if (product.wanted != nullptr && product.wanted[b] == 0) return;
  const int n = product.n;
  const int top = blockIdx.x / side % side * kTile;
  const int left = blockIdx.x % side * kTile;
  const auto operand = [&](const Stack<T>& stack, By way, int line) {
    return Stored<T>(stack, b, n, way == By::lines ? line : 0, way == By::lines ? 0 : line);
  };
  Tile<T> tile;
  tile.template add<WayA, WayB>(slices, n, operand(product.a, WayA, top), operand(product.b, WayB, left));
  T* out = &product.out.at(b, top, left);
  tile.each([&](int row, int col, const Duo<T>& duo) {
    if (top + row < n && left + col < n) out[row * n + col] = duo.at[0];
    if (top + row < n && left + col + 1 < n) out[row * n + col + 1] = duo.at[1];
  });
}

}  // namespace

template <class T>
void multiply(Queue queue, const Product<T>& product) {
  const int side = static_cast<int>(ceil_div(product.n, kTile));
  const auto kernel = product.a.conjugated   ? multiply_tiles<T, By::terms, By::terms>
                      : product.b.conjugated ? multiply_tiles<T, By::lines, By::lines>
                                             : multiply_tiles<T, By::lines, By::terms>;
  launch(queue, kernel, {blocks(product.count * side * side), kTileThreads}, product, side);
}

#define HR_INSTANTIATE(T) template void multiply(Queue, const Product<T>&);
HR_FOR_ALL_TYPES(HR_INSTANTIATE)

}  // namespace hr::linalg::spectral::cuda
