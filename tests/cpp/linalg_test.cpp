#include <algorithm>
#include <cmath>
#include <limits>

#include "devices.h"
#include "linalg/cholesky.h"
#include "linalg/sparse/split_band.h"
#include "linalg/tiles.h"

namespace hr::test {
namespace {

/// Positive definite; above the diagonal, which must not be read, it holds NaN.
Array lower_triangle(Index order) {
  Array matrix = Array::empty({order, order}, DType::float64);
  for (Index i = 0; i < order; ++i) {
    for (Index j = 0; j < order; ++j) {
      Grid(matrix).set(i, j,
                       j > i ? std::numeric_limits<double>::quiet_NaN() : 1 / (1 + 0.1 * static_cast<double>(i - j)));
    }
  }
  return matrix;
}

class Factor : public OnDevice {
 protected:
  Factor() { call.place({}, 0); }

  /// On the device, in either order of storage.
  ArrayView upload(const Array& matrix, bool transposed) {
    storage = call.widened(transposed ? matrix.transposed() : ArrayView(matrix));
    return transposed ? storage.transposed() : ArrayView(storage);
  }

  Context settings = context();
  Call call{"test", settings};
  Array storage;
};
INSTANTIATE_TEST_SUITE_P(Devices, Factor, each_device());

TEST_P(Factor, SolvesAtSizesThatDoNotDivideIntoBlocks) {
  const auto dense = linalg::make_dense(call, call.device());
  for (const Index order : {1, 2, 127, 129, 257, 1025, 1301}) {
    const Array a = lower_triangle(order);
    for (const auto& [transposed, cols] :
         {std::pair(false, 1), std::pair(true, 1), std::pair(false, 3), std::pair(true, 3)}) {
      const auto cholesky = linalg::resident_cholesky(*dense, upload(a, transposed));
      ASSERT_EQ(cholesky->failing_minor(), 0);
      const Array b = normal(order, cols, DType::float64, 2);
      const Array solved = call.widened(b);
      cholesky->solve(solved, call.device().allocate(b.shape));
      const Array x = Array::empty(b.shape, DType::float64);
      call.copy(solved, x);
      for (Index i = 0; i < order; ++i) {
        double sum = 0;
        for (Index j = 0; j < order; ++j)
          sum += a.as<double>()[std::max(i, j) * order + std::min(i, j)] * x.as<double>()[(j + 1) * cols - 1];
        ASSERT_NEAR(sum, Grid(b)(i, cols - 1), 1e-10) << order << ' ' << transposed;
      }
    }
  }
}

TEST_P(Factor, NamesTheFirstMinorThatFails) {
  const auto dense = linalg::make_dense(call, call.device());
  for (const Index minor : {1, 128, 257, 1100}) {
    for (const double pivot : {0.0, std::numeric_limits<double>::quiet_NaN()}) {
      const Array a = lower_triangle(1100);
      Grid(a).set(minor - 1, minor - 1, pivot);
      EXPECT_EQ(linalg::factor_in_place(*dense, upload(a, false)), minor);
    }
  }
}

TEST_P(Factor, TheRingsOfTilesAreSmallEnoughToStayPinned) {
  const auto dense = linalg::make_dense(call, call.device());
  for (const DType dtype : {DType::float32, DType::float64}) {
    for (const int workers : {1, 2, 3}) {
      const auto tiles = linalg::Tiles::within(*dense, 60000, dtype, Index{8} << 30, workers);
      EXPECT_EQ(tiles.size, dense->tile_order());
      EXPECT_EQ(tiles.depth > 1, GetParam().is_gpu());
      EXPECT_LT(workers * linalg::Courier::bytes(tiles.size, dtype, tiles.depth), Link::kKeptPinnedBytes);
    }
  }
}

TEST_P(Factor, ThreeWorkersStreamATriangleAndItsSquare) {
  constexpr Index kOrder = 613;
  const Context shared{.devices = {GetParam(), GetParam(), Device::cpu()}, .memory = 2'400'000};
  const Array a = lower_triangle(kOrder);
  const Array factor = linalg::cholesky(a, {}, shared);
  const Array square = linalg::lauum(factor, {}, shared);
  const Grid l(factor);
  for (Index i = 0; i < kOrder; i += 17) {
    for (Index j = 0; j <= i; ++j) {
      double outer = 0;
      double inner = 0;
      for (Index k = 0; k < kOrder; ++k) {
        outer += l(i, k) * l(j, k);
        inner += l(k, i) * l(k, j);
      }
      ASSERT_NEAR(outer, Grid(a)(i, j), 1e-13) << i << ' ' << j;
      ASSERT_NEAR(Grid(square)(i, j), inner, 1e-12) << i << ' ' << j;
    }
  }
  Grid(a).set(500, 500, 0);
  EXPECT_THROW(linalg::cholesky(a, {}, shared), NumericalError);
}

linalg::TilePattern band_of(int side, int reach) {
  std::vector<int> first(side);
  for (int row = 0; row < side; ++row) first[row] = std::max(0, row - reach);
  return linalg::TilePattern::envelope(first);
}

/// The most diagonal tiles that wait for each other.
int chain_of(const linalg::TileIndex& index) {
  std::vector<int> steps(index.side);
  for (int tile = 0; tile < index.count; ++tile) {
    int& own = steps[index.rows[tile]];
    own = index.rows[tile] == index.columns[tile] ? own + 1 : std::max(own, steps[index.columns[tile]]);
  }
  return std::ranges::max(steps);
}

TEST(SplitBand, KeepsEveryTileAndThePaddingLast) {
  for (const int side : {2, 3, 17, 157}) {
    for (const int reach : {0, 1, 8, 200}) {
      for (const int depth : {1, 2, 5}) {
        const linalg::SplitBand split = linalg::split_band(band_of(side, reach), depth);
        ASSERT_EQ(split.order.back(), side - 1);
        Index kept = 0;
        for (int i = 0; i < side; ++i) {
          for (int j = 0; j <= i; ++j) {
            if (std::abs(split.order[i] - split.order[j]) <= reach && split.pattern.index().find(i, j) >= 0) ++kept;
          }
        }
        EXPECT_EQ(kept, band_of(side, reach).count()) << side << ' ' << reach << ' ' << depth;
      }
    }
  }
}

TEST(SplitBand, ShortensTheChain) {
  const linalg::TilePattern band = band_of(157, 4);
  EXPECT_EQ(chain_of(band.index()), 157);
  EXPECT_LE(chain_of(linalg::split_band(band, 1).pattern.index()), 82);
  EXPECT_LE(linalg::split_band(band, 1).pattern.count(), band.count() + 82);
  EXPECT_LE(chain_of(linalg::split_band(band, 3).pattern.index()), 32);
  EXPECT_GT(linalg::quickest_split(band, 100), linalg::quickest_split(band, 100'000));
  EXPECT_EQ(linalg::quickest_split(band_of(157, 200), 100), 0);
}

}  // namespace
}  // namespace hr::test
