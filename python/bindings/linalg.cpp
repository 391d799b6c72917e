#include "headrace/linalg.h"

#include "bindings.h"

namespace hr::python {

// Results are made by the context's allocator, where Python already holds them. A copy of a column-major matrix is
// the transpose of what was allocated, and then the first two return true.
void bind_linalg(nb::module_& module) {
  using namespace nb::literals;
  module.def(
      "cholesky",
      [](const AnyArray& a, bool upper, bool clean, bool overwrite, const Context& context) {
        return linalg::cholesky(view(a), {upper, clean, overwrite}, context).is_column_major();
      },
      "a"_a, "upper"_a, "clean"_a, "overwrite"_a, "context"_a, WithoutGil());
  module.def(
      "lauum",
      [](const AnyArray& a, bool upper, bool write_opposite, bool overwrite, const Context& context) {
        return linalg::lauum(view(a), {upper, write_opposite, overwrite}, context).is_column_major();
      },
      "a"_a, "upper"_a, "write_opposite"_a, "overwrite"_a, "context"_a, WithoutGil());
  module.def(
      "solve_triangular",
      [](const AnyArray& a, const AnyArray& b, bool upper, bool transpose, const Context& context) {
        linalg::solve_triangular(view(a), view(b), {upper, transpose}, context);
      },
      "a"_a, "b"_a, "upper"_a, "transpose"_a, "context"_a, WithoutGil());
}

}  // namespace hr::python
