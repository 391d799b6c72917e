#include "headrace/operators.h"

#include <nanobind/stl/array.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <bit>

#include "bindings.h"

namespace hr::python {
namespace {

using namespace nb::literals;
using namespace operators;

std::vector<Index> listed(const Shape& shape) { return {shape.begin(), shape.end()}; }

template <class T>
nb::ndarray<nb::numpy> copy_of(const std::vector<T>& values) {
  const Array array = Array::empty({std::ssize(values)}, dtype_of<T>);
  std::ranges::copy(values, array.as<T>());
  return to_numpy(array);
}

/// Python spells an option's value as its member's name.
template <class Enum>
void bind_choice(nb::module_& module, const char* name, std::initializer_list<const char*> values) {
  nb::enum_<Enum> choice(module, name);
  std::uint8_t next = 0;
  for (const char* value : values) choice.value(value, std::bit_cast<Enum>(next++));
}

void bind_options(nb::module_& module) {
  bind_choice<KernelKind>(module, "KernelKind", {"wendland", "matern", "auto"});
  bind_choice<KernelShape>(module, "KernelShape", {"fixed", "trainable", "auto"});
  bind_choice<Mean>(module, "Mean", {"none", "affine", "auto"});
  bind_choice<Search>(module, "Search", {"fast", "published"});
  bind_choice<Policy>(module, "Policy", {"accuracy", "compression"});
  bind_choice<Scaling>(module, "Scaling", {"column", "none"});
  bind_choice<Evaluation>(module, "OperatorEvaluation", {"coefficients", "lagrange"});
  bind_choice<Ordering>(module, "Ordering", {"input", "sorted", "amd", "dissection", "fewest", "band", "auto"});
  nb::class_<OperatorOptions>(module, "OperatorOptions")
      .def(nb::init<>())
      .def_rw("kernel", &OperatorOptions::kernel)
      .def_rw("shape", &OperatorOptions::shape)
      .def_rw("mean", &OperatorOptions::mean)
      .def_rw("mean_dimension", &OperatorOptions::mean_dimension)
      .def_rw("principal_dimension", &OperatorOptions::principal_dimension)
      .def_rw("radius", &OperatorOptions::radius)
      .def_rw("density", &OperatorOptions::density)
      .def_rw("nugget", &OperatorOptions::nugget)
      .def_rw("log_scales", &OperatorOptions::log_scales)
      .def_rw("residual_ratio", &OperatorOptions::residual_ratio)
      .def_rw("search", &OperatorOptions::search)
      .def_rw("policy", &OperatorOptions::policy)
      .def_rw("target_error", &OperatorOptions::target_error)
      .def_rw("max_density", &OperatorOptions::max_density)
      .def_rw("scaling", &OperatorOptions::scaling)
      .def_rw("rank_tol", &OperatorOptions::rank_tol)
      .def_rw("amplitude_scaling", &OperatorOptions::amplitude_scaling)
      .def_rw("evaluation", &OperatorOptions::evaluation)
      .def_rw("ordering", &OperatorOptions::ordering)
      .def_rw("output_tol", &OperatorOptions::output_tol, nb::arg("value").none());
}

void bind_results(nb::module_& module) {
  nb::class_<Parameters>(module, "OperatorParameters")
      .def_ro("kernel", &Parameters::kernel)
      .def_ro("mean", &Parameters::mean)
      .def_ro("radius", &Parameters::radius)
      .def_ro("nugget", &Parameters::nugget)
      .def_ro("log_scales", &Parameters::log_scales)
      .def_ro("residual_ratio", &Parameters::residual_ratio);
  nb::class_<Candidate, Parameters>(module, "OperatorCandidate")
      .def_ro("density", &Candidate::density)
      .def_ro("validation_error", &Candidate::validation_error);
  nb::class_<Summary, Parameters>(module, "OperatorSummary")
      .def_ro("n_runs", &Summary::n_runs)
      .def_prop_ro("rank", &Summary::rank)
      .def_prop_ro("input_shape", [](const Summary& summary) { return listed(summary.input_shape); })
      .def_prop_ro("output_shape", [](const Summary& summary) { return listed(summary.output_shape); })
      .def_ro("singular_values", &Summary::singular_values)
      .def_ro("n_z", &Summary::n_z)
      .def_ro("delta", &Summary::delta)
      .def_ro("has_residual", &Summary::has_residual)
      .def_ro("kernel_nnz", &Summary::kernel_nnz)
      .def_prop_ro("density", &Summary::density)
      .def_ro("output_rank", &Summary::output_rank)
      .def_ro("ordering", &Summary::ordering)
      .def_ro("validation_error", &Summary::validation_error)
      .def_ro("candidates", &Summary::candidates)
      .def_ro("skipped", &Summary::skipped);
  nb::class_<QueryInfo>(module, "QueryInfo")
      .def("gate", [](const QueryInfo& info) { return copy_of(info.gate); })
      .def("neighbors", [](const QueryInfo& info) { return copy_of(info.neighbors); })
      .def_ro("sensitive_points", &QueryInfo::sensitive_points)
      .def("unlike", &QueryInfo::unlike);
  nb::class_<CostRow>(module, "CostRow")
      .def_ro("N", &CostRow::N)
      .def_ro("model", &CostRow::model)
      .def_ro("n_z", &CostRow::n_z)
      .def_ro("ordering", &CostRow::ordering)
      .def_ro("evaluation", &CostRow::evaluation)
      .def_ro("kernel_nnz", &CostRow::kernel_nnz)
      .def_ro("factor_nnz", &CostRow::factor_nnz)
      .def_ro("trial_factor_nnz", &CostRow::trial_factor_nnz)
      .def_ro("geometry_bytes", &CostRow::geometry_bytes)
      .def_ro("factor_bytes", &CostRow::factor_bytes)
      .def_ro("output_bytes", &CostRow::output_bytes)
      .def_ro("stencil_bytes", &CostRow::stencil_bytes)
      .def_ro("workspace_bytes", &CostRow::workspace_bytes)
      .def_ro("resident_bytes", &CostRow::resident_bytes)
      .def_ro("peak_bytes", &CostRow::peak_bytes)
      .def_ro("operator_setup_seconds", &CostRow::operator_setup_seconds)
      .def_ro("warm_100query_seconds", &CostRow::warm_100query_seconds)
      .def_ro("warm_100query_median_seconds", &CostRow::warm_100query_median_seconds)
      .def_ro("test_error", &CostRow::test_error)
      .def_ro("prediction_rel_diff", &CostRow::prediction_rel_diff);
}

void bind_field(nb::module_& module) {
  bind_choice<FieldKernel>(module, "FieldKernel", {"phs", "multiscale"});
  bind_choice<Center>(module, "Center", {"point", "nearest"});
  bind_choice<TimeInterpolation>(module, "TimeInterpolation", {"polynomial", "spline"});
  nb::class_<FieldOptions>(module, "FieldOptions")
      .def(nb::init<Index, std::optional<Index>, FieldKernel, std::vector<std::optional<double>>, Center,
                    std::vector<double>, std::optional<TimeInterpolation>>(),
           "degree"_a, "stencil_size"_a.none(), "kernel"_a, "period"_a, "center"_a, "times"_a,
           "time_interpolation"_a.none())
      .def_ro("degree", &FieldOptions::degree)
      .def_ro("stencil_size", &FieldOptions::stencil_size)
      .def_ro("kernel", &FieldOptions::kernel)
      .def_ro("period", &FieldOptions::period)
      .def_ro("center", &FieldOptions::center)
      .def_ro("times", &FieldOptions::times)
      .def_ro("time_interpolation", &FieldOptions::time_interpolation);
  nb::class_<Reconstruction>(module, "Reconstruction")
      .def(
          "apply",
          [](const Reconstruction& self, const AnyArray& values, std::optional<double> time, bool jacobian,
             const Context& context) {
            jacobian ? self.jacobian(view(values), time, context) : self(view(values), time, context);
          },
          "values"_a, "time"_a.none(), "jacobian"_a, "context"_a, WithoutGil())
      .def("indices", [](const Reconstruction& self) { return to_numpy(self.indices()); })
      .def(
          "rank",
          [](const Reconstruction& self, const Context& context) {
            const Array ranks = [&] {
              const GilRelease release;
              return self.rank(context);
            }();
            return to_numpy(ranks);
          },
          "context"_a)
      .def_prop_ro("sensitive", &Reconstruction::sensitive)
      .def_prop_ro("n_polynomials", &Reconstruction::n_polynomials);
  nb::class_<DivergenceFree>(module, "DivergenceFree")
      .def_static(
          "make",
          [](const AnyArray& nodes, const FieldOptions& options, const Context& context) {
            return DivergenceFree(view(nodes), options, context);
          },
          "nodes"_a, "options"_a, "context"_a, WithoutGil())
      .def(
          "at",
          [](const DivergenceFree& self, const AnyArray& points, const OptionalArray& indices, const Context& context) {
            return self.at(view(points), view(indices), context);
          },
          "points"_a, "indices"_a.none(), "context"_a, WithoutGil())
      .def("time_weights", &DivergenceFree::time_weights, "time"_a)
      .def_prop_ro("options", &DivergenceFree::options)
      .def("nodes", [](const DivergenceFree& self) { return to_numpy(self.nodes()); });
}

std::pair<double, std::vector<double>> as_pair(ObjectiveValue objective) {
  return {objective.value, std::move(objective.gradient)};
}

void bind_estimator(nb::module_& module) {
  nb::class_<KernelOperator>(module, "KernelOperator")
      .def_prop_ro_static("kind", [](nb::handle /*type*/) { return KernelOperator::kKind; })
      .def_static(
          "fit",
          [](const OperatorOptions& options, const AnyArray& x, const AnyArray& y, const OptionalArray& x_validation,
             const OptionalArray& y_validation, const std::optional<DivergenceFree>& field, const Context& context) {
            return KernelOperator(options).fit({view(x), view(y)}, {view(x_validation), view(y_validation)}, field,
                                               context);
          },
          "options"_a, "x"_a, "y"_a, "x_validation"_a.none(), "y_validation"_a.none(), "field"_a.none(), "context"_a,
          WithoutGil())
      .def(
          "predict",
          [](const KernelOperator& self, const AnyArray& x, const Context& context) {
            return self.predict(view(x), context).info;
          },
          "x"_a, "context"_a, WithoutGil())
      .def(
          "predict_at",
          [](const KernelOperator& self, const AnyArray& x, const AnyArray& points, std::optional<double> time,
             const Context& context) { return self.predict_at(view(x), view(points), time, context).info; },
          "x"_a, "points"_a, "time"_a.none(), "context"_a, WithoutGil())
      .def(
          "weights",
          [](const KernelOperator& self, const AnyArray& x, const Context& context) {
            return self.weights(view(x), context).info;
          },
          "x"_a, "context"_a, WithoutGil())
      .def(
          "error",
          [](const KernelOperator& self, const AnyArray& x, const AnyArray& y, const Context& context) {
            QueryInfo info;
            const double error = self.error({view(x), view(y)}, context, &info);
            return std::pair(error, info);
          },
          "x"_a, "y"_a, "context"_a, WithoutGil())
      .def(
          "objective",
          [](const KernelOperator& self, const AnyArray& y, double density_penalty, const Context& context) {
            return as_pair(self.objective(view(y), density_penalty, context));
          },
          "y"_a, "density_penalty"_a, "context"_a, WithoutGil())
      .def(
          "validation_objective",
          [](const KernelOperator& self, const AnyArray& y, const AnyArray& x_validation, const AnyArray& y_validation,
             const Context& context) {
            return as_pair(self.validation_objective(view(y), {view(x_validation), view(y_validation)}, context));
          },
          "y"_a, "x_validation"_a, "y_validation"_a, "context"_a, WithoutGil())
      .def(
          "cost_report",
          [](const KernelOperator& self, const AnyArray& x, const AnyArray& y, Ordering rule, bool compare,
             Index repetitions, const Context& context) {
            return cost_report(self, {view(x), view(y)}, {rule, compare, repetitions}, context);
          },
          "x"_a, "y"_a, "rule"_a, "compare"_a, "repetitions"_a, "context"_a, WithoutGil())
      .def("factor_nnz", &KernelOperator::factor_nnz, "context"_a, WithoutGil())
      .def_ro("options", &KernelOperator::options)
      .def_prop_ro("summary", &KernelOperator::summary)
      .def_prop_ro("field", &KernelOperator::field)
      .def("to_file", &KernelOperator::to_file, WithoutGil())
      .def_static("from_file", &KernelOperator::from_file, "file"_a, WithoutGil());
}

}  // namespace

void bind_operators(nb::module_& module) {
  bind_options(module);
  bind_results(module);
  bind_field(module);
  bind_estimator(module);
}

}  // namespace hr::python
