// A V-cycle that is built from the matrix alone, as a preconditioner. For a positive definite matrix it is one too.
#pragma once

#include "ad/solve/stencil.h"

namespace hr::ad {

class Multigrid {
 public:
  /// Shorter axes are not coarsened, and a level that has only such is solved densely.
  static constexpr int kLeastHalved = 8;

  explicit Multigrid(const GridOperator& fine);
  /// The most working memory that it takes.
  static Index bytes(const Node& extents, const std::vector<Node>& offsets);

  /// An approximate solution for this residual, which is zero in the rows that `inverses` solves.
  void operator()(const Tensor& residual, const Tensor& out) const;

 private:
  using Transfer = std::array<task::Interpolation, task::kGridAxes>;

  struct Level {
    explicit Level(StencilMatrix own);

    StencilMatrix matrix;
    Tensor weights, b, x, spare;
    Transfer from_coarse{};
  };

  static Transfer transfer_for(const StencilMatrix& matrix);
  template <class T>
  void cycle(const Tensor& residual, const Tensor& out) const;

  Tensor signs_;
  std::vector<Level> levels_;
  Tensor inverse_;
};

}  // namespace hr::ad
