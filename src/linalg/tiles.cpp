#include "linalg/tiles.h"

#include "runtime/plan.h"

namespace hr::linalg {
namespace {

constexpr Index kLeastTile = 32;

Index bytes_with_one_row(const Dense& dense, const Tiles& tiles) {
  return tiles.fixed_bytes(dense) + tiles.size * (tiles.order + tiles.size) * size_of(tiles.dtype);
}

}  // namespace

Index Tiles::least_bytes(const Dense& dense, Index order, DType dtype) {
  return bytes_with_one_row(dense, {order, std::min(order, kLeastTile), dtype});
}

Tiles Tiles::within(const Dense& dense, Index order, DType dtype, Index allowance, int workers) {
  constexpr Index kRowsForEachWorker = 4;
  const auto of_size = [&](Index size) {
    return Tiles{order, size, dtype, Courier::best_depth(dense.device(), size, dtype, workers)};
  };
  // Traffic falls with the height of the bands, so most of the room is left to them.
  const auto crowds_bands = [&](Index size) { return 3 * bytes_with_one_row(dense, of_size(size)) > allowance; };
  const Index largest = workers > 1 ? order / (kRowsForEachWorker * workers) : order;
  Index size = dense.tile_order();
  while (size > kLeastTile && (size > largest || crowds_bands(size))) size = std::max(size / 2, kLeastTile);
  Tiles tiles = of_size(std::min(size, order));
  if (crowds_bands(tiles.size)) tiles.depth = std::min(tiles.depth, Courier::kLeastDepth);
  return tiles;
}

std::vector<Index> Tiles::bands(const Dense& dense, Index allowance, Index most) const {
  const Index room = (allowance - fixed_bytes(dense)) / size_of(dtype);
  std::vector<Index> starts{0};
  for (Index first = 0; first < count(); first = starts.back()) {
    starts.push_back(largest_that_fits(first + 1, std::min(count(), first + most),
                                       [&](Index end) { return Band::elements(*this, first, end) <= room; }));
  }
  return starts;
}

Index Band::elements(const Tiles& tiles, Index first, Index end) {
  Index total = tiles.extent(first, end) * (tiles.extent(0, first) + tiles.size);
  for (Index k = first; k < end; ++k) total += tiles.extent(k, end) * tiles.extent(k, k + 1);
  return total;
}

Array Band::allocate(Executor& device, const Tiles& tiles, const std::vector<Index>& bands) {
  Index most = 0;
  for (std::size_t k = 1; k < bands.size(); ++k) most = std::max(most, elements(tiles, bands[k - 1], bands[k]));
  return device.allocate({most}, tiles.dtype);
}

Band::Band(const ArrayView& room, const Tiles& tiles, Index first, Index end, const ArrayView& like)
    : tiles_(tiles), first_(first), end_(end), storage_(room.slice_rows(0, elements(tiles, first, end))) {
  Index used = 0;
  const auto carve = [&](Index rows, Index cols) {
    used += rows * cols;
    return laid_out_like(like, storage_.slice_rows(used - rows * cols, rows * cols), {rows, cols});
  };
  // First, where its alignment does not depend on the last, ragged tile.
  spare_ = carve(tiles.size, tiles.extent(first, end));
  for (Index k = 0; k < end; ++k)
    columns_.push_back(carve(tiles.extent(std::max(k, first), end), tiles.extent(k, k + 1)));
}

ArrayView Band::column(Index k, Index top, Index bottom) const {
  return tiles_.rows(columns_[k], top - std::max(k, first_), bottom - std::max(k, first_));
}

ArrayView Band::spare(Index i, Index left, Index right) const {
  return tiles_.cols(spare_, left - first_, right - first_).slice_rows(0, tiles_.extent(i, i + 1));
}

}  // namespace hr::linalg
