#include "operators/objectives.h"

#include <numeric>

namespace hr::operators {
namespace {

double inner_product(Bench& bench, const ArrayView& a, const ArrayView& b) {
  const std::vector<double> dots = bench.dense->column_dots(a.transposed(), b.transposed());
  return std::reduce(dots.begin(), dots.end());
}

double density_of(const System& system, const Inputs& inputs) {
  return static_cast<double>(system.kernel_nnz()) / static_cast<double>(inputs.count() * inputs.count());
}

Array rows_of(Bench& bench, const Table& table, std::span<const int> rows) {
  Array loaded = bench.matrix(std::ssize(rows), table.rows.cols());
  load_rows(bench, table.rows, rows, loaded);
  return loaded;
}

}  // namespace

Array load_outputs(Bench& bench, const Inputs& inputs, const Table& y, const linalg::Allocator& allocate, Index spare) {
  bench.call.require_memory(linalg::panel_bytes(inputs.count(), y.rows.cols()) +
                            linalg::panel_bytes(spare, y.rows.cols()));
  Array panel = linalg::make_panel(bench.device, allocate, inputs.count(), y.rows.cols(), spare);
  load_rows(bench, y.rows, inputs.order, panel, inputs.amplitudes());
  return panel;
}

Truth::Truth(Bench& bench, const Table& y, std::span<const int> rows, const Shape& shape)
    : values_(rows_of(bench, y, rows)),
      slicing_(shape.size() == 3 && (shape[2] == 2 || shape[2] == 3) ? Slicing{shape[0], shape[1], shape[2]}
                                                                     : Slicing{values_.cols()}),
      unit_(unit_of(bench, values_)) {}

std::vector<Truth::Norms> Truth::norms(Bench& bench, const ArrayView& found) const {
  constexpr int kParts = task::Misses::kParts;
  const Array parts = bench.matrix(values_.rows() * slicing_.times, Index{2} * kParts);
  bench.engine->each(parts.rows(), kParts, task::Misses{found, values_, slicing_, unit_, parts});
  const std::vector<double> squares = bench.download(parts);
  std::vector<Norms> norms;
  for (auto first = squares.begin(); first != squares.end(); first += parts.cols()) {
    norms.push_back(
        {std::sqrt(std::reduce(first, first + kParts)), std::sqrt(std::reduce(first + kParts, first + parts.cols()))});
  }
  return norms;
}

double Truth::mean_of(const std::vector<Norms>& norms) const {
  double sum = 0;
  for (const auto [miss, size] : norms) sum += miss / (size > 0 ? size : unit_);
  return sum / static_cast<double>(norms.size());
}

double Truth::error(Bench& bench, const ArrayView& found) const { return mean_of(norms(bench, found)); }

double Truth::error_and_gradient(Bench& bench, const ArrayView& found) const {
  const std::vector<Norms> all = norms(bench, found);
  std::vector<double> factors;
  factors.reserve(all.size());
  for (const auto [miss, size] : all) {
    factors.push_back(miss > 0 ? (size > 0 ? unit_ / size : 1) / (miss * static_cast<double>(all.size())) : 0);
  }
  const Array there = bench.upload(factors);
  bench.engine->each(found.rows(), found.cols(), task::Pull{found, values_, slicing_, unit_, there.as<double>()});
  return mean_of(all);
}

double Truth::relative_difference(Bench& bench, const ArrayView& found) const {
  Norms whole;
  for (const auto [miss, size] : norms(bench, found))
    whole = {std::hypot(whole.miss, miss), std::hypot(whole.size, size)};
  return mean_of({whole});
}

System Training::system(Bench& bench, const Parameters& parameters, Index columns) const {
  return {bench,
          inputs,
          parameters,
          terms_of(inputs, options, parameters.mean),
          plan_for(bench, inputs, parameters, {.columns = std::max(columns, kQueryColumns), .splits = true}),
          bench.working};
}

Validation::Validation(Bench& bench, const Inputs& inputs, const Table& x, const Table& y, std::span<const int> rows,
                       const Shape& shape)
    : x(rows_of(bench, x, rows)), truth(bench, y, rows, shape) {
  QueryInfo unused;
  if (std::ssize(rows) == x.count())
    inspect(bench, inputs, locate(bench, inputs, KernelKind::wendland, this->x), x, 0, unused);
}

// With the weights H and the error's gradient G, M = G Y' Pi, and dV = sum(M dK_cross) - sum((H' M) dA).
Score validation_error(Bench& bench, const Training& training, const Validation& validation,
                       const Parameters& parameters, bool with_slopes, Array* predictions) {
  const Inputs& inputs = training.inputs;
  const System system = training.system(bench, parameters, validation.x.rows());
  const Located sites = locate_training(bench, inputs, parameters.kernel, bench.working);
  const Located queries = locate(bench, inputs, parameters.kernel, validation.x);
  const Cross cross(bench, sites, queries, profile_of(inputs, parameters));
  find_weights(bench, inputs, system, queries, cross);
  const Array found = bench.product(cross.panel.transposed(), training.outputs);
  Score score{.density = density_of(system, inputs)};
  if (predictions != nullptr) *predictions = found;
  score.value = with_slopes ? validation.truth.error_and_gradient(bench, found) : validation.truth.error(bench, found);
  if (!std::isfinite(score.value)) bench.call.fail<NumericalError>("the predictions overflow float64; rescale Y.");
  if (!with_slopes) return score;

  const Array memory = bench.matrix(cross.memory.rows(), cross.memory.cols());
  bench.device.assign(memory, just(0.0));
  const ArrayView m = memory.slice_cols(0, queries.count);
  bench.dense->multiply(1, training.outputs, found.transposed(), 0, m);
  system.project(bench, m);
  const Array w = system.new_tiles(bench);
  system.add_products(bench, -0.5, cross.panel, m, 0, w);
  system.add_products(bench, -0.5, m, cross.panel, 1, w);
  score.slopes = system.slopes(bench, inputs, w);
  Pairs pairs = cross.pairs;
  pairs.values = memory.as<double>();
  score.slopes.add(parameters.kernel, bench.engine->sweep(Sweep::contract, pairs));
  return score;
}

// Z is Y less its least-squares fit on P, scaled to a norm of the root of the number of runs.
Likelihood::Likelihood(Bench& bench, const Training& training, Mean mean) : training_(training) {
  const Inputs& inputs = training.inputs;
  const Array z = bench.panel(inputs.count(), training.outputs.cols());
  bench.device.assign(z, multiply_add(training.outputs, unit_of(bench, training.outputs)));
  const double before = inner_product(bench, z, z);
  if (const Index terms = terms_of(inputs, training.options, mean); terms > 0) {
    const Array q =
        trend_panel(bench, inputs, locate_training(bench, inputs, KernelKind::wendland, bench.working), terms);
    orthogonalize(bench, q.slice_rows(0, inputs.count()));
    bench.dense->multiply(-1, q, bench.product(q.transposed(), z), 1, z);
  }
  const double after = inner_product(bench, z, z);
  if (after <= 1e-26 * before) return;
  bench.device.assign(z, multiply_add(z, std::sqrt(static_cast<double>(inputs.count()) / after)));
  z_ = z;
}

// With U = Pi Z and e = sum(Z U), dJ = sum(W dA) for W = (Pi / freedom - U U' / e) / 2.
Score Likelihood::operator()(Bench& bench, const Parameters& parameters, double density_penalty) const {
  const Inputs& inputs = training_.inputs;
  const System system = training_.system(bench, parameters, z_.cols());
  const auto freedom = static_cast<double>(inputs.count() - system.terms());
  const Array u = bench.panel(inputs.count(), z_.cols());
  bench.device.copy(z_, u);
  system.project(bench, u);
  const double energy = inner_product(bench, z_, u);
  if (!(energy > 0)) bench.call.fail<NumericalError>("the likelihood is lost in rounding; give a larger nugget.");
  const Array w = system.selected_projector(bench);
  system.add_products(bench, -0.5 / energy, u, u, 0.5 / freedom, w);
  Score score{(system.log_det() / freedom + std::log(energy / freedom)) / 2, system.slopes(bench, inputs, w),
              density_of(system, inputs)};
  if (density_penalty == 0 || parameters.kernel == KernelKind::matern) return score;
  const auto [value, slopes] = soft_density(bench, inputs, parameters);
  score.value += density_penalty * value;
  score.slopes.add(parameters.kernel,
                   {density_penalty * slopes[0], density_penalty * slopes[1], density_penalty * slopes[2], 0});
  return score;
}

}  // namespace hr::operators
