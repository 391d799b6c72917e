// The two halves of a prediction, as an engine gets them.
#pragma once

#include <functional>

#include "operators/tasks.h"

namespace hr::operators {

/// From raw queries to their coordinates and sites.
struct Location {
  static constexpr int kMostRank = 16;
  Grid x;
  Index width;
  Standard standard;
  Rows basis;
  Placement placement;
  Rows coordinates;
  Sites sites;
};

/// Gives a matrix with contiguous rows for results. Making one can take Python as long as a GPU takes to fill it, so it
/// is asked for as late as can be.
using Target = std::function<ArrayView()>;

/// out = k(queries, training)' C + p(queries)' B. The training sites ascend in their first coordinate, so each tile of
/// them is reached by a run of the sorted queries, and C is read once for all.
struct Combination {
  Sites training;
  Sites queries;
  Profile profile;
  Trend trend;
  /// The residuals' coordinates, a row for each site.
  ArrayView training_rest;
  ArrayView query_rest;
  /// A panel with C, and B in its spare rows.
  ArrayView coefficients;
  const Target& out;
  /// A GPU calls it once the work that counts the queries' neighbors is queued, before the far longer product.
  const std::function<void()>& counted;
};

}  // namespace hr::operators
