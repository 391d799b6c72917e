// NumPy's rules for shapes and axes, and the errors for breaking them.
#pragma once

#include <fmt/format.h>

#include <vector>

#include "headrace/ad.h"
#include "headrace/error.h"
#include "runtime/shapes.h"

namespace hr::ad {

template <class Failure = InputError, class... Arguments>
[[noreturn]] void fail(std::string_view name, fmt::format_string<Arguments...> format, const Arguments&... arguments) {
  throw Failure(fmt::format("ad.{}: {}", name, fmt::vformat(format, fmt::make_format_args(arguments...))));
}

using Extents = std::vector<Index>;

inline Extents extents_of(const Shape& shape) { return {shape.begin(), shape.end()}; }
/// Of an array in C order.
Shape strides_of(const Shape& shape);
Shape filled(int axes, Index value);
Shape with_extent(Shape shape, int axis, Index extent);

Shape common_shape(std::string_view name, const Shape& a, const Shape& b);
bool broadcasts_to(const Shape& from, const Shape& to);

/// From 0, for an axis that may count from the end.
int checked_axis(std::string_view name, int axis, int axes);
/// The same for several, which must differ.
std::vector<int> checked_axes(std::string_view name, const Axes& listed, int axes);
/// The other axes in their order, and then these.
std::vector<int> with_last(const std::vector<int>& last, int axes);

}  // namespace hr::ad
