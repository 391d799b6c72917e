// What every use of an estimator on training data begins with.
#pragma once

#include "headrace/kernel_estimators.h"
#include "kernel/training_set.h"

namespace hr::kernel {

/// Checks all but the values in the arrays, and chooses the devices.
Shard begin_fit(Call& call, const FitOptions& options, const Matrix& x, const ArrayView& y, const ArrayView& weight,
                Ranks& ranks = Ranks::alone());

/// A classifier's labels, after `begin_fit`.
struct Labels {
  Labels(Call& call, const Classifier& classifier, const ArrayView& labels, const ArrayView& sample_weight,
         Ranks& ranks = Ranks::alone());

  std::vector<Index> classes;  ///< Ascending.
  Array weight;                ///< With the classes' weights; absent if all are one.

  /// Those that get a column.
  std::vector<double> columns() const { return {classes.begin() + (classes.size() == 2 ? 1 : 0), classes.end()}; }
};

void require_labels(const Call& call, const ArrayView& labels);

}  // namespace hr::kernel
