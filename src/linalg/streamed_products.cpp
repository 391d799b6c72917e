#include "linalg/streamed.h"
#include "runtime/team.h"

namespace hr::linalg {
namespace {

Part part_of(Index i, Index k) { return i == k ? Part::lower : Part::whole; }

/// Adds L[q, i]' L[q, k] to each tile (i, k) of the band. From the right, a tile needs only those that have come.
void add_row(Dense& dense, Courier& courier, const Tiles& tiles, const ArrayView& lower, Index q, const Band& band) {
  const Index end = std::min(q + 1, band.end());
  for (Index k = end - 1; k >= 0; --k) {
    const ArrayView tile = courier.fetch(tiles.at(lower, q, k), part_of(q, k));
    if (k >= band.first()) {
      dense.device().copy(tile, band.spare(q, k, k + 1));
      dense.square(1, tile.transposed(), 1, band.at(k, k));
    }
    if (const Index top = std::max(k + 1, band.first()); top < end) {
      dense.multiply(1, band.spare(q, top, end).transposed(), tile, 1, band.column(k, top, end));
    }
  }
}

}  // namespace

// Bands are dealt to the workers in turn. A band's sums replace rows that the bands above it must read first.
void multiply_transposed_streamed(Call& call, const ArrayView& lower, const ArrayView& out, Index allowance) {
  constexpr Index kBandsForEachWorker = 3;
  Team& team = call.team();
  const auto lead = make_dense(call, call.device());
  const Tiles tiles = Tiles::within(*lead, lower.rows(), lower.dtype, allowance, team.size());
  const std::vector<Index> bands = tiles.bands(
      *lead, allowance, team.size() > 1 ? ceil_div(tiles.count(), kBandsForEachWorker * team.size()) : tiles.count());
  std::vector<Index> read(bands.size() - 1);  // For each band, the rows that it is past.

  team.run([&](int worker, Call& own) {
    const auto dense = make_dense(own, own.device());
    const Array room = Band::allocate(own.device(), tiles, bands);
    Courier courier(own, lower, tiles.size, tiles.depth);
    for (Index index = worker; index < std::ssize(read); index += team.size()) {
      const Band band(room, tiles, bands[index], bands[index + 1], out);
      own.device().assign(band.storage(), just(0.0));
      for (Index q = band.first(); q < tiles.count(); ++q) {
        add_row(*dense, courier, tiles, lower, q, band);
        if (lower.device.is_gpu() && team.size() > 1) own.synchronize();
        team.announce([&] { read[index] = q + 1; });
      }
      own.watch(band.storage());
      team.await(own, [&] {
        return std::all_of(read.begin(), read.begin() + index, [&](Index rows) { return rows >= band.end(); });
      });
      for (Index i = band.first(); i < band.end(); ++i) {
        for (Index k = 0; k <= i; ++k) courier.send(band.at(i, k), tiles.at(out, i, k), part_of(i, k));
      }
      own.report("lauum", tiles.extent(0, band.end()), tiles.order);
    }
    courier.flush();
  });
}

void solve_streamed(Call& call, Dense& dense, const ArrayView& lower, bool transposed, const ArrayView& b,
                    Index allowance) {
  const Tiles tiles = Tiles::within(dense, lower.rows(), lower.dtype, allowance, 1);
  const bool at_hand = is_operand(lower, dense.device());
  std::optional<Courier> courier;
  if (!at_hand) courier.emplace(call, lower, tiles.size, tiles.depth);
  // Tiles (top, k) down to (bottom, k) of the triangle that divides.
  const auto column = [&](Index k, Index top, Index bottom) {
    const ArrayView part = transposed ? tiles.cols(tiles.rows(lower, k, k + 1), top, bottom)
                                      : tiles.cols(tiles.rows(lower, top, bottom), k, k + 1);
    const ArrayView local = courier ? courier->fetch(part, part_of(top, k)) : part;
    return transposed ? local.transposed() : local;
  };
  const Index count = tiles.count();
  const Index stride = at_hand ? count : 1;
  for (Index step = 0; step < count; ++step) {
    const Index k = transposed ? count - 1 - step : step;
    const ArrayView solved = tiles.rows(b, k, k + 1);
    dense.divide(column(k, k, k + 1).transposed(), transposed ? Triangle::lower : Triangle::upper, solved.transposed());
    const Index end = transposed ? k : count;
    for (Index top = transposed ? 0 : k + 1; top < end; top += stride) {
      const Index bottom = std::min(top + stride, end);
      dense.multiply(-1, column(k, top, bottom), solved, 1, tiles.rows(b, top, bottom));
    }
  }
}

void square_streamed(Call& call, Dense& dense, const ArrayView& a, double beta, const ArrayView& out, Index allowance) {
  if (is_operand(out, dense.device())) {
    dense.square(1, a, beta, out);
    return;
  }
  const Tiles tiles = Tiles::within(dense, out.rows(), out.dtype, allowance, 1);
  Courier courier(call, out, tiles.size, tiles.depth);
  for (Index i = 0; i < tiles.count(); ++i) {
    for (Index k = 0; k <= i; ++k) {
      // Not being an operand, it comes as a copy, which may be changed.
      const ArrayView tile = courier.fetch(tiles.at(out, i, k), part_of(i, k));
      if (k == i) {
        dense.square(1, tiles.rows(a, i, i + 1), beta, tile);
      } else {
        dense.multiply(1, tiles.rows(a, i, i + 1), tiles.rows(a, k, k + 1).transposed(), beta, tile);
      }
      courier.send(tile, tiles.at(out, i, k), part_of(i, k));
    }
  }
  courier.flush();
}

}  // namespace hr::linalg
