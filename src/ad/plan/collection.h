// Sums of a list's elements by key, whose sorting is done once. No sum depends on the threads.
#pragma once

#include "ad/plan/passes.h"

namespace hr::ad {

/// Where passes leave the derivatives that have to be added up or put in order: row after row in one list.
class Pool {
 public:
  explicit Pool(Passes& passes) : array_(passes.add_array()) {}

  /// Has the pass write here.
  void take(Pass& pass, DType dtype);
  /// The places of one derivative of a pass that it took.
  static Tensor places(const Pass& pass, int derivative);

  int array() const { return array_; }
  Index size() const { return size_; }

 private:
  int array_;
  Index size_ = 0;
};

class Collection {
 public:
  /// Adds the list's elements at these places, each under its key, unless that is negative.
  void add(const Tensor& keys, const Tensor& places);
  /// Gives the distinct keys, ascending: the order of the sums. `bound` is above all.
  Tensor sort(const Place& place, Index bound);

  /// Each sum to its target in a dense array.
  void operator()(const Tensor& list, const Tensor& targets, const Tensor& out) const;
  /// Whether that takes memory.
  bool allocates() const { return has_long_run_; }

 private:
  std::vector<Tensor> keys_;
  std::vector<Tensor> places_;
  Tensor order_;
  Tensor runs_;
  bool has_long_run_ = false;
};

}  // namespace hr::ad
