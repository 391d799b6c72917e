#include <nanobind/stl/function.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "bindings.h"
#include "headrace/kernel_ridge.h"

namespace hr::python {
namespace {

using namespace nb::literals;
using namespace hr::kernel;
using Callback = std::function<bool(Index, nb::ndarray<nb::numpy>, double)>;

Sigma sigma_from(const OptionalArray& sigma) { return sigma ? Sigma(view(*sigma)) : Sigma(); }

// Results are made by the context's allocator, where Python already holds them.
void bind_kernels(nb::module_& module) {
  nb::enum_<Family>(module, "Family")
      .value("gaussian", Family::gaussian)
      .value("laplacian", Family::laplacian)
      .value("matern32", Family::matern32)
      .value("matern52", Family::matern52)
      .value("linear", Family::linear)
      .value("polynomial", Family::polynomial)
      .value("sigmoid", Family::sigmoid);
  nb::class_<Kernel>(module, "Kernel")
      .def_static(
          "matern", [](const OptionalArray& sigma, double nu) -> Kernel { return Matern(sigma_from(sigma), nu); },
          "sigma"_a.none(), "nu"_a)
      .def_static(
          "dot_product",
          [](Family family, double gamma, double beta, double degree) {
            return Kernel{family, {}, gamma, beta, degree};
          },
          "family"_a, "gamma"_a, "beta"_a, "degree"_a)
      .def_ro("family", &Kernel::family)
      .def_prop_ro("sigma_values", [](const Kernel& kernel) { return kernel.sigma.values; })
      .def_prop_ro(
          "sigma_shape",
          [](const Kernel& kernel) { return std::vector(kernel.sigma.shape.begin(), kernel.sigma.shape.end()); })
      .def_ro("gamma", &Kernel::gamma)
      .def_ro("beta", &Kernel::beta)
      .def_ro("degree", &Kernel::degree)
      .def(
          "matrix",
          [](const Kernel& kernel, const AnyArray& x, const AnyArray& z, const OptionalArray& out,
             const Context& context) { kernel.matrix(view(x), view(z), view(out), context); },
          "x"_a, "z"_a, "out"_a.none(), "context"_a, WithoutGil())
      .def(
          "diag",
          [](const Kernel& kernel, const AnyArray& x, const AnyArray& z, const Context& context) {
            kernel.diag(view(x), view(z), context);
          },
          "x"_a, "z"_a, "context"_a, WithoutGil())
      .def(
          "mmv",
          [](const Kernel& kernel, const AnyArray& x, const AnyArray& z, const AnyArray& v, const Context& context) {
            kernel.mmv(view(x), view(z), view(v), context);
          },
          "x"_a, "z"_a, "v"_a, "context"_a, WithoutGil())
      .def(
          "dmmv",
          [](const Kernel& kernel, const AnyArray& x, const AnyArray& z, const OptionalArray& v, const OptionalArray& w,
             const OptionalArray& weight,
             const Context& context) { kernel.dmmv(view(x), view(z), {view(v), view(w), view(weight)}, context); },
          "x"_a, "z"_a, "v"_a.none(), "w"_a.none(), "weight"_a.none(), "context"_a, WithoutGil());
}

void bind_options(nb::module_& module) {
  nb::enum_<Preconditioner>(module, "Preconditioner")
      .value("auto", Preconditioner::automatic)
      .value("centers", Preconditioner::centers)
      .value("sketch", Preconditioner::sketch);
  nb::class_<RidgeOptions>(module, "RidgeOptions")
      .def(nb::init<>())
      .def_rw("kernel", &RidgeOptions::kernel)
      .def_rw("penalty", &RidgeOptions::penalty)
      .def_prop_ro("center_count",
                   [](const RidgeOptions& options) {
                     const auto* count = std::get_if<Index>(&options.centers);
                     return count != nullptr ? std::optional(*count) : std::nullopt;
                   })
      .def_prop_ro("centers_given",
                   [](const RidgeOptions& options) { return std::holds_alternative<ArrayView>(options.centers); })
      .def(
          "count_centers", [](RidgeOptions& options, Index count) { options.centers = count; }, "count"_a)
      .def(
          "give_centers", [](RidgeOptions& options, const AnyArray& centers) { options.centers = view(centers); },
          "centers"_a, "The caller keeps `centers` alive until the fit ends.")
      .def_rw("jitter", &RidgeOptions::jitter, nb::arg().none())
      .def_rw("tol", &RidgeOptions::tol)
      .def_rw("max_iter", &RidgeOptions::max_iter)
      .def_rw("preconditioner", &RidgeOptions::preconditioner)
      .def_rw("fit_intercept", &RidgeOptions::fit_intercept)
      .def_rw("warm_start", &RidgeOptions::warm_start)
      .def_rw("random_state", &RidgeOptions::random_state, nb::arg().none())
      .def_rw("store_kernel", &RidgeOptions::store_kernel, nb::arg().none())
      .def(
          "set_callback",
          [](RidgeOptions& options, Callback callback) {
            options.callback = [callback = std::move(callback)](Index step, const Array& coef, double residual) {
              const nb::gil_scoped_acquire gil;
              return callback(step, to_numpy(coef), residual);
            };
          },
          "callback"_a);
}

void bind_model(nb::module_& module) {
  using Outcome = RidgeModel::Outcome;
  nb::enum_<Outcome>(module, "Outcome")
      .value("converged", Outcome::converged)
      .value("stopped", Outcome::stopped)
      .value("max_iter", Outcome::max_iter)
      .value("stalled", Outcome::stalled);
  const auto shared = nb::rv_policy::reference;
  nb::class_<RidgeModel>(module, "RidgeModel")
      .def_ro("kernel", &RidgeModel::kernel)
      .def_prop_ro(
          "centers", [](const RidgeModel& model) { return to_numpy(model.centers); }, shared)
      .def_prop_ro(
          "center_rows",
          [](const RidgeModel& model) {
            return model.center_rows ? std::optional(to_numpy(model.center_rows)) : std::nullopt;
          },
          shared)
      .def_prop_ro(
          "coef", [](const RidgeModel& model) { return to_numpy(model.coef); }, shared)
      .def_ro("intercept", &RidgeModel::intercept)
      .def_ro("classes", &RidgeModel::classes)
      .def_ro("outcome", &RidgeModel::outcome)
      .def_ro("n_iter", &RidgeModel::n_iter)
      .def_ro("residual", &RidgeModel::residual)
      .def_ro("preconditioner", &RidgeModel::preconditioner)
      .def_ro("shift", &RidgeModel::shift);
  nb::class_<RidgeEstimator>(module, "RidgeEstimator")
      .def_ro("options", &RidgeEstimator::options)
      .def_prop_ro("model", &RidgeEstimator::model);
}

template <class Estimator>
nb::class_<Estimator, RidgeEstimator> bind_estimator(nb::module_& module, const char* name) {
  nb::class_<Estimator, RidgeEstimator> type(module, name);
  type.attr("kind") = Estimator::kKind;
  return type.def(nb::init<>())
      .def(nb::init<const Estimator&>(), "other"_a)
      .def(
          "fit",
          [](Estimator& estimator, const RidgeOptions& options, const AnyArray& x, const AnyArray& y,
             const OptionalArray& weight, const Context& context) {
            estimator.options = options;
            estimator.fit(view(x), view(y), view(weight), context);
            estimator.options.callback = nullptr;
          },
          "options"_a, "x"_a, "y"_a, "weight"_a.none(), "context"_a, WithoutGil())
      .def(
          "predict",
          [](const Estimator& estimator, const AnyArray& x, const Context& context) {
            estimator.predict(view(x), context);
          },
          "x"_a, "context"_a, WithoutGil())
      .def("to_file", &Estimator::to_file)
      .def_static("from_file", &Estimator::from_file, "file"_a);
}

}  // namespace

void bind_kernel(nb::module_& module) {
  using Classifier = KernelRidgeClassifier;
  using Factors = std::map<Index, double>;
  bind_kernels(module);
  bind_options(module);
  bind_model(module);
  bind_estimator<KernelRidge>(module, "KernelRidge");
  bind_estimator<Classifier>(module, "KernelRidgeClassifier")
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
          nb::arg().none(), "None is balanced.")
      .def(
          "decision_function",
          [](const Classifier& classifier, const AnyArray& x, const Context& context) {
            classifier.decision_function(view(x), context);
          },
          "x"_a, "context"_a, WithoutGil());
}

}  // namespace hr::python
