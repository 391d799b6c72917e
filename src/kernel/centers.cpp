#include "kernel/centers.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <unordered_map>

#include "kernel/settings.h"
#include "runtime/checks.h"
#include "runtime/cpu/threads.h"
#include "runtime/plan.h"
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

/// The rows that stand at these places among those of positive weight.
std::vector<Index> rows_at(Call& call, const TrainingSet& data, const std::vector<Index>& places) {
  std::vector<Index> ascending;
  for (Index i = 0; i < std::ssize(places); ++i) {
    if (data.weighted().holds(places[i])) ascending.push_back(i);
  }
  std::ranges::sort(ascending, {}, [&](Index i) { return places[i]; });
  std::vector<double> rows(places.size());
  auto next = ascending.begin();
  Index place = data.weighted().first;
  read_on_host(call, {data.weight()}, [&](const Chunk& chunk) {
    const Grid values(chunk.inputs[0]);
    for (Index i = 0; i < chunk.rows && next != ascending.end(); ++i) {
      if (values(i, 0) > 0 && place++ == places[*next])
        rows[*next++] = static_cast<double>(data.shard().first + chunk.first + i);
    }
  });
  data.ranks().sum(rows);
  return {rows.begin(), rows.end()};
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

/// The array of indices among the options' centers, if there is one.
const ArrayView* given_indices(const FitOptions& options) {
  const auto* given = std::get_if<Matrix>(&options.centers);
  return given != nullptr && !given->is_sparse() && given->data.ndim() != 2 ? &given->data : nullptr;
}

Index count_precomputed(const Call& call, const FitOptions& options, const Matrix& x) {
  const ArrayView* indices = given_indices(options);
  if (indices == nullptr && (!std::holds_alternative<std::monostate>(options.centers) || x.rows() != x.cols())) {
    call.fail(
        "X has shape {}; under a precomputed kernel, centers must be the row indices of its columns, unless it "
        "is square and they are left out.",
        x.shape().text());
  }
  if (indices != nullptr && indices->rows() != x.cols()) {
    call.fail("centers has {} row indices, but the precomputed X has {} columns; they must agree.", indices->rows(),
              x.cols());
  }
  return x.cols();
}

/// A copy of `points` on the host that is sparse if x is, and has its precision.
Matrix in_form_of(Call& call, const Rows& x, const Rows& points) {
  if (x.is_sparse()) return own_copy(call, points.compressed(call), x.dtype());
  const Array copy = Array::empty(points.shape(), x.dtype());
  const Index step = largest_that_fits(1, points.rows(), [&](Index count) {
    return !points.is_sparse() || Rows::copy_bytes(points.outline(count)) <= call.device().available();
  });
  for (Index first = 0; first < points.rows(); first += step)
    points.slice(first, step).expand(call, copy.slice_rows(first, step));
  return copy;
}

/// Squared distances, as [i (i - 1) / 2 + j] for j < i, times the returned number's square.
double dense_squares(Call& call, const ArrayView& points, std::span<double> squares) {
  CpuExecutor& host = call.host();
  const Index count = points.rows();
  const Index d = points.cols();
  // By feature, so that the inner loop runs over points and vectorises.
  const Array features = host.allocate({d, count});
  host.copy(points, features.transposed());
  // In units of the widest step from the first point, no square overflows and none that matters underflows.
  double unit = std::numeric_limits<double>::min();
  for (Index i = 0; i < features.size(); ++i)
    unit = std::max(unit, std::abs(features.as<double>()[i] - features.as<double>()[i - i % count]));
  const double per_unit = std::exp2(-std::ilogb(unit));
  parallel_for(threads_for(host.threads(), static_cast<double>(std::ssize(squares) * d)), count, [&](Index i) {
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
  return per_unit;
}

double sparse_squares(Call& call, const Rows& points, std::span<double> squares) {
  const Rows rows = points.compressed(call);
  double unit = std::numeric_limits<double>::min();
  for (Index k = 0; k < rows.entries(); ++k) unit = std::max(unit, std::abs(rows.data.as<double>()[k]));
  const double per_unit = std::exp2(-std::ilogb(unit));
  const SparsePoints z = points_of(rows);
  const int threads = threads_for(call.host().threads(), static_cast<double>(rows.entries() * rows.rows()));
  parallel_for(threads, rows.rows(), [&](Index i) {
    for (Index j = 0; j < i; ++j) squares[i * (i - 1) / 2 + j] = -2 * exact_score(true, z, i, z, j, per_unit);
  });
  return per_unit;
}

double median_distance(Call& call, const Rows& centers) {
  const Rows points = centers.slice(0, kMedianPoints);
  const Array storage = call.host().zeros({points.rows() * (points.rows() - 1) / 2});
  const std::span squares(storage.as<double>(), storage.size());
  const double per_unit =
      points.is_sparse() ? sparse_squares(call, points, squares) : dense_squares(call, points.data, squares);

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

}  // namespace

Index count_centers(const Call& call, const FitOptions& options, const Matrix& x, Index rows) {
  constexpr Index kLeastDefault = 1000;
  constexpr Index kMostDefault = 20000;
  if (const ArrayView* indices = given_indices(options);
      indices != nullptr && (indices->ndim() != 1 || !is_integer(indices->dtype))) {
    call.fail("centers is {} of shape {}; give a count, integer row indices or an (m, d) array of points.",
              name_of(indices->dtype), indices->shape.text());
  }
  if (options.kernel.family == Family::precomputed) return count_precomputed(call, options, x);
  if (const Index* count = std::get_if<Index>(&options.centers)) {
    if (*count < 1) call.fail("centers is {}; a count must be at least 1.", *count);
    return std::min(*count, rows);
  }
  const auto* given = std::get_if<Matrix>(&options.centers);
  if (given == nullptr) {
    return std::min(rows, std::clamp(static_cast<Index>(10 * std::sqrt(rows)), kLeastDefault, kMostDefault));
  }
  if (given_indices(options) == nullptr) {
    require_points(call, "centers", *given);
    if (given->cols() != x.cols()) call.fail("centers has {} features, but X has {}.", given->cols(), x.cols());
  }
  if (given->rows() == 0) call.fail("centers is empty; give at least one.");
  return given->rows();
}

ArrayView given_centers(const FitOptions& options) {
  const auto* given = std::get_if<Matrix>(&options.centers);
  return given != nullptr ? given->data : Array();
}

CenterChoice::CenterChoice(Call& call, const FitOptions& options, const TrainingSet& data, std::uint64_t seed)
    : call_(call), x_(data.x()), shard_(data.shard()) {
  const Index m = count_centers(call, options, x_, data.weighted().total);
  if (const ArrayView* indices = given_indices(options)) {
    rows_ = given_rows(call, *indices, shard_.total);
  } else if (const auto* points = std::get_if<Matrix>(&options.centers)) {
    // They take X's form.
    outline_ = given_.emplace(call, "centers", *points).outline();
    if (!x_.is_sparse()) outline_ = x_.outline(m);
    outline_.dtype = x_.dtype();
    outline_.sparse = x_.is_sparse();
    return;
  } else if (options.kernel.family == Family::precomputed) {
    rows_.resize(m);
    std::iota(rows_.begin(), rows_.end(), 0);
  } else {
    rows_ = draw(m, data.weighted().total, seed);
    if (data.weighted().total < shard_.total) rows_ = rows_at(call, data, rows_);
  }
  if (shard_.is_shared()) {
    shard_.ranks->require_same({{"centers", bytes_of(ArrayView(rows_.data(), {m}))}});
    outline_ = given_.emplace(call, "centers", shard_.gather_rows(call, x_, rows_)).outline();
    return;
  }
  // The memory that a fit asks for must not depend on the draw.
  outline_ = given_indices(options) != nullptr ? x_.outline(rows_) : x_.outline(m);
}

Centers CenterChoice::fetch() const {
  const Matrix points = given_ ? in_form_of(call_, x_, *given_) : x_.own_copy_of(call_, rows_);
  Centers centers{{call_, "centers", points}, rows_};
  if (!given_ && find_not_finite(call_, points.data)) require_finite(call_, "X", x_);
  require_finite(call_, "centers", centers.points);
  if (shard_.is_shared()) {
    const auto numbers = [&](const Array& part) { return bytes_of(own_copy(call_, part, DType::float64).data); };
    shard_.ranks->require_same({{"centers", numbers(points.data) + numbers(points.indices) + numbers(points.indptr)}});
  }
  return centers;
}

Index median_distance_bytes(const Outline& centers, Index features) {
  const Index count = std::min(centers.rows, kMedianPoints);
  return count * (count - 1) / 2 * size_of(DType::float64) +
         (centers.sparse ? Rows::copy_bytes(centers) : count * features * size_of(DType::float64));
}

void resolve_sigma(Call& call, const Rows& centers, Kernel& kernel) {
  if (is_distance(kernel.family) && kernel.sigma.is_auto()) kernel.sigma = median_distance(call, centers);
}

}  // namespace hr::kernel
