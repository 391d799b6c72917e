// Symbolic Cholesky factorisation, a row at a time.
#pragma once

#include <vector>

namespace hr::linalg {

/// A row of the factor is the union of the paths in the elimination tree from the matrix's own entries to the diagonal.
class EliminationTree {
 public:
  explicit EliminationTree(int order) : parent_(order, -1), seen_in_(order, -1) {}

  /// For an entry below the diagonal, calls `found(column)` on the entries of the factor that it adds to its row.
  /// Rows must come in order.
  template <class Found>
  void add(int row, int column, const Found& found) {
    for (; column != row && seen_in_[column] != row; column = parent_[column]) {
      seen_in_[column] = row;
      if (parent_[column] < 0) parent_[column] = row;
      found(column);
    }
  }

 private:
  std::vector<int> parent_;
  std::vector<int> seen_in_;
};

}  // namespace hr::linalg
