// One level of divide and conquer, over the whole batch. Floor: the products, n^3 flops at the top and a quarter as
// many at each level below.
#include "linalg/eigh/cuda/plan.cuh"
#include "linalg/eigh/cuda/tile.cuh"

namespace hr::linalg::spectral::cuda {
namespace {

constexpr int kPlanThreads = 512;
constexpr int kMostSharedBytes = 96 << 10;

/// One of a level's merges.
struct Part {
  Index b;
  int first, count;

  __device__ __forceinline__ Part(Index index, int n, int half) {
    const int merges = (n + 2 * half - 1) / (2 * half);
    b = index / merges;
    first = static_cast<int>(index % merges) * 2 * half;
    count = min(2 * half, n - first);
  }
};

/// A block for each merge.
template <class R, bool InShared>
__global__ void __launch_bounds__(kPlanThreads) plan_merges(const Halving<R> halving, int half) {
  const Part part(blockIdx.x, halving.n, half);
  if (part.count <= half || halving.notes[part.b].trivial) return;
  std::byte* memory = InShared ? shared_memory<std::byte>()
                               : halving.scratch + (part.b * halving.stride + part.first) * Arrays<R>::kBytesEach;
  const Arrays<R> arrays(memory, (part.count + 3) / 4 * 4, 0);
  Planner<R, true>{halving.spectrum.from(part.b * halving.n + part.first), arrays, half, part.count,
                   static_cast<int>(threadIdx.x)}
      .run();
}

/// merged = U' vectors, for one half of the entries at a time. A part without a partner is copied.
template <class R>
__global__ void __launch_bounds__(kTileThreads, kTilesAtOnce<R>)
    multiply_merges(const Halving<R> halving, int half, const R* vectors, R* merged) {
  __shared__ UnitSlices<R> slices;
  __shared__ Quad<R> targets[4][kTile / 4];  // By fields, so that no two threads meet in a bank.
  const int across = (half + kTile - 1) / kTile;
  const int down = (2 * half + kTile - 1) / kTile;
  const Part part(blockIdx.x / (2 * across * down), halving.n, half);
  const int top = blockIdx.x / (2 * across) % down * kTile;
  const int offset = blockIdx.x / across % 2 * half;
  const int left = blockIdx.x % across * kTile;
  const int terms = offset == 0 ? min(half, part.count) : part.count - half;
  if (top >= part.count || left >= terms || halving.notes[part.b].trivial) return;

  const int stride = halving.stride;
  const int cols = (terms + 3) / 4 * 4 - left;
  const Index corner = part.b * halving.size() + Index{part.first} * stride + part.first + offset + left;
  const Rows<R> old{vectors + corner + Index{offset} * stride, stride, terms, cols};
  R* out = merged + corner + Index{top} * stride;
  if (part.count <= half) {
    for (int k = threadIdx.x; k < kTile * kTile / 4; k += kTileThreads) {
      const int row = k / (kTile / 4);
      const int col = k % (kTile / 4) * 4;
      if (top + row < terms && col < cols) Quad<R>::of(out + row * stride + col) = old(top + row, col);
    }
    return;
  }

  const Index at = part.b * halving.n + part.first;
  bool finished = false;
  if (const int line = threadIdx.x; line < kTile) {
    const Target<R> target = halving.spectrum.targets[at + min(top + line, part.count - 1)];
    const R fields[] = {target.origin, target.mu, target.scale, target.first};
#pragma unroll
    for (int k = 0; k < 4; ++k) targets[k][line / 4].at[line % 4] = fields[k];
    finished = target.scale == 0;
  }
  const bool all_roots = __syncthreads_or(finished) == 0;
  const Source<R>* sources = halving.spectrum.sources + at + offset;
  const auto source = [&](int term, int /*line*/) {
    return Quad<R>::of(&sources[min(term, terms - 1)].pole);
  };  // Beyond, it meets zeros.
  const auto u = [&](const Quad<R> fields) {
    const Source<R> from{fields.at[0], fields.at[1], fields.at[2], fields.at[3]};
    const int line = Slice<R>::template place<By::terms>(0).q;
    const Quad<R> to[] = {targets[0][line / 4], targets[1][line / 4], targets[2][line / 4], targets[3][line / 4]};
    const auto target = [&](int k) { return Target<R>{to[0].at[k], to[1].at[k], to[2].at[k], to[3].at[k]}; };
    Quad<R> quad;
    if (all_roots) {
#pragma unroll
      for (int k = 0; k < 4; ++k) quad.at[k] = root_entry(from, target(k));
    } else {
#pragma unroll
      for (int k = 0; k < 4; ++k) quad.at[k] = entry(from, target(k), static_cast<R>(top + line + k));
    }
    return quad;
  };
  Tile<R> tile;
  tile.template add<By::terms, By::terms>(slices, terms, source, old, u);
  tile.store(out, stride, part.count - top, cols);
}

}  // namespace

template <class R>
Index merge_scratch(int n) {
  const Index bytes = round_up(n, 8) * Arrays<R>::kBytesEach;
  return bytes > kMostSharedBytes ? bytes : 0;
}

template <class R>
void merge(Queue queue, const Halving<R>& halving, int half, const R* vectors, R* merged) {
  const Index merges = halving.count * ceil_div(halving.n, 2 * half);
  const int longest = std::min(2 * half, halving.stride);
  const int bytes = longest * Arrays<R>::kBytesEach;
  const bool in_shared = bytes <= kMostSharedBytes;
  launch(queue, in_shared ? plan_merges<R, true> : plan_merges<R, false>,
         {blocks(merges), threads_for(longest, kPlanThreads), in_shared ? bytes : 0}, halving, half);
  if (vectors == nullptr) return;
  const Index tiles = 2 * ceil_div(half, kTile) * ceil_div(2 * half, kTile);
  launch(queue, multiply_merges<R>, {blocks(merges * tiles), kTileThreads}, halving, half, vectors, merged);
}

#define HR_INSTANTIATE(R)               \
  template Index merge_scratch<R>(int); \
  template void merge(Queue, const Halving<R>&, int, const R*, R*);
HR_FOR_REAL_TYPES(HR_INSTANTIATE)

}  // namespace hr::linalg::spectral::cuda
