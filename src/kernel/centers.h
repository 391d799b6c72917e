// Choosing the centers of a fit, and a length scale from them.
#pragma once

#include "headrace/kernel_estimators.h"
#include "kernel/training_set.h"

namespace hr::kernel {

struct Centers {
  Rows points;              ///< On the host, in X's precision.
  std::vector<Index> rows;  ///< Where they stand in X; empty if they were given as points.
};

/// How many centers the options ask for, if X has `rows` rows of positive weight. Checks the option's shape.
Index count_centers(const Call& call, const FitOptions& options, const Matrix& x, Index rows);

/// The array among the options' centers, if there is one.
ArrayView given_centers(const FitOptions& options);

/// A draw depends on the seed and on which rows have weight, not on the device or the budget.
class CenterChoice {
 public:
  /// Takes no working memory to speak of. Collective, as is `fetch`.
  CenterChoice(Call& call, const FitOptions& options, const TrainingSet& data, std::uint64_t seed);

  const Outline& outline() const { return outline_; }
  Centers fetch() const;

 private:
  Call& call_;
  const Rows& x_;
  Shard shard_;
  std::optional<Rows> given_;
  std::vector<Index> rows_;
  Outline outline_;
};

/// Turns "auto" into the median of the non-zero distances among the first 1000 centers; into one if there are none.
void resolve_sigma(Call& call, const Rows& centers, Kernel& kernel);
Index median_distance_bytes(const Outline& centers, Index features);

}  // namespace hr::kernel
