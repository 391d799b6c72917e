// What the GPU's kernel families share. In a sweep, each block holds some points of one side, and the other side
// streams past. K v holds rows; K' u is the same sweep with the sides exchanged.
#pragma once

#include <algorithm>

#include "kernel/profile.h"
#include "runtime/cuda/device.h"

namespace hr::kernel::cuda {

using hr::cuda::Queue;

/// `Engine::tile_rows`.
inline constexpr int kTile = 128;
/// Packed points are padded to a multiple of every tile's size, by repeating the last.
inline constexpr int kPadding = 384;

/// Some rows of an array: `count` of them, from place `first` in an order.
struct Selection {
  const Index* order = nullptr;  ///< Null is the natural order.
  Index first = 0;
  Index count = 0;

  HR_PORTABLE Index operator[](Index i) const { return order != nullptr ? order[first + i] : first + i; }
  HR_PORTABLE Index padded() const { return round_up(count, kPadding); }
};

/// Packed points.
struct Side {
  void* data = nullptr;
  Selection points;
};

/// Some columns of a float64 matrix in C order.
struct Columns {
  double* data = nullptr;  ///< The first of them.
  Index stride = 0;
  int count = 0;

  Columns(const ArrayView& matrix, Index first, Index most)
      : data(matrix.as<double>() + first),
        stride(matrix.cols()),
        count(static_cast<int>(std::min(most, matrix.cols() - first))) {}
  HR_PORTABLE double& operator()(Index row, Index col) const { return data[row * stride + col]; }
};

/// Where entries of K go, when centers are held and rows stream: `Engine::matrix` without coefficients, and
/// `Engine::fold` with them.
struct Sink {
  Grid out;
  Index rows = 0;
  const double* coefficients = nullptr;
  Index runs = 1;
};

/// How the work is cut: `held` tiles of one side, each against `splits` ranges of the other side's `units`.
struct Schedule {
  int held = 0;
  int units = 0;
  int splits = 1;

  /// With `slots` blocks running at once, finds the splits that leave the fewest idle at the end.
  Schedule(Index held_tiles, Index streamed_units, int slots, int least_splits = 1)
      : held(static_cast<int>(held_tiles)),
        units(static_cast<int>(streamed_units)),
        splits(std::min(least_splits, units)) {
    constexpr Index kStartingCost = 2;  // Of a range, in units.
    const auto cost = [&](Index parts) {
      return ceil_div(held * parts, slots) * (ceil_div(units, parts) + kStartingCost);
    };
    const Index most = most_items(held, units, slots, least_splits) / held;
    for (int parts = splits + 1; parts <= most; ++parts) splits = cost(parts) < cost(splits) ? parts : splits;
  }

  /// A bound on `items` that never falls as the sides grow, for planning memory.
  static Index most_items(Index held, Index units, int slots, int least_splits = 1) {
    constexpr Index kWaves = 8;
    return std::min(held * units, held * least_splits + kWaves * slots);
  }

  HR_PORTABLE int items() const { return held * splits; }
  /// Neighbouring items share their held tile, so that those running together touch few tiles of either side.
  HR_PORTABLE int held_tile(int item) const { return item / splits; }
  HR_PORTABLE int split(int item) const { return item % splits; }
  HR_PORTABLE int first_unit(int item) const { return start_of(split(item)); }
  HR_PORTABLE int end_unit(int item) const { return start_of(split(item) + 1); }
  HR_PORTABLE int start_of(int part) const { return part * (units / splits) + std::min(part, units % splits); }
};

/// Each item's sums, as [item][row of its held tile][width], in float64.
struct Partials {
  double* data = nullptr;
  int tile_rows = 0;
  int width = 0;

  HR_PORTABLE double& operator()(Index item, int row, int col) const {
    return data[(item * tile_rows + row) * width + col];
  }
};

/// out[held[i], c] += factors[c] times the sum over the splits, in a fixed order. `factors` may be null.
void add_partials(Queue queue, const Partials& partials, const Schedule& schedule, const double* factors,
                  const Selection& held, const Columns& out);

/// `Engine::pair_up`.
void pair_up(Queue queue, const Profile& profile, const ArrayView& x, const ArrayView& z, const Axes& axes, bool scores,
             const ArrayView& out);

}  // namespace hr::kernel::cuda
