#include "bindings.h"

// NOLINTNEXTLINE(performance-unnecessary-value-param): the macro's signature
NB_MODULE(_core, module) {
  // Objects that a script still holds when it exits are no leak of ours.
  nanobind::set_leak_warnings(false);
  module.attr("version") = HEADRACE_VERSION;
  hr::python::bind_runtime(module);
  hr::python::bind_context(module);
  hr::python::bind_communicator(module);
  hr::python::bind_linalg(module);
  hr::python::bind_eigh(module);
  hr::python::bind_kernel(module);
  hr::python::bind_estimators(module);
  hr::python::bind_period(module);
  hr::python::bind_moments(module);
  hr::python::bind_operators(module);
  hr::python::bind_ad(module);
  hr::python::bind_ad_plans(module);
  hr::python::bind_ad_solvers(module);
}
