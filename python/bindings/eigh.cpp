#include "headrace/eigh.h"

#include <nanobind/stl/pair.h>

#include "bindings.h"

namespace hr::python {
namespace {

using namespace nb::literals;
using linalg::EighOptions;
using linalg::Function;
using linalg::InverseRootOptions;

EighOptions with_basis(EighOptions options, const OptionalArray& basis) {
  options.basis = view(basis);
  return options;
}

void bind_options(nb::module_& module) {
  nb::class_<EighOptions>(module, "EighOptions")
      .def(nb::new_([](bool upper, int sort, std::optional<std::pair<Index, Index>> subset, std::optional<int> method,
                       std::optional<double> tol, int max_sweeps, bool raises, bool report) {
             return EighOptions{upper,  static_cast<linalg::Sort>(sort),
                                subset, method ? std::optional(static_cast<linalg::EighMethod>(*method)) : std::nullopt,
                                tol,    max_sweeps,
                                {},     raises ? Errors::raise : Errors::flag,
                                report};
           }),
           "upper"_a, "sort"_a, "subset"_a.none(), "method"_a.none(), "tol"_a.none(), "max_sweeps"_a, "raises"_a,
           "report"_a);
}

}  // namespace

// Results are made by the context's allocator, where Python already holds them: the report's arrays first, and then the
// rest, in the order of their fields. These return the number of matrices that have not converged.
void bind_eigh(nb::module_& module) {
  bind_options(module);
  module.def(
      "eigh",
      [](const AnyArray& a, const OptionalArray& basis, bool vectors, const EighOptions& options,
         const Context& context) {
        return (vectors ? linalg::eigh : linalg::eigvalsh)(view(a), with_basis(options, basis), context)
            .report.unconverged;
      },
      "a"_a, "basis"_a.none(), "vectors"_a, "options"_a, "context"_a, WithoutGil());
  module.def(
      "matrix_function",
      [](const AnyArray& a, const OptionalArray& basis, const OptionalArray& grad_x, int kind, double exponent,
         const EighOptions& options, const Context& context) {
        const Function f{static_cast<Function::Kind>(kind), exponent};
        const EighOptions all = with_basis(options, basis);
        return (grad_x ? linalg::matrix_function_backward(view(a), f, view(grad_x), all, context)
                       : linalg::matrix_function(view(a), f, all, context))
            .report.unconverged;
      },
      "a"_a, "basis"_a.none(), "grad_x"_a.none(), "kind"_a, "exponent"_a, "options"_a, "context"_a, WithoutGil());
  module.def(
      "inverse_root",
      [](const AnyArray& a, const OptionalArray& basis, const OptionalArray& grad_x, double p, double eps, bool shifts,
         std::optional<double> rcond, const EighOptions& options, const Context& context) {
        using Negative = InverseRootOptions::Negative;
        const InverseRootOptions root{eps, shifts ? Negative::shift : Negative::clip, rcond};
        const EighOptions all = with_basis(options, basis);
        return (grad_x ? linalg::inverse_root_backward(view(a), p, view(grad_x), root, all, context)
                       : linalg::inverse_root(view(a), p, root, all, context))
            .report.unconverged;
      },
      "a"_a, "basis"_a.none(), "grad_x"_a.none(), "p"_a, "eps"_a, "shifts"_a, "rcond"_a.none(), "options"_a,
      "context"_a, WithoutGil());
  module.def(
      "eigh_backward",
      [](const AnyArray& w, const AnyArray& v, const OptionalArray& grad_w, const OptionalArray& grad_v,
         std::optional<double> gap_tol, const Context& context) {
        linalg::eigh_backward(view(w), view(v), view(grad_w), view(grad_v), gap_tol, context);
      },
      "w"_a, "v"_a, "grad_w"_a.none(), "grad_v"_a.none(), "gap_tol"_a.none(), "context"_a, WithoutGil());
}

}  // namespace hr::python
