// Recordings that run as fused passes. Making one throws `NotFusable` if it cannot.
//
// A pass differentiates by one reverse sweep, which knows nothing of the rule that a zero coefficient stays zero. If
// its derivatives are all finite, that rule had no say. Otherwise it says so, and the caller works operation by
// operation.
#pragma once

#include "ad/plan/collection.h"

namespace hr::ad {

/// Values, and their Jacobian in compressed rows.
class FusedSystem {
 public:
  FusedSystem(const Recording& recording, Index room);

  const Tensor& starts() const { return starts_; }
  Index entries() const { return entries_; }
  /// Made at each call.
  Tensor indices() const;

  /// Into dense arrays, one for each result; and without `data`, the values alone. Waits, and says if it has succeeded.
  bool operator()(const std::vector<Tensor>& inputs, const std::vector<Tensor>& values, const Tensor* data) const;

 private:
  void cover(const Recording& recording);

  Passes passes_;
  Pool pool_;
  Collection collection_;
  std::vector<int> value_arrays_;
  int data_array_;
  Tensor starts_;
  Index entries_ = 0;
  /// Of the collection's sums.
  Tensor targets_, columns_;
  /// A small pool, as a boundary's is, for one call at a time: allocating it would delay the first pass.
  std::optional<Tensor> kept_pool_;
  mutable std::mutex kept_pool_mutex_;
};

/// The gradient and Hessian of the sum of all results. Each term has its own, dense, and those are collected.
class FusedEnergy {
 public:
  struct Result {
    std::vector<Tensor> values;
    Tensor gradient;
    Entries hessian;  ///< Zeros are stored.
  };

  FusedEnergy(const Recording& recording, Index room);

  std::optional<Result> operator()(const std::vector<Tensor>& inputs, bool with_derivatives) const;

 private:
  Recording recording_;
  Passes passes_;
  Pool pool_;
  std::map<int, int> term_arrays_;
  Collection gradient_, hessian_;
  Tensor gradient_places_;
  Entries pattern_;
};

}  // namespace hr::ad
