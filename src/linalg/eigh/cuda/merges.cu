// One level of divide and conquer, over the whole batch. Floor: the products, n^3 flops at the top and a quarter as
// many at each level below; and for each root, about six reciprocals for each pole.
#include "linalg/eigh/cuda/tile.cuh"

namespace hr::linalg::spectral::cuda {
namespace {

constexpr int kPlanThreads = 512;
constexpr int kMostSharedBytes = 96 << 10;

/// A merge's working arrays. Some are by a vector's place, some by its rank, and some by survivor.
template <class R>
struct Arrays {
  static constexpr int kBytesEach = 8 * sizeof(R) + 4 * sizeof(int);
  R *d, *z, *couplings, *origins, *mus, *fitted, *poles, *edges;
  int *order, *groups, *places;

  /// `length` is a multiple of four.
  __device__ __forceinline__ Arrays(std::byte* memory, int length) {
    d = static_cast<R*>(__builtin_assume_aligned(memory, 16));
    z = d + length;
    couplings = z + length;
    origins = couplings + length;
    mus = origins + length;
    fitted = mus + length;
    poles = fitted + length;
    edges = poles + length;
    order = reinterpret_cast<int*>(edges + length);
    groups = order + length;
    places = groups + length;
  }
};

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

template <class Task>
__device__ __forceinline__ void over(int count, const Task& task) {
  for (int i = threadIdx.x; i < count; i += blockDim.x) task(i);
  __syncthreads();
}

/// `task(i, first[i], second[i])` for all i in order. The arrays are read by quads.
template <class R, class Task>
__device__ __forceinline__ void scan(const R* first, const R* second, int begin, int end, const Task& task) {
  int i = begin;
#pragma unroll 2
  for (; i + 4 <= end; i += 4) {
    const Quad<R> x = Quad<R>::of(first + i);
    const Quad<R> y = Quad<R>::of(second + i);
#pragma unroll
    for (int k = 0; k < 4; ++k) task(i + k, x.at[k], y.at[k]);
  }
#pragma unroll 1
  for (; i < end; ++i) task(i, first[i], second[i]);
}

template <class R>
__device__ __forceinline__ void find_roots(const Arrays<R>& arrays, int kept, R rho) {
  R* weights = arrays.fitted;
  R reach = 0;
  over(kept, [&](int i) { reach += weights[i] = rho * arrays.z[i] * arrays.z[i]; });
  reach = over_block(reach);
  over(kept, [&](int j) {
    const int left = min(j, kept - 2);
    const auto evaluate = [&](const Root<R>& root) {
      Secular<R> f;
      scan(arrays.d, weights, 0, kept, [&](int i, R pole, R weight) { f.add(weight, root.distance(pole), i <= left); });
      return f;
    };
    const Root<R> root = kept == 1 ? Root<R>{arrays.d[0], reach}
                                   : find_root(arrays.d[left], arrays.d[left + 1], j == kept - 1, reach, evaluate);
    arrays.origins[j] = root.origin;
    arrays.mus[j] = root.mu;
  });
  // The z of which these roots are exact. It keeps the vectors orthogonal.
  over(kept, [&](int i) {
    const R pole = arrays.d[i];
    R product = 1;
    scan(arrays.origins, arrays.mus, 0, kept, [&](int j, R origin, R mu) {
      product *= quotient(Root<R>{origin, mu}.distance(pole), j == i ? rho : pole - arrays.d[j]);
    });
    arrays.fitted[i] = signed_like(sqrt(abs(product)), arrays.z[i]);
  });
}

/// Makes the records of U, and replaces the values and the vectors' ends. A block for each merge.
template <class R, bool InShared>
__global__ void __launch_bounds__(kPlanThreads) plan_merges(const Halving<R> halving, int half) {
  __shared__ int survivors;
  const Part part(blockIdx.x, halving.n, half);
  const int count = part.count;
  if (count <= half || halving.notes[part.b].trivial) return;
  const Index at = part.b * halving.n + part.first;
  const Arrays<R> arrays(InShared ? shared_memory<std::byte>()
                                  : halving.scratch + (part.b * halving.stride + part.first) * Arrays<R>::kBytesEach,
                         (count + 3) / 4 * 4);
  R* values = halving.values + at;
  Source<R>* sources = halving.sources + at;
  Target<R>* targets = halving.targets + at;
  const R coupling = halving.e[at + half - 1];
  const R rho = 2 * abs(coupling);

  over(count, [&](int i) {
    const R top = halving.tops[at + i];
    const R bottom = halving.bottoms[at + i];
    arrays.poles[i] = values[i];
    arrays.couplings[i] = kRootHalf<R> * (i < half ? bottom : signed_like(top, coupling));
    arrays.edges[i] = i < half ? top : bottom;
  });
  over(count, [&](int i) {
    const int rank = rank_of(i, count, [&](int k) { return arrays.poles[k]; });
    arrays.order[rank] = i;
    arrays.d[rank] = arrays.poles[i];
    arrays.z[rank] = arrays.couplings[i];
  });
  const Deflation<R> deflation{arrays.d, arrays.z, arrays.groups, arrays.places, values, targets};
  // Most merges finish nothing, and all threads can see that sooner than one can walk the list.
  bool any = false;
  over(count, [&](int j) {
    any |= deflation.may_finish(j, count, rho);
    arrays.groups[j] = arrays.places[j] = j;
  });
  any = __syncthreads_or(any) != 0;
  if (threadIdx.x == 0) survivors = any ? deflation.run(count, rho) : count;
  __syncthreads();
  const int kept = survivors;
  find_roots(arrays, kept, rho);

  R* weights = arrays.couplings;
  over(count, [&](int rank) {
    const int i = arrays.order[rank];
    const Source<R> source = deflation.source(rank, arrays.couplings[i], arrays.fitted);
    sources[i] = source;
    arrays.poles[i] = source.pole;
    weights[i] = source.weight;
  });
  over(count, [&](int j) {
    if (const int group = arrays.groups[j]; group >= 0 && arrays.places[group] == j) {
      const Root<R> root{arrays.origins[group], arrays.mus[group]};
      R sum = 0;
      const auto end_of = [&](int begin, int end) {
        R edge = 0;
        scan(arrays.poles, weights, begin, end, [&](int i, R pole, R weight) {
          const R u = weight * rough_reciprocal(root.distance(pole));
          sum = fma(u, u, sum);
          edge = fma(u, arrays.edges[i], edge);
        });
        return edge;
      };
      const R top = end_of(0, half);
      const R bottom = end_of(half, count);
      const R scale = 1 / sqrt(sum);
      targets[j] = {root.origin, root.mu, scale, 0};
      values[j] = root.origin + root.mu;
      halving.tops[at + j] = top * scale;
      halving.bottoms[at + j] = bottom * scale;
    } else {
      const Target<R> target = targets[j];
      R top = 0;
      R bottom = 0;
      for (int rank = static_cast<int>(target.first); rank <= j; ++rank) {
        const int i = arrays.order[rank];
        const R share = entry(sources[i], target, static_cast<R>(j)) * arrays.edges[i];
        top += i < half ? share : 0;
        bottom += i < half ? 0 : share;
      }
      halving.tops[at + j] = top;
      halving.bottoms[at + j] = bottom;
    }
  });
}

/// merged = U' vectors, for one half of the entries at a time. A part without a partner is copied.
template <class R>
__global__ void __launch_bounds__(kTileThreads, kTilesAtOnce<R>)
    multiply_merges(const Halving<R> halving, int half, const R* vectors, R* merged) {
  __shared__ Slices<R> slices;
  __shared__ Target<R> targets[kTile];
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
  if (threadIdx.x < kTile) {
    targets[threadIdx.x] = halving.targets[at + min(top + static_cast<int>(threadIdx.x), part.count - 1)];
    finished = targets[threadIdx.x].scale == 0;
  }
  const bool all_roots = __syncthreads_or(finished) == 0;
  const auto u = [&](int term, int line) {
    Quad<R> quad;
    const Source<R> source = halving.sources[at + offset + min(term, terms - 1)];  // Beyond, it meets zeros.
    if (all_roots) {
#pragma unroll
      for (int k = 0; k < 4; ++k) quad.at[k] = root_entry(source, targets[line + k]);
    } else {
#pragma unroll
      for (int k = 0; k < 4; ++k) quad.at[k] = entry(source, targets[line + k], static_cast<R>(top + line + k));
    }
    return quad;
  };
  Tile<R> tile;
  tile.template add<By::terms, By::terms>(slices, terms, u, old);
  tile.store(out, stride, part.count - top, cols);
}

}  // namespace

template <class R>
Index merge_scratch(int n) {
  const Index bytes = round_up(n, 4) * Arrays<R>::kBytesEach;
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
