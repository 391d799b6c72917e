#include "kernel/frame.h"

#include <algorithm>

#include "kernel/settings.h"
#include "linalg/cholesky.h"

namespace hr::kernel {
namespace {

// The median of so many points misses the true one by a few hundredths of a typical |z|^2.
constexpr Index kSample = 63;

/// Whether squares of differences on this scale could leave float32's range.
bool is_extreme(const Sigma& sigma) {
  constexpr double kLargest = 1e12;
  return std::ranges::any_of(sigma.values, [](double value) { return value > kLargest || value < 1 / kLargest; });
}

/// Unlike a mean, it is not dragged away from all the other centers by one wild one.
std::vector<double> median_of(Call& call, const ArrayView& centers) {
  const Index count = std::min(centers.rows(), kSample);
  std::vector<Index> rows(count);
  for (Index i = 0; i < count; ++i) rows[i] = (2 * i + 1) * centers.rows() / (2 * count);
  const Array sample = call.host().allocate({count, centers.cols()});
  call.take(centers, rows, sample);

  std::vector<double> median(centers.cols());
  std::vector<double> column(count);
  for (Index f = 0; f < centers.cols(); ++f) {
    for (Index i = 0; i < count; ++i) column[i] = sample.as<double>()[i * centers.cols() + f];
    std::ranges::nth_element(column, column.begin() + count / 2);
    median[f] = column[count / 2];
  }
  return median;
}

/// W with W W' = inverse(S), on the device.
Array whitening_of(Call& call, const Sigma& sigma) {
  CpuExecutor& host = call.host();
  const auto dense = linalg::make_cpu_dense(call);
  const Array lower = host.allocate(sigma.shape);
  host.copy(ArrayView(sigma.values.data(), sigma.shape), lower);
  if (const Index minor = linalg::factor_in_place(*dense, lower); minor != 0) {
    call.fail("sigma must be positive definite, but its leading minor of order {} is not.", minor);
  }
  const Array whitening = host.zeros(sigma.shape);
  host.assign(whitening.diagonal(), just(1.0));
  dense->divide(lower.transposed(), linalg::Triangle::upper, whitening);
  return call.widened(whitening);
}

}  // namespace

Index Frame::fixed_bytes(const Kernel& kernel, Index features) {
  const Index numbers = (kSample + 3) * (features + 1) + (whitens(kernel) ? 3 * features * features : 0);
  return numbers * size_of(DType::float64);
}

Index Frame::bytes_per_row(const Kernel& kernel, Index features) {
  return whitens(kernel) ? 2 * features * size_of(DType::float64) : 0;
}

bool Frame::needs_float64(const Kernel& kernel) {
  return is_distance(kernel.family) && (whitens(kernel) || is_extreme(kernel.sigma));
}

Frame::Frame(Call& call, linalg::Dense& dense, const Kernel& kernel, const ArrayView& centers) : dense_(dense) {
  Executor& device = call.device();
  const Index features = centers.cols();
  std::vector<double> scale(features, 1.0);
  if (!is_distance(kernel.family)) {
    median_ = device.zeros({1, features});
    scale_ = device.row(scale);
    return;
  }
  const std::vector<double>& sigma = kernel.sigma.values;
  for (Index f = 0; f < features; ++f) {
    scale[f] = unit_of(kernel.family) / (whitens(kernel) ? 1 : sigma[sigma.size() == 1 ? 0 : f]);
  }
  // A single scale lets an engine apply it once to the sum of squares.
  if (sigma.size() == 1 && !is_extreme(kernel.sigma)) scale.resize(1);
  median_ = device.row(median_of(call, centers));
  scale_ = device.row(scale);
  if (whitens(kernel)) {
    zeros_ = device.zeros({1, features});
    whitening_ = whitening_of(call, kernel.sigma);
  }
}

Array Frame::prepare(const ArrayView& points) const {
  if (!whitening_) return {points, nullptr};
  Executor& device = dense_.device();
  const Array shifted = device.allocate(points.shape);
  Array whitened = device.allocate(points.shape);
  device.assign(shifted, scaled_difference(1.0, points, median_));
  dense_.multiply(1, shifted, whitening_, 0, whitened);
  return whitened;
}

}  // namespace hr::kernel
