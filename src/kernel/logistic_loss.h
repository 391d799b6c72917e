// The rows' side of logistic regression: O(n) numbers on the host, beside products of O(n m).
#pragma once

#include "kernel/training_set.h"

namespace hr::kernel {

/// The weighted mean of log(1 + exp(-y f)), for one column y of +1 and -1.
class LogisticLoss {
 public:
  LogisticLoss(Call& call, const TrainingSet& data);

  /// Makes y +1 for this label. Returns its log odds.
  double choose_class(double label);

  /// Where the solver writes f, and the change that a whole step would make to it.
  const Array& values() const { return values_; }
  const Array& changes() const { return changes_; }

  /// The loss at `values`. Updates `slopes` and `curvatures`.
  double evaluate();
  /// Each row's derivatives, times its weight over the mean weight.
  RowTerms slopes() const { return {.source = slopes_}; }
  RowTerms curvatures() const { return {.weight = curvatures_}; }
  double mean_curvature() const;

  /// How far the loss after a share of the step lies above its tangent. Unlike a difference of losses, this stays
  /// accurate for the smallest steps.
  double excess(double share) const;
  /// Among the rows that have weight.
  double largest_change() const;

 private:
  /// The mean of `term(i)`, in an order that does not depend on the threads' timing.
  template <class Term>
  double mean(const Term& term) const;
  double sign(Index i) const { return labels_.as<double>()[i] == label_ ? 1 : -1; }
  double weight(Index i) const { return weight_(i, 0) * weight_scale_; }

  Shard shard_;
  int threads_;
  Array labels_, own_weights_, values_, changes_, slopes_, curvatures_;
  Grid weight_;
  double weight_scale_;
  double label_ = 0;
};

/// 1 / (1 + exp(-u)) and log(1 + exp(u)), with no exponential of a positive number.
double sigmoid(double u);
double softplus(double u);

}  // namespace hr::kernel
