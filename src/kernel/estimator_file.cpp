// Estimators as model files. The names here are the stored format: they never change.
#include <algorithm>

#include "headrace/kernel_estimators.h"
#include "kernel/settings.h"
#include "runtime/checks.h"
#include "runtime/file_settings.h"
#include "runtime/rows.h"

namespace hr::kernel {

// Each in the order of its enumeration.
constexpr auto names_of(Family /*any*/) {
  return std::array{"gaussian",   "laplacian", "matern32", "matern52",   "linear",
                    "polynomial", "sigmoid",   "custom",   "precomputed"};
}
constexpr auto names_of(Preconditioner /*any*/) { return std::array{"auto", "centers", "sketch"}; }
constexpr auto names_of(Model::Outcome /*any*/) { return std::array{"converged", "stopped", "max_iter", "stalled"}; }

namespace {

constexpr std::array kPrecisions{"float32", "float64"};

/// Each of these lists a record's plain fields once, for writing and for reading.
template <class Record, class Visit>
void visit_kernel(Record& kernel, const Visit& visit) {
  visit("family", kernel.family);
  visit("sigma", kernel.sigma.values);
  visit("sigma_shape", kernel.sigma.shape);
  visit("gamma", kernel.gamma);
  visit("beta", kernel.beta);
  visit("degree", kernel.degree);
}

template <class Record, class Visit>
void visit_options(Record& options, const Visit& visit) {
  visit("jitter", options.jitter);
  visit("tol", options.tol);
  visit("max_iter", options.max_iter);
  visit("preconditioner", options.preconditioner);
  visit("fit_intercept", options.fit_intercept);
  visit("warm_start", options.warm_start);
  visit("random_state", options.random_state);
  visit("store_kernel", options.store_kernel);
}

template <class Record, class Visit>
void visit_model(Record& model, const Visit& visit) {
  visit("intercept", model.intercept);
  visit("classes", model.classes);
  visit("seed", model.seed);
  visit("is_path", model.is_path);
  visit("objective", model.objective);
  visit("outcome", model.outcome);
  visit("n_iter", model.n_iter);
  visit("residual", model.residual);
  visit("preconditioner", model.preconditioner);
  visit("shift", model.shift);
}

json write_options(const FitOptions& options) {
  json centers;  // An array that was given is not read: it may be gone, and the model holds the same.
  if (const auto* count = std::get_if<Index>(&options.centers)) centers = *count;
  if (std::holds_alternative<Matrix>(options.centers)) centers = "given";
  json fields{{"penalty", options.penalty.is_path ? json(options.penalty.values) : json(options.penalty.values.at(0))},
              {"centers", centers}};
  visit_kernel(options.kernel, Writer{fields["kernel"]});
  visit_options(options, Writer{fields});
  return fields;
}

FitOptions read_options(const json& fields) {
  FitOptions options;
  const json& penalty = fields.at("penalty");
  options.penalty = penalty.is_array() ? Penalty(penalty.get<std::vector<double>>()) : Penalty(penalty.get<double>());
  if (fields.at("centers").is_number()) options.centers = fields.at("centers").get<Index>();
  if (fields.at("centers") == "given") options.centers = Matrix();
  visit_kernel(options.kernel, Reader{fields.at("kernel")});
  visit_options(options, Reader{fields});
  return options;
}

json write_model(const Model& model) {
  json fields{{"precision", kPrecisions.at(static_cast<std::size_t>(model.precision))},
              {"features", model.centers.cols()}};
  visit_kernel(model.kernel, Writer{fields["kernel"]});
  visit_model(model, Writer{fields});
  return fields;
}

Matrix read_centers(const json& fields, const ModelFile& file) {
  Matrix centers = file.arrays.at("centers");
  if (file.arrays.contains("centers_indptr")) {
    centers.indices = file.arrays.at("centers_indices");
    centers.indptr = file.arrays.at("centers_indptr");
    centers.width = fields.at("features");
  }
  return centers;
}

Model read_model(const json& fields, const ModelFile& file) {
  Model model{.centers = read_centers(fields, file),
              .center_rows = file.arrays.contains("center_rows") ? file.arrays.at("center_rows") : Array(),
              .coef = file.arrays.at("coef"),
              .precision = read_enum<DType>(fields.at("precision"), kPrecisions)};
  visit_kernel(model.kernel, Reader{fields.at("kernel")});
  visit_model(model, Reader{fields});
  return model;
}

void require_consistent(Call& call, const Model& model, std::string_view kind) {
  require_points(call, "centers", model.centers);
  if (model.kernel.family != Family::custom)
    require_valid(call, model.kernel, model.centers, is_given(model.kernel.family));
  call.place({}, 0);
  require_finite(call, "centers", Rows(call, "centers", model.centers));
  const Index t = model.targets();
  const Index m = model.centers.rows();
  const Array& coef = model.coef;
  const Index p = model.is_path && coef.ndim() > 0 ? coef.shape[0] : 1;
  const bool has_shape = model.is_path ? coef.shape == Shape{p, m, t} || (t == 1 && coef.shape == Shape{p, m})
                                       : coef.shape == Shape{m, t} || (t == 1 && coef.shape == Shape{m});
  if (!has_shape || coef.size() == 0 || coef.dtype != DType::float64 ||
      std::ssize(model.classes) != (kind != KernelRidge::kKind ? std::max<Index>(t, 2) : 0) ||
      (kind != KernelRidge::kKind && t == 2) ||
      std::ssize(model.objective) != (kind == KernelLogistic::kKind ? p * t : 0) ||
      (model.kernel.family == Family::precomputed && model.centers.cols() != m) ||
      (model.center_rows && (model.center_rows.dtype != DType::int64 || model.center_rows.shape != Shape{m})) ||
      find_not_finite(call, coef.flat())) {
    call.fail("the file is damaged: its arrays and settings disagree.");
  }
}

void add_setting(ModelFile& file, const char* name, const json& value) {
  json settings = json::parse(file.settings);
  settings[name] = value;
  file.settings = settings.dump();
}

}  // namespace

ModelFile Estimator::store(std::string_view kind) const {
  const Model& fitted = model();
  const json settings{{"options", write_options(options)}, {"model", write_model(fitted)}};
  ModelFile file{
      std::string(kind), settings.dump(), metadata, {{"centers", fitted.centers.data}, {"coef", fitted.coef}}};
  if (fitted.centers.is_sparse()) {
    file.arrays["centers_indices"] = fitted.centers.indices;
    file.arrays["centers_indptr"] = fitted.centers.indptr;
  }
  if (fitted.center_rows) file.arrays["center_rows"] = fitted.center_rows;
  return file;
}

void Estimator::restore(const ModelFile& file, std::string_view kind) {
  const Context context{.devices = {Device::cpu()}};
  Call call("load", context);
  read_settings(file, kind, [&](const json& settings) {
    options = read_options(settings.at("options"));
    model_ = read_model(settings.at("model"), file);
  });
  require_consistent(call, model(), kind);
  metadata = file.metadata;
  if (std::holds_alternative<Matrix>(options.centers)) {
    options.centers = model().center_rows ? Matrix(model().center_rows) : model().centers;
  }
}

ModelFile KernelRidge::to_file() const { return store(kKind); }

KernelRidge KernelRidge::from_file(const ModelFile& file) {
  KernelRidge estimator;
  estimator.restore(file, kKind);
  return estimator;
}

ModelFile Classifier::store(std::string_view kind) const {
  ModelFile file = Estimator::store(kind);
  const auto* factors = std::get_if<std::map<Index, double>>(&class_weight);
  add_setting(file, "class_weight", factors != nullptr ? json(*factors) : json("balanced"));
  return file;
}

void Classifier::restore(const ModelFile& file, std::string_view kind) {
  Estimator::restore(file, kind);
  read_settings(file, kind, [&](const json& settings) {
    if (settings.at("class_weight") == "balanced") {
      class_weight = Balanced();
    } else {
      class_weight = settings.at("class_weight").get<std::map<Index, double>>();
    }
  });
}

KernelRidgeClassifier KernelRidgeClassifier::from_file(const ModelFile& file) {
  KernelRidgeClassifier estimator;
  estimator.restore(file, kKind);
  return estimator;
}

ModelFile KernelLogistic::to_file() const {
  ModelFile file = store(kKind);
  json steps = json::array();
  for (const ScheduledStep& step : schedule) steps.push_back({{"penalty", step.penalty}, {"steps", step.steps}});
  add_setting(file, "schedule", steps);
  return file;
}

KernelLogistic KernelLogistic::from_file(const ModelFile& file) {
  KernelLogistic estimator;
  estimator.restore(file, kKind);
  read_settings(file, kKind, [&](const json& settings) {
    for (const json& step : settings.at("schedule"))
      estimator.schedule.push_back({step.at("penalty"), step.at("steps")});
  });
  return estimator;
}

}  // namespace hr::kernel
