#include <nanobind/stl/vector.h>

#include "bindings.h"
#include "headrace/kernel.h"

namespace hr::python {
namespace {

using namespace nb::literals;
using namespace hr::kernel;

Sigma sigma_from(const OptionalArray& sigma) { return sigma ? Sigma(view(*sigma)) : Sigma(); }

}  // namespace

// Results are made by the context's allocator, where Python already holds them.
void bind_kernel(nb::module_& module) {
  nb::enum_<Family>(module, "Family")
      .value("gaussian", Family::gaussian)
      .value("laplacian", Family::laplacian)
      .value("matern32", Family::matern32)
      .value("matern52", Family::matern52)
      .value("linear", Family::linear)
      .value("polynomial", Family::polynomial)
      .value("sigmoid", Family::sigmoid)
      .value("custom", Family::custom)
      .value("precomputed", Family::precomputed);
  nb::class_<Kernel>(module, "Kernel")
      .def_static(
          "matern", [](const OptionalArray& sigma, double nu) -> Kernel { return Matern(sigma_from(sigma), nu); },
          "sigma"_a.none(), "nu"_a)
      .def_static(
          "without_sigma",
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
          [](const Kernel& kernel, const AnyMatrix& x, const AnyMatrix& z, const OptionalArray& out,
             const Context& context) { kernel.matrix(share(x), share(z), view(out), context); },
          "x"_a, "z"_a, "out"_a.none(), "context"_a, WithoutGil())
      .def(
          "diag",
          [](const Kernel& kernel, const AnyMatrix& x, const AnyMatrix& z, const Context& context) {
            kernel.diag(share(x), share(z), context);
          },
          "x"_a, "z"_a, "context"_a, WithoutGil())
      .def(
          "mmv",
          [](const Kernel& kernel, const AnyMatrix& x, const AnyMatrix& z, const AnyArray& v, const Context& context) {
            kernel.mmv(share(x), share(z), view(v), context);
          },
          "x"_a, "z"_a, "v"_a, "context"_a, WithoutGil())
      .def(
          "dmmv",
          [](const Kernel& kernel, const AnyMatrix& x, const AnyMatrix& z, const OptionalArray& v,
             const OptionalArray& w, const OptionalArray& weight,
             const Context& context) { kernel.dmmv(share(x), share(z), {view(v), view(w), view(weight)}, context); },
          "x"_a, "z"_a, "v"_a.none(), "w"_a.none(), "weight"_a.none(), "context"_a, WithoutGil())
      .def(
          "mmv_grad",
          [](const Kernel& kernel, const AnyMatrix& x, const AnyMatrix& z, const AnyArray& w, const AnyArray& v,
             const Context& context) {
            const Array log_sigma = [&] {
              const GilRelease release;
              return kernel.mmv_grad(share(x), share(z), view(w), view(v), context).grad_log_sigma;
            }();
            return to_numpy_or_none(log_sigma);
          },
          "x"_a, "z"_a, "w"_a, "v"_a, "context"_a);
}

}  // namespace hr::python
