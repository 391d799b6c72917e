// How a tridiagonal matrix is halved, and the plan of one merge.
//
// A merge's new vectors are the old ones times a matrix U that is never stored: `entry` makes any element from two
// small records. Deflation's rotations are part of U, so the old vectors keep their two blocks and are never moved.
#pragma once

#include <numbers>

#include "linalg/eigh/problem.h"

namespace hr::linalg::spectral {

#include "linalg/eigh/merge_math-inl.h"

/// The order of the leaves, of which the last may be smaller. Their number is close under a power of two.
HR_PORTABLE int leaf_order(int n, int largest) {
  int order = n;
  while (order > largest) order = (order + 1) / 2;
  return static_cast<int>(round_up(order, 4));
}

/// Of an old vector. Those whose values are too close form a group, which has one pole.
template <class R>
struct alignas(16) Source {
  R pole;
  R weight;
  R z;  ///< Zero if it is negligible.
  R rank;
};

/// Of a new vector: a root's, if `scale` is not zero. Otherwise it is one that deflation has finished: `origin` times z
/// for the sources of ranks from `first` up to its own, and `mu` for the source of its own rank.
template <class R>
struct alignas(16) Target {
  R origin, mu, scale, first;
};

/// Far from every root, for a source that has no part in them.
template <class R>
constexpr R kNoPole = R(1e18);

template <class R>
constexpr R kRootHalf = std::numbers::sqrt2_v<R> / 2;

template <class R>
HR_PORTABLE R root_entry(const Source<R>& source, const Target<R>& target) {
  return source.weight * rough_reciprocal(Root<R>{target.origin, target.mu}.distance(source.pole)) * target.scale;
}

/// `rank` is the target's place, among the merge's.
template <class R>
HR_PORTABLE R entry(const Source<R>& source, const Target<R>& target, R rank) {
  const R earlier = source.rank >= target.first && source.rank < rank ? source.z * target.origin : R(0);
  return select(target.scale != 0, root_entry(source, target), source.rank == rank ? target.mu : earlier);
}

/// The arrays of one merge, each as long as the two halves together.
template <class R>
struct Deflation {
  R* d;                ///< In: the values, ascending. Out: the surviving poles first.
  R* z;                ///< Likewise. A survivor's is the norm of its group's, or its own if it is alone.
  int* groups;         ///< Out: for each rank, the survivor that it joined, or -1.
  int* places;         ///< Out: for each survivor, the target that its root takes.
  R* values;           ///< Out: for each finished target.
  Target<R>* targets;  ///< Out: likewise.

  HR_PORTABLE R tolerance(int count, R rho) const {
    return R(2 * Format<R>::kSpacing) * max(max(abs(d[0]), abs(d[count - 1])), max(rho, R(0.5)));
  }

  /// Whether a rotation that moves all of two z into one leaves a negligible coupling.
  static HR_PORTABLE bool are_close(R gap, R first, R second, R negligible) {
    return abs(gap * first * second) <= negligible * fma(first, first, second * second);
  }

  /// Neighbours that share one pole. A finished target takes the place of the member that joined, so the group's first
  /// place is left for its root.
  struct Group {
    int first;
    R pole, norm;
  };

  HR_PORTABLE void finish_alone(int j) const {
    values[j] = d[j];
    targets[j] = {R(0), R(1), R(0), static_cast<R>(j)};
  }

  /// Rank j joins the group, and finishes one target, if they are close.
  HR_PORTABLE bool join(Group& group, int j, R negligible) const {
    const R gap = d[j] - group.pole;
    if (!are_close(gap, group.norm, z[j], negligible)) return false;
    const R radius = root(fma(group.norm, group.norm, z[j] * z[j]));
    const R s = quotient(group.norm, radius);
    const R move = s * s * gap;
    values[j] = group.pole + move;
    targets[j] = {quotient(quotient(z[j], radius), group.norm), -s, R(0), static_cast<R>(group.first)};
    group = {group.first, d[j] - move, radius};
    return true;
  }

  HR_PORTABLE void keep(int survivor, const Group& group) const {
    d[survivor] = group.pole;
    z[survivor] = group.norm;
    places[survivor] = group.first;
  }

  /// Afterwards. `coupling` is the source's own z, and `fitted` the survivors' z of which the roots are exact.
  HR_PORTABLE Source<R> source(int rank, R coupling, const R* fitted) const {
    const int group = groups[rank];
    if (group < 0) return {kNoPole<R>, 0, 0, static_cast<R>(rank)};
    return {d[group], coupling / z[group] * fitted[group], coupling, static_cast<R>(rank)};
  }

  /// All of it, by one thread. Returns the number of survivors.
  HR_PORTABLE int run(int count, R rho) const {
    const R negligible = tolerance(count, rho);
    int kept = 0;
    Group group{-1, 0, 0};
    for (int j = 0; j < count; ++j) {
      if (rho * abs(z[j]) <= negligible) {
        groups[j] = -1;
        finish_alone(j);
        continue;
      }
      if (group.first < 0 || !join(group, j, negligible)) {
        if (group.first >= 0) keep(kept++, group);
        group = {j, d[j], z[j]};
      }
      groups[j] = kept;
    }
    if (group.first >= 0) keep(kept++, group);
    return kept;
  }
};

}  // namespace hr::linalg::spectral
