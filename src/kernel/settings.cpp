#include "kernel/settings.h"

#include <cmath>

#include "runtime/checks.h"
#include "runtime/rows.h"

namespace hr::kernel {
namespace {

using std::numbers::log2e;

namespace scalar {
using std::abs, std::exp2, std::fma, std::pow, std::sqrt, std::tanh;  // NOLINT(misc-unused-using-decls)
#define HR_MATH inline
#include "kernel/kernel_math-inl.h"
}  // namespace scalar

Family matern_family(double nu) {
  if (nu == 0.5) return Family::laplacian;
  if (nu == 1.5) return Family::matern32;
  if (nu == 2.5) return Family::matern52;
  if (nu > 0 && std::isinf(nu)) return Family::gaussian;
  throw InputError(fmt::format("kernel.Matern: nu is {}; it must be 0.5, 1.5, 2.5 or inf.", nu));
}

void require_symmetric(const Call& call, const std::vector<double>& s, Index order) {
  constexpr double kFloat32Rounding = 1e-6;
  for (Index i = 0; i < order; ++i) {
    for (Index j = 0; j < order; ++j) {
      if (!std::isfinite(s[i * order + j]))
        call.fail("sigma[{}, {}] is {}; it must be finite.", i, j, s[i * order + j]);
      const double size = std::sqrt(std::abs(s[i * order + i])) * std::sqrt(std::abs(s[j * order + j]));
      if (std::abs(s[i * order + j] - s[j * order + i]) > kFloat32Rounding * size) {
        call.fail("sigma[{0}, {1}] differs from sigma[{1}, {0}]; a matrix sigma must be symmetric.", i, j);
      }
    }
  }
}

void require_valid_sigma(const Call& call, const Sigma& sigma, Index features) {
  const int axes = sigma.shape.size();
  const bool fits = axes == 0 || sigma.shape == Shape{features} || sigma.shape == Shape{features, features};
  if (!fits || std::ssize(sigma.values) != (axes == 0 ? 1 : sigma.shape[0] * (axes == 2 ? features : 1))) {
    call.fail(
        "sigma has shape {0}, but the points have {1} features; give one number, {1} numbers or a {1} x {1} "
        "matrix.",
        sigma.shape.text(), features);
  }
  if (axes == 2) {
    require_symmetric(call, sigma.values, features);
    return;
  }
  for (std::size_t f = 0; f < sigma.values.size(); ++f) {
    if (sigma.values[f] >= kLeastSigma && std::isfinite(sigma.values[f])) continue;
    call.fail("sigma{} is {}; it must be positive and finite.", axes == 1 ? fmt::format("[{}]", f) : "",
              sigma.values[f]);
  }
}

}  // namespace

Sigma::Sigma(const ArrayView& sigma) : shape(sigma.shape) {
  if (sigma.device.is_gpu() || sigma.ndim() > 2) {
    throw InputError("kernel: sigma must be a number, a vector or a matrix, on the host.");
  }
  const ArrayView matrix = sigma.ndim() == 0 ? ArrayView(sigma.data, sigma.dtype, {1}) : sigma;
  const Grid grid(matrix);
  for (Index i = 0; i < matrix.rows(); ++i) {
    for (Index j = 0; j < matrix.cols(); ++j) values.push_back(grid(i, j));
  }
}

Gaussian::Gaussian(Sigma sigma) : Kernel{Family::gaussian, std::move(sigma)} {}
Laplacian::Laplacian(Sigma sigma) : Kernel{Family::laplacian, std::move(sigma)} {}
Matern::Matern(Sigma sigma, double nu) : Kernel{matern_family(nu), std::move(sigma)} {}
Linear::Linear(double gamma, double beta) : Kernel{Family::linear, {}, gamma, beta} {}
Polynomial::Polynomial(double gamma, double beta, double degree)
    : Kernel{Family::polynomial, {}, gamma, beta, degree} {}
Sigmoid::Sigmoid(double gamma, double beta) : Kernel{Family::sigmoid, {}, gamma, beta} {}

void require_points(const Call& call, std::string_view name, const Matrix& x) {
  require_matrix(call, name, x, "(rows, features)");
  if (x.cols() == 0) {
    call.fail("{} has 0 feature(s) (shape={}) while a minimum of 1 is required.", name, x.shape().text());
  }
}

void require_valid(const Call& call, const Kernel& kernel, const Matrix& x, bool in_estimator) {
  if (kernel.family == Family::custom) {
    if (!kernel.function) call.fail("the kernel has no function. A file does not hold one: set it after loading.");
  } else if (kernel.family == Family::precomputed) {
    if (!in_estimator) call.fail("a precomputed kernel is only for estimators.");
    if (x.is_sparse()) call.fail("X is sparse, but a precomputed kernel must be a dense array.");
  } else if (!is_distance(kernel.family)) {
    require_finite(call, "gamma", kernel.gamma);
    require_finite(call, "beta", kernel.beta);
    if (kernel.family == Family::polynomial) require_positive(call, "degree", kernel.degree);
  } else if (!kernel.sigma.is_auto()) {
    require_valid_sigma(call, kernel.sigma, x.cols());
    if (x.is_sparse() && kernel.sigma.shape.size() == 2) {
      call.fail("sigma is a matrix, which would make sparse points dense; give one number, or one for each feature.");
    }
  } else if (!in_estimator) {
    call.fail(
        R"(sigma is "auto", which only an estimator can resolve; give a number, or use a fitted model's kernel.)");
  }
}

Profile profile_of(const Kernel& kernel, DType data) {
  constexpr double kLargestWhole = 1 << 30;
  const double degree = kernel.family == Family::polynomial ? kernel.degree : 1;
  const bool whole = degree == std::floor(degree) && degree <= kLargestWhole;
  return {kernel.family, kernel.gamma, kernel.beta, degree, whole ? static_cast<int>(degree) : 0, largest_of(data)};
}

double value_of(double score, const Profile& profile) {
  return scalar::any_value(is_distance(profile.family) ? std::max(score, kLowestScore) : score, profile);
}

std::vector<double> scales_of(const Kernel& kernel) {
  if (!is_distance(kernel.family)) return {1.0};
  std::vector<double> scales = kernel.sigma.values;
  for (double& scale : scales) scale = unit_of(kernel.family) / scale;
  return scales;
}

Doubt doubt_of(Family family, DType precision, Index terms) {
  if (!is_distance(family)) return {HUGE_VAL, 0};
  // Repeated values round alike, so the error of a sum grows with its length.
  const bool narrow = precision == DType::float32;
  const double error = (narrow ? 6e-8 : 1.2e-16) * (2 + static_cast<double>(terms) / 8);
  const double tolerance = narrow ? 1e-5 : 1e-12;
  // The Laplacian's root magnifies the error of any close pair.
  return {family == Family::laplacian ? 0 : tolerance / error, std::min(0.5, error / tolerance / 2)};
}

double unit_of(Family family) {
  if (family == Family::gaussian) return std::sqrt(log2e);
  const double twice_nu = family == Family::laplacian ? 1 : (family == Family::matern32 ? 3 : 5);
  return std::sqrt(2 * twice_nu) * log2e;
}

double reach_of(Family family, DType precision, Index features) {
  // An error in r^2 reaches K through the profile's steepest slope. The Laplacian's close pairs are computed apart.
  const double slope = family == Family::matern32 ? 3.0 / 2 : (family == Family::matern52 ? 5.0 / 6 : 1.0 / 2);
  // Repeated values round alike, so errors grow with the length of a running sum, not with its root. In float32 the
  // sums have two levels: runs of 32 features, and then those runs.
  const auto d = static_cast<double>(features);
  const double growth = 1 + d / (precision == DType::float32 ? 768 : 256);
  // The Laplacian's error, at the edge of its close pairs, goes as |z| and not as its square.
  const double usual = (precision == DType::float32 ? 22 : 1400) / growth / (family == Family::laplacian ? growth : 1);
  return usual / slope * unit_of(family) * unit_of(family);
}

}  // namespace hr::kernel
