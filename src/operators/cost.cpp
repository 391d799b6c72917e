// The cost report: a model rebuilt under another ordering, weighed and timed.
#include <algorithm>

#include "headrace/memory.h"
#include "operators/names.h"
#include "operators/objectives.h"
#include "operators/predict.h"
#include "runtime/checks.h"

namespace hr::operators {
namespace {

constexpr Index kQueries = 100;

template <class Work>
double seconds_of(Call& call, const Work& work) {
  call.synchronize();
  const auto start = std::chrono::steady_clock::now();
  work();
  call.synchronize();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

/// With its rows' padding.
Index bytes_of(const ArrayView& array) {
  return array.ndim() == 2 ? 8 * array.rows() * array.strides[0] : array.bytes();
}

std::string family_of(const Model& model) {
  const Summary& summary = model.summary;
  const bool is_shaped = summary.log_scales != Point{} || summary.residual_ratio != 1;
  return fmt::format("{}_{}", is_shaped || model.options.shape == KernelShape::trainable ? "trainable" : "fixed",
                     summary.mean == Mean::affine ? "affine" : "no_poly");
}

/// A copy with Y = A C + P B in the place of the coefficients.
std::shared_ptr<Model> unsolved(Bench& bench, const Model& model) {
  std::shared_ptr<Model> copy = model.with_arrays(bench, model.arrays());
  if (model.keeps_factor()) return copy;
  const Inputs& inputs = model.inputs;
  const Index rows = inputs.coordinates.rows();
  const linalg::TileLayout layout(bench.device, bench.working,
                                  plan_for(bench, inputs, model.summary, {Ordering::sorted}).pattern);
  const Array a = bench.matrix(layout.pattern.count(), kTileSize);
  assemble(bench, layout, inputs, model.sites, model.summary, a);
  const ArrayView y = copy->outputs.slice_rows(0, rows);
  bench.tiles->multiply(layout, a, model.outputs.slice_rows(0, rows), y);
  if (model.terms() > 0) {
    bench.dense->multiply(1, trend_panel(bench, inputs, model.sites, model.terms()),
                          model.outputs.slice_rows(rows, model.terms()), 1, y);
  }
  return copy;
}

class Replay {
 public:
  Replay(Bench& bench, const Model& model, const Table& x, const Table& y, Index repetitions)
      : bench_(bench),
        model_(model),
        x_(x),
        truth_(bench, y, all_rows(y.count()), model.summary.output_shape),
        queries_(bench.matrix(kQueries, x.rows.cols())),
        found_(bench.matrix(std::max(x.count(), kQueries), y.rows.cols())),
        repetitions_(repetitions) {
    for (Index first = 0; first < kQueries; first += x.count()) {
      const ArrayView part = queries_.slice_rows(first, x.count());
      bench.call.copy(x.rows.slice_rows(0, part.rows()), part);
    }
    const ArrayView given = predictions_of(model);
    given_.emplace(bench, Table(bench.call, "Y", given), all_rows(x.count()), Shape{given.cols()});
  }

  CostRow row_for(const Rule& rule, const std::optional<std::string>& name) {
    const std::shared_ptr<Model> model = unsolved(bench_, model_);
    CostRow row{.N = model->summary.n_runs,
                .model = family_of(*model),
                .n_z = model->summary.n_z,
                .evaluation = model->options.evaluation};
    const Index before = bench_.device.budget() - bench_.device.available();
    const MemoryUsage setup;
    row.operator_setup_seconds = seconds_of(bench_.call, [&] { model->solve(bench_, rule, &row.trial_factor_nnz); });
    const Ordering ordering = model->summary.ordering;
    row.ordering = name.value_or(name_of(ordering));
    row.kernel_nnz = model->summary.kernel_nnz;
    if (row.trial_factor_nnz.empty()) {
      row.trial_factor_nnz[row.ordering] =
          count_factor(bench_.call, model->inputs, model->summary, {ordering, rule.from_input});
    }
    row.factor_nnz = row.trial_factor_nnz.at(row.ordering);

    const ArrayView found = predictions_of(*model);
    row.test_error = truth_.error(bench_, found);
    row.prediction_rel_diff = given_->relative_difference(bench_, found);
    if (!(row.prediction_rel_diff < 1e-8)) {
      bench_.call.fail<NumericalError>(
          "the ordering {} changes the predictions by {:.2g} of their size; the nugget, {:.3g}, is too small for these "
          "data.",
          row.ordering, row.prediction_rel_diff, model->summary.nugget);
    }
    const MemoryUsage warm;
    time_queries(*model, row);
    weigh(*model, row, std::max<Index>(warm.peak() - before, 0), setup.peak() - before);
    return row;
  }

 private:
  ArrayView predictions_of(const Model& model) {
    const ArrayView out = found_.slice_rows(0, x_.count());
    predict(bench_, model, x_, out);
    return out;
  }

  void time_queries(const Model& model, CostRow& row) {
    Table queries = x_;
    queries.rows = queries_;
    for (Index k = 0; k <= repetitions_; ++k) {
      const double seconds =
          seconds_of(bench_.call, [&] { predict(bench_, model, queries, found_.slice_rows(0, kQueries)); });
      if (k > 0) row.warm_100query_seconds.push_back(seconds);
      bench_.call.poll();
    }
    std::vector<double> sorted = row.warm_100query_seconds;
    std::ranges::sort(sorted);
    row.warm_100query_median_seconds = (sorted[sorted.size() / 2] + sorted[(sorted.size() - 1) / 2]) / 2;
  }

  void weigh(const Model& model, CostRow& row, Index workspace, Index most_working) {
    const Inputs& inputs = model.inputs;
    for (const Array* array :
         {&inputs.standard, &inputs.basis, &inputs.coordinates, &inputs.inverse_spreads, &model.sites.table}) {
      row.geometry_bytes += bytes_of(*array);
    }
    row.factor_bytes = model.keeps_factor() ? model.system(bench_)->bytes() : 0;
    row.output_bytes = bytes_of(model.outputs) + bytes_of(model.output_basis);
    row.stencil_bytes = model.field ? 8 * model.field->nodes().size() : 0;
    row.workspace_bytes = workspace;
    row.resident_bytes = row.geometry_bytes + row.factor_bytes + row.output_bytes + row.stencil_bytes + workspace;
    row.peak_bytes = row.resident_bytes - workspace + std::max(workspace, most_working);
  }

  Bench& bench_;
  const Model& model_;
  const Table& x_;
  Truth truth_;
  Array queries_;
  Array found_;
  std::optional<Truth> given_;
  Index repetitions_;
};

}  // namespace

std::vector<CostRow> cost_report(const KernelOperator& model, const Runs& test, const CostOptions& options,
                                 const Context& context) {
  constexpr Index kMostRepetitions = 1'000'000;
  Session session(model, "operators.cost_report", context);
  Call& call = session.call;
  require_within(call, "repetitions", options.repetitions, 1, kMostRepetitions);
  const Summary& summary = session.home().summary;
  const Table x(call, "X", test.x);
  x.require_runs_like(call, summary.input_shape);
  const Table y = outputs_for(call, "Y", test.y, x, summary.output_shape);
  session.place(test.x, test.y, {}, predict_operations(summary, summary.n_runs));
  y.require_finite(call);
  Replay replay(session.bench(), session.model(), x, y, options.repetitions);
  if (!options.compare) return {replay.row_for({.ordering = options.rule, .columns = summary.output_rank}, {})};
  return {replay.row_for({Ordering::amd, true}, "input/amd"),
          replay.row_for({Ordering::dissection, true}, "input/dissection"),
          replay.row_for({Ordering::sorted}, "sorted/none"),
          replay.row_for({Ordering::dissection}, "sorted/dissection")};
}

}  // namespace hr::operators
