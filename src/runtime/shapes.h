// Arithmetic on shapes, by NumPy's rules.
#pragma once

#include <optional>
#include <string>

#include "headrace/array.h"

namespace hr {

Index size_of(const Shape& shape);
/// The axes from `first` up to `last`.
Shape part_of(const Shape& shape, int first, int last = Shape::kMaxAxes);
Shape joined(const Shape& front, const Shape& back);
/// To which both broadcast, if there is one.
std::optional<Shape> common_shape(const Shape& a, const Shape& b);
/// As in "4, 0, 8", of the element at `place` in C order.
std::string subscripts(Index place, const Shape& shape);

}  // namespace hr
