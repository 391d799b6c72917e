#include "runtime/shapes.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>
#include <vector>

namespace hr {

Index size_of(const Shape& shape) { return std::accumulate(shape.begin(), shape.end(), Index{1}, std::multiplies()); }

Shape part_of(const Shape& shape, int first, int last) {
  return Shape(std::span(shape.begin() + first, shape.begin() + std::min(last, shape.size())));
}

Shape joined(const Shape& front, const Shape& back) {
  std::array<Index, std::size_t{2} * Shape::kMaxAxes> all{};
  return Shape(std::span(all.begin(), std::ranges::copy(back, std::ranges::copy(front, all.begin()).out).out));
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

std::string subscripts(Index place, const Shape& shape) {
  std::vector<Index> places(shape.size());
  for (int axis = shape.size() - 1; axis >= 0; place /= shape[axis--]) places[axis] = place % shape[axis];
  return fmt::format("{}", fmt::join(places, ", "));
}

}  // namespace hr
