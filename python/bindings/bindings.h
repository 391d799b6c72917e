// What the topics' bindings share.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>

#include <optional>

#include "headrace/array.h"

namespace hr::python {

namespace nb = nanobind;

/// Any DLPack array, as it is: Python has already converted what needs converting.
using AnyArray = nb::ndarray<nb::ro>;
using OptionalArray = std::optional<AnyArray>;
using WithoutGil = nb::call_guard<nb::gil_scoped_release>;

ArrayView view(const AnyArray& array);
inline ArrayView view(const OptionalArray& array) { return array ? view(*array) : ArrayView(); }

/// Shares a host array's memory.
nb::ndarray<nb::numpy> to_numpy(const Array& array);

void bind_runtime(nb::module_& module);
void bind_kernel(nb::module_& module);

}  // namespace hr::python
