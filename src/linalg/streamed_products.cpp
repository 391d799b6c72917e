#include "linalg/streamed.h"
#include "runtime/team.h"

namespace hr::linalg {
namespace {

Part part_of(Index i, Index k) { return i == k ? Part::lower : Part::whole; }

/// In pieces, between which Ctrl-C is heard: the first touch of a gigabyte can take seconds.
void clear(Call& call, const ArrayView& list) {
  constexpr Index kPiece = Index{1} << 25;
  for (Index first = 0; first < list.rows(); first += kPiece) {
    call.poll();
    call.device().assign(list.slice_rows(first, kPiece), just(0.0));
  }
}

/// Adds L[q, i]' L[q, k] to each tile (i, k) of the band. From the right, a tile needs only those that have come.
/// If row q is the band's own, that completes its tiles, and each is sent to `out`.
void add_row(Dense& dense, Courier& courier, const Tiles& tiles, const ArrayView& lower, Index q, const Band& band,
             const ArrayView& out) {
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
    if (q < band.end()) courier.send(band.at(q, k), tiles.at(out, q, k), part_of(q, k));
  }
}

}  // namespace

// Bands are dealt to the workers in turn. Rows are added from the bottom up, so that each of a band's own rows is final
// as soon as it is added, and goes home behind the products of the next. The bands above must have read it by then.
void multiply_transposed_streamed(Call& call, const ArrayView& lower, const ArrayView& out, Index allowance) {
  constexpr Index kBandsForEachWorker = 3;
  Team& team = call.team();
  const auto lead = make_dense(call, call.device());
  const Tiles tiles = Tiles::within(*lead, lower.rows(), lower.dtype, allowance, team.size());
  const std::vector<Index> bands = tiles.bands(
      *lead, allowance, team.size() > 1 ? ceil_div(tiles.count(), kBandsForEachWorker * team.size()) : tiles.count());
  std::vector<Index> unread(bands.size() - 1, tiles.count());  // Each band has read the rows from this one down.

  team.run([&](int worker, Call& own) {
    const auto dense = make_dense(own, own.device());
    const Array room = Band::allocate(own.device(), tiles, bands);
    Courier courier(own, lower, tiles.size, tiles.depth);
    for (Index index = worker; index < std::ssize(unread); index += team.size()) {
      const Band band(room, tiles, bands[index], bands[index + 1], out);
      clear(own, band.storage());
      for (Index q = tiles.count() - 1; q >= band.first(); --q) {
        const auto is_read = [&] {
          return std::all_of(unread.begin(), unread.begin() + index, [&](Index rows) { return rows <= q; });
        };
        if (q < band.end()) team.await(own, is_read);
        add_row(*dense, courier, tiles, lower, q, band, out);
        if (lower.device.is_gpu() && team.size() > 1) own.synchronize();
        team.announce([&] { unread[index] = q; });
      }
      own.watch(band.storage());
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
