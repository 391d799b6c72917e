// The data of a fit, checked, with the scales that make the solver blind to the units of y and of the weights.
#pragma once

#include <vector>

#include "kernel/gram.h"
#include "kernel/shard.h"

namespace hr::kernel {

/// The solver sees weights of mean one, and targets (y - intercept) / unit whose largest is about one.
class TrainingSet {
 public:
  /// With `classes`, y holds labels, and each class listed gives a column of +1 and -1. Checks all but X's values.
  TrainingSet(Call& call, const Matrix& x, const ArrayView& y, const ArrayView& weight, std::vector<double> classes,
              bool fit_intercept, const std::optional<Shard>& shard = {});

  const Rows& x() const { return x_; }
  const ArrayView& y() const { return y_; }
  /// Unscaled; may be absent.
  const ArrayView& weight() const { return weight_; }
  double weight_scale() const { return weight_scale_; }
  Index rows() const { return x_.rows(); }
  const Shard& shard() const { return shard_; }
  Ranks& ranks() const { return *shard_.ranks; }
  /// The same for the rows that have weight.
  const Shard& weighted() const { return weighted_; }
  Index targets() const { return classes().empty() ? y_.cols() : std::ssize(classes()); }
  const std::vector<double>& classes() const { return view_.classes; }
  const std::vector<double>& intercept() const { return view_.intercept; }
  /// Powers of two, so that scaling by them is exact.
  const std::vector<double>& units() const { return units_; }

  const std::vector<double>& inverse_units() const { return view_.scale; }
  /// The weighted mean of each scaled target's squares.
  const std::vector<double>& mean_squares() const { return mean_squares_; }

  /// out = the targets of some rows of y, less the intercept and unscaled. Both arrays are on `device`.
  void center(Executor& device, const ArrayView& y, const ArrayView& out) const;

  /// The weights alone.
  RowTerms weighting() const { return {.weight = weight_, .weight_scale = weight_scale_}; }
  /// The weights, with the offset that makes the row-side sum weight * (K v - targets).
  RowTerms misfit() const { return {weight_, weight_scale_, y_, &view_}; }

 private:
  /// `visit(column, value, share of the weight)` for each target of a row that has weight.
  template <class Visit>
  void visit_targets(Call& call, const Visit& visit) const;
  void survey_weights(Call& call);
  void survey_targets(Call& call, bool fit_intercept);

  Rows x_;
  ArrayView y_, weight_;
  Targets view_;
  double weight_scale_ = 1;
  Shard shard_, weighted_;

  std::vector<double> units_;
  std::vector<double> mean_squares_;
};

/// Throws unless the weights are finite and none is negative.
void require_weights(Call& call, const ArrayView& weight);

}  // namespace hr::kernel
