#include "operators/system.h"

#include <numeric>

#include "linalg/cpu/serial.h"
#include "linalg/sparse/ordering.h"
#include "runtime/random.h"

namespace hr::operators {
namespace {

using linalg::Triangle;

constexpr Index kProbes = 4;

/// A list of the runs as indices of a panel's rows, with the padding left in place.
Array padded_list(Executor& device, const linalg::Allocator& allocate, const std::vector<int>& list) {
  std::vector<Index> rows(round_up(std::ssize(list), kTileOrder));
  std::iota(std::ranges::copy(list, rows.begin()).out, rows.end(), std::ssize(list));
  Array array = allocate({std::ssize(rows)}, DType::int64);
  device.copy(ArrayView(rows.data(), array.shape), array);
  return array;
}

void write_trend(Bench& bench, const Inputs& inputs, const Located& sites, const ArrayView& out) {
  bench.engine->each(sites.count, out.cols(), task::WriteTrend{sites.trend(inputs, out.cols()), out});
}

void write_signs(Bench& bench, const ArrayView& out) {
  std::vector<double> signs(out.size());
  for (std::size_t k = 0; k < signs.size(); ++k) signs[k] = random_bits(0, k) % 2 == 0 ? 1 : -1;
  bench.device.copy(ArrayView(signs.data(), out.shape), out);
}

double norm_of(Bench& bench, const ArrayView& matrix) {
  const std::vector<double> squares = bench.dense->column_dots(matrix, matrix);
  return std::sqrt(std::reduce(squares.begin(), squares.end()));
}

}  // namespace

void Slopes::add(KernelKind kernel, const Sums& sums) {
  if (kernel == KernelKind::matern) {
    radius -= sums[kPrincipal];
    return;
  }
  for (int k = 0; k < kPrincipal; ++k) {
    scales[k] += sums[k];
    radius -= sums[k];
  }
  ratio += sums[kPrincipal];
}

Index terms_of(const Inputs& inputs, const OperatorOptions& options, Mean mean) {
  return mean == Mean::none ? 0 : 1 + std::min({inputs.rank(), options.mean_dimension, inputs.count() - 2});
}

Array trend_panel(Bench& bench, const Inputs& inputs, const Located& sites, Index terms) {
  Array panel = bench.panel(sites.count, terms);
  write_trend(bench, inputs, sites, panel);
  return panel;
}

Array orthogonalize(Bench& bench, const ArrayView& columns) {
  const Array q = Array::empty({columns.cols(), columns.rows()}, DType::float64);
  Array r = Array::empty({columns.cols(), columns.cols()}, DType::float64);
  bench.device.copy(columns.transposed(), q);
  linalg::orthogonalize_serially(q.transposed(), r);
  bench.device.copy(q, columns.transposed());
  return r;
}

Index assemble(Bench& bench, const linalg::TileLayout& layout, const Inputs& inputs, const Located& sites,
               const Parameters& parameters, const ArrayView& values) {
  Pairs pairs = pairs_in(bench, layout, sites, profile_of(inputs, parameters), values);
  pairs.values = values.as<double>();
  const auto neighbors = static_cast<Index>(bench.engine->sweep(Sweep::fill, pairs)[0]);
  bench.engine->each(sites.table.cols(), 1,
                     task::Diagonal{layout.index, pairs.values, sites.count, 1 + parameters.nugget});
  return parameters.kernel == KernelKind::matern ? sites.count * sites.count : neighbors;
}

System::System(Bench& bench, const Inputs& inputs, const Parameters& parameters, Index terms, Plan plan,
               const linalg::Allocator& allocate)
    : parameters_(parameters), terms_(terms), factor_(bench.device, allocate, std::move(plan.pattern)) {
  if (!plan.order.empty()) {
    order_ = padded_list(bench.device, allocate, plan.order);
    places_ = padded_list(bench.device, allocate, linalg::places_in(plan.order));
  }
  const Index count = inputs.count();
  const Located sites = locate_training(bench, inputs, parameters.kernel, bench.working, order_);
  kernel_nnz_ = assemble(bench, factor_.layout, inputs, sites, parameters, factor_.values);

  // The columns of `known` are A V, V and P, for random signs V. Those of `solved` become inverse(A) V and E'.
  const Array known = bench.panel(count, 2 * kProbes + terms);
  write_signs(bench, known.slice_cols(kProbes, kProbes).slice_rows(0, count));
  write_trend(bench, inputs, sites, known.slice_cols(2 * kProbes, terms));
  bench.tiles->multiply(factor_.layout, factor_.values, known.slice_cols(kProbes, kProbes),
                        known.slice_cols(0, kProbes));
  const Array solved = bench.panel(count, kProbes + terms);
  bench.device.copy(known.slice_cols(kProbes, solved.cols()), solved);

  const std::optional<double> log_det = bench.tiles->factor(factor_);
  if (!log_det) refuse(bench.call, "is not positive definite to rounding");
  log_det_ = *log_det;
  bench.tiles->forward(factor_, solved);
  if (terms > 0) {
    const ArrayView q = solved.slice_cols(kProbes, terms);
    const Array r = orthogonalize(bench, q.slice_rows(0, count));
    for (Index k = 0; k < terms; ++k) log_det_ += 2 * std::log(std::abs(Rows(r)[k][k]));
    q_ = linalg::make_panel(bench.device, allocate, count, terms);
    r_ = allocate(r.shape, DType::float64);
    bench.device.copy(q, q_);
    bench.device.copy(r, r_);
    bench.dense->divide(r_.transposed(), Triangle::lower, q);
  }
  bench.tiles->backward(factor_, solved);
  check(bench, known, solved);
}

// A is gone by now. But V' (A X - V) = (A V)' X - V' V, and random signs keep a norm up to the root of their number.
void System::check(Bench& bench, const ArrayView& known, const ArrayView& solved) const {
  constexpr double kTolerance = 1e-8;
  const ArrayView signs = known.slice_cols(kProbes, kProbes);
  const Array products = bench.product(known.transposed(), solved);
  bench.dense->multiply(-1, signs.transposed(), signs, 1, products.slice_rows(0, kProbes).slice_cols(0, kProbes));
  const std::vector<double> values = bench.download(products);
  const Rows found(ArrayView(values.data(), products.shape));
  double residual = 0;
  for (Index k = 0; k < kProbes * kProbes; ++k) residual = std::hypot(residual, found[k / kProbes][k % kProbes]);
  const double scale = norm_of(bench, known.slice_cols(0, kProbes)) * norm_of(bench, solved.slice_cols(0, kProbes)) +
                       kProbes * std::sqrt(known.rows());
  if (!(residual <= kTolerance * scale)) refuse(bench.call, "is too ill-conditioned to solve with");
  for (Index k = 0; k < terms_ * terms_; ++k) {
    const double entry = found[2 * kProbes + k / terms_][kProbes + k % terms_];
    if (!(std::abs(entry - (k / terms_ == k % terms_ ? 1 : 0)) <= kTolerance)) {
      refuse(bench.call, "is too ill-conditioned to reproduce the mean");
    }
  }
}

void System::refuse(const Call& call, std::string_view reason) const {
  call.fail<NumericalError>(
      "at radius {:.6g} and nugget {:.3g} the kernel matrix {}; give a larger nugget, such as {:.0e}.",
      parameters_.radius, parameters_.nugget, reason, std::max(100 * parameters_.nugget, 1e-10));
}

Index System::bytes() const {
  Index bytes = 0;
  for (const Array* array : {&factor_.layout.words, &factor_.values, &factor_.inverses, &order_, &places_, &r_})
    bytes += array->bytes();
  return bytes + (q_ ? linalg::panel_bytes(q_.rows(), terms_) : 0);
}

Index System::bytes_beside_factor(const Bench& bench, const Inputs& inputs, Index terms) {
  return linalg::panel_bytes(inputs.count(), 3 * (terms + inputs.rank() + kFields + kProbes)) +
         bench.dense->workspace_bytes();
}

Array System::reordered(Bench& bench, const ArrayView& panel) const {
  if (!order_) return {panel, nullptr};
  Array own = bench.panel(panel.rows(), panel.cols());
  bench.device.take(panel, order_, own);
  return own;
}

Array System::solve(Bench& bench, const ArrayView& panel, const ArrayView& trend) const {
  const Array own = reordered(bench, panel);
  bench.tiles->forward(factor_, own);
  Array shares;
  if (terms_ > 0) {
    shares = bench.product(q_.transposed(), own);
    if (trend) {
      bench.dense->divide(r_, Triangle::upper, trend);
      bench.device.assign(shares, multiply_add(trend.transposed(), -1.0, shares));
    }
    bench.dense->multiply(-1, q_, shares, 1, own);
  }
  bench.tiles->backward(factor_, own);
  if (order_) bench.device.take(own, places_, panel);
  return shares;
}

void System::project(Bench& bench, const ArrayView& panel, const ArrayView& trend) const { solve(bench, panel, trend); }

void System::solve_coefficients(Bench& bench, const ArrayView& panel) const {
  const Index rows = Index{factor_.layout.index.side} * kTileOrder;
  const Array shares = solve(bench, panel.slice_rows(0, rows), {});
  if (terms_ == 0) return;
  bench.dense->divide(r_.transposed(), Triangle::lower, shares.transposed());
  bench.device.copy(shares, panel.slice_rows(rows, terms_));
}

Array System::new_tiles(Bench& bench) const { return bench.matrix(factor_.values.rows(), kTileSize); }

Array System::selected_projector(Bench& bench) const {
  Array w = new_tiles(bench);
  bench.tiles->invert_selected(factor_, w);
  if (terms_ == 0) return w;
  const Array lost = bench.panel(q_.rows(), terms_);
  bench.device.copy(q_, lost);
  bench.tiles->backward(factor_, lost);
  bench.tiles->add_products(factor_.layout, -1, lost, lost, 1, w);
  return w;
}

void System::add_products(Bench& bench, double alpha, const ArrayView& a, const ArrayView& b, double beta,
                          const ArrayView& w) const {
  const Array left = reordered(bench, a);
  bench.tiles->add_products(factor_.layout, alpha, left, a.data == b.data ? left : reordered(bench, b), beta, w);
}

Slopes System::slopes(Bench& bench, const Inputs& inputs, const ArrayView& w) const {
  const Located sites = locate_training(bench, inputs, parameters_.kernel, bench.working, order_);
  const Array dots = sites.rest().cols() > 0 ? new_tiles(bench) : Array();
  Pairs pairs = pairs_in(bench, factor_.layout, sites, profile_of(inputs, parameters_), dots);
  pairs.values = w.as<double>();
  Slopes slopes;
  slopes.add(parameters_.kernel, bench.engine->sweep(Sweep::contract, pairs));
  const Array diagonal = bench.matrix(1, sites.count);
  bench.engine->each(sites.count, 1,
                     task::Diagonal{pairs.pattern, pairs.values, sites.count, 0, diagonal.as<double>()});
  const std::vector<double> entries = bench.download(diagonal);
  slopes.nugget = std::max(parameters_.nugget - kLeastNugget, 0.0) * std::reduce(entries.begin(), entries.end());
  return slopes;
}

Cross::Cross(Bench& bench, const Located& training, const Located& queries, const Profile& profile)
    : memory(bench.matrix(training.table.cols(), queries.table.cols())),
      panel(memory.slice_cols(0, queries.count)),
      pairs{training.sites(), queries.sites(), profile, {}, memory.as<double>()} {
  if (queries.rest().cols() == 0) return;
  dots = bench.matrix(memory.rows(), memory.cols());
  bench.device.assign(dots.slice_cols(queries.count, dots.cols()), just(0.0));
  bench.dense->multiply(1, training.rest(), queries.rest().transposed(), 0, dots.slice_cols(0, queries.count));
  pairs.dots = dots.as<double>();
}

void find_weights(Bench& bench, const Inputs& inputs, const System& system, const Located& queries,
                  const Cross& cross) {
  bench.engine->sweep(Sweep::fill, cross.pairs);
  const Array trend = bench.matrix(queries.count, system.terms());
  write_trend(bench, inputs, queries, trend);
  system.project(bench, cross.panel, trend);
}

}  // namespace hr::operators
