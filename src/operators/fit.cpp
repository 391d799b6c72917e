// KernelOperator::fit: reduce the inputs, select what is not given, and solve.
#include <algorithm>
#include <numbers>

#include "linalg/low_rank.h"
#include "operators/compression.h"
#include "operators/model.h"
#include "operators/options.h"
#include "operators/search.h"
#include "runtime/random.h"

namespace hr::operators {
namespace {

void require_fits_field(const Call& call, const Table& y, const DivergenceFree& field) {
  const Index times = std::ssize(field.options().times);
  const Shape expected = shape_of_values(field);
  if (y.shape == expected) return;
  call.fail("Y has shape {}, but velocities at these nodes{} have {}{}.", joined({y.count()}, y.shape).text(),
            times > 0 ? " and times" : "", joined({y.count()}, expected).text(),
            times == 0 && y.shape.size() == 3 ? "; give times for its third axis" : "");
}

/// For each run, the first whose principal coordinates are the same to rounding.
std::vector<int> first_of_equals(const Inputs& inputs) {
  // Along a slanted line, on which the runs of a lattice do not tie.
  std::vector<std::pair<double, int>> line;
  line.reserve(inputs.count());
  for (Index k = 0; k < inputs.count(); ++k) {
    line.emplace_back(inputs.z[k][0] + inputs.z[k][1] / std::numbers::e + inputs.z[k][2] / std::numbers::pi,
                      inputs.order[k]);
  }
  std::ranges::sort(line);
  const double nil = 1e-13 * (line.back().first - line.front().first);
  std::vector<int> firsts(line.size());
  for (auto from = line.begin(), end = from; from != line.end(); from = end) {
    end = std::find_if(from, line.end(), [&](const auto& run) { return run.first - from->first > nil; });
    const int first = std::ranges::min_element(from, end, {}, &std::pair<double, int>::second)->second;
    for (const auto& [place, run] : std::span(from, end)) firsts[run] = first;
  }
  return firsts;
}

/// Up to 100 runs for validation, by a fixed permutation, and those to fit. A held run's repeats are in neither, or
/// they would give its answer away; but with only a few distinct inputs none can be spared, and repeats alone are held.
std::pair<std::vector<int>, std::vector<int>> hold_out(const Inputs& inputs) {
  constexpr Index kFew = 10;
  const std::vector<int> firsts = first_of_equals(inputs);
  const auto is_first = [&](int run) { return firsts[run] == run; };
  const Index distinct = std::ranges::count_if(all_rows(inputs.count()), is_first);
  const bool holds_repeats = distinct < std::min(kFew, inputs.count());
  std::vector<int> pool = all_rows(inputs.count());
  std::erase_if(pool, [&](int run) { return is_first(run) == holds_repeats; });
  std::vector<int> held(std::clamp<Index>(std::ssize(pool) / 5, 1, 100));
  std::vector<bool> is_held(inputs.count());
  for (Index k = 0; k < std::ssize(held); ++k) {
    std::swap(pool[random_below(0, k, std::ssize(pool))], pool.back());
    is_held[held[k] = pool.back()] = true;
    pool.pop_back();
  }
  std::vector<int> kept = all_rows(inputs.count());
  std::erase_if(kept, [&](int run) { return is_held[run] || is_held[firsts[run]]; });
  return {held, kept};
}

class Fit {
 public:
  Fit(Call& call, const Table& x, const Table& y, Model& model)
      : bench_(call),
        lasting_(linalg::lasting_memory(bench_.device.device())),
        x_(x),
        y_(y),
        model_(model),
        options_(model.options) {}

  void run(const std::optional<Table>& x_validation, const std::optional<Table>& y_validation) {
    require_least_memory();
    Inputs& inputs = model_.inputs = reduce(all_rows(x_.count()), lasting_);
    if (options_.log_scales && std::ssize(*options_.log_scales) != inputs.n_z) {
      bench_.call.fail("log_scales has {} entries, but these inputs have {} principal coordinates.",
                       options_.log_scales->size(), inputs.n_z);
    }
    if (x_validation) {
      select_on(inputs,
                Validation(bench_, inputs, *x_validation, *y_validation, all_rows(x_validation->count()), y_.shape));
    } else if (has_choice(options_, inputs) || !options_.output_tol || options_.target_error) {
      select_on_held_out();
    } else {
      parameters() = given_parameters(bench_, options_, inputs, options_.kernel, options_.mean);
      compression_.tolerance = *options_.output_tol;
    }
    load_final_outputs();

    Summary& summary = model_.summary;
    model_.summarize_inputs();
    summary.input_shape = x_.shape;
    summary.output_shape = y_.shape;
    summary.output_rank = model_.outputs.cols();
    solve();
  }

 private:
  Parameters& parameters() { return model_.summary; }

  /// A selected nugget that was just enough for the search's runs and ordering may be too little for the model's.
  void solve() {
    for (int retries = options_.nugget ? 0 : 4;; --retries) {
      try {
        model_.solve(bench_, {.ordering = options_.ordering,
                              .columns = model_.summary.output_rank,
                              .splits = options_.ordering == Ordering::automatic});
        return;
      } catch (const NumericalError&) {
        if (retries == 0) throw;
        parameters().nugget *= 10;
      }
    }
  }

