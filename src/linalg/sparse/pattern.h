// Which tiles of a symmetric matrix's lower triangle exist.
#pragma once

#include <span>
#include <vector>

#include "runtime/portable.h"

namespace hr::linalg {

/// The order of a tile: a block of GPU threads holds one in its registers, and a CPU core in its first cache.
constexpr int kTileOrder = 64;
constexpr int kTileSize = kTileOrder * kTileOrder;

/// A pattern's lists, on any device. Tiles are numbered row by row, so a row ends with its diagonal tile.
struct TileIndex {
  int side = 0;
  int count = 0;
  const int* row_starts = nullptr;
  const int* rows = nullptr;
  const int* columns = nullptr;
  const int* column_starts = nullptr;
  const int* by_column = nullptr;  ///< The tiles, column by column, each from its diagonal down.

  HR_PORTABLE int diagonal(int i) const { return row_starts[i + 1] - 1; }

  /// Tile (i, j) for j <= i, or -1.
  HR_PORTABLE int find(int i, int j) const {
    // In a row without gaps this first guess is right.
    int high = diagonal(i);
    int low = high - (i - j) > row_starts[i] ? high - (i - j) : row_starts[i];
    if (columns[low] >= j) high = low;
    while (low < high) {
      const int middle = low + (high - low) / 2;
      if (columns[middle] < j) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    return columns[low] == j ? low : -1;
  }
};

/// It holds all the fill of a Cholesky factorisation.
class TilePattern {
 public:
  TilePattern() = default;
  /// Row i has every tile from `first[i]` to its diagonal.
  static TilePattern envelope(std::span<const int> first);
  /// Row i has the tiles `nonzero[i]`, in any order and below the diagonal, and those that elimination fills.
  static TilePattern with_fill(const std::vector<std::vector<int>>& nonzero);

  Index count() const { return count_; }
  /// Of a factorisation, and of a sweep for each right-hand side.
  double factor_flops() const;
  double sweep_flops() const { return 2.0 * kTileSize * count_; }

  /// All the lists in one, and their view in a copy of it.
  std::span<const int> words() const { return words_; }
  TileIndex index(const int* words) const;
  TileIndex index() const { return index(words_.data()); }

 private:
  TilePattern(const std::vector<int>& row_starts, const std::vector<int>& columns);

  int side_ = 0;
  int count_ = 0;
  std::vector<int> words_;
};

}  // namespace hr::linalg
