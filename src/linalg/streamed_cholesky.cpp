// Row by row: tile k of row i is L[i, k] = (A[i, k] - sum over q < k of L[i, q] L[k, q]') / L[k, k]'. A pass makes
// the columns of one band, whose rows k stay on the device. Rows are dealt to the workers in turn, and each trails
// the one above by a few tiles, so the workers run ahead of the diagonal as a wave.
#include "linalg/cholesky.h"
#include "linalg/streamed.h"
#include "runtime/team.h"

namespace hr::linalg {
namespace {

struct FailingMinor : std::exception {
  explicit FailingMinor(Index order) : order(order) {}
  Index order;
};

class Worker {
 public:
  /// `finished[i]` counts the tiles of row i that are final in `lower`. It belongs to the team's lock.
  Worker(Call& call, const ArrayView& lower, const Tiles& tiles, std::vector<Index>& finished)
      : call_(call),
        team_(call.team()),
        device_(call.device()),
        dense_(make_dense(call, device_)),
        lower_(lower),
        tiles_(tiles),
        finished_(finished),
        courier_(call, lower, tiles.size, tiles.depth) {}

  void pass(int worker, const Band& band) {
    filled_.resize(band.end());
    for (Index k = 0; k < band.end(); ++k) filled_[k] = std::max(k, band.first());
    for (Index i = band.first(); i < tiles_.count(); ++i) {
      if (i % team_.size() == worker) make_row(band, i);
    }
    courier_.flush();
  }

 private:
  void make_row(const Band& band, Index i) {
    const Index first = band.first();
    const Index end = std::min(i + 1, band.end());
    device_.assign(band.spare(i, first, end), just(0.0));
    for (Index k = 0; k < first; ++k) {
      gather(band, k, i);
      const ArrayView known = courier_.fetch(tiles_.at(lower_, i, k));
      subtract(band, i, known, k, first, end);
      keep(band, i, k, known);
    }
    for (Index k = first; k < end; ++k) {
      gather(band, k, i);
      const Part part = k == i ? Part::lower : Part::whole;
      const ArrayView tile = band.spare(i, k, k + 1);
      device_.assign(tile, multiply_add(1.0, tile, courier_.fetch(tiles_.at(lower_, i, k), part)));
      // The last tile's share goes to this one first, whose division can then run beside the rest.
      const auto subtract_last = [&](Index left, Index right) {
        if (k > first) subtract(band, i, band.spare(i, k - 1, k), k - 1, left, right);
      };
      dense_->overlap(
          [&] {
            subtract_last(k, k + 1);
            if (k < i) dense_->divide(band.at(k, k).transposed(), Triangle::upper, tile);
          },
          [&] { subtract_last(k + 1, end); });
      if (const Index minor = k == i ? factor_in_place(*dense_, tile) : 0; minor != 0) {
        throw FailingMinor(i * tiles_.size + minor);
      }
      keep(band, i, k, tile);
      courier_.send(tile, tiles_.at(lower_, i, k), part, announcement(i, k));
    }
  }

  /// Takes L[i, k] L[j, k]' from tile j of row i, for j from `left` up to `right`.
  void subtract(const Band& band, Index i, const ArrayView& known, Index k, Index left, Index right) {
    const Index beside = std::min(right, i);
    if (left < beside) {
      dense_->multiply(-1, known, band.column(k, left, beside).transposed(), 1, band.spare(i, left, beside));
    }
    if (left <= i && i < right) dense_->square(-1, known, 1, band.spare(i, i, i + 1));
  }

  void keep(const Band& band, Index i, Index k, const ArrayView& tile) {
    if (i >= band.end()) return;
    device_.copy(tile, band.at(i, k));
    filled_[k] = i + 1;
  }

  /// Completes the band's column k above row i with the other workers' tiles.
  void gather(const Band& band, Index k, Index i) {
    while (filled_[k] < std::min(i, band.end())) {
      const Index j = filled_[k];
      const auto ready = [&] { return finished_[j] > k; };
      if (!team_.holds(ready)) {
        courier_.flush();  // The worker awaited may itself be waiting for one of these.
        team_.await(call_, ready);
      }
      keep(band, j, k, courier_.fetch(tiles_.at(lower_, j, k), j == k ? Part::lower : Part::whole));
    }
  }

  std::function<void()> announcement(Index i, Index k) {
    if (team_.size() == 1) return {};
    return [this, i, k] { team_.announce([&] { finished_[i] = k + 1; }); };
  }

  Call& call_;
  Team& team_;
  Executor& device_;
  std::unique_ptr<Dense> dense_;
  ArrayView lower_;
  const Tiles& tiles_;
  std::vector<Index>& finished_;
  Courier courier_;
  std::vector<Index> filled_;  // For each column of the band, the first row that it lacks.
};

/// The same passes for one CPU worker, which needs no copies: a mapped file's band stays in the page cache.
Index factor_where_it_lies(Call& call, Dense& dense, const ArrayView& lower, Index allowance) {
  const Index rows_at_hand = allowance / (lower.rows() * size_of(lower.dtype));
  const Tiles tiles{lower.rows(), std::clamp<Index>(rows_at_hand, 1, 8 * dense.block_order()), lower.dtype};
  const Index height = std::max<Index>(1, rows_at_hand / tiles.size - 1);  // The row that passes needs room too.
  for (Index first = 0; first < tiles.count(); first += height) {
    for (Index i = first; i < tiles.count(); ++i) {
      for (Index k = first; k < std::min(i + 1, first + height); ++k) {
        const auto known = [&](Index row) { return tiles.cols(tiles.rows(lower, row, row + 1), 0, k); };
        const ArrayView tile = tiles.at(lower, i, k);
        if (k < i) {
          if (k > 0) dense.multiply(-1, known(i), known(k).transposed(), 1, tile);
          dense.divide(tiles.at(lower, k, k).transposed(), Triangle::upper, tile);
        } else {
          if (k > 0) dense.square(-1, known(i), 1, tile);
          if (const Index minor = factor_in_place(dense, tile); minor != 0) return i * tiles.size + minor;
        }
      }
    }
    call.report("cholesky", tiles.extent(0, first + height), tiles.order);
  }
  return 0;
}

}  // namespace

Index factor_streamed(Call& call, const ArrayView& lower, Index allowance) {
  Team& team = call.team();
  const auto dense = make_dense(call, call.device());
  if (team.size() == 1 && is_operand(lower, call.host()) && &call.device() == &call.host()) {
    return factor_where_it_lies(call, *dense, lower, allowance);
  }
  const Tiles tiles = Tiles::within(*dense, lower.rows(), lower.dtype, allowance, team.size());
  const std::vector<Index> bands = tiles.bands(*dense, allowance, tiles.count());
  std::vector<Index> finished(tiles.count());
  try {
    team.run([&](int index, Call& own) {
      const Array room = Band::allocate(own.device(), tiles, bands);
      Worker worker(own, lower, tiles, finished);
      for (std::size_t band = 1; band < bands.size(); ++band) {
        worker.pass(index, Band(room, tiles, bands[band - 1], bands[band], lower));
        own.report("cholesky", tiles.extent(0, bands[band]), tiles.order);
      }
    });
  } catch (const FailingMinor& failure) {
    return failure.order;
  }
  return 0;
}

}  // namespace hr::linalg
