// The nodes nearest to a place, across periodic faces too.
#pragma once

#include "operators/stencil/jobs.h"
#include "runtime/call.h"

namespace hr::operators::stencil {

class Neighbors {
 public:
  /// `nodes`, float64 on the host and in C order, must outlive it.
  Neighbors(Call& call, const ArrayView& nodes, const Domain& domain);
  Neighbors(const Neighbors&) = delete;
  Neighbors& operator=(const Neighbors&) = delete;
  ~Neighbors();

  /// Nodes that coincide count as one, which the lowest of their numbers names.
  Index distinct() const { return distinct_; }
  int name_of(int node) const { return names_[node]; }

  /// Fills `out` with distinct nodes, nearest first; ties go to the lower number. There must be enough.
  void find(const double* place, std::span<int> out) const;

 private:
  class Tree;
  std::unique_ptr<Tree> tree_;
  std::vector<int> names_;
  Index distinct_ = 0;
};

}  // namespace hr::operators::stencil
