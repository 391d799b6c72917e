// Tiles on BLAS. Neighbors in a row of tiles are one matrix, so a product takes a whole run of them.
#include "linalg/sparse/tiles.h"

#include <algorithm>
#include <cmath>

#include "linalg/cpu/blas.h"
#include "linalg/cpu/serial.h"
#include "runtime/cpu/dealing.h"
#include "runtime/cpu/threads.h"

namespace hr::linalg {
namespace {

ArrayView run_of(const ArrayView& values, Index tile, Index count = 1) {
  return ArrayView(values.as<double>() + tile * kTileSize, {count * kTileOrder, kTileOrder}).transposed();
}

ArrayView rows_of(const ArrayView& panel, Index tile_row, Index count = 1) {
  return panel.slice_rows(tile_row * kTileOrder, count * kTileOrder);
}

/// `visit(tile, count)` for each run of adjacent tiles to the left of a row's diagonal.
template <class Visit>
void over_runs(const TileIndex& index, int row, const Visit& visit) {
  for (int first = index.row_starts[row], end = first; first < index.diagonal(row); first = end) {
    while (end < index.diagonal(row) && index.columns[end] - index.columns[first] == end - first) ++end;
    visit(first, end - first);
  }
}

/// rows = T rows, or T' rows, for the lower triangle T of a tile.
void multiply_by_triangle(const ArrayView& tile, bool transposed, const ArrayView& rows) {
  HR_BLAS(cblas_dtrmm)(CblasRowMajor, CblasLeft, CblasUpper, transposed ? CblasNoTrans : CblasTrans, CblasNonUnit,
                       kTileOrder, static_cast<int>(rows.cols()), 1, tile.as<double>(), kTileOrder, rows.as<double>(),
                       static_cast<int>(rows.strides[0]));
}

class CpuTileAlgebra final : public TileAlgebra {
 public:
  explicit CpuTileAlgebra(Call& call) : call_(call), threads_(call.host().threads()) { keep_blas_serial(); }

  std::optional<double> factor(const TileFactor& factor) override {
    const TileIndex& index = factor.layout.index;
    double log_det = 0;
    for (int j = 0; j < index.side; ++j) {
      const ArrayView pivot = run_of(factor.values, index.diagonal(j));
      Index failure = 0;
      over_column(index, j, 0, [&](int tile) {
        subtract_earlier(factor, tile);
        if (tile == index.diagonal(j)) failure = factor_serially(pivot);
      });
      if (failure != 0) return std::nullopt;
      over_column(index, j, 0, [&](int tile) {
        if (tile == index.diagonal(j)) return invert_triangle(pivot, run_of(factor.inverses, j));
        divide_serially(pivot.transposed(), Triangle::upper, run_of(factor.values, tile));
      });
      for (int k = 0; k < kTileOrder; ++k) log_det += 2 * std::log(Grid(pivot)(k, k));
    }
    return log_det;
  }

  void forward(const TileFactor& factor, const ArrayView& panel) override {
    const TileIndex& index = factor.layout.index;
    sweep(index, panel, [&](int i, Index first, Index width) {
      const ArrayView strip = panel.slice_cols(first, width);
      over_runs(index, i, [&](int tile, int count) {
        multiply_serially(-1, run_of(factor.values, tile, count), rows_of(strip, index.columns[tile], count), 1,
                          rows_of(strip, i));
      });
      multiply_by_triangle(run_of(factor.inverses, i), false, rows_of(strip, i));
    });
  }

  void backward(const TileFactor& factor, const ArrayView& panel) override {
    const TileIndex& index = factor.layout.index;
    sweep(index, panel, [&](int step, Index first, Index width) {
      const int i = index.side - 1 - step;
      const ArrayView strip = panel.slice_cols(first, width);
      multiply_by_triangle(run_of(factor.inverses, i), true, rows_of(strip, i));
      over_runs(index, i, [&](int tile, int count) {
        multiply_serially(-1, run_of(factor.values, tile, count).transposed(), rows_of(strip, i), 1,
                          rows_of(strip, index.columns[tile], count));
      });
    });
  }