  /// What the shapes alone imply. The factor's size is known only once the inputs are reduced.
  void require_least_memory() {
    const Index runs = x_.count();
    const Index width = x_.rows.cols();
    const Index reducing = 8 * runs * width + linalg::least_decomposition_bytes(runs, width) + 24 * width;
    const Index outputs = options_.output_tol == 0.0 ? 0 : linalg::least_decomposition_bytes(runs, y_.rows.cols());
    const Index solving =
        linalg::panel_bytes(runs, y_.rows.cols()) +
        std::max(outputs, linalg::TileFactor::bytes(ceil_div(runs, kTileOrder), ceil_div(runs, kTileOrder)));
    bench_.call.require_memory(std::max(reducing, solving) + bench_.dense->workspace_bytes());
  }

  Inputs reduce(std::span<const int> rows, const linalg::Allocator& allocate) {
    Inputs inputs = reduce_inputs(bench_, x_, rows, options_, allocate);
    if (options_.kernel == KernelKind::wendland) return inputs;
    try {
      inputs.median_distance = median_distance(bench_, inputs);
    } catch (const BudgetError&) {
      if (options_.kernel == KernelKind::matern) throw;
      ++model_.summary.skipped;
    }
    if (inputs.median_distance == 0 && options_.kernel == KernelKind::matern) {
      bench_.call.fail(R"(most pairs of runs in X are equal, so the median distance is 0; use kernel="wendland".)");
    }
    return inputs;
  }

  void select_on(const Inputs& inputs, const Validation& validation) {
    const Array outputs = load_outputs(bench_, inputs, y_, bench_.working);
    OperatorOptions options = options_;
    if (model_.inputs.median_distance == 0) options.kernel = KernelKind::wendland;
    const Training training{options, inputs, outputs};
    Selection selection = select(bench_, training, validation);
    parameters() = selection.winner;
    density_ = options_.density.value_or(selection.winner.density);
    std::tie(compression_, model_.summary.validation_error) =
        choose_compression(bench_, training, validation, selection.winner);
    model_.summary.candidates = std::move(selection.candidates);
    model_.summary.skipped += selection.skipped;
  }

  /// All the runs have other coordinates than most of them, so it is the density that carries over.
  void select_on_held_out() {
    const auto [held, kept] = hold_out(model_.inputs);
    const Inputs inputs = reduce(kept, bench_.working);
    select_on(inputs, Validation(bench_, inputs, x_, y_, held, y_.shape));
    if (options_.radius || parameters().kernel == KernelKind::matern) return;
    parameters().radius =
        radius_for(bench_, model_.inputs, parameters().log_scales, density_).value_or(parameters().radius);
  }

  void load_final_outputs() {
    if (compression_.tolerance > 0) {
      const Compressed compressed = compress(bench_, load_outputs(bench_, model_.inputs, y_, bench_.working),
                                             x_.count(), compression_, lasting_, model_.spare_rows());
      model_.outputs = compressed.outputs;
      model_.output_basis = compressed.basis;
    }
    if (!model_.outputs) model_.outputs = load_outputs(bench_, model_.inputs, y_, lasting_, model_.spare_rows());
  }

  Bench bench_;
  linalg::Allocator lasting_;
  const Table& x_;
  const Table& y_;
  Model& model_;
  const OperatorOptions& options_;
  Compression compression_;
  double density_ = 0;
};

}  // namespace

KernelOperator& KernelOperator::fit(const Runs& training, const Runs& validation,
                                    const std::optional<DivergenceFree>& field, const Context& context) {
  Call call("KernelOperator.fit", context);
  check_options(call, options);
  const Table x(call, "X", training.x);
  const Table y(call, "Y", training.y);
  y.require_same_count(call, x);
  if (x.count() < 3) call.fail("X has {} runs; a fit needs at least 3.", x.count());
  if (field) require_fits_field(call, y, *field);
  std::optional<Table> x_validation;
  std::optional<Table> y_validation;
  if (validation.x || validation.y) {
    x_validation.emplace(call, "validation X", validation.x).require_runs_like(call, x.shape);
    y_validation = outputs_for(call, "validation Y", validation.y, *x_validation, y.shape);
  }

  // At a typical density; and a search factors about thirty times, some of them in full.
  const auto runs = static_cast<double>(x.count());
  const bool searches = !options.nugget || !(options.radius || options.density);
  call.place({x.rows, y.rows, validation.x, validation.y},
             runs * runs * (0.5 * static_cast<double>(y.rows.cols()) + (searches ? 3 : 0.05) * runs));
  for (const std::optional<Table>& table : {std::optional(x), std::optional(y), x_validation, y_validation}) {
    if (table) table->require_finite(call);
  }
  auto model = std::make_shared<Model>();
  model->options = options;
  model->field = field;
  Fit(call, x, y, *model).run(x_validation, y_validation);
  Session::install(*this, std::move(model));
  return *this;
}

}  // namespace hr::operators
