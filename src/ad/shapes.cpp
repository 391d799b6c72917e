#include "ad/shapes.h"

#include <algorithm>
#include <numeric>

namespace hr::ad {

Shape strides_of(const Shape& shape) { return ArrayView(nullptr, DType::float64, shape).strides; }

Shape filled(int axes, Index value) { return Shape(Extents(axes, value)); }

Shape with_extent(Shape shape, int axis, Index extent) {
  shape[axis] = extent;
  return shape;
}

Shape common_shape(std::string_view name, const Shape& a, const Shape& b) {
  const std::optional<Shape> common = common_shape(a, b);
  if (!common) fail(name, "the shapes {} and {} do not broadcast together.", a.text(), b.text());
  return *common;
}

bool broadcasts_to(const Shape& from, const Shape& to) { return common_shape(from, to) == to; }

int checked_axis(std::string_view name, int axis, int axes) {
  if (axis < -axes || axis >= axes) fail(name, "axis {} is out of range for an array of {} axes.", axis, axes);
  return axis < 0 ? axis + axes : axis;
}

std::vector<int> checked_axes(std::string_view name, const Axes& listed, int axes) {
  if (!listed) return with_last({}, axes);
  std::vector<int> checked;
  for (const int axis : *listed) {
    const int own = checked_axis(name, axis, axes);
    if (std::ranges::count(checked, own) > 0) fail(name, "axis {} is listed twice.", axis);
    checked.push_back(own);
  }
  return checked;
}

std::vector<int> with_last(const std::vector<int>& last, int axes) {
  std::vector<int> order;
  for (int axis = 0; axis < axes; ++axis) {
    if (std::ranges::count(last, axis) == 0) order.push_back(axis);
  }
  order.insert(order.end(), last.begin(), last.end());
  return order;
}

}  // namespace hr::ad
