#include <cmath>
#include <complex>
#include <limits>
#include <numbers>

#include "devices.h"

namespace hr::test {
namespace {

using Complex = std::complex<double>;
using linalg::EighMethod;
using linalg::EighStatus;

/// Matrix b is b + 1 times the second difference, whose entry below the diagonal is `link`, of modulus one.
/// Above the diagonal, which must not be read, it holds NaN.
template <class T>
std::vector<T> chains(Index count, Index n, T link) {
  std::vector<T> a;
  for (Index b = 0; b < count; ++b) {
    for (Index i = 0; i < n; ++i) {
      for (Index j = 0; j < n; ++j) {
        const T entry = j > i ? T(std::numeric_limits<double>::quiet_NaN()) : j == i ? T(2) : j == i - 1 ? link : T(0);
        a.push_back(static_cast<double>(b + 1) * entry);
      }
    }
  }
  return a;
}

double chain_value(Index n, Index rank) {
  return 2 - 2 * std::cos(std::numbers::pi * static_cast<double>(rank + 1) / static_cast<double>(n + 1));
}

/// The pairs of `chains` from rank `first` on.
template <class T>
void expect_pairs(const linalg::Eigh& result, Index count, Index n, T link, Index first = 0) {
  const Index wanted = result.w.shape[1];
  ASSERT_EQ(result.v.shape, Shape({count, n, wanted}));
  ASSERT_EQ(result.v.dtype, dtype_of<T>);
  for (Index b = 0; b < count; ++b) {
    for (Index k = 0; k < wanted; ++k) {
      const double value = chain_value(n, first + k);
      const auto v = [&](Index i) { return i < 0 || i == n ? T(0) : result.v.as<T>()[(b * n + i) * wanted + k]; };
      ASSERT_NEAR(result.w.as<double>()[b * wanted + k] / static_cast<double>(b + 1), value, 1e-13) << n << ' ' << k;
      double length = 0;
      for (Index i = 0; i < n; ++i) {
        ASSERT_LT(std::abs(link * v(i - 1) + (2 - value) * v(i) + std::conj(link) * v(i + 1)), 1e-13) << n << ' ' << k;
        length += std::norm(v(i));
      }
      ASSERT_NEAR(length, 1, 1e-13) << n << ' ' << k;
    }
  }
}

class Eigh : public OnDevice {};
INSTANTIATE_TEST_SUITE_P(Devices, Eigh, each_device());

TEST_P(Eigh, FindsThePairsOfRealAndComplexMatrices) {
  const Complex link(0.6, -0.8);
  for (const Index n : {1, 3, 7, 20, 70}) {
    for (const EighMethod method : {EighMethod::direct, EighMethod::jacobi}) {
      const auto real = chains(3, n, -1.0);
      const auto complex = chains(3, n, link);
      expect_pairs(linalg::eigh({real.data(), {3, n, n}}, {.method = method}, context()), 3, n, -1.0);
      expect_pairs(linalg::eigh({complex.data(), {3, n, n}}, {.method = method}, context()), 3, n, link);
    }
  }
}

TEST_P(Eigh, GivesASubsetOrTheValuesAlone) {
  const auto a = chains(2, 9, 1.0);
  const ArrayView view(a.data(), {2, 9, 9});
  const auto some = linalg::eigh(view, {.subset_by_index = std::pair(2, 5)}, context());
  ASSERT_EQ(some.w.shape, Shape({2, 3}));
  expect_pairs(some, 2, 9, 1.0, 2);

  const ArrayView upper = ArrayView(a.data(), {9, 9}).transposed();
  const auto values = linalg::eigvalsh(upper, {.upper = true, .sort = linalg::Sort::descending}, context());
  EXPECT_FALSE(values.v);
  for (Index k = 0; k < 9; ++k) EXPECT_NEAR(values.w.as<double>()[k], chain_value(9, 8 - k), 1e-13);
}

TEST_P(Eigh, KeepsAGoodBasisAndCountsWhatHasNotConverged) {
  const auto a = chains(2, 9, 1.0);
  const ArrayView view(a.data(), {2, 9, 9});
  const auto cold = linalg::eigh(view, {}, context());
  const auto warm = linalg::eigh(view, {.tol = 1e-6, .basis = cold.v, .report = true}, context());
  EXPECT_EQ(warm.report.method.as<std::int32_t>()[1], static_cast<int>(EighMethod::basis_kept));
  expect_pairs(warm, 2, 9, 1.0);
  EXPECT_EQ(linalg::eigh(view, {.method = EighMethod::jacobi, .max_sweeps = 1}, context()).report.unconverged, 2);
}

TEST_P(Eigh, ThrowsOrFlags) {
  auto a = chains(2, 4, 1.0);
  const ArrayView view(a.data(), {2, 4, 4});
  EXPECT_THROW(linalg::eigh({a.data(), {2, 8, 2}}, {}, context()), InputError);
  EXPECT_THROW(linalg::eigh(Array::empty({2, 2}, DType::int32), {}, context()), InputError);
  EXPECT_THROW(linalg::eigh(view, {.method = EighMethod::basis_kept}, context()), InputError);
  EXPECT_THROW(linalg::inverse_root(view, 2, {}, {.subset_by_index = std::pair(0, 1)}, context()), InputError);
  a.back() = std::numeric_limits<double>::infinity();
  EXPECT_THROW(linalg::eigh(view, {}, context()), NumericalError);
  const auto flagged = linalg::eigh(view, {.errors = Errors::flag}, context());
  EXPECT_EQ(flagged.report.status.as<std::int32_t>()[0], static_cast<int>(EighStatus::ok));
  EXPECT_EQ(flagged.report.status.as<std::int32_t>()[1], static_cast<int>(EighStatus::not_finite));
  EXPECT_NEAR(flagged.w.as<double>()[0], chain_value(4, 0), 1e-13);
  EXPECT_TRUE(std::isnan(flagged.w.as<double>()[4]));
}

TEST_P(Eigh, TakesFunctionsAndTheirGradients) {
  const auto expect_entries = [](const Array& x, const std::vector<Complex>& expected) {
    for (Index k = 0; k < 4; ++k) EXPECT_LT(std::abs(x.as<Complex>()[k] - expected[k]), 1e-13) << k;
  };
  // The square of ((2, -i), (i, 2)), with the eigenvalues 1 and 9.
  const Complex i(0, 1);
  const std::vector<Complex> square{5, -4.0 * i, 4.0 * i, 5};
  const std::vector<Complex> identity{1, 0, 0, 1};
  const ArrayView a(square.data(), {2, 2});
  const ArrayView trace(identity.data(), {2, 2});
  expect_entries(linalg::matrix_function(a, linalg::Function::sqrt(), {}, context()).x, {2, -i, i, 2});
  expect_entries(linalg::inverse_root(a, 2, {}, {}, context()).x, {2.0 / 3, i / 3.0, -i / 3.0, 2.0 / 3});
  // The gradient of the trace of f(a) is f'(a).
  expect_entries(linalg::matrix_function_backward(a, linalg::Function::log(), trace, {}, context()).x,
                 {5.0 / 9, 4.0 * i / 9.0, -4.0 * i / 9.0, 5.0 / 9});
  expect_entries(linalg::inverse_root_backward(a, 2, trace, {}, {}, context()).x,
                 {-7.0 / 27, -13.0 * i / 54.0, 13.0 * i / 54.0, -7.0 / 27});
  const auto pairs = linalg::eigh(a, {}, context());
  expect_entries(linalg::eigh_backward(pairs.w, pairs.v, pairs.w, {}, {}, context()), square);
}

TEST_P(Eigh, SeveralSizesRunConcurrently) {
  const std::vector<Index> orders{70, 3, 20, 7, 40};
  std::vector<linalg::Eigh> results(orders.size());
  std::vector<std::function<void(const Context&)>> calls;
  calls.reserve(orders.size());
  for (std::size_t k = 0; k < orders.size(); ++k) {
    calls.emplace_back([&, k, n = orders[k], a = chains(2, orders[k], 1.0)](const Context& own) {
      results[k] = linalg::eigh({a.data(), {2, n, n}}, {.errors = Errors::flag}, own);
    });
  }
  concurrently(GetParam(), calls, context());
  for (std::size_t k = 0; k < orders.size(); ++k) expect_pairs(results[k], 2, orders[k], 1.0);

  calls[1] = [](const Context& own) { linalg::eigh(Array::empty({2, 3}, DType::float64), {}, own); };
  EXPECT_THROW(concurrently(GetParam(), calls, context()), InputError);
}

}  // namespace
}  // namespace hr::test
