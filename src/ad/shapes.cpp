#include "ad/shapes.h"

#include <algorithm>
#include <numeric>

namespace hr::ad {

Index size_of(const Shape& shape) { return std::accumulate(shape.begin(), shape.end(), Index{1}, std::multiplies()); }

Shape strides_of(const Shape& shape) { return ArrayView(nullptr, DType::float64, shape).strides; }

Shape part_of(const Shape& shape, int first, int last) {
  return Shape(std::span(shape.begin() + first, shape.begin() + std::min(last, shape.size())));
}

Shape joined(const Shape& front, const Shape& back) {
  Extents all = extents_of(front);
  all.insert(all.end(), back.begin(), back.end());
  return Shape(all);
}

Shape filled(int axes, Index value) { return Shape(Extents(axes, value)); }

Shape with_extent(Shape shape, int axis, Index extent) {
  shape[axis] = extent;
  return shape;
}

std::optional<Shape> common_shape(const Shape& a, const Shape& b) {
  Shape common = a.size() > b.size() ? a : b;
  const Shape& shorter = a.size() > b.size() ? b : a;
  for (int axis = 0; axis < shorter.size(); ++axis) {
    Index& extent = common[common.size() - shorter.size() + axis];
    if (extent == 1) extent = shorter[axis];
    if (shorter[axis] != 1 && shorter[axis] != extent) return std::nullopt;
  }
  return common;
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
