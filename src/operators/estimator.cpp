// What a fitted KernelOperator answers.
#include "operators/objectives.h"
#include "operators/predict.h"
#include "operators/space.h"
#include "runtime/checks.h"
#include "runtime/queueing.h"

namespace hr::operators {
namespace {

Table queries_of(const Session& session, std::string_view name, const ArrayView& x) {
  const Table table(session.call, name, x);
  table.require_runs_like(session.call, session.home().summary.input_shape);
  return table;
}

Table training_outputs(const Session& session, const ArrayView& y) {
  const Summary& summary = session.home().summary;
  const Table table(session.call, "Y", y);
  table.require_runs_like(session.call, summary.output_shape);
  if (table.count() != summary.n_runs)
    session.call.fail("Y has {} runs, but the fit had {}; give the same Y.", table.count(), summary.n_runs);
  return table;
}

double factor_operations(const Summary& summary) { return summary.density() * std::pow(summary.n_runs, 3) / 3; }

ObjectiveValue objective_of(const Model& model, const Score& score) {
  const Space space(model.summary, Freedom::of(model.inputs, model.summary.kernel), model.inputs.n_z);
  return {score.value, space.gradient(model.summary, score.slopes)};
}

}  // namespace

std::vector<Index> QueryInfo::unlike() const {
  std::vector<Index> rows;
  for (Index i = 0; i < std::ssize(gate); ++i) {
    if (gate[i] < 1 || neighbors[i] == 0) rows.push_back(i);
  }
  return rows;
}

const Summary& KernelOperator::summary() const { return Session::home_of(*this, "KernelOperator.summary").summary; }
const std::optional<DivergenceFree>& KernelOperator::field() const {
  return Session::home_of(*this, "KernelOperator.field").field;
}

Prediction KernelOperator::predict(const ArrayView& x, const Context& context) const {
  Session session(*this, "KernelOperator.predict", context);
  const Summary& summary = session.home().summary;
  const Table queries = queries_of(session, "X", x);
  session.place(x, {}, {}, predict_operations(summary, queries.count()));
  Array values;
  const Target out = [&] {
    if (!values) values = double_result(session.call, joined({queries.count()}, summary.output_shape), x.device);
    return ArrayView(values.data, values.dtype, {values.rows(), size_of(summary.output_shape)}, values.device);
  };
  QueryInfo info = operators::predict(session.bench(), session.model(), queries, x.device, out);
  out();  // Even for no queries.
  if (may_leave_running(session.call, x)) {
    // The model may then be dropped: freeing a GPU's lasting memory waits for its work.
    session.call.device().link()->leave_running();
  } else {
    session.call.synchronize();
  }
  return {std::move(values), std::move(info)};
}

Prediction KernelOperator::predict_at(const ArrayView& x, const ArrayView& points, std::optional<double> time,
                                      const Context& context) const {
  const Model& model = Session::home_of(*this, "KernelOperator.predict");
  if (!model.field) throw InputError("KernelOperator.predict: points need the geometry; give nodes to fit.");
  Context inner = context;
  if (inner.devices.empty() && x.device.is_gpu()) inner.devices = {x.device};
  const Reconstruction reconstruction = model.field->at(points, {}, inner);
  Prediction prediction = predict(x, context);
  prediction.values = reconstruction(prediction.values, time, context);
  prediction.info.sensitive_points = reconstruction.sensitive();
  return prediction;
}

Prediction KernelOperator::weights(const ArrayView& x, const Context& context) const {
  Session session(*this, "KernelOperator.weights", context);
  const Summary& summary = session.home().summary;
  const Table queries = queries_of(session, "X", x);
  session.place(x, {}, {}, factor_operations(summary));
  Array values = double_result(session.call, {queries.count(), summary.n_runs}, x.device);
  QueryInfo info = find_weights(session.bench(), session.model(), queries, values);
  return {std::move(values), std::move(info)};
}

double KernelOperator::error(const Runs& test, const Context& context, QueryInfo* info) const {
  Session session(*this, "KernelOperator.error", context);
  const Summary& summary = session.home().summary;
  const Table x = queries_of(session, "X", test.x);
  const Table y = outputs_for(session.call, "Y", test.y, x, summary.output_shape);
  session.place(test.x, test.y, {}, predict_operations(summary, x.count()));
  x.require_finite(session.call);
  y.require_finite(session.call);
  Bench& bench = session.bench();
  QueryInfo all;
  double sum = 0;
  const Index chunk = std::max<Index>(1, bench.device.available() / 64 / (y.rows.cols() * 8 + 1024));
  for (Index first = 0; first < x.count(); first += chunk) {
    const Table part = y.part(first, chunk);
    const Array found = bench.matrix(part.count(), part.rows.cols());
    const QueryInfo own = operators::predict(bench, session.model(), x.part(first, chunk), found);
    all.gate.insert(all.gate.end(), own.gate.begin(), own.gate.end());
    all.neighbors.insert(all.neighbors.end(), own.neighbors.begin(), own.neighbors.end());
    sum += static_cast<double>(part.count()) *
           Truth(bench, part, all_rows(part.count()), summary.output_shape).error(bench, found);
  }
  if (info != nullptr) *info = std::move(all);
  return sum / static_cast<double>(x.count());
}

ObjectiveValue KernelOperator::objective(const ArrayView& y, double density_penalty, const Context& context) const {
  Session session(*this, "KernelOperator.objective", context);
  require_not_negative(session.call, "density_penalty", density_penalty);
  const Table outputs = training_outputs(session, y);
  session.place(y, {}, {}, 3 * factor_operations(session.home().summary));
  outputs.require_finite(session.call);
  Bench& bench = session.bench();
  const Model& model = session.model();
  const Array panel = load_outputs(bench, model.inputs, outputs, bench.working);
  const Training training{model.options, model.inputs, panel};
  const Likelihood likelihood(bench, training, model.summary.mean);
  if (!likelihood.exists())
    session.call.fail<NumericalError>("the mean explains Y to rounding, so the likelihood has no value.");
  return objective_of(model, likelihood(bench, model.summary, density_penalty));
}

ObjectiveValue KernelOperator::validation_objective(const ArrayView& y, const Runs& validation,
                                                    const Context& context) const {
  Session session(*this, "KernelOperator.validation_objective", context);
  const Shape& shape = session.home().summary.output_shape;
  const Table outputs = training_outputs(session, y);
  const Table x = queries_of(session, "validation X", validation.x);
  const Table truth = outputs_for(session.call, "validation Y", validation.y, x, shape);
  session.place(y, validation.x, validation.y, factor_operations(session.home().summary));
  for (const Table& table : {outputs, x, truth}) table.require_finite(session.call);
  Bench& bench = session.bench();
  const Model& model = session.model();
  const Array panel = load_outputs(bench, model.inputs, outputs, bench.working);
  return objective_of(model, validation_error(bench, {model.options, model.inputs, panel},
                                              Validation(bench, model.inputs, x, truth, all_rows(x.count()), shape),
                                              model.summary, true));
}

Index KernelOperator::factor_nnz(const Context& context) const {
  const Model& model = Session::home_of(*this, "KernelOperator.factor_nnz");
  Context on_host = context;
  on_host.devices = {Device::cpu()};
  Call call("KernelOperator.factor_nnz", on_host);
  call.place({}, 0);
  return count_factor(call, model.inputs, model.summary, {model.summary.ordering});
}

}  // namespace hr::operators
