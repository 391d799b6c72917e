// Inputs as the kernel sees them, and the pairs that they form. Both processors read this.
#pragma once

#include <cmath>

#include "linalg/sparse/pattern.h"

namespace hr::operators {

using linalg::kTileOrder;
using linalg::kTileSize;

/// The most coordinates in which Wendland's function is positive definite.
constexpr int kPrincipal = 3;

/// The rows of a table of sites, after their principal coordinates.
enum Field : std::uint8_t {
  kSquare = kPrincipal,  ///< Of the residual: what is left of an input beside those coordinates.
  kGate,
  kAmplitude,
  kOffRay,     ///< The square of the distance from the first principal axis.
  kNeighbors,  ///< A count, which sums exactly in any order.
  kFields,
};

/// A column for each site, and then zeros up to a whole tile.
struct Sites {
  double* table = nullptr;
  Index pitch = 0;
  Index count = 0;

  HR_PORTABLE double* operator[](int field) const { return table + field * pitch; }
};

/// The columns' means in two parts, and the reciprocals of their deviations.
struct Standard {
  const double* center;
  const double* offset;
  const double* scale;

  HR_PORTABLE double operator()(double x, Index j) const { return (x - center[j] - offset[j]) * scale[j]; }
};

/// From an input's coordinates to its site.
struct Placement {
  int rank = 0;
  int principal = 0;
  double gate_width = 0;  ///< Zero for no gate.
  /// The amplitude is `base` plus `slope` times the first coordinate.
  double base = 1;
  double slope = 0;

  /// `outside` is the square of the part that has no coordinates.
  HR_PORTABLE void describe(const Sites& sites, Index i, const double* coordinates, double outside) const {
    for (int field = 0; field < kFields; ++field) sites[field][i] = 0;
    if (i >= sites.count) return;
    double square = outside;
    for (int k = rank - 1; k >= 0; --k) {
      if (k == 0) sites[kOffRay][i] = outside;
      outside += coordinates[k] * coordinates[k];
      if (k == principal) square = outside;
    }
    sites[kSquare][i] = square;
    // The caller refuses such a query, but only after it has been sorted with the others.
    if (!(outside < HUGE_VAL)) return void(sites[kSquare][i] = HUGE_VAL);
    for (int k = 0; k < principal; ++k) sites[k][i] = coordinates[k];
    const double u = gate_width > 0 ? fmin(fmax(2 - 2 * sqrt(square) / gate_width, 0.0), 1.0) : 1;
    sites[kGate][i] = fmin(u * u * u * u * u * (126 + u * (-420 + u * (540 + u * (-315 + u * 70)))), 1.0);
    sites[kAmplitude][i] = base + slope * coordinates[0];
  }
};

/// The basis of the mean: one, and some coordinates over their deviations.
struct Trend {
  const double* coordinates = nullptr;
  Index pitch = 0;
  const double* inverse_spreads = nullptr;
  const double* amplitudes = nullptr;
  int terms = 0;

  HR_PORTABLE double operator()(Index i, Index term) const {
    return amplitudes[i] * (term == 0 ? 1 : coordinates[i * pitch + term - 1] * inverse_spreads[term - 1]);
  }
};

/// k = w(t) M(s). t is the length of the principal difference times `scales`, and s that of the residuals' times the
/// root of `decay`. The dense kernel has no principal coordinates, so t = 0.
struct Profile {
  double scales[kPrincipal] = {};
  double decay = 0;
  /// Two sites are neighbors if t < 1 and the square of s is below this.
  double reach = HUGE_VAL;
};

/// What is done with pairs, and the sums that it leaves.
enum class Sweep : std::uint8_t {
  /// Writes k. Counts the neighbors: in sum 0 or, for queries, in their table.
  fill,
  /// The sums of `values` times dk/d(log scale), for each principal coordinate; and times dk/d(log s).
  contract,
  /// The same for the smooth count of neighbors; and that count.
  soften,
  /// Of t^2 + s^2: sum 0 counts those below `low`, and the bins those up to `high`.
  histogram,
};
constexpr int kSums = kPrincipal + 1;
using Sums = std::array<double, kSums>;
constexpr int kBins = 1 << 14;

/// Pairs in tiles, with the inner site running fastest. They are the training sites among themselves within a pattern,
/// where a tile off the diagonal counts twice; or each of those, outer, with each query.
struct Pairs {
  Sites outer;
  Sites inner;
  Profile profile;
  linalg::TileIndex pattern;
  double* values = nullptr;
  /// The residuals' inner products, laid out as `values` and maybe in their place. Null if there are none.
  const double* dots = nullptr;
  double low = 0;
  double high = 0;

  struct Tile {
    Index outer;
    Index inner;
    Index offset;
    Index pitch;
    double multiplicity;
  };

  HR_PORTABLE bool is_symmetric() const { return pattern.count > 0; }
  HR_PORTABLE Index tiles() const { return is_symmetric() ? pattern.count : outer.pitch * inner.pitch / kTileSize; }
  HR_PORTABLE Tile tile(Index k) const {
    if (is_symmetric()) {
      const Index i = pattern.rows[k];
      const Index j = pattern.columns[k];
      return {j * kTileOrder, i * kTileOrder, k * kTileSize, kTileOrder, i == j ? 1.0 : 2.0};
    }
    const Index first = k * kTileOrder % inner.pitch;
    const Index top = k * kTileOrder / inner.pitch * kTileOrder;
    return {top, first, top * inner.pitch + first, inner.pitch, 1};
  }
  HR_PORTABLE int bin(double square) const {
    return static_cast<int>(fmin((square - low) / (high - low) * kBins, kBins - 1.0));
  }
};

}  // namespace hr::operators
