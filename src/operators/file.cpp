// KernelOperator as a model file. The names here are the stored format: they never change.
#include "operators/model.h"
#include "operators/names.h"
#include "operators/options.h"
#include "runtime/checks.h"
#include "runtime/file_settings.h"

namespace hr::operators {
namespace {

/// Each of these lists a record's fields once, for writing and for reading.
template <class Options, class Visit>
void visit_options(Options& options, const Visit& visit) {
  visit("kernel", options.kernel);
  visit("shape", options.shape);
  visit("mean", options.mean);
  visit("mean_dimension", options.mean_dimension);
  visit("principal_dimension", options.principal_dimension);
  visit("radius", options.radius);
  visit("density", options.density);
  visit("nugget", options.nugget);
  visit("log_scales", options.log_scales);
  visit("residual_ratio", options.residual_ratio);
  visit("search", options.search);
  visit("policy", options.policy);
  visit("target_error", options.target_error);
  visit("max_density", options.max_density);
  visit("scaling", options.scaling);
  visit("rank_tol", options.rank_tol);
  visit("amplitude_scaling", options.amplitude_scaling);
  visit("evaluation", options.evaluation);
  visit("ordering", options.ordering);
  visit("output_tol", options.output_tol);
}

template <class Record, class Visit>
void visit_parameters(Record& record, const Visit& visit) {
  visit("kernel", record.kernel);
  visit("mean", record.mean);
  visit("radius", record.radius);
  visit("nugget", record.nugget);
  visit("log_scales", record.log_scales);
  visit("residual_ratio", record.residual_ratio);
  visit("validation_error", record.validation_error);
}

template <class Record, class Visit>
void visit_candidate(Record& candidate, const Visit& visit) {
  visit_parameters(candidate, visit);
  visit("density", candidate.density);
}

template <class Record, class Visit>
void visit_model(Record& model, const Visit& visit) {
  visit_parameters(model.summary, visit);
  visit("input_shape", model.summary.input_shape);
  visit("output_shape", model.summary.output_shape);
  visit("kernel_nnz", model.summary.kernel_nnz);
  visit("ordering", model.summary.ordering);
  visit("skipped", model.summary.skipped);
  visit("singular_values", model.inputs.singular_values);
  visit("delta", model.inputs.delta);
  visit("has_residual", model.inputs.has_residual);
  visit("median_distance", model.inputs.median_distance);
  visit("ray_base", model.inputs.ray.base);
  visit("ray_slope", model.inputs.ray.slope);
  visit("ray_tolerance", model.inputs.ray.tolerance);
}

template <class Options, class Visit>
void visit_field(Options& options, const Visit& visit) {
  visit("degree", options.degree);
  visit("stencil_size", options.stencil_size);
  visit("kernel", options.kernel);
  visit("period", options.period);
  visit("center", options.center);
  visit("times", options.times);
  visit("time_interpolation", options.time_interpolation);
}

void require(const Call& call, bool condition, std::string_view what) {
  if (!condition) call.fail("the file is damaged: its {} do not fit together.", what);
}

bool is_permutation(const std::vector<int>& order) {
  std::vector<int> sorted = order;
  std::ranges::sort(sorted);
  return sorted == all_rows(std::ssize(order));
}

/// Without overflow.
bool has_size(const Shape& shape, Index size) {
  for (const Index extent : shape) {
    if (extent < 1 || size % extent != 0) return false;
    size /= extent;
  }
  return size == 1 && shape.size() < Shape::kMaxAxes;
}

/// Fills in what the arrays and the other settings imply, and checks all that the kernels rely on.
std::map<std::string, ArrayView> complete(Call& call, Model& model, const ModelFile& file) {
  Summary& summary = model.summary;
  Inputs& inputs = model.inputs;
  const auto order = file.arrays.find("order");
  require(call, order != file.arrays.end() && order->second.dtype == DType::int32 && order->second.ndim() == 1,
          "arrays");
  inputs.order.assign(order->second.as<int>(), order->second.as<int>() + order->second.size());
  require(call, inputs.count() >= 3 && is_permutation(inputs.order), "runs");

  check_options(call, model.options);
  const bool is_dense = summary.kernel == KernelKind::matern;
  check_options(call, {.radius = summary.radius,
                       .nugget = summary.nugget,
                       .log_scales = std::vector(summary.log_scales.begin(), summary.log_scales.end()),
                       .residual_ratio = summary.residual_ratio});
  require(call,
          summary.kernel != KernelKind::automatic && summary.mean != Mean::automatic &&
              summary.ordering <= Ordering::dissection && inputs.rank() > 0 &&
              std::ranges::min(inputs.singular_values) > 0 && inputs.delta > 0 &&
              summary.kernel_nnz >= inputs.count() && summary.kernel_nnz <= inputs.count() * inputs.count() &&
              (!is_dense || inputs.median_distance > 0),
          "settings");
  inputs.n_z = static_cast<int>(std::min(inputs.rank(), model.options.principal_dimension));

  std::map<std::string, ArrayView> arrays;
  const auto take = [&](const std::string& name, std::optional<Index> rows, std::optional<Index> cols) {
    const auto found = file.arrays.find(name);
    require(call, found != file.arrays.end(), "arrays");
    const ArrayView& array = arrays[name] = found->second;
    require(call,
            array.dtype == DType::float64 && array.ndim() == 2 && array.size() > 0 &&
                array.rows() == rows.value_or(array.rows()) && array.cols() == cols.value_or(array.cols()) &&
                !find_not_finite(call, array),
            "arrays");
    return array.cols();
  };
  const Index width = take("standard", 3, {});
  take("basis", inputs.rank(), width);
  take("coordinates", inputs.count(), inputs.rank());
  summary.output_rank = take("outputs", inputs.count(), {});
  if (model.spare_rows() > 0) take("mean", model.spare_rows(), summary.output_rank);
  const Index values =
      file.arrays.contains("output_basis") ? take("output_basis", summary.output_rank, {}) : summary.output_rank;
  require(call, has_size(summary.input_shape, width) && has_size(summary.output_shape, values), "shapes");
  require(call, !model.field || shape_of_values(*model.field) == summary.output_shape, "nodes and outputs");
  require(call, std::ssize(file.arrays) == std::ssize(arrays) + (model.field ? 2 : 1), "arrays");
  const Rows coordinates(arrays.at("coordinates"));
  for (Index i = 1; i < inputs.count(); ++i) require(call, coordinates[i - 1][0] <= coordinates[i][0], "runs");
  model.summarize_inputs();
  return arrays;
}

}  // namespace

ModelFile KernelOperator::to_file() const {
  const Model& model = Session::home_of(*this, "KernelOperator.save");
  json settings{{"candidates", json::array()}};
  visit_options(model.options, Writer{settings["options"]});
  visit_model(model, Writer{settings["model"]});
  for (const Candidate& candidate : model.summary.candidates)
    visit_candidate(candidate, Writer{settings["candidates"].emplace_back()});
  if (model.field) visit_field(model.field->options(), Writer{settings["field"]});

  ModelFile file{std::string(kKind), settings.dump(), metadata, arrays_on_host(model)};
  const Array& order = file.arrays["order"] = Array::empty({model.inputs.count()}, DType::int32);
  std::ranges::copy(model.inputs.order, order.as<int>());
  if (model.field) file.arrays["nodes"] = model.field->nodes();
  return file;
}

KernelOperator KernelOperator::from_file(const ModelFile& file) {
  const Context context{.devices = {Device::cpu()}};
  Call call("load", context);
  call.place({}, 0);
  Model model;
  read_settings(file, kKind, [&](const json& settings) {
    visit_options(model.options, Reader{settings.at("options")});
    visit_model(model, Reader{settings.at("model")});
    for (const json& entry : settings.at("candidates"))
      visit_candidate(model.summary.candidates.emplace_back(), Reader{entry});
    if (!settings.contains("field")) return;
    FieldOptions options;
    visit_field(options, Reader{settings.at("field")});
    model.field.emplace(file.arrays.at("nodes"), options, context);
  });
  const std::map<std::string, ArrayView> arrays = complete(call, model, file);
  Bench bench(call);
  KernelOperator estimator(model.options);
  estimator.metadata = file.metadata;
  Session::install(estimator, model.with_arrays(bench, arrays));
  return estimator;
}

}  // namespace hr::operators
