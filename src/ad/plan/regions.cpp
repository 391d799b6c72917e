#include "ad/plan/regions.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>

#include "runtime/cpu/threads.h"

namespace hr::ad {
namespace {

/// The coordinates of a flat place. Those beyond the shape's axes are not set: tables take millions of these.
struct Node {
  Node(Index place, const Shape& shape) {
    for (int axis = shape.size() - 1; axis > 0; place /= shape[axis--]) at[axis] = place % shape[axis];
    at[0] = place;
  }
  // NOLINTNEXTLINE(clang-analyzer-core.uninitialized.UndefReturn): callers keep to the shape's axes
  Index operator[](int axis) const { return at[axis]; }

  Index at[Shape::kMaxAxes];
};

/// The first axis along which a node is outside a part of an overlay, or -1.
inline int axis_outside(const Node& node, const Shape& corner, const Shape& part) {
  for (int axis = 0; axis < part.size(); ++axis) {
    if (node[axis] < corner[axis] || node[axis] >= corner[axis] + part[axis]) return axis;
  }
  return -1;
}

inline int part_on_top(const Node& node, const Step& overlay, const std::vector<Shape>& parts) {
  int part = static_cast<int>(parts.size()) - 1;
  while (part >= 0 && axis_outside(node, overlay.corners[part], parts[part]) >= 0) --part;
  return part;
}

/// From coordinates in an overlay to flat places in one of its parts.
Tensor view_of_part(const Step& overlay, int part, const Shape& shape) {
  return Tensor::ramp({.shape = shape}).extended(overlay.corners[part], overlay.frame.shape);
}

/// Whether nodes, as a ramp for each axis, all lie to one side of a part.
bool misses(const std::vector<Tensor>& nodes, const Shape& corner, const Shape& part) {
  for (int axis = 0; axis < part.size(); ++axis) {
    const auto [least, most] = bounds_of(nodes[axis]);
    if (most < corner[axis] || least >= corner[axis] + part[axis]) return true;
  }
  return false;
}

inline Index element_of(const Tensor& ramp, const auto& node) {
  Index place = ramp.offset;
  for (int axis = 0; axis < ramp.ndim(); ++axis) place += node[axis] * ramp.strides[axis];
  return place;
}

}  // namespace

std::pair<Index, Index> bounds_of(const Tensor& ramp) {
  std::pair bounds(ramp.offset, ramp.offset);
  for (int axis = 0; axis < ramp.ndim(); ++axis) {
    (ramp.strides[axis] < 0 ? bounds.first : bounds.second) += ramp.strides[axis] * (ramp.shape[axis] - 1);
  }
  return bounds;
}

Places Region::numbered(const Tensor& places, const Extents& key) {
  const auto [entry, is_new] = numbers_.try_emplace(key, static_cast<int>(places_.size()));
  if (is_new) places_.push_back(places);
  return entry->second;
}

Box::Box(const Tensor& rows) { numbered(rows); }

Places Box::give_up() {
  has_given_up_ = true;
  return kNowhere;
}

Places Box::numbered(Tensor ramp) {
  Extents key{std::ssize(shed_), ramp.offset};  // An offset means another place once the box has shrunk.
  for (int axis = 0; axis < ramp.ndim(); ++axis) {
    if (ramp.shape[axis] == 1) ramp.strides[axis] = 0;
    key.push_back(ramp.strides[axis]);
  }
  return Region::numbered(ramp, key);
}

std::optional<std::vector<Tensor>> Box::coordinates(Places at, const Shape& shape) const {
  const Tensor& flat = places_[at];
  const Node corner(flat.offset, shape);
  std::vector<Tensor> all;
  all.reserve(shape.size());
  for (int axis = 0; axis < shape.size(); ++axis) all.push_back(Tensor::full(flat, 0) + corner[axis]);
  for (int along = 0; along < flat.ndim(); ++along) {
    if (flat.shape[along] == 1) continue;
    const Node next(flat.offset + flat.strides[along], shape);
    for (int axis = 0; axis < shape.size(); ++axis) all[axis].strides[along] = next[axis] - corner[axis];
  }
  for (int axis = 0; axis < shape.size(); ++axis) {
    const auto [least, most] = bounds_of(all[axis]);
    if (least < 0 || most >= shape[axis]) return std::nullopt;
  }
  return all;
}

Places Box::viewed(Places at, const Tensor& view) {
  if (view.is_contiguous()) return numbered(places_[at] + view.offset);
  const auto node = coordinates(at, view.shape);
  if (!node) return give_up();
  Tensor places = Tensor::full(places_[at], 0) + view.offset;
  for (int axis = 0; axis < view.ndim(); ++axis) places = places + (*node)[axis] * view.strides[axis];
  return numbered(places);
}

bool Box::confine(Places at, const Shape& shape, int axis, Index least, Index most) {
  const Tensor coordinate = coordinates(at, shape).value()[axis];
  if (const auto [low, high] = bounds_of(coordinate); low >= least && high <= most) return true;
  if (std::ranges::count(coordinate.strides, 0) != coordinate.ndim() - 1) return false;
  int along = 0;
  while (coordinate.strides[along] == 0) ++along;
  const Index step = std::abs(coordinate.strides[along]);
  const bool ascends = coordinate.strides[along] > 0;
  const Index extent = coordinate.shape[along];
  const Index first =
      ceil_div(std::max<Index>(0, ascends ? least - coordinate.offset : coordinate.offset - most), step);
  const Index end = std::min(extent, (ascends ? most - coordinate.offset : coordinate.offset - least) / step + 1);
  if (first > 0) shed_.push_back(places_[0].sliced(along, 0, first));
  if (end < extent) shed_.push_back(places_[0].sliced(along, end, extent - end));
  for (Tensor& places : places_) places = places.sliced(along, first, end - first);
  return true;
}

std::vector<Places> Box::overlaid(Places at, const Step& step, const std::vector<Shape>& parts) {
  std::vector<Places> found(parts.size(), kNowhere);
  const Shape& shape = step.frame.shape;
  Shape middle = extents();
  for (int axis = 0; axis < extents().size(); ++axis) middle[axis] /= 2;
  const Node center(element_of(places_[at], middle), shape);
  const int top = part_on_top(center, step, parts);
  // Inside the part that the centre is in, and on the centre's side of each that lies over it.
  bool fits = coordinates(at, shape).has_value();
  for (int axis = 0; fits && top >= 0 && axis < shape.size(); ++axis) {
    fits = confine(at, shape, axis, step.corners[top][axis], step.corners[top][axis] + parts[top][axis] - 1);
  }
  for (int part = top + 1; fits && part < std::ssize(parts); ++part) {
    if (size_of(parts[part]) == 0 || misses(coordinates(at, shape).value(), step.corners[part], parts[part])) continue;
    const int axis = axis_outside(center, step.corners[part], parts[part]);
    const Index first = step.corners[part][axis];
    fits = center[axis] < first ? confine(at, shape, axis, 0, first - 1)
                                : confine(at, shape, axis, first + parts[part][axis], shape[axis] - 1);
  }
  if (!fits) give_up();
  if (fits && top >= 0) found[top] = viewed(at, view_of_part(step, top, parts[top]));
  return found;
}

List::List(const Tensor& rows, Index& room) : room_(room) { numbered(rows); }

Places List::numbered(const Tensor& table) {
  const Index* const first = table.as<Index>();
  const Index count = std::count_if(first, first + table.size(), [](Index place) { return place >= 0; });
  if (count == 0) return kNowhere;
  const XXH128_hash_t hash = XXH3_128bits(first, table.size() * sizeof(Index));
  const Places places = Region::numbered(table, {static_cast<Index>(hash.low64), static_cast<Index>(hash.high64)});
  if (places == std::ssize(counts_)) counts_.push_back(count);
  return places;
}

template <class Find>
Places List::tabled(const Find& find) {
  const Index rows = extents()[0];
  room_ -= rows;
  if (room_ < 0) throw NotFusable{"too many of its rows read through arrays of indices"};
  const Tensor table = Tensor::empty(places_[0]);
  auto* const out = table.as<Index>();
  parallel_ranges(threads_for(table.place.threads, static_cast<double>(rows)), rows,
                  [&](int /*part*/, Index begin, Index end) {
                    for (Index row = begin; row < end; ++row) out[row] = find(row);
                  });
  return numbered(table);
}

template <class Find>
Places List::mapped(Places at, const Find& find) {
  return tabled([&, from = places_[at].as<Index>()](Index row) { return from[row] < 0 ? -1 : find(from[row]); });
}

Places List::joined(Places a, Places b) {
  return tabled(
      [x = places_[a].as<Index>(), y = places_[b].as<Index>()](Index row) { return std::max(x[row], y[row]); });
}

Places List::viewed(Places at, const Tensor& view) {
  if (!view.is_contiguous()) return mapped(at, [&](Index place) { return element_of(view, Node(place, view.shape)); });
  return view.offset == 0 ? at : mapped(at, [&](Index place) { return place + view.offset; });
}

std::vector<Places> List::overlaid(Places at, const Step& step, const std::vector<Shape>& parts) {
  std::vector<Places> found(parts.size(), kNowhere);
  // Each part has a table, for which each row asks every part.
  constexpr std::size_t kFewParts = 32;
  if (parts.size() > kFewParts && std::ssize(parts) * std::ssize(parts) > room_ / extents()[0]) {
    throw NotFusable{fmt::format("it joins {} arrays", parts.size())};
  }
  Index left = count(at);
  for (int part = 0; part < std::ssize(parts) && left > 0; ++part) {
    const Tensor view = view_of_part(step, part, parts[part]);
    found[part] = mapped(at, [&](Index place) {
      const Node node(place, view.shape);
      return part_on_top(node, step, parts) == part ? element_of(view, node) : -1;
    });
    if (found[part] != kNowhere) left -= count(found[part]);
  }
  return found;
}

Places List::gathered(Places at, const Step& step) {
  if (!on_host_.contains(&step)) on_host_[&step] = step.tensor.at(places_[0].place).dense();
  const Index* const table = on_host_[&step].as<Index>();
  return mapped(at, [table](Index place) { return std::max<Index>(table[place], -1); });
}

}  // namespace hr::ad
