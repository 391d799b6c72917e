// A sparse symmetric float64 matrix in dense tiles, and its Cholesky factor A = L L'.
//
// A *panel* is a dense matrix beside it: it has a row for each row of the tiles, padding included. Its rows are
// contiguous, and start at multiples of 16 bytes.
#pragma once

#include <optional>

#include "linalg/sparse/pattern.h"
#include "runtime/call.h"

namespace hr::linalg {

/// Makes an array on one device: from the working memory, or for something that outlives the call.
using Allocator = std::function<Array(const Shape&, DType)>;
Allocator working_memory(Executor& device);
Allocator lasting_memory(Device device);

/// With zeros in the rows of padding. `spare` more rows, padded likewise, follow those.
Array make_panel(Executor& device, const Allocator& allocate, Index rows, Index cols, Index spare = 0);
inline Index panel_bytes(Index rows, Index cols) { return 8 * round_up(rows, kTileOrder) * round_up(cols, 2); }

/// A pattern, with its lists on a device.
struct TileLayout {
  TileLayout() = default;
  TileLayout(Executor& device, const Allocator& allocate, TilePattern pattern);

  TilePattern pattern;
  Array words;
  TileIndex index;

  /// Numbers for all the tiles, one after another and each by columns. Diagonal tiles have both their triangles.
  Shape values_shape() const { return {pattern.count(), kTileSize}; }
};

/// L, and the inverse of each of its diagonal tiles.
struct TileFactor {
  TileLayout layout;
  Array values;
  Array inverses;

  /// With room for the values, which the caller fills with A.
  TileFactor(Executor& device, const Allocator& allocate, TilePattern pattern);
  /// What it takes, with the working memory of the operations on it.
  static Index bytes(Index tiles, Index side) { return (tiles + side) * (8 * kTileSize + 64); }
};

class TileAlgebra : public Interface {
 public:
  /// Turns A into L. Returns log det A; nothing if A is not positive definite.
  virtual std::optional<double> factor(const TileFactor& factor) = 0;
  /// panel = inverse(L) panel.
  virtual void forward(const TileFactor& factor, const ArrayView& panel) = 0;
  /// panel = inverse(L') panel.
  virtual void backward(const TileFactor& factor, const ArrayView& panel) = 0;
  /// The entries of inverse(A) that lie in the pattern, by Takahashi's recurrence: twice the work of `factor`.
  virtual void invert_selected(const TileFactor& factor, const ArrayView& out) = 0;

  /// out = A panel.
  virtual void multiply(const TileLayout& layout, const ArrayView& values, const ArrayView& panel,
                        const ArrayView& out) = 0;
  /// out = alpha a b' + beta out, within the pattern, for two panels.
  virtual void add_products(const TileLayout& layout, double alpha, const ArrayView& a, const ArrayView& b, double beta,
                            const ArrayView& out) = 0;
};

std::unique_ptr<TileAlgebra> make_tile_algebra(Call& call);
std::unique_ptr<TileAlgebra> make_cpu_tile_algebra(Call& call);
extern "C" TileAlgebra* headrace_cuda_tile_algebra(Call& call);

}  // namespace hr::linalg
