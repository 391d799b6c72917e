// The C++ face. The numerics are held to their oracles in depth by the Python suite.
#include <cmath>

#include "devices.h"

namespace hr::test {
namespace {

using namespace kernel;

double laplacian(const Grid& x, Index i, const Grid& z, Index j, Index features, double sigma) {
  double square = 0;
  for (Index f = 0; f < features; ++f) square += std::pow((x(i, f) - z(j, f)) / sigma, 2);
  return std::exp(-std::sqrt(square));
}

using Kernels = OnDevice;
INSTANTIATE_TEST_SUITE_P(Devices, Kernels, each_device());

TEST_P(Kernels, ProductsMatchAPlainLoop) {
  constexpr Index kRows = 211;
  constexpr Index kCenters = 67;
  for (const std::string& target : info().simd_targets) {
    set_simd_target(target);
    for (const DType dtype : {DType::float32, DType::float64}) {
      for (const auto& [d, t] : {std::pair<Index, Index>(2, 1), {33, 1}, {7, 5}, {150, 70}}) {
        const Array x = normal(kRows, d, dtype, 0);
        Grid(x).set(3, 0, 1e4);  // One center lies far out.
        const ArrayView z = x.slice_rows(0, kCenters);
        const Array v = normal(kCenters, t, dtype, 1);
        const double sigma = std::sqrt(d);
        const Array matrix = Laplacian(sigma).matrix(x, z, {}, context());
        const Array product = Laplacian(sigma).dmmv(x, z, {.v = v}, context());

        const double tolerance = dtype == DType::float32 ? 1e-5 : 1e-12;
        std::vector<double> expected(kCenters);
        for (Index i = 0; i < kRows; ++i) {
          std::vector<double> row(kCenters);
          double sum = 0;
          for (Index j = 0; j < kCenters; ++j) {
            row[j] = laplacian(x, i, z, j, d, sigma);
            ASSERT_NEAR(Grid(matrix)(i, j), row[j], tolerance);
            sum += row[j] * Grid(v)(j, t - 1);
          }
          for (Index j = 0; j < kCenters; ++j) expected[j] += row[j] * sum;
        }
        for (Index j = 0; j < kCenters; ++j) ASSERT_NEAR(Grid(product)(j, t - 1), expected[j], tolerance * kRows);
      }
    }
  }
  set_simd_target("");
}

TEST_P(Kernels, AClassifierKeepsItsLabelsThroughAFile) {
  const Array x = normal(900, 2, DType::float32, 2);
  std::vector<Index> labels(x.rows());
  for (Index i = 0; i < x.rows(); ++i) labels[i] = Grid(x)(i, 0) < 0 ? -7 : (Grid(x)(i, 1) < 0 ? 4 : 100);
  const std::vector<float> queries{-1, 0, 1, -1, 1, 1};
  for (const Preconditioner preconditioner : {Preconditioner::centers, Preconditioner::sketch}) {
    KernelRidgeClassifier model({.centers = 80, .preconditioner = preconditioner, .random_state = 0});
    model.class_weight = KernelRidgeClassifier::Balanced();
    model.metadata["note"] = "three wedges";
    model.fit(x, {labels.data(), {x.rows()}}, {}, context());
    EXPECT_TRUE(model.model().converged());

    const auto loaded = KernelRidgeClassifier::from_file(ModelFile::from_bytes(model.to_file().to_bytes(), "it"));
    const Array found = loaded.predict({queries.data(), {3, 2}}, context());
    EXPECT_EQ(std::vector(found.as<Index>(), found.as<Index>() + 3), (std::vector<Index>{-7, 4, 100}));
    EXPECT_EQ(loaded.metadata, model.metadata);
    EXPECT_THROW(KernelRidge::from_file(model.to_file()), InputError);
  }
}

TEST_P(Kernels, ACancelledFitLeavesTheLastModel) {
  const Array x = normal(500, 3, DType::float64, 3);
  KernelRidge model({.centers = 50, .tol = 0, .max_iter = 3, .random_state = 0});
  model.fit(x, x, {}, context());
  Context cancelling = context();
  cancelling.cancelled = [] { return true; };
  model.options.max_iter = 1'000'000'000;
  EXPECT_THROW(model.fit(x, x, {}, cancelling), Cancelled);
  EXPECT_EQ(model.model().n_iter, 3);
}

}  // namespace
}  // namespace hr::test
