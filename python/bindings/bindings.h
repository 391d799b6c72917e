// What the topics' bindings share.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/variant.h>

#include <optional>
#include <vector>

#include "headrace/matrix.h"

namespace hr::python {

namespace nb = nanobind;

/// Any DLPack array, as it is: Python has already converted what needs converting.
using AnyArray = nb::ndarray<nb::ro>;
using OptionalArray = std::optional<AnyArray>;

/// For the time of a call, which the interpreter's exit will stop and wait for.
class GilRelease {
 public:
  GilRelease();
  GilRelease(const GilRelease&) = delete;
  GilRelease& operator=(const GilRelease&) = delete;
  ~GilRelease();

 private:
  PyThreadState* state_;
};
using WithoutGil = nb::call_guard<GilRelease>;

/// Throws on Ctrl-C, and if another thread is ending the interpreter.
void hear_interpreter();
void watch_interpreter();

ArrayView view(const AnyArray& array);
inline ArrayView view(const OptionalArray& array) { return array ? view(*array) : ArrayView(); }
inline std::vector<ArrayView> views(const std::vector<AnyArray>& arrays) {
  std::vector<ArrayView> all;
  all.reserve(arrays.size());
  for (const AnyArray& array : arrays) all.push_back(view(array));
  return all;
}

/// A view that keeps the Python array alive.
Array share(const AnyArray& array);

/// Of a writable NumPy array in C order, or an integer that is an address. A new result needs no more than that, and
/// DLPack would take longer than allocating it did.
void* address_of(nb::handle memory);

/// A dense array, or CSR's data, indices, indptr and number of columns.
template <class Part>
using MatrixOf = std::variant<Part, std::tuple<Part, Part, Part, Index>>;
using AnyMatrix = MatrixOf<AnyArray>;
Matrix share(const AnyMatrix& matrix);

/// `convert(array)` for each of a matrix's arrays.
template <class Convert>
auto parts_of(const Matrix& matrix, const Convert& convert) -> MatrixOf<decltype(convert(matrix.data))> {
  if (!matrix.is_sparse()) return convert(matrix.data);
  return std::tuple(convert(matrix.data), convert(matrix.indices), convert(matrix.indptr), matrix.width);
}

/// Shares an array's memory, wherever it lies, by DLPack.
nb::ndarray<nb::array_api> to_dlpack(const Array& array);
/// Shares a host array's memory.
nb::ndarray<nb::numpy> to_numpy(const Array& array);

inline std::optional<nb::ndarray<nb::numpy>> to_numpy_or_none(const Array& array) {
  return array ? std::optional(to_numpy(array)) : std::nullopt;
}

/// A function of hr.ad, without the GIL. Many have the names of other solvers' functions, so all start with "ad_".
template <class... Arguments>
void define_ad(nb::module_& module, const std::string& name, const Arguments&... arguments) {
  module.def(("ad_" + name).c_str(), arguments..., WithoutGil());
}

void bind_runtime(nb::module_& module);
void bind_context(nb::module_& module);
void bind_communicator(nb::module_& module);
void bind_linalg(nb::module_& module);
void bind_eigh(nb::module_& module);
void bind_kernel(nb::module_& module);
void bind_estimators(nb::module_& module);
void bind_period(nb::module_& module);
void bind_moments(nb::module_& module);
void bind_operators(nb::module_& module);
void bind_ad(nb::module_& module);
void bind_ad_plans(nb::module_& module);
void bind_ad_solvers(nb::module_& module);

}  // namespace hr::python
