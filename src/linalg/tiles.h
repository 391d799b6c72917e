// A lower triangle cut into tiles, and into bands of tile rows that fit a device.
#pragma once

#include "linalg/courier.h"

namespace hr::linalg {

struct Tiles {
  Index order = 0;
  Index size = 0;
  DType dtype = DType::float64;
  int depth = Courier::kLeastDepth;

  /// With which a band can have one row of tiles.
  static Index least_bytes(const Dense& dense, Index order, DType dtype);
  /// The fastest that `allowance` has room for, and small enough to keep `workers` busy.
  static Tiles within(const Dense& dense, Index order, DType dtype, Index allowance, int workers);

  Index count() const { return ceil_div(order, size); }
  /// The elements in tiles `first` up to `end`, along one axis.
  Index extent(Index first, Index end) const { return std::min(end * size, order) - std::min(first * size, order); }
  ArrayView rows(const ArrayView& matrix, Index first, Index end) const {
    return matrix.slice_rows(first * size, (end - first) * size);
  }
  ArrayView cols(const ArrayView& matrix, Index first, Index end) const {
    return matrix.slice_cols(first * size, (end - first) * size);
  }
  ArrayView at(const ArrayView& matrix, Index i, Index j) const { return cols(rows(matrix, i, i + 1), j, j + 1); }

  /// What a worker needs besides a band.
  Index fixed_bytes(const Dense& dense) const {
    return dense.workspace_bytes() + Courier::bytes(size, dtype, depth) + 8;
  }
  /// Where each band starts, and the last one ends. A band has at most `most` rows of tiles.
  std::vector<Index> bands(const Dense& dense, Index allowance, Index most) const;
};

/// Tile rows `first` up to `end` of a lower triangle on a device, and one further row of the band's own columns.
/// Each column of tiles is one matrix, so that a step is one large product.
class Band {
 public:
  static Index elements(const Tiles& tiles, Index first, Index end);

  /// Room for any of the bands that `Tiles::bands` gave.
  static Array allocate(Executor& device, const Tiles& tiles, const std::vector<Index>& bands);

  /// Tiles are stored in the order of `like`.
  Band(const ArrayView& room, const Tiles& tiles, Index first, Index end, const ArrayView& like);

  Index first() const { return first_; }
  Index end() const { return end_; }
  const ArrayView& storage() const { return storage_; }
  /// Tiles (top, k) down to (bottom, k), which it excludes.
  ArrayView column(Index k, Index top, Index bottom) const;
  ArrayView at(Index i, Index k) const { return column(k, i, i + 1); }
  /// Tiles `left` up to `right` of the further row, as high as row i.
  ArrayView spare(Index i, Index left, Index right) const;

 private:
  const Tiles& tiles_;
  Index first_, end_;
  ArrayView storage_;
  std::vector<ArrayView> columns_;
  ArrayView spare_;
};

}  // namespace hr::linalg
