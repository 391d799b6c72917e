// Choosing the centers of a fit, and a length scale from them.
#pragma once

#include "headrace/kernel_ridge.h"
#include "kernel/training_set.h"

namespace hr::kernel {

struct Centers {
  Array points;             ///< On the host, in X's precision.
  std::vector<Index> rows;  ///< Where they stand in X; empty if they were given as points.
};

/// How many centers the options ask for among `rows` rows. Checks the option's shape.
Index count_centers(const Call& call, const RidgeOptions& options, Index rows, Index features);

/// A draw depends on the seed and on which rows have weight, not on the device or the budget.
Centers choose_centers(Call& call, const RidgeOptions& options, const TrainingSet& data, std::uint64_t seed);

/// The median of the non-zero distances among the first 1000 points; one if there are none.
double median_distance(Call& call, const ArrayView& points);
Index median_distance_bytes(Index points, Index features);

}  // namespace hr::kernel