  // S_ij = ([i = j] inverse(L_jj)' - sum over k > j of S_ik L_kj) inverse(L_jj), from the last column on.
  void invert_selected(const TileFactor& factor, const ArrayView& out) override {
    const TileIndex& index = factor.layout.index;
    for (int j = index.side - 1; j >= 0; --j) {
      const ArrayView inverse = run_of(factor.inverses, j);
      const auto finish = [&](int tile) {
        const int i = index.rows[tile];
        const ArrayView target = run_of(out, tile);
        for (int k = 0; k < kTileSize; ++k) {
          target.as<double>()[k] = i == j ? inverse.as<double>()[k % kTileOrder * kTileOrder + k / kTileOrder] : 0;
        }
        for (int at = index.column_starts[j] + 1; at < index.column_starts[j + 1]; ++at) {
          const int k = index.rows[index.by_column[at]];
          const ArrayView known = k <= i ? run_of(out, index.find(i, k)) : run_of(out, index.find(k, i)).transposed();
          multiply_serially(-1, known, run_of(factor.values, index.by_column[at]), 1, target);
        }
        multiply_by_triangle(inverse, true, target.transposed());
      };
      over_column(index, j, 1, finish);
      finish(index.diagonal(j));
    }
  }

  void multiply(const TileLayout& layout, const ArrayView& values, const ArrayView& panel,
                const ArrayView& out) override {
    const TileIndex& index = layout.index;
    sweep(index, panel, [&](int i, Index first, Index width) {
      const ArrayView from = panel.slice_cols(first, width);
      const ArrayView to = out.slice_cols(first, width);
      multiply_serially(1, run_of(values, index.diagonal(i)), rows_of(from, i), 0, rows_of(to, i));
      over_runs(index, i, [&](int tile, int count) {
        const ArrayView run = run_of(values, tile, count);
        multiply_serially(1, run, rows_of(from, index.columns[tile], count), 1, rows_of(to, i));
        multiply_serially(1, run.transposed(), rows_of(from, i), 1, rows_of(to, index.columns[tile], count));
      });
    });
  }

  void add_products(const TileLayout& layout, double alpha, const ArrayView& a, const ArrayView& b, double beta,
                    const ArrayView& out) override {
    const TileIndex& index = layout.index;
    deal(call_, threads_, index.side, [&](int /*part*/, Index i) {
      const auto add = [&](int tile, int count) {
        multiply_serially(alpha, rows_of(a, i), rows_of(b, index.columns[tile], count).transposed(), beta,
                          run_of(out, tile, count));
      };
      over_runs(index, static_cast<int>(i), add);
      add(index.diagonal(static_cast<int>(i)), 1);
    });
  }

 private:
  static void invert_triangle(const ArrayView& tile, const ArrayView& out) {
    std::copy_n(tile.as<double>(), kTileSize, out.as<double>());
    for (Index c = 1; c < kTileOrder; ++c) std::fill_n(out.as<double>() + c * kTileOrder, c, 0.0);
    HR_BLAS(LAPACKE_dtrtri_work)(LAPACK_COL_MAJOR, 'L', 'N', kTileOrder, out.as<double>(), kTileOrder);
  }

  /// A_ij -= L_ik L_jk', over the columns k < j that both rows have.
  static void subtract_earlier(const TileFactor& factor, int tile) {
    const TileIndex& index = factor.layout.index;
    const int* const column = index.columns;
    const int j = column[tile];
    for (int a = index.row_starts[index.rows[tile]], b = index.row_starts[j]; a < tile && b < index.diagonal(j);) {
      if (column[a] != column[b]) {
        ++(column[a] < column[b] ? a : b);
        continue;
      }
      int count = 1;
      while (a + count < tile && column[a + count] == column[b + count]) ++count;
      multiply_serially(-1, run_of(factor.values, a, count), run_of(factor.values, b, count).transposed(), 1,
                        run_of(factor.values, tile));
      a += count;
      b += count;
    }
  }

  /// `task(tile)` for a column's tiles, but for the first `skipped`.
  void over_column(const TileIndex& index, int j, int skipped, const std::function<void(int)>& task) {
    call_.poll();
    const int first = index.column_starts[j] + skipped;
    parallel_for(threads_, index.column_starts[j + 1] - first, [&](Index k) { task(index.by_column[first + k]); });
  }

  /// `step(i, first, width)` for each row of tiles in turn. A thread takes a strip of columns through all of them.
  void sweep(const TileIndex& index, const ArrayView& panel, const std::function<void(int, Index, Index)>& step) {
    constexpr Index kWidest = 256;  // The strip's rows under a band then stay in the second cache.
    const Index width = round_up(ceil_div(panel.cols(), round_up(ceil_div(panel.cols(), kWidest), threads_)), 8);
    deal(call_, threads_, ceil_div(panel.cols(), width), [&](int /*part*/, Index strip, const Stop& stop) {
      for (int i = 0; i < index.side && !stop(); ++i) step(i, strip * width, width);
    });
  }

  Call& call_;
  int threads_;
};

}  // namespace

std::unique_ptr<TileAlgebra> make_cpu_tile_algebra(Call& call) { return std::make_unique<CpuTileAlgebra>(call); }

}  // namespace hr::linalg
