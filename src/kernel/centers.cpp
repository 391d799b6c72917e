#include "kernel/centers.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <unordered_map>

#include "kernel/settings.h"
#include "runtime/checks.h"
#include "runtime/cpu/threads.h"
#include "runtime/random.h"

namespace hr::kernel {
namespace {

constexpr Index kMedianPoints = 1000;

/// The first `count` of a Fisher-Yates shuffle of [0, population), storing only what it has displaced.
std::vector<Index> draw(Index count, Index population, std::uint64_t seed) {
  std::unordered_map<Index, Index> displaced(count);
  const auto at = [&](Index place) { return displaced.contains(place) ? displaced[place] : place; };
  std::vector<Index> drawn(count);
  for (Index i = 0; i < count; ++i) {
    const Index place = i + random_below(seed, i, population - i);
    drawn[i] = at(place);
    displaced[place] = at(i);
  }
  return drawn;
}

/// Turns ranks among the rows of positive weight into row numbers.
void ranks_to_rows(Call& call, const ArrayView& weight, std::vector<Index>& ranks) {
  std::vector<Index> ascending(ranks.size());
  std::iota(ascending.begin(), ascending.end(), 0);
  std::ranges::sort(ascending, {}, [&](Index i) { return ranks[i]; });
  auto next = ascending.begin();
  Index rank = 0;
  read_on_host(call, {weight}, [&](const Chunk& chunk) {
    const Grid values(chunk.inputs[0]);
    for (Index i = 0; i < chunk.rows && next != ascending.end(); ++i) {
      if (values(i, 0) > 0 && rank++ == ranks[*next]) ranks[*next++] = chunk.first + i;
    }
  });
}

std::vector<Index> given_rows(Call& call, const ArrayView& indices, Index n) {
  std::vector<Index> rows(indices.rows());
  call.copy(indices, ArrayView(rows.data(), indices.shape));
  for (std::size_t j = 0; j < rows.size(); ++j) {
    if (rows[j] < 0 || rows[j] >= n)
      call.fail("centers[{}] is {}; a row index must be from 0 to {}.", j, rows[j], n - 1);
  }
  return rows;
}

}  // namespace

Index count_centers(const Call& call, const RidgeOptions& options, Index rows, Index features) {
  constexpr Index kLeastDefault = 1000;
  constexpr Index kMostDefault = 20000;
  if (const Index* count = std::get_if<Index>(&options.centers)) {
    if (*count < 1) call.fail("centers is {}; a count must be at least 1.", *count);
    return std::min(*count, rows);
  }
  const auto* given = std::get_if<ArrayView>(&options.centers);
  if (given == nullptr) {
    return std::min(rows, std::clamp(static_cast<Index>(10 * std::sqrt(rows)), kLeastDefault, kMostDefault));
  }
  if (given->ndim() == 2) {
    require_points(call, "centers", *given);
    if (given->cols() != features) call.fail("centers has {} features, but X has {}.", given->cols(), features);
  } else if (given->ndim() != 1 || given->dtype != DType::int64) {
    call.fail("centers is {} of shape {}; give a count, integer row indices or an (m, d) array of points.",
              name_of(given->dtype), given->shape.text());
  }
  if (given->rows() == 0) call.fail("centers is empty; give at least one.");
  return given->rows();
}

Centers choose_centers(Call& call, const RidgeOptions& options, const TrainingSet& data, std::uint64_t seed) {
  const ArrayView& x = data.x();
  const Index m = count_centers(call, options, data.weighted_rows(), x.cols());
  Centers centers{Array::empty({m, x.cols()}, x.dtype), {}};
  const auto* given = std::get_if<ArrayView>(&options.centers);
  if (given != nullptr && given->ndim() == 2) {
    call.copy(*given, centers.points);
    require_finite(call, "centers", centers.points);
    return centers;
  }
  centers.rows = given != nullptr ? given_rows(call, *given, x.rows()) : draw(m, data.weighted_rows(), seed);
  if (given == nullptr && data.weighted_rows() < x.rows()) ranks_to_rows(call, data.weight(), centers.rows);
  call.take(x, centers.rows, centers.points);
  if (first_not_finite_row(centers.points, call.host().threads()) < m) require_finite(call, "X", x);
  return centers;
}

Index median_distance_bytes(Index points, Index features) {
  const Index count = std::min(points, kMedianPoints);
  return (count * (count - 1) / 2 + count * features) * size_of(DType::float64);
}

double median_distance(Call& call, const ArrayView& points) {
  CpuExecutor& host = call.host();
  const Index count = std::min(points.rows(), kMedianPoints);
  const Index d = points.cols();
  // By feature, so that the inner loop runs over points and vectorises.
  const Array features = host.allocate({d, count});
  host.copy(points.slice_rows(0, count), features.transposed());
  // In units of the widest step from the first point, no square overflows and none that matters underflows.
  double unit = std::numeric_limits<double>::min();
  for (Index i = 0; i < features.size(); ++i)
    unit = std::max(unit, std::abs(features.as<double>()[i] - features.as<double>()[i - i % count]));
  const double per_unit = std::exp2(-std::ilogb(unit));
  const Array storage = host.zeros({count * (count - 1) / 2});
  const std::span squares(storage.as<double>(), storage.size());
  parallel_for(threads_for(host.threads(), static_cast<double>(storage.size() * d)), count, [&](Index i) {
    double* sums = squares.data() + i * (i - 1) / 2;
    for (Index f = 0; f < d; ++f) {
      const double* feature = features.as<double>() + f * count;
      const double own = feature[i];
      for (Index j = 0; j < i; ++j) {
        const double step = (own - feature[j]) * per_unit;
        sums[j] += step * step;
      }
    }
  });

  const std::span positive(squares.begin(), std::ranges::remove(squares, 0.0).begin());
  if (positive.empty()) return 1;
  const auto middle = positive.begin() + std::ssize(positive) / 2;
  std::ranges::nth_element(positive, middle);
  const double below = positive.size() % 2 == 0 ? *std::max_element(positive.begin(), middle) : *middle;
  const double median = (std::sqrt(below) + std::sqrt(*middle)) / 2 / per_unit;
  if (!(median >= kLeastSigma) || std::isinf(median))
    call.fail("the distances among the centers are beyond float64's range; scale X towards one.");
  return median;
}

}  // namespace hr::kernel
