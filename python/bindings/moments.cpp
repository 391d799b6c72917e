#include <nanobind/stl/map.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "bindings.h"
#include "headrace/moments_evolve.h"

namespace hr::python {
namespace {

using namespace nb::literals;
using namespace moments;

using AnyParameter = std::variant<double, AnyArray>;
using Ends = std::optional<std::pair<std::vector<double>, std::vector<double>>>;

Errors errors_for(bool raises) { return raises ? Errors::raise : Errors::flag; }

Parameter parameter(const AnyParameter& value) {
  const auto* number = std::get_if<double>(&value);
  return number != nullptr ? Parameter(*number) : Parameter(view(std::get<AnyArray>(value)));
}

/// A balance with the arrays that it views.
struct HeldBalance {
  Balance balance;
  std::map<std::string, AnyParameter> parameters;
  std::map<std::string, AnyParameter> settings;
};

/// `text` is an expression, or else a bubble's pressure if that is not among its settings.
Dynamics dynamics_of(const std::string& bubble, const std::optional<std::string>& text,
                     const std::map<std::string, AnyParameter>& settings) {
  if (bubble.empty()) return text ? Dynamics(*text) : Dynamics();
  const auto setting = [&](const char* name) { return parameter(settings.at(name)); };
  Bubble common{{}, setting("r0"), setting("gamma"), setting("ca"), setting("inv_re"), setting("inv_we")};
  if (text) {
    common.pressure = *text;
  } else {
    common.pressure = setting("pressure");
  }
  if (bubble == "keller_miksis") return KellerMiksis{common, setting("sound_speed")};
  return bubble == "linear" ? Dynamics(LinearBubble{common}) : Dynamics(RayleighPlesset{common});
}

void bind_inversion(nb::module_& module) {
  nb::class_<InversionOptions>(module, "InversionOptions")
      .def(nb::new_([](std::optional<int> nodes, std::optional<int> variant, double max_skewness, double min_mass,
                       bool adaptive, double rmin, double eabs, bool raises) {
             return InversionOptions{
                 nodes,        variant ? std::optional(static_cast<Variant>(*variant)) : std::nullopt,
                 max_skewness, min_mass,
                 adaptive,     rmin,
                 eabs,         errors_for(raises)};
           }),
           "nodes"_a.none(), "variant"_a.none(), "max_skewness"_a, "min_mass"_a, "adaptive"_a, "rmin"_a, "eabs"_a,
           "raises"_a);
  module.def(
      "invert",
      [](const AnyArray& m, const std::vector<AnyArray>& out, int method, bool factored,
         const InversionOptions& options, const Context& context) {
        QuadratureView given;
        if (!out.empty()) {
          given = factored ? QuadratureView{.factored = view(out.at(0)), .status = view(out.at(1))}
                           : QuadratureView{view(out.at(0)), view(out.at(1)), {}, view(out.at(2))};
        }
        const Form form = factored ? Form::factored : Form::nodes;
        return static_cast<bool>(invert(view(m), static_cast<Method>(method), form, options, given, context).nodes);
      },
      "m"_a, "out"_a, "method"_a, "factored"_a, "options"_a, "context"_a, WithoutGil());
  module.def(
      "realize",
      [](const AnyArray& m, int method, const InversionOptions& options, const Context& context) {
        realize(view(m), static_cast<Method>(method), options, context);
      },
      "m"_a, "method"_a, "options"_a, "context"_a, WithoutGil());
  module.def(
      "wave_speeds",
      [](const AnyArray& m, const InversionOptions& options, const Context& context) {
        wave_speeds(view(m), options, context);
      },
      "m"_a, "options"_a, "context"_a, WithoutGil());
  module.def(
      "project",
      [](const OptionalArray& weights, const OptionalArray& abscissas, const OptionalArray& factored,
         const AnyArray& exponents, const Context& context) {
        project({view(weights), view(abscissas), view(factored)}, view(exponents), context);
      },
      "weights"_a.none(), "abscissas"_a.none(), "factored"_a.none(), "exponents"_a, "context"_a, WithoutGil());
  module.def(
      "gaussian_moments",
      [](const AnyArray& mean, const AnyArray& sigma, const AnyArray& exponents, const Context& context) {
        gaussian_moments(view(mean), view(sigma), view(exponents), context);
      },
      "mean"_a, "sigma"_a, "exponents"_a, "context"_a, WithoutGil());
  module.def(
      "moment_indices", [](int method, int nodes) { return to_numpy(indices(static_cast<Method>(method), nodes)); },
      "method"_a, "nodes"_a);
}

void bind_flow(nb::module_& module) {
  nb::class_<GridOptions>(module, "GridOptions")
      .def(nb::new_([](const std::vector<double>& dx, const std::vector<Ends>& boundary, double max_skewness,
                       std::optional<double> min_mass, bool raises) {
             GridOptions grid{dx, {}, max_skewness, min_mass, errors_for(raises)};
             for (const Ends& ends : boundary) {
               grid.boundary.push_back(ends ? Boundary{false, ends->first, ends->second} : Boundary());
             }
             return grid;
           }),
           "dx"_a, "boundary"_a, "max_skewness"_a, "min_mass"_a.none(), "raises"_a);
  module.def(
      "flow_rhs",
      [](const AnyArray& m, const GridOptions& grid, const Context& context) { flow_rhs(view(m), grid, context); },
      "m"_a, "grid"_a, "context"_a, WithoutGil());
  module.def(
      "flow",
      [](const AnyArray& m, const std::vector<double>& times, const GridOptions& grid, std::optional<double> dt,
         double cfl, int scheme, double speed_limit, bool projects, std::optional<Index> max_steps,
         const Communicator& comm, const Context& context) {
        const Flow run = flow(view(m), times, grid,
                              {dt, cfl, static_cast<Scheme>(scheme), speed_limit, projects, max_steps, comm}, context);
        return std::tuple(run.times, run.steps, run.dt, run.clipped, run.clipped_by_step, run.inflation);
      },
      "m"_a, "times"_a, "grid"_a, "dt"_a.none(), "cfl"_a, "scheme"_a, "speed_limit"_a, "projects"_a,
      "max_steps"_a.none(), "comm"_a, "context"_a, WithoutGil());
  module.def(
      "crossing_jets",
      [](Index n, int dims, std::optional<Index> width, bool single) {
        return to_numpy(crossing_jets(n, dims, width, single ? DType::float32 : DType::float64));
      },
      "n"_a, "dims"_a, "width"_a.none(), "single"_a);
}

void bind_balances(nb::module_& module) {
  nb::class_<HeldBalance>(module, "Balance")
      .def(nb::new_([](int method, const std::string& bubble, const std::optional<std::string>& text,
                       const std::map<std::string, AnyParameter>& settings,
                       const std::map<std::string, AnyParameter>& parameters,
                       const std::optional<std::string>& aggregation, const std::optional<std::string>& breakage,
                       const InversionOptions& inversion) {
             HeldBalance held{{static_cast<Method>(method),
                               dynamics_of(bubble, text, settings),
                               {},
                               aggregation,
                               breakage,
                               inversion},
                              parameters,
                              settings};
             for (const auto& [name, value] : parameters) held.balance.parameters[name] = parameter(value);
             return held;
           }),
           "method"_a, "bubble"_a, "text"_a.none(), "settings"_a, "parameters"_a, "aggregation"_a.none(),
           "breakage"_a.none(), "inversion"_a);
  module.def(
      "evolve_rhs",
      [](const HeldBalance& held, const AnyArray& m, double t, const Context& context) {
        evolve_rhs(held.balance, view(m), t, context);
      },
      "balance"_a, "m"_a, "t"_a, "context"_a, WithoutGil());
  module.def(
      "evolve",
      [](const HeldBalance& held, const AnyArray& m, const std::vector<double>& times, int scheme,
         std::optional<double> dt, bool projects, double rtol, std::optional<double> atol, double first_step,
         Index max_steps, double t_start, const Context& context) {
        evolve(held.balance, view(m), times,
               {static_cast<Scheme>(scheme), dt, projects, rtol, atol, first_step, max_steps, t_start}, context);
      },
      "balance"_a, "m"_a, "times"_a, "scheme"_a, "dt"_a.none(), "projects"_a, "rtol"_a, "atol"_a.none(), "first_step"_a,
      "max_steps"_a, "t_start"_a, "context"_a, WithoutGil());
}

}  // namespace

// Results are made by the context's allocator, where Python already holds them, in the order of their fields.
void bind_moments(nb::module_& module) {
  bind_inversion(module);
  bind_flow(module);
  bind_balances(module);
}

}  // namespace hr::python
