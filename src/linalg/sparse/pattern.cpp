#include "linalg/sparse/pattern.h"

#include <algorithm>
#include <numeric>

#include "linalg/sparse/elimination.h"

namespace hr::linalg {

TilePattern::TilePattern(const std::vector<int>& row_starts, const std::vector<int>& columns)
    : side_(static_cast<int>(row_starts.size()) - 1), count_(static_cast<int>(columns.size())) {
  std::vector<int> column_starts(side_ + 1);
  for (const int column : columns) ++column_starts[column + 1];
  std::partial_sum(column_starts.begin(), column_starts.end(), column_starts.begin());
  std::vector<int> rows(count_);
  std::vector<int> by_column(count_);
  std::vector<int> next = column_starts;
  for (int row = 0; row < side_; ++row) {
    for (int tile = row_starts[row]; tile < row_starts[row + 1]; ++tile) {
      rows[tile] = row;
      by_column[next[columns[tile]]++] = tile;
    }
  }
  for (const std::span<const int> list :
       std::initializer_list<std::span<const int>>{row_starts, column_starts, rows, columns, by_column}) {
    words_.insert(words_.end(), list.begin(), list.end());
  }
}

TileIndex TilePattern::index(const int* words) const {
  const int* const by_tile = words + 2 * Index{side_ + 1};
  return {side_, count_, words, by_tile, by_tile + count_, words + side_ + 1, by_tile + 2 * Index{count_}};
}

TilePattern TilePattern::envelope(std::span<const int> first) {
  std::vector<int> row_starts{0};
  std::vector<int> columns;
  for (int row = 0; row < std::ssize(first); ++row) {
    for (int column = first[row]; column <= row; ++column) columns.push_back(column);
    row_starts.push_back(static_cast<int>(columns.size()));
  }
  return {row_starts, columns};
}

TilePattern TilePattern::with_fill(const std::vector<std::vector<int>>& nonzero) {
  EliminationTree tree(static_cast<int>(nonzero.size()));
  std::vector<int> row_starts{0};
  std::vector<int> columns;
  for (int row = 0; row < std::ssize(nonzero); ++row) {
    for (const int column : nonzero[row]) tree.add(row, column, [&](int found) { columns.push_back(found); });
    std::sort(columns.begin() + row_starts.back(), columns.end());
    columns.push_back(row);
    row_starts.push_back(static_cast<int>(columns.size()));
  }
  return {row_starts, columns};
}

double TilePattern::factor_flops() const {
  const TileIndex lists = index();
  double products = 0;
  for (int j = 0; j < side_; ++j) {
    const double height = lists.column_starts[j + 1] - lists.column_starts[j];
    products += height * (height + 1) / 2;
  }
  return 2.0 * kTileOrder * kTileSize * products;
}

}  // namespace hr::linalg
