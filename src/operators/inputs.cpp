#include "operators/inputs.h"

#include <algorithm>
#include <numeric>

#include "linalg/low_rank.h"

namespace hr::operators {
namespace {

constexpr double kEpsilon = std::numeric_limits<double>::epsilon();

double sum_of(const std::vector<double>& values) { return std::reduce(values.begin(), values.end()); }

/// How far rounding to this type may move an input, against its size.
double blur_of(DType dtype) { return dtype == DType::float32 ? 1e-5 : 1e-10; }

Standard standard_of(const ArrayView& rows) { return {Rows(rows)[0], Rows(rows)[1], Rows(rows)[2]}; }

/// The rows of a `Standard`, one after another.
std::vector<double> measure_columns(Bench& bench, const Table& x, const ArrayView& matrix, Scaling scaling) {
  const Index width = matrix.cols();
  const auto count = static_cast<double>(matrix.rows());
  const ColumnFigures raw = summarize(bench, matrix);
  std::vector<double> rows(3 * width);
  const Rows standard(ArrayView(rows.data(), {3, width}));
  double widest = 0;
  for (Index j = 0; j < width; ++j) {
    const double range = raw.most[j] - raw.least[j];
    if (range <= 4 * kEpsilon * std::max(raw.most[j], -raw.least[j])) continue;
    standard[0][j] = raw.sums[j] / count;
    standard[2][j] = 1 / range;
    widest = std::max(widest, range);
    if (!std::isfinite(raw.sums[j]) || range > 1e300 || range < 1e-300) {
      bench.call.fail("column {} of {} runs from {} to {}, which is too near the limits of float64; rescale it.", j,
                      x.name, raw.least[j], raw.most[j]);
    }
  }
  if (widest == 0) bench.call.fail("every column of {} is constant, so the runs cannot be told apart.", x.name);
  if (scaling == Scaling::none && (widest > 1e60 || widest < 1e-60)) {
    bench.call.fail(R"({} varies by {:.3g}, whose powers leave the range of float64; use scaling="column".)", x.name,
                    widest);
  }

  const Array rough = bench.matrix(3, width);
  bench.device.copy(ArrayView(rows.data(), rough.shape), rough);
  const ColumnFigures centered = summarize(bench, matrix, rough.slice_rows(0, 1), rough.slice_rows(2, 1));
  for (Index j = 0; j < width; ++j) {
    if (standard[2][j] == 0) continue;
    const double mean = centered.sums[j] / count;
    standard[1][j] = mean / standard[2][j];
    standard[2][j] =
        scaling == Scaling::none ? 1 : standard[2][j] / std::sqrt(centered.squares[j] / count - mean * mean);
  }
  return rows;
}

/// For each run, the square of what lies beside its first `kept` coordinates.
std::vector<double> squares_beyond(Bench& bench, const linalg::LowRank& found, Index kept) {
  std::vector<double> squares = found.residual_squares;
  if (const ArrayView rest = found.coordinates.slice_rows(kept, found.coordinates.rows()); rest.size() > 0) {
    std::ranges::transform(squares, bench.dense->column_dots(rest, rest), squares.begin(), std::plus());
  }
  return squares;
}

/// The inputs over their deviations are the mean plus a, and must lie along the first axis.
Ray find_ray(Bench& bench, const Table& x, std::span<const int> rows, const std::vector<double>& standard,
             const linalg::LowRank& found, const std::vector<double>& first) {
  const std::vector<double> axis = bench.download(found.basis.slice_rows(0, 1));
  const Standard columns = standard_of(ArrayView(standard.data(), {3, std::ssize(axis)}));
  double along = 0;
  double across = 0;
  for (Index j = 0; j < std::ssize(axis); ++j) along -= columns(0, j) * axis[j];
  for (Index j = 0; j < std::ssize(axis); ++j) across = std::hypot(across, columns(0, j) + along * axis[j]);

  std::vector<double> lengths(first.size());
  std::ranges::transform(first, lengths.begin(), [&](double c) { return c + along; });
  std::ranges::sort(lengths);
  const double median = (lengths[lengths.size() / 2] + lengths[(lengths.size() - 1) / 2]) / 2;
  const Ray ray{along / median, 1 / median, blur_of(x.precision)};
  const std::vector<double> squares = squares_beyond(bench, found, 1);
  for (std::size_t i = 0; i < first.size(); ++i) {
    const double amplitude = ray.base + ray.slope * first[i];
    const double distance = std::hypot(across, std::sqrt(squares[i])) * std::abs(ray.slope);
    if (!(amplitude > 1e3 * kEpsilon && distance <= ray.tolerance * std::max(amplitude, 1.0))) {
      bench.call.fail(
          "amplitude_scaling needs inputs that are all positive multiples of one function, and {}[{}] is not one.",
          x.name, rows[i]);
    }
  }
  return ray;
}

Placement placement_of(const Inputs& inputs, KernelKind kernel) {
  return {static_cast<int>(inputs.rank()), kernel == KernelKind::wendland ? inputs.n_z : 0};
}

}  // namespace

std::vector<double> Inputs::amplitudes() const {
  std::vector<double> values;
  for (Index i = 0; ray.tolerance > 0 && i < count(); ++i) values.push_back(ray.base + ray.slope * z[i][0]);
  return values;
}

void Inputs::derive(Bench& bench, const linalg::Allocator& allocate) {
  z.assign(count(), {});
  bench.device.copy(coordinates.slice_rows(0, count()).slice_cols(0, n_z),
                    ArrayView(z[0].data(), {count(), kPrincipal}).slice_cols(0, n_z));
  std::vector<double> inverses;
  inverses.reserve(rank());
  for (const double value : singular_values) inverses.push_back(std::sqrt(count() - 1) / value);
  inverse_spreads = allocate({rank()}, DType::float64);
  bench.device.copy(ArrayView(inverses.data(), inverse_spreads.shape), inverse_spreads);
}

Inputs reduce_inputs(Bench& bench, const Table& x, std::span<const int> rows, const OperatorOptions& options,
                     const linalg::Allocator& allocate) {
  const Index count = std::ssize(rows);
  const Index width = x.rows.cols();
  const Array a = bench.matrix(count, width);
  load_rows(bench, x.rows, rows, a);
  Inputs inputs;
  const std::vector<double> standard = measure_columns(bench, x, a, options.scaling);
  inputs.standard = allocate({3, width}, DType::float64);
  bench.device.copy(ArrayView(standard.data(), inputs.standard.shape), inputs.standard);
  bench.engine->each(count, width, task::Standardize{a, standard_of(inputs.standard), a});

  const double tolerance =
      options.rank_tol.value_or(std::max(blur_of(x.precision), kEpsilon * static_cast<double>(std::max(count, width))));
  const linalg::LowRank found = linalg::decompose(bench.call, *bench.dense, a, {.spectral = tolerance});
  for (const double value : found.singular_values) {
    if (value <= tolerance * found.singular_values[0] || inputs.rank() == count - 1) break;
    inputs.singular_values.push_back(value);
  }
  inputs.n_z = static_cast<int>(std::min(inputs.rank(), options.principal_dimension));
  const std::vector<double> residuals = squares_beyond(bench, found, inputs.n_z);
  inputs.delta = std::max(
      {0.01 * std::sqrt(std::ranges::max(found.row_squares)), 2.2 * std::sqrt(std::ranges::max(residuals)), 1e-8});
  inputs.has_residual = std::sqrt(sum_of(residuals)) > 1e-10 * std::max(std::sqrt(sum_of(found.row_squares)), 1.0);

  const std::vector<double> first = bench.download(found.coordinates.slice_rows(0, 1));
  if (options.amplitude_scaling) inputs.ray = find_ray(bench, x, rows, standard, found, first);
  std::vector<Index> sorted(count);
  std::iota(sorted.begin(), sorted.end(), 0);
  std::ranges::sort(sorted, {}, [&](Index i) { return std::pair(first[i], i); });
  for (const Index i : sorted) inputs.order.push_back(rows[i]);

  inputs.basis = allocate({inputs.rank(), width}, DType::float64);
  bench.device.copy(found.basis.slice_rows(0, inputs.rank()), inputs.basis);
  inputs.coordinates = linalg::make_panel(bench.device, allocate, count, inputs.rank());
  bench.call.take(found.coordinates.slice_rows(0, inputs.rank()).transposed(), sorted,
                  inputs.coordinates.slice_rows(0, count));
  inputs.derive(bench, allocate);
  return inputs;
}

Trend Located::trend(const Inputs& inputs, Index terms) const {
  return {coordinates.as<double>(), coordinates.strides[0], inputs.inverse_spreads.as<double>(), sites()[kAmplitude],
          static_cast<int>(terms)};
}

Located locate_training(Bench& bench, const Inputs& inputs, KernelKind kernel, const linalg::Allocator& allocate,
                        const ArrayView& order) {
  const Placement placement = placement_of(inputs, kernel);
  Located located{inputs.coordinates, allocate({kFields, inputs.coordinates.rows()}, DType::float64), inputs.count(),
                  placement.principal};
  if (order) {
    located.coordinates = bench.panel(inputs.count(), inputs.rank());
    bench.device.take(inputs.coordinates, order, located.coordinates);
  }
  bench.engine->each(located.table.cols(), 1, task::Describe{placement, located.coordinates, 0.0, located.sites()});
  return located;
}

Index locate_bytes(const Inputs& inputs, Index count) {
  // A copy of the queries, or the sums of a GPU's slices.
  return 8 * ((count + 8) * (inputs.basis.cols() + inputs.rank() + Location::kMostRank + 1) +
              (kFields + 1) * round_up(count, kTileOrder));
}

Located locate(Bench& bench, const Inputs& inputs, KernelKind kernel, const ArrayView& x) {
  Placement placement = placement_of(inputs, kernel);
  placement.gate_width = kernel == KernelKind::wendland ? inputs.delta : 0;
  placement.base = inputs.ray.base;
  placement.slope = inputs.ray.slope;
  const Standard standard = standard_of(inputs.standard);
  // One block, since the GPU idles until the first launch.
  const Index pitch = round_up(x.rows(), kTileOrder);
  Array table = bench.matrix(kFields + ceil_div(x.rows() * inputs.rank(), pitch), pitch);
  table.shape[0] = kFields;
  const ArrayView coordinates(table.as<double>() + table.size(), {x.rows(), inputs.rank()}, table.device);
  Located located{{coordinates, nullptr}, table, x.rows(), placement.principal};
  if (inputs.rank() <= Location::kMostRank &&
      bench.engine->locate({x, x.cols(), standard, inputs.basis, placement, located.coordinates, located.sites()})) {
    return located;
  }
  const Array a = bench.matrix(x.rows(), x.cols());
  bench.engine->each(x.rows(), x.cols(), task::Standardize{x, standard, a});
  bench.dense->multiply(1, a, inputs.basis.transposed(), 0, located.coordinates);
  bench.dense->multiply(-1, located.coordinates, inputs.basis, 1, a);
  const Array outside = bench.device.row(bench.dense->column_dots(a.transposed(), a.transposed()));
  bench.engine->each(located.table.cols(), 1, task::Describe{placement, located.coordinates, outside, located.sites()});
  return located;
}

void inspect(Bench& bench, const Inputs& inputs, const Located& queries, const Table& x, Index first, QueryInfo& info) {
  std::vector<double> table = queries.is_marked ? bench.download_marked(queries.table) : bench.download(queries.table);
  const Sites sites{table.data(), queries.table.cols(), queries.count};
  const Ray& ray = inputs.ray;
  const double tolerance = std::max(ray.tolerance, blur_of(x.precision));
  for (Index i = 0; i < sites.count; ++i) {
    if (!std::isfinite(sites[kSquare][i])) {
      x.require_finite(bench.call);
      bench.call.fail("{}[{}] is so far from the training inputs that its square overflows; check its units.", x.name,
                      x.first + first + i);
    }
    const double amplitude = sites[kAmplitude][i];
    if (ray.tolerance > 0 && (amplitude < -tolerance || std::sqrt(sites[kOffRay][i]) * std::abs(ray.slope) >
                                                            tolerance * std::max(amplitude, 1.0))) {
      bench.call.fail("{}[{}] is no positive multiple of the training inputs, which amplitude_scaling needs.", x.name,
                      x.first + first + i);
    }
    info.gate.push_back(sites[kGate][i]);
    info.neighbors.push_back(static_cast<Index>(sites[kNeighbors][i]));
  }
}

}  // namespace hr::operators
