// Finite differences and Newton's method.
#include <nanobind/stl/function.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "bindings.h"
#include "headrace/ad_grid.h"
#include "headrace/ad_newton.h"
#include "headrace/ad_plan.h"

namespace hr::python {
namespace {

using namespace nb::literals;
using ad::DifferenceOptions;
using ad::Dual;

using Values = nb::ndarray<const double, nb::ndim<1>, nb::c_contig, nb::device::cpu>;
using OfPoints = std::function<Values(nb::ndarray<nb::numpy>)>;

ad::Dirichlet::Function of_points(const OfPoints& function) {
  return [function](const Array& points) {
    const nb::gil_scoped_acquire gil;
    const Values values = function(to_numpy(points));
    return std::vector(values.data(), values.data() + values.size());
  };
}

void bind_differences(nb::module_& module) {
  nb::class_<ad::Dirichlet>(module, "Dirichlet")
      .def(nb::new_([](const OfPoints& level, const OfPoints& g, const std::vector<std::vector<double>>& axes) {
        return ad::Dirichlet(of_points(level), of_points(g), axes);
      }))
      .def("inside", [](const ad::Dirichlet& domain) { return to_numpy(domain.inside()); });
  nb::class_<DifferenceOptions>(module, "DifferenceOptions")
      .def(nb::init<std::optional<int>, std::optional<double>, bool, std::optional<ad::Dirichlet>>(), "order"_a.none(),
           "fill"_a.none(), "uniform"_a, "boundary"_a.none());
  using Options = const DifferenceOptions&;
  define_ad(module, "shift",
            [](const Dual& u, const AnyArray& e, Options options) { return ad::shift(u, view(e), options); });
  for (const auto& [name, function] :
       {std::pair{"diff_upwind", &ad::diff_upwind}, {"diff_centered", &ad::diff_centered}, {"diff2", &ad::diff2}}) {
    define_ad(module, name, [function](const Dual& u, const AnyArray& e, double h, Options options) {
      return function(u, view(e), h, options);
    });
  }
  define_ad(module, "diff_cross", [](const Dual& u, const AnyArray& e, const AnyArray& f, double h, Options options) {
    return ad::diff_cross(u, view(e), view(f), h, options);
  });
  define_ad(module, "gradient", &ad::gradient);
  define_ad(module, "hessian", &ad::hessian);
}

/// A Python function gives text to say why it cannot be recorded.
using Equations = std::function<std::variant<std::vector<Dual>, std::string>(std::vector<Dual>)>;

ad::System system_of(const Equations& function) {
  return [&function](const std::vector<Dual>& x) {
    auto result = function(x);
    if (const auto* why = std::get_if<std::string>(&result)) throw ad::NotRecordable(*why);
    return std::get<0>(std::move(result));
  };
}

// Python's callbacks find their arrays where its allocator left them, and so are told at most how many there are.
void bind_newton(nb::module_& module) {
  using ad::NewtonOptions;
  using ad::NewtonResult;
  nb::enum_<ad::Reason>(module, "Reason")
      .value("residual", ad::Reason::residual)
      .value("step", ad::Reason::step)
      .value("nonfinite", ad::Reason::nonfinite)
      .value("singular", ad::Reason::singular)
      .value("linear_solver", ad::Reason::linear_solver)
      .value("line_search", ad::Reason::line_search)
      .value("max_iter", ad::Reason::max_iter);
  nb::class_<NewtonOptions>(module, "NewtonOptions")
      .def(nb::init<>())
      .def_rw("atol", &NewtonOptions::atol, nb::for_setter(nb::arg("value").none()))
      .def_rw("xtol", &NewtonOptions::xtol, nb::for_setter(nb::arg("value").none()))
      .def_rw("max_iter", &NewtonOptions::max_iter)
      .def_rw("min_step", &NewtonOptions::min_step)
      .def_rw("shift", &NewtonOptions::shift)
      .def_rw("solver", &NewtonOptions::solver)
      .def_rw("linear_rtol", &NewtonOptions::linear_rtol)
      .def_rw("compile", &NewtonOptions::compile)
      .def("set_damped",
           [](NewtonOptions& own, bool on) { own.damping = on ? ad::Damping::armijo : ad::Damping::none; })
      .def("set_flags", [](NewtonOptions& own, bool on) { own.errors = on ? Errors::flag : Errors::raise; })
      .def("set_admissible",
           [](NewtonOptions& own, const std::function<bool()>& admissible) {
             own.admissible = [admissible](const std::vector<Array>&, const std::vector<Array>&) {
               return admissible();
             };
           })
      .def("set_solve", [](NewtonOptions& own, const std::function<AnyArray()>& solve) {
        own.solver = ad::Solver::callable;
        own.solve = [solve](const Matrix&, const Array&) { return share(solve()); };
      });
  nb::class_<NewtonResult>(module, "NewtonResult")
      .def_ro("reason", &NewtonResult::reason)
      .def_ro("residuals", &NewtonResult::residuals)
      .def_ro("steps", &NewtonResult::steps)
      .def_ro("linear_iterations", &NewtonResult::linear_iterations)
      .def_ro("solver", &NewtonResult::solver)
      .def_ro("why_not_compiled", &NewtonResult::why_not_compiled)
      .def_prop_ro("converged", &NewtonResult::converged)
      .def_prop_ro("timings", [](const NewtonResult& result) {
        const ad::Timings& own = result.timings;
        return std::tuple(own.assembly, own.linear_solve, own.line_search, own.total);
      });
  using Solve =
      NewtonResult (*)(const ad::System&, const std::vector<ArrayView>&, const NewtonOptions&, const Context&);
  for (const auto& [name, solve] :
       {std::pair<const char*, Solve>{"newton", &ad::newton}, {"minimize", &ad::minimize}}) {
    define_ad(module, name,
              [solve](const Equations& function, const std::vector<AnyArray>& x0, const NewtonOptions& options,
                      const Context& context) { return solve(system_of(function), views(x0), options, context); });
  }
}

}  // namespace

void bind_ad_solvers(nb::module_& module) {
  bind_differences(module);
  bind_newton(module);
}

}  // namespace hr::python
