// The leaves of a large tridiagonal matrix, which are themselves solved by divide and conquer.
#include "linalg/eigh/cuda/halver.cuh"

namespace hr::linalg::spectral::cuda {
namespace {

/// Each cut takes |e| from the diagonal on both sides.
template <class R>
__global__ void __launch_bounds__(kMostSeats, sizeof(R) == 4 ? 4 : 3)
    solve_each_leaf(const Halving<R> halving, const Seating seating, R* vectors) {
  const int n = halving.n;
  const int leaf = seating.width;
  const int leaves = (n + leaf - 1) / leaf;
  const Index b = seating.item() / leaves;
  const int first = static_cast<int>(seating.item() % leaves) * leaf;
  const int order = b < halving.count && !halving.notes[b].trivial ? min(leaf, n - first) : 0;
  const int j = seating.member();
  const Spectrum<R> whole = halving.spectrum.from(b * n + first);
  const Halver<R, kLargestLeaf> halver(seating.memory(), leaf, order, j);
  if (j < order) {
    const R e = first + j + 1 < n ? whole.e[j] : R(0);
    halver.spectrum.e[j] = e;
    halver.spectrum.values[j] =
        whole.values[j] - (j == 0 && first > 0 ? abs(whole.e[-1]) : R(0)) - (j == order - 1 ? abs(e) : R(0));
  }
  __syncthreads();
  R z[kLargestLeaf];
  const R status = halver.run(z, vectors != nullptr);
  if (j >= order) return;
  if (status != 0) halving.notes[b].outcome.status = status;
  whole.values[j] = halver.spectrum.values[j];
  whole.tops[j] = halver.spectrum.tops[j];
  whole.bottoms[j] = halver.spectrum.bottoms[j];
  if (vectors == nullptr) return;
  R* out = vectors + b * halving.size() + Index{first + j} * halving.stride + first;
#pragma unroll
  for (int i = 0; i < kLargestLeaf; i += 4) {
    if (i < order) Quad<R>::of(out + i) = {z[i], z[i + 1], z[i + 2], z[i + 3]};
  }
}

}  // namespace

template <class R>
void solve_leaves(Queue queue, const Halving<R>& halving, int leaf, R* vectors) {
  const Seating seating(leaf, Halver<R, kLargestLeaf>::bytes(leaf), sizeof(R));
  launch(queue, solve_each_leaf<R>, seating.geometry(halving.count * ceil_div(halving.n, leaf)), halving, seating,
         vectors);
}

#define HR_INSTANTIATE(R) template void solve_leaves(Queue, const Halving<R>&, int, R*);
HR_FOR_REAL_TYPES(HR_INSTANTIATE)

}  // namespace hr::linalg::spectral::cuda
