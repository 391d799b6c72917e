// The plan of one merge of divide and conquer. Floor: for each root, about eight reciprocals for each pole.
#pragma once

#include "linalg/eigh/cuda/together.cuh"

namespace hr::linalg::spectral::cuda {

/// `task(i, arrays[i]...)` for all i in order. The arrays are aligned, and read by quads.
template <class Task, class... R>
__device__ __forceinline__ void scan(int begin, int end, const Task& task, const R*... arrays) {
  int i = begin;
#pragma unroll 1
  for (; i % 4 != 0 && i < end; ++i) task(i, arrays[i]...);
#pragma unroll 2
  for (; i + 4 <= end; i += 4) {
    [&](const Quad<R>... quads) {
#pragma unroll
      for (int k = 0; k < 4; ++k) task(i + k, quads.at[k]...);
    }(Quad<R>::of(arrays + i)...);
  }
#pragma unroll 1
  for (; i < end; ++i) task(i, arrays[i]...);
}

/// As `rank_of`.
template <class R>
__device__ __forceinline__ int rank_among(const R* values, int count, int j) {
  const R own = values[j];
  int rank = 0;
  scan(0, count, [&](int i, R value) { rank += value < own || (value == own && i < j) ? 1 : 0; }, values);
  return rank;
}

/// A merge's working arrays. Some are by a vector's place, some by its rank, and some by survivor.
template <class R>
struct Arrays {
  static constexpr int kBytesEach = 8 * sizeof(R) + 4 * sizeof(int);
  R *d, *z, *couplings, *origins, *mus, *fitted, *poles, *edges;
  int *order, *groups, *places, *leaders;

  /// From element `first` on, of arrays of `length`. Both are multiples of four.
  __device__ __forceinline__ Arrays(std::byte* memory, int length, int first) {
    d = reinterpret_cast<R*>(memory) + first;
    z = d + length;
    couplings = z + length;
    origins = couplings + length;
    mus = origins + length;
    fitted = mus + length;
    poles = fitted + length;
    edges = poles + length;
    order = reinterpret_cast<int*>(edges + length - first) + first;
    groups = order + length;
    places = groups + length;
    leaders = places + length;
  }
};

/// All of a block's threads plan together, but they may be at different merges, or with a `count` of zero at none.
/// Each takes element `member` and, if `Loops`, those a block's size further on.
template <class R, bool Loops>
struct Planner {
  Spectrum<R> spectrum;
  Arrays<R> arrays;
  int half, count, member;

  /// Makes the records of U, and replaces the values and the vectors' ends.
  __device__ __forceinline__ void run() const {
    const R coupling = count > 0 ? spectrum.e[half - 1] : R(0);
    const R rho = 2 * abs(coupling);
    const Deflation<R> deflation{arrays.d, arrays.z, arrays.groups, arrays.places, spectrum.values, spectrum.targets};
    sort_poles(coupling);
    form_groups(deflation, rho);
    const int kept = keep_groups(deflation);
    find_roots(kept, rho);
    fit_couplings(kept, rho);
    over(count, [&](int rank) {
      const int i = arrays.order[rank];
      const Source<R> source = deflation.source(rank, arrays.couplings[i], arrays.fitted);
      spectrum.sources[i] = source;
      arrays.poles[i] = source.pole;
      arrays.couplings[i] = source.weight;
    });
    over(count, [&](int j) {
      if (const int group = arrays.groups[j]; group >= 0 && arrays.places[group] == j) {
        record_root(j, {arrays.origins[group], arrays.mus[group]});
      } else {
        record_finished(j);
      }
    });
  }

 private:
  template <class Task>
  __device__ __forceinline__ void over(int end, const Task& task) const {
    for (int i = member; i < end; i = Loops ? i + blockDim.x : end) task(i);
    __syncthreads();
  }

  __device__ __forceinline__ void sort_poles(R coupling) const {
    over(count, [&](int i) {
      const R top = spectrum.tops[i];
      const R bottom = spectrum.bottoms[i];
      arrays.poles[i] = spectrum.values[i];
      arrays.couplings[i] = kRootHalf<R> * (i < half ? bottom : signed_like(top, coupling));
      arrays.edges[i] = i < half ? top : bottom;
    });
    over(count, [&](int i) {
      const int rank = rank_among(arrays.poles, count, i);
      arrays.order[rank] = i;
      arrays.d[rank] = arrays.poles[i];
      arrays.z[rank] = arrays.couplings[i];
    });
  }

