#include "linalg/sparse/split_band.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "linalg/sparse/ordering.h"

namespace hr::linalg {
namespace {

/// Gives each row of tiles the step at which it can be eliminated.
class Schedule {
 public:
  explicit Schedule(const TileIndex& band) : steps(band.side), band_(band) {}

  /// Of the rows from `first` to `end`. Returns the number of steps that they take.
  int cut(int first, int end, int depth) {  // NOLINT(misc-no-recursion): `depth` deep
    int left = first;
    int right = first;
    // The separator that leaves the two sides most alike: no row from `right` on reaches one before `left`.
    for (; depth > 0 && right < end && left - first < end - right; ++right) left = std::max(first, reach(right + 1));
    if (left == first || right == end) {
      const bool is_last = first > 0 && end == band_.side - 1;
      for (int row = first; row < end; ++row) steps[row] = is_last ? end - 1 - row : row - first;
      return end - first;
    }
    int step = std::max(cut(first, left, depth - 1), cut(right, end, depth - 1));
    for (int row = left; row < right; ++row) steps[row] = step++;
    return step;
  }

  int reach(int row) const { return band_.columns[band_.row_starts[row]]; }

  std::vector<int> steps;

 private:
  TileIndex band_;
};

}  // namespace

SplitBand split_band(const TilePattern& envelope, int depth) {
  const int side = envelope.index().side;
  Schedule schedule(envelope.index());
  schedule.steps.back() = schedule.cut(0, side - 1, depth);
  std::vector<int> order(side);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](int row) { return std::pair(schedule.steps[row], row); });

  const std::vector<int> places = places_in(order);
  std::vector<std::vector<int>> nonzero(side);
  for (int row = 0; row < side; ++row) {
    for (int column = schedule.reach(row); column < row; ++column) {
      const auto [low, high] = std::minmax(places[row], places[column]);
      nonzero[high].push_back(low);
    }
  }
  return {std::move(order), TilePattern::with_fill(nonzero)};
}

int quickest_split(const TilePattern& envelope, Index columns) {
  // Figures of an H200. A step of the chain is one of the factorisation, and one of each of four sweeps.
  constexpr double kSecondsForAStep = 43e-6;
  constexpr double kFlopsPerSecond = 25e12;
  constexpr double kSecondsToReorderANumber = 1e-11;
  constexpr int kMostDepth = 5;  // More pieces than this do not fit on the card together.
  const double side = envelope.index().side;
  const double width = static_cast<double>(envelope.count()) / side;
  const double sweeps = 2 * envelope.sweep_flops() * static_cast<double>(columns);
  const auto seconds_at = [&](int depth) {
    const double pieces = std::exp2(depth);
    const double chain = (side - (pieces - 1) * width) / pieces + depth * width;
    // An inner piece carries a separator along, which doubles the height of its columns.
    const double inner = depth > 1 ? 1 - 2 / pieces : 0;
    const double flops = envelope.factor_flops() * (1 + 3 * inner) + sweeps * (1 + inner);
    const double reordered = depth > 0 ? side * kTileOrder * static_cast<double>(columns) : 0;
    return chain * kSecondsForAStep + flops / kFlopsPerSecond + reordered * kSecondsToReorderANumber;
  };
  int depth = 0;
  while (depth < kMostDepth && side >= 2 * width * std::exp2(depth + 1) && seconds_at(depth + 1) < seconds_at(depth)) {
    ++depth;
  }
  return depth;
}

}  // namespace hr::linalg
