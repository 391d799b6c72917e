// The regression's kernels.
#pragma once

#include "operators/jobs.h"
#include "runtime/cuda/device.h"
#include "runtime/room.h"

namespace hr::operators::cuda {

using hr::cuda::Queue;

void each(Queue queue, Index rows, Index cols, const Task& task);
/// Each of the blocks leaves its `kSums` sums in `parts`.
void sweep(Queue queue, Sweep kind, const Pairs& pairs, int blocks, double* parts, Index* bins);

/// The slices of the columns in which queries are located; none if a block takes each query whole.
struct Slices {
  static constexpr int kGroup = 8;  ///< The queries of a block.
  int count = 0;
  double* parts = nullptr;

  Slices(Index width, int rank);
  Index size(Index queries) const { return round_up(queries, kGroup) * (Location::kMostRank + 1) * count; }
  /// A slice's share of each coordinate and, after those, of the square outside the basis.
  HR_PORTABLE double* part(Index query, int slice) const {
    return parts + (query * count + slice) * (Location::kMostRank + 1);
  }
};

void locate(Queue queue, const Location& job, const Slices& slices, bool is_hopper);

/// Up to `kQueries` queries on their way through C, whose rows go in layers.
struct Pass {
  static constexpr int kQueries = 128;
  static constexpr int kFragment = 8;  ///< The queries of one product on the tensor cores.
  static constexpr int kLayer = 16;
  static constexpr int kLayersOfAReach = 2;
  static constexpr int kSitesOfAReach = kLayersOfAReach * kLayer;
  static constexpr int kStrip = 128;
  static constexpr int kShortRest = 16;  ///< Longer residuals need `dots`.

  Pass(Index training, Index terms, Index cols, int multiprocessors);
  /// For so many queries at a time.
  void lay_out(Room& room, Index most);

  int reach_count;
  int strips;
  int splits = 1;  ///< The runs of layers that are summed apart, so that few columns still fill the card.
  Index cols;

  Index first = 0;
  int count = 0;
  int fragments = 0;  ///< That each layer of `weights` has room for.
  /// The residuals' inner products, a row of `count` for each training site.
  const double* dots = nullptr;

  int* order = nullptr;
  int2* reaches = nullptr;  ///< For a few layers each, the fragments of sorted queries that have weights there.
  double* weights = nullptr;
  int2* touched = nullptr;  ///< The same for each split.
  double* partials = nullptr;
};

void weigh(Queue queue, const Combination& job, const Pass& pass, bool is_hopper);
void multiply(Queue queue, const Combination& job, const Pass& pass, bool is_hopper);
void add_up(Queue queue, const Pass& pass, const ArrayView& out, bool is_hopper);

}  // namespace hr::operators::cuda