  /// No group spans two neighbours that are not close themselves, so the runs between such can be walked at once.
  __device__ __forceinline__ void form_groups(const Deflation<R>& deflation, R rho) const {
    over(count, [&](int j) {
      const R negligible = deflation.tolerance(count, rho);
      const auto is_alone = [&](int k) { return rho * abs(arrays.z[k]) <= negligible; };
      const auto are_close = [&](int i, int k) {
        return deflation.are_close(arrays.d[k] - arrays.d[i], arrays.z[i], arrays.z[k], negligible);
      };
      if (is_alone(j)) {
        arrays.leaders[j] = -1;
        deflation.finish_alone(j);
        return;
      }
      int before = j - 1;
      while (before >= 0 && is_alone(before)) --before;
      if (before >= 0 && are_close(before, j)) return;
      typename Deflation<R>::Group group{};
#pragma unroll 1
      for (int k = j; k < count; ++k) {
        if (is_alone(k)) continue;
        if (k > j && !are_close(before, k)) break;
        if (k == j || !deflation.join(group, k, negligible)) group = {k, arrays.d[k], arrays.z[k]};
        arrays.leaders[k] = group.first;
        arrays.origins[group.first] = group.pole;
        arrays.mus[group.first] = group.norm;
        before = k;
      }
    });
  }

  /// Numbers the groups, and returns their count to every thread that has an element.
  __device__ __forceinline__ int keep_groups(const Deflation<R>& deflation) const {
    int kept = 0;
    over(count, [&](int j) {
      const int leader = arrays.leaders[j];
      int group = kept = 0;
      const auto add = [&](int i, int other) {
        kept += other == i ? 1 : 0;
        group = i == leader ? kept : group;
      };
      scan(0, count, add, arrays.leaders);
      arrays.groups[j] = group - 1;
      if (leader == j) deflation.keep(group - 1, {j, arrays.origins[j], arrays.mus[j]});
    });
    return kept;
  }

  __device__ __forceinline__ void find_roots(int kept, R rho) const {
    R* weights = arrays.fitted;
    over(kept, [&](int i) { weights[i] = rho * arrays.z[i] * arrays.z[i]; });
    over(kept, [&](int j) {
      const int left = min(j, kept - 2);
      R reach = 0;
      if (j == kept - 1) scan(0, kept, [&](int /*i*/, R weight) { reach += weight; }, weights);
      const auto evaluate = [&](const Root<R>& root) {
        Secular<R> f;
        const auto add = [&](int i, R pole, R weight) { f.add(weight, root.distance(pole), i <= left); };
        scan(0, kept, add, arrays.d, weights);
        return f;
      };
      const Root<R> root = kept == 1 ? Root<R>{arrays.d[0], reach}
                                     : find_root(arrays.d[left], arrays.d[left + 1], j == kept - 1, reach, evaluate);
      arrays.origins[j] = root.origin;
      arrays.mus[j] = root.mu;
    });
  }

  /// The z of which the roots are exact. It keeps the vectors orthogonal.
  __device__ __forceinline__ void fit_couplings(int kept, R rho) const {
    over(kept, [&](int i) {
      const R own = arrays.d[i];
      R product = 1;
      const auto multiply = [&](int j, R origin, R mu, R pole) {
        product *= quotient(Root<R>{origin, mu}.distance(own), j == i ? rho : own - pole);
      };
      scan(0, kept, multiply, arrays.origins, arrays.mus, arrays.d);
      arrays.fitted[i] = signed_like(sqrt(abs(product)), arrays.z[i]);
    });
  }

  __device__ __forceinline__ void record_root(int j, Root<R> root) const {
    R sum = 0;
    const auto end_of = [&](int begin, int end) {
      R total = 0;
      const auto add = [&](int /*i*/, R pole, R weight, R edge) {
        const R u = weight * rough_reciprocal(root.distance(pole));
        sum = fma(u, u, sum);
        total = fma(u, edge, total);
      };
      scan(begin, end, add, arrays.poles, arrays.couplings, arrays.edges);
      return total;
    };
    const R top = end_of(0, half);
    const R bottom = end_of(half, count);
    const R scale = 1 / sqrt(sum);
    spectrum.targets[j] = {root.origin, root.mu, scale, 0};
    spectrum.values[j] = root.origin + root.mu;
    spectrum.tops[j] = top * scale;
    spectrum.bottoms[j] = bottom * scale;
  }

  __device__ __forceinline__ void record_finished(int j) const {
    const Target<R> target = spectrum.targets[j];
    R top = 0;
    R bottom = 0;
#pragma unroll 1
    for (int rank = static_cast<int>(target.first); rank <= j; ++rank) {
      const int i = arrays.order[rank];
      const R share = entry(spectrum.sources[i], target, static_cast<R>(j)) * arrays.edges[i];
      top += i < half ? share : 0;
      bottom += i < half ? 0 : share;
    }
    spectrum.tops[j] = top;
    spectrum.bottoms[j] = bottom;
  }
};

}  // namespace hr::linalg::spectral::cuda
