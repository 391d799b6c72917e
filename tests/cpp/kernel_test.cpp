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
  with_each_simd_target([&] {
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
  });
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
    for (const char* number : {"4e39", "0.5", "9223372036854775808"}) {  // None is an int64.
      ModelFile file = model.to_file();
      const std::size_t at = file.settings.find(':', file.settings.find(R"("max_iter":)")) + 1;
      file.settings.replace(at, file.settings.find(',', at) - at, number);
      EXPECT_THROW(KernelRidgeClassifier::from_file(file), InputError) << number;
    }
  }
}

TEST_P(Kernels, ACanceledFitLeavesTheLastModel) {
  const Array x = normal(500, 3, DType::float64, 3);
  KernelRidge model({.centers = 50, .tol = 0, .max_iter = 3, .random_state = 0});
  model.fit(x, x, {}, context());
  Context cancelling = context();
  cancelling.canceled = [] { return true; };
  model.options.max_iter = 1'000'000'000;
  EXPECT_THROW(model.fit(x, x, {}, cancelling), Canceled);
  EXPECT_EQ(model.model().n_iter, 3);
}

TEST_P(Kernels, SparseRowsGiveTheProductsOfTheirDenseForm) {
  constexpr Index kRows = 700;
  constexpr Index kFeatures = 40;
  const Array dense = normal(kRows, kFeatures, DType::float64, 4);
  std::vector<double> data;
  std::vector<std::int32_t> indices;
  std::vector<std::int32_t> indptr{0};
  for (Index i = 0; i < kRows; ++i) {
    for (Index f = kFeatures - 1; f >= 0; --f) {  // Unsorted, and ever rarer towards the last feature.
      double& value = dense.as<double>()[i * kFeatures + f];
      if (i % (f + 1) != 0) {
        value = 0;
        continue;
      }
      data.push_back(value);
      indices.push_back(static_cast<std::int32_t>(f));
    }
    indptr.push_back(static_cast<std::int32_t>(data.size()));
  }
  const Shape entries{std::ssize(data)};
  const Matrix sparse =
      Matrix::csr({data.data(), entries}, {indices.data(), entries}, {indptr.data(), {kRows + 1}}, kFeatures);
  const Array v = normal(kRows, 1, DType::float64, 5);
  const Array expected = Laplacian(2.0).dmmv(dense, dense, {v}, context());
  const Array actual = Laplacian(2.0).dmmv(sparse, sparse, {v}, {.devices = {GetParam(), GetParam(), Device::cpu()}});
  for (Index j = 0; j < kRows; ++j) ASSERT_NEAR(Grid(actual)(j, 0), Grid(expected)(j, 0), 1e-9) << j;

  indices.back() = kFeatures;
  EXPECT_THROW(Laplacian(2.0).dmmv(sparse, sparse, {v}, context()), InputError);
}

TEST_P(Kernels, AFunctionServesALogisticFitAndIsSetAgainAfterLoading) {
  const Array x = normal(400, 2, DType::float64, 6);
  std::vector<Index> labels(x.rows());
  for (Index i = 0; i < x.rows(); ++i) labels[i] = Grid(x)(i, 0) * Grid(x)(i, 1) > 0 ? 1 : 0;
  const KernelFunction function = [](const Matrix& rows, const Matrix& centers) {
    return Gaussian(1.0).matrix(rows, centers, {}, {.devices = {Device::cpu()}});
  };
  const auto fitted = [&](const Kernel& kernel) {
    KernelLogistic model({.kernel = kernel, .penalty = 1e-3, .centers = 40, .tol = 1e-9, .random_state = 0});
    return model.fit(x, {labels.data(), {x.rows()}}, {}, context());
  };
  KernelLogistic loaded = KernelLogistic::from_file(fitted(Custom(function)).to_file());
  EXPECT_THROW(loaded.predict(x, context()), InputError);
  loaded.set_kernel_function(function);
  const Array actual = loaded.predict_proba(x, context());
  const Array expected = fitted(Gaussian(1.0)).predict_proba(x, context());
  for (Index i = 0; i < x.rows(); ++i) ASSERT_NEAR(Grid(actual)(i, 1), Grid(expected)(i, 1), 1e-6) << i;
}

TEST_P(Kernels, TuningLowersItsObjective) {
  const Array x = normal(300, 2, DType::float64, 7);
  const Array y = normal(300, 1, DType::float64, 8);
  for (Index i = 0; i < x.rows(); ++i) Grid(y).set(i, 0, std::sin(3 * Grid(x)(i, 0)) + 0.1 * Grid(y)(i, 0));
  const KernelRidge start({.kernel = Gaussian(2.0), .penalty = 1e-2, .centers = 50, .random_state = 0});
  const KernelRidge tuned = tune(start, x, y, {.objective = Objective::loocv}, context());
  EXPECT_FALSE(start.is_fitted());
  EXPECT_LT(evaluate(tuned, x, y, {Objective::loocv}, context()).value,
            evaluate(start, x, y, {Objective::loocv}, context()).value / 5);
}

}  // namespace
}  // namespace hr::test
