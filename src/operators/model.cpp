#include "operators/model.h"

#include <algorithm>

namespace hr::operators {

Shape shape_of_values(const DivergenceFree& field) {
  const Shape nodes = field.nodes().shape;
  const Index times = std::ssize(field.options().times);
  return times > 0 ? Shape{nodes[0], times, nodes[1]} : nodes;
}

void Model::summarize_inputs() {
  summary.n_runs = inputs.count();
  summary.singular_values = inputs.singular_values;
  summary.n_z = inputs.n_z;
  summary.delta = inputs.delta;
  summary.has_residual = inputs.has_residual;
}

void Model::solve(Bench& bench, Rule rule, Trials* trials) {
  const linalg::Allocator lasting = linalg::lasting_memory(device());
  // The budget holds for the model as a whole, though what lasts is no working memory.
  const Index output_bytes = linalg::panel_bytes(outputs.rows(), outputs.cols());
  rule.beside = System::bytes_beside_factor(bench, inputs, terms()) + output_bytes + 8 * terms() * outputs.cols();
  if (keeps_factor()) rule.columns = kQueryColumns;
  Plan plan = plan_for(bench, inputs, summary, rule, trials);
  if (!plan.order.empty() && !keeps_factor()) {
    bench.call.require_memory(
        linalg::TileFactor::bytes(plan.pattern.count(), plan.pattern.index().side) + rule.beside + output_bytes,
        R"(, or use ordering="sorted")");
  }
  summary.ordering = plan.ordering;
  const auto system = std::make_shared<const System>(bench, inputs, summary, terms(), std::move(plan),
                                                     keeps_factor() ? lasting : bench.working);
  summary.kernel_nnz = system->kernel_nnz();
  if (keeps_factor()) {
    kept_->system = system;
  } else {
    system->solve_coefficients(bench, outputs);
    bench.call.watch(outputs);
  }
  sites = locate_training(bench, inputs, summary.kernel, lasting);
  if (bench.call.saw_not_finite()) bench.call.fail<NumericalError>("the coefficients overflow float64; rescale Y.");
}

std::shared_ptr<const System> Model::system(Bench& bench) const {
  const auto build = [&](const linalg::Allocator& allocate) {
    const Rule rule{.ordering = summary.ordering,
                    .columns = kQueryColumns,
                    .beside = System::bytes_beside_factor(bench, inputs, terms()),
                    .splits = options.ordering == Ordering::automatic};
    return std::make_shared<const System>(bench, inputs, summary, terms(), plan_for(bench, inputs, summary, rule),
                                          allocate);
  };
  if (!keeps_factor()) return build(bench.working);
  const std::scoped_lock lock(kept_->mutex);
  if (!kept_->system) kept_->system = build(linalg::lasting_memory(device()));
  return kept_->system;
}

std::map<std::string, ArrayView> Model::arrays() const {
  std::map<std::string, ArrayView> views{{"standard", inputs.standard},
                                         {"basis", inputs.basis},
                                         {"coordinates", inputs.coordinates.slice_rows(0, inputs.count())},
                                         {"outputs", outputs.slice_rows(0, inputs.count())}};
  if (spare_rows() > 0) views["mean"] = outputs.slice_rows(inputs.coordinates.rows(), spare_rows());
  if (output_basis) views["output_basis"] = output_basis;
  return views;
}

std::shared_ptr<Model> Model::with_arrays(Bench& bench, const std::map<std::string, ArrayView>& arrays) const {
  const linalg::Allocator lasting = linalg::lasting_memory(bench.device.device());
  auto model = std::make_shared<Model>();
  model->options = options;
  model->summary = summary;
  model->field = field;
  model->inputs = inputs;
  model->inputs.standard = lasting(arrays.at("standard").shape, DType::float64);
  model->inputs.basis = lasting(arrays.at("basis").shape, DType::float64);
  model->inputs.coordinates = linalg::make_panel(bench.device, lasting, inputs.count(), inputs.rank());
  model->outputs = linalg::make_panel(bench.device, lasting, inputs.count(), summary.output_rank, spare_rows());
  if (arrays.contains("output_basis")) model->output_basis = lasting(arrays.at("output_basis").shape, DType::float64);
  for (const auto& [name, view] : model->arrays()) bench.call.copy(arrays.at(name), view);
  model->inputs.derive(bench, lasting);
  model->sites = locate_training(bench, model->inputs, summary.kernel, lasting);
  bench.call.synchronize();
  return model;
}

std::map<std::string, Array> arrays_on_host(const Model& model) {
  const Context context{.devices = {model.device()}};
  Call call("KernelOperator", context);
  call.place({}, 0);
  std::map<std::string, Array> arrays;
  for (const auto& [name, view] : model.arrays()) call.copy(view, arrays[name] = Array::empty(view.shape, view.dtype));
  return arrays;
}

Session::Session(const KernelOperator& estimator, std::string_view name, const Context& context)
    : call(name, context), fitted_(estimator.fitted_) {
  home_of(estimator, name);
}

const Model& Session::home_of(const KernelOperator& estimator, std::string_view name) {
  if (!estimator.is_fitted()) throw InputError(fmt::format("{}: the model is not fitted; call fit first.", name));
  return *estimator.fitted_->home;
}

void Session::install(KernelOperator& estimator, std::shared_ptr<const Model> model) {
  estimator.fitted_ = std::make_shared<KernelOperator::Fitted>();
  estimator.fitted_->home = std::move(model);
}

void Session::place(const ArrayView& first, const ArrayView& second, const ArrayView& third, double operations) {
  // Left to choose, a call on host arrays goes to where the model is.
  const bool is_free =
      call.context().devices.empty() && !first.device.is_gpu() && !second.device.is_gpu() && !third.device.is_gpu();
  call.place({first, second, third, is_free && home().device().is_gpu() ? ArrayView(home().outputs) : ArrayView()},
             operations);
  const Device device = bench_.emplace(call).device.device();
  model_ = fitted_->home;
  if (model_->device() == device) return;
  const std::scoped_lock lock(fitted_->mutex);
  std::vector<std::shared_ptr<const Model>>& copies = fitted_->copies;
  const auto found = std::ranges::find(copies, device, &Model::device);
  if (found != copies.end()) {
    model_ = *found;
  } else if (model_->device().is_gpu()) {
    const std::map<std::string, Array> arrays = arrays_on_host(*model_);
    model_ = copies.emplace_back(model_->with_arrays(*bench_, {arrays.begin(), arrays.end()}));
  } else {
    model_ = copies.emplace_back(model_->with_arrays(*bench_, model_->arrays()));
  }
}

}  // namespace hr::operators
