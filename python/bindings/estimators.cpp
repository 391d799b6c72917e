#include <nanobind/stl/function.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "bindings.h"
#include "headrace/kernel_tuning.h"

namespace hr::python {
namespace {

using namespace nb::literals;
using namespace hr::kernel;
using Callback = std::function<bool(Index, nb::ndarray<nb::numpy>, double)>;
using LentMatrix = MatrixOf<nb::ndarray<nb::array_api>>;
/// Python hands a user's kernel over for one call at a time: its collector cannot see a cycle through the core.
using Function = std::optional<std::function<AnyArray(LentMatrix, LentMatrix)>>;

KernelFunction wrap(const Function& function) {
  if (!function) return nullptr;
  return [&function](const Matrix& rows, const Matrix& centers) {
    const nb::gil_scoped_acquire gil;
    return share((*function)(parts_of(rows, to_dlpack), parts_of(centers, to_dlpack)));
  };
}

/// Binds a method that predicts, and whose result the context's allocator makes.
template <class Type, class Method>
void bind_prediction(Type& type, const char* name, Method method) {
  type.def(
      name,
      [method](typename Type::Type estimator, const AnyMatrix& x, const Function& function, const Context& context) {
        estimator.set_kernel_function(wrap(function));
        std::invoke(method, estimator, share(x), context);
      },
      "x"_a, "function"_a.none(), "context"_a, WithoutGil());
}

void bind_options(nb::module_& module) {
  nb::enum_<Preconditioner>(module, "Preconditioner")
      .value("auto", Preconditioner::automatic)
      .value("centers", Preconditioner::centers)
      .value("sketch", Preconditioner::sketch);
  nb::class_<FitOptions>(module, "FitOptions")
      .def(nb::init<>())
      .def_rw("kernel", &FitOptions::kernel)
      .def_prop_rw(
          "penalty",
          [](const FitOptions& options) -> std::variant<double, std::vector<double>> {
            if (options.penalty.is_path) return options.penalty.values;
            return options.penalty.values.front();
          },
          [](FitOptions& options, const std::variant<double, std::vector<double>>& penalty) {
            options.penalty = std::visit([](const auto& given) { return Penalty(given); }, penalty);
          })
      .def_prop_ro("center_count",
                   [](const FitOptions& options) {
                     const auto* count = std::get_if<Index>(&options.centers);
                     return count != nullptr ? std::optional(*count) : std::nullopt;
                   })
      .def_prop_ro(
          "given_centers",
          [](const FitOptions& options) {
            const auto* given = std::get_if<Matrix>(&options.centers);
            return given != nullptr ? std::optional(parts_of(*given, to_numpy)) : std::nullopt;
          },
          nb::rv_policy::reference)
      .def(
          "count_centers", [](FitOptions& options, Index count) { options.centers = count; }, "count"_a)
      .def(
          "give_centers", [](FitOptions& options, const AnyMatrix& centers) { options.centers = share(centers); },
          "centers"_a)
      .def_rw("jitter", &FitOptions::jitter, nb::arg().none())
      .def_rw("tol", &FitOptions::tol)
      .def_rw("max_iter", &FitOptions::max_iter)
      .def_rw("preconditioner", &FitOptions::preconditioner)
      .def_rw("fit_intercept", &FitOptions::fit_intercept)
      .def_rw("warm_start", &FitOptions::warm_start)
      .def_rw("random_state", &FitOptions::random_state, nb::arg().none())
      .def_rw("store_kernel", &FitOptions::store_kernel, nb::arg().none())
      .def(
          "set_callback",
          [](FitOptions& options, Callback callback) {
            options.callback = [callback = std::move(callback)](Index step, const Array& coef, double residual) {
              const nb::gil_scoped_acquire gil;
              return callback(step, to_numpy(coef), residual);
            };
          },
          "callback"_a);
}

void bind_model(nb::module_& module) {
  using Outcome = Model::Outcome;
  nb::enum_<Outcome>(module, "Outcome")
      .value("converged", Outcome::converged)
      .value("stopped", Outcome::stopped)
      .value("max_iter", Outcome::max_iter)
      .value("stalled", Outcome::stalled);
  const auto shared = nb::rv_policy::reference;
  nb::class_<Model>(module, "Model")
      .def_ro("kernel", &Model::kernel)
      .def_prop_ro(
          "centers", [](const Model& model) { return parts_of(model.centers, to_numpy); }, shared)
      .def_prop_ro("features", [](const Model& model) { return model.centers.cols(); })
      .def_prop_ro(
          "coef", [](const Model& model) { return to_numpy(model.coef); }, shared)
      .def_ro("is_path", &Model::is_path)
      .def_ro("objective", &Model::objective)
      .def_ro("intercept", &Model::intercept)
      .def_ro("classes", &Model::classes)
      .def_ro("outcome", &Model::outcome)
      .def_ro("n_iter", &Model::n_iter)
      .def_ro("residual", &Model::residual)
      .def_ro("preconditioner", &Model::preconditioner)
      .def_ro("shift", &Model::shift);
  nb::class_<Estimator>(module, "Estimator")
      .def_rw("options", &Estimator::options)
      .def_prop_ro("model", &Estimator::model);
}

template <class Kind, class Base>
nb::class_<Kind, Base> bind_estimator(nb::module_& module, const char* name) {
  nb::class_<Kind, Base> type(module, name);
  type.attr("kind") = Kind::kKind;
  bind_prediction(type, "predict", &Kind::predict);
  if constexpr (std::is_same_v<Base, Classifier>) bind_prediction(type, "decision_function", &Kind::decision_function);
  return type.def(nb::init<>())
      .def(nb::init<const Kind&>(), "other"_a)
      .def(
          "fit",
          [](Kind& estimator, const AnyMatrix& x, const AnyArray& y, const OptionalArray& weight,
             const Function& function, const Communicator& comm, const Context& context) {
            estimator.set_kernel_function(wrap(function));
            estimator.options.comm = comm;
            estimator.fit(share(x), view(y), view(weight), context);
            estimator.set_kernel_function(nullptr);
            estimator.options.callback = nullptr;
            estimator.options.comm = {};
          },
          "x"_a, "y"_a, "weight"_a.none(), "function"_a.none(), "comm"_a, "context"_a, WithoutGil())
      .def("to_file", &Kind::to_file)
      .def_static("from_file", &Kind::from_file, "file"_a);
}

void bind_classifiers(nb::module_& module) {
  using Factors = std::map<Index, double>;
  using Steps = std::vector<std::pair<double, Index>>;
  nb::class_<Classifier, Estimator>(module, "Classifier")
      .def_prop_rw(
          "class_weight",
          [](const Classifier& classifier) {
            const auto* factors = std::get_if<Factors>(&classifier.class_weight);
            return factors != nullptr ? std::optional(*factors) : std::nullopt;
          },
          [](Classifier& classifier, const std::optional<Factors>& factors) {
            classifier.class_weight = Classifier::Balanced();
            if (factors) classifier.class_weight = *factors;
          },
          nb::arg().none(), "None is balanced.");
  bind_estimator<KernelRidgeClassifier, Classifier>(module, "KernelRidgeClassifier");
  auto logistic = bind_estimator<KernelLogistic, Classifier>(module, "KernelLogistic");
  bind_prediction(logistic, "predict_proba", &KernelLogistic::predict_proba);
  logistic.def_prop_rw(
      "schedule",
      [](const KernelLogistic& estimator) {
        Steps steps;
        for (const ScheduledStep& step : estimator.schedule) steps.emplace_back(step.penalty, step.steps);
        return steps;
      },
      [](KernelLogistic& estimator, const Steps& steps) {
        estimator.schedule.clear();
        for (const auto& [penalty, count] : steps) estimator.schedule.push_back({penalty, count});
      });
}

template <class Kind>
void bind_tuning_of(nb::module_& module) {
  module.def(
      "evaluate",
      [](const Kind& model, const AnyMatrix& x, const AnyArray& y, Objective objective, double holdout, Traces traces,
         const Context& context) { return evaluate(model, share(x), view(y), {objective, holdout, traces}, context); },
      "model"_a, "x"_a, "y"_a, "objective"_a, "holdout"_a, "traces"_a, "context"_a, WithoutGil());
  module.def(
      "choose_settings",
      [](const Kind& model, const AnyMatrix& x, const AnyArray& y, Objective objective, bool sigma, bool penalty,
         bool centers, Index max_iter, double holdout, Traces traces, const Context& context) {
        return choose_settings(model, share(x), view(y),
                               {objective, {sigma, penalty, centers}, max_iter, holdout, traces}, context);
      },
      "model"_a, "x"_a, "y"_a, "objective"_a, "sigma"_a, "penalty"_a, "centers"_a, "max_iter"_a, "holdout"_a,
      "traces"_a, "context"_a, WithoutGil());
}

void bind_tuning(nb::module_& module) {
  const auto shared = nb::rv_policy::reference;
  nb::enum_<Objective>(module, "Objective")
      .value("loocv", Objective::loocv)
      .value("gcv", Objective::gcv)
      .value("creg", Objective::creg)
      .value("nystrom_creg", Objective::nystrom_creg)
      .value("sgpr", Objective::sgpr)
      .value("holdout", Objective::holdout);
  nb::enum_<Traces>(module, "Traces")
      .value("auto", Traces::automatic)
      .value("exact", Traces::exact)
      .value("estimated", Traces::estimated);
  nb::class_<Evaluation>(module, "Evaluation")
      .def_ro("value", &Evaluation::value)
      .def_prop_ro(
          "grad_log_sigma", [](const Evaluation& result) { return to_numpy_or_none(result.grad_log_sigma); }, shared)
      .def_ro("grad_log_penalty", &Evaluation::grad_log_penalty)
      .def_prop_ro("grad_centers", [](const Evaluation& result) { return to_numpy(result.grad_centers); }, shared);
  nb::class_<Tuning>(module, "Tuning")
      .def_ro("options", &Tuning::options)
      .def_ro("value", &Tuning::value)
      .def_ro("converged", &Tuning::converged);
  bind_tuning_of<KernelRidge>(module);
  bind_tuning_of<KernelRidgeClassifier>(module);
}

}  // namespace

void bind_estimators(nb::module_& module) {
  bind_options(module);
  bind_model(module);
  bind_estimator<KernelRidge, Estimator>(module, "KernelRidge");
  bind_classifiers(module);
  bind_tuning(module);
}

}  // namespace hr::python
