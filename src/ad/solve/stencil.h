// Matrices on a grid, as stencils.
#pragma once

#include <array>

#include "ad/entries.h"
#include "runtime/call.h"

namespace hr::ad {

using Node = std::array<int, task::kGridAxes>;

inline Index pitch_of(const Node& extents) {
  return round_up(Index{extents[0]} * extents[1] * extents[2], task::kPadding);
}
/// What so many vectors take beside a stencil.
Index vector_bytes(const Node& extents, const std::vector<Node>& offsets, DType dtype, Index count);

struct StencilMatrix {
  Node extents{};
  std::vector<Node> offsets;  ///< The first is zero.
  Tensor values;              ///< (offsets, pitch).
  Tensor flat_offsets;

  /// With room for the values, whose padding is zero.
  StencilMatrix(const Place& place, DType dtype, const Node& extents, std::vector<Node> offsets);

  const Place& place() const { return values.place; }
  Index size() const { return Index{extents[0]} * extents[1] * extents[2]; }
  Index pitch() const { return pitch_of(extents); }
  int count() const { return static_cast<int>(offsets.size()); }
  Index flattened(const Node& node) const { return (Index{node[0]} * extents[1] + node[1]) * extents[2] + node[2]; }
  Span lines(Index work) const { return {Index{extents[0]} * extents[1], extents[2], work}; }

  template <class T>
  task::Stencil<T> read() const {
    return {values.as<T>(), pitch(), flat_offsets.as<Index>(), count()};
  }

  /// So many vectors of zeros, with the margins that `relax` reads.
  std::vector<Tensor> vectors(Index count) const;
  /// See `task::Relax`.
  void relax(const Tensor& x, const Tensor* b, const Tensor* weights, const Tensor& out) const;
};

/// A system's matrix in float64, scaled so that its largest entry is near one.
struct GridOperator {
  static constexpr int kMostOffsets = 128;

  StencilMatrix matrix;
  double scale = 1;
  /// See `task::ClassifyRows`. The signs also bring the largest coupled row near one, for float32.
  Tensor signs, inverses, sizes;

  /// None if the matrix is no stencil. Throws unless the budget has room for a whole solve.
  static std::optional<GridOperator> of(Call& call, const Entries& rows, const Shape& grid);

  bool has_positive_diagonal() const;
};

}  // namespace hr::ad
