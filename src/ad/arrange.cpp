// Rearrangements, which carry rows along with their values.
#include <algorithm>

#include "ad/border.h"
#include "ad/tape.h"
#include "runtime/host_memory.h"

namespace hr::ad {
namespace {

/// Along an axis of n elements, the one that stands at `place`, which may be outside.
Index source_of(Index place, Index n, PadMode mode) {
  if (mode == PadMode::edge || n == 1) return std::clamp<Index>(place, 0, n - 1);
  const Index period = mode == PadMode::wrap ? n : mode == PadMode::reflect ? 2 * n - 2 : 2 * n;
  const Index phase = (place % period + period) % period;
  return phase < n ? phase : period - phase - (mode == PadMode::symmetric ? 1 : 0);
}

State padded_by_constants(State x, const std::vector<std::array<Index, 2>>& widths,
                          const std::vector<std::array<double, 2>>& fills) {
  Shape corner = filled(x.ndim(), 0);
  Shape shape = x.shape();
  // Sides that have one fill go together. As in NumPy, the last axis owns the corners.
  double fill = fills.empty() ? 0 : fills[0][0];
  const auto flush = [&] {
    if (shape != x.shape()) x = x.padded(corner, shape, fill);
    corner = filled(x.ndim(), 0);
  };
  for (int axis = 0; axis < x.ndim(); ++axis) {
    for (int side = 0; side < 2; ++side) {
      const double own = fills.empty() ? 0 : fills[axis].at(side);
      if (own != fill && !(std::isnan(own) && std::isnan(fill))) flush();
      fill = own;
      shape[axis] += widths[axis].at(side);
      if (side == 0) corner[axis] = widths[axis][0];
    }
  }
  flush();
  return x;
}

std::vector<Key> whole_axes(int count) {
  std::vector<Key> keys(count);
  for (Key& key : keys) key.emplace<Slice>();
  return keys;
}

}  // namespace

Dual reshape(const Dual& x, const Shape& shape) {
  if (std::ranges::count(shape, -1) > 1 || std::ranges::any_of(shape, [](Index extent) { return extent < -1; })) {
    fail("reshape", "the shape is {}; one extent may be -1, and no other negative.", shape.text());
  }
  Shape wanted = shape;
  const auto* const free = std::ranges::find(shape, -1);
  if (free != shape.end()) wanted[static_cast<int>(free - shape.begin())] = 1;
  const Index known = checked_bytes(wanted, DType::uint8);
  if (free != shape.end() && known > 0) wanted[static_cast<int>(free - shape.begin())] = x.size() / known;
  if (size_of(wanted) != x.size() || (free != shape.end() && known == 0)) {
    fail("reshape", "an array of shape {} cannot take the shape {}.", x.shape().text(), shape.text());
  }
  return Dual(x.state().reshaped(wanted));
}

Dual transpose(const Dual& x, const Axes& axes) {
  std::vector<int> order = checked_axes("transpose", axes, x.ndim());
  if (std::ssize(order) != x.ndim()) fail("transpose", "axes lists {} of the array's {} axes.", order.size(), x.ndim());
  if (!axes) std::ranges::reverse(order);
  return Dual(x.state().permuted(order));
}

Dual moveaxis(const Dual& x, const std::vector<int>& source, const std::vector<int>& destination) {
  if (source.size() != destination.size()) {
    fail("moveaxis", "source has {} axes and destination {}.", source.size(), destination.size());
  }
  const std::vector<int> from = with_last(checked_axes("moveaxis", source, x.ndim()), x.ndim());
  const std::vector<int> to = with_last(checked_axes("moveaxis", destination, x.ndim()), x.ndim());
  std::vector<int> order(x.ndim());
  for (int k = 0; k < x.ndim(); ++k) order[to[k]] = from[k];
  return Dual(x.state().permuted(order));
}

Dual squeeze(const Dual& x, const Axes& axes) {
  const std::vector<int> listed = checked_axes("squeeze", axes, x.ndim());
  Extents kept;
  for (int axis = 0; axis < x.ndim(); ++axis) {
    const bool is_listed = std::ranges::count(listed, axis) > 0;
    if (axes && is_listed && x.shape()[axis] != 1)
      fail("squeeze", "axis {} has {} elements, not 1.", axis, x.shape()[axis]);
    if (!is_listed || x.shape()[axis] != 1) kept.push_back(x.shape()[axis]);
  }
  return Dual(x.state().reshaped(Shape(kept)));
}

Dual expand_dims(const Dual& x, const std::vector<int>& axes) {
  const int count = x.ndim() + static_cast<int>(axes.size());
  std::vector<Key> keys = whole_axes(count);
  for (const int axis : checked_axes("expand_dims", axes, count)) keys[axis].emplace<NewAxis>();
  return x[keys];
}

Dual broadcast_to(const Dual& x, const Shape& shape) {
  if (!broadcasts_to(x.shape(), shape)) {
    fail("broadcast_to", "the shape {} does not broadcast to {}.", x.shape().text(), shape.text());
  }
  return Dual(x.state().broadcast(shape));
}

Dual flip(const Dual& x, const Axes& axes) {
  std::vector<Key> keys = whole_axes(x.ndim());
  for (const int axis : checked_axes("flip", axes, x.ndim())) std::get<Slice>(keys[axis]).step = -1;
  return x[keys];
}

Dual roll(const Dual& x, Index shift, std::optional<int> axis) {
  const State own = axis ? x.state() : x.state().reshaped({x.size()});
  const int along = checked_axis("roll", axis.value_or(0), own.ndim());
  const Index n = own.shape()[along];
  if (n == 0 || shift % n == 0) return x;
  const Tensor places = map(Op::modulo, {Tensor::ramp(own.value.list(n), -(shift % n)), integer(own.value, n)});
  return Dual(own.taken(along, places).reshaped(x.shape()));
}

Dual pad(const Dual& x, const std::vector<std::array<Index, 2>>& widths, PadMode mode,
         const std::vector<std::array<double, 2>>& fills) {
  if (std::ssize(widths) != x.ndim() || (!fills.empty() && fills.size() != widths.size())) {
    fail("pad", "pad_width and the constants must have a pair for each of the {} axes.", x.ndim());
  }
  Shape shape = x.shape();
  for (int axis = 0; axis < x.ndim(); ++axis) {
    for (const Index width : widths[axis]) {
      if (width < 0) fail("pad", "pad_width has {}; it must not be negative.", width);
      shape[axis] += std::min(width, Index{1} << 61);
    }
  }
  checked_bytes(shape, DType::float64);
  if (mode == PadMode::constant) return Dual(padded_by_constants(x.state(), widths, fills));
  const Tensor all = Tensor::ramp(x.state().value);
  Tensor places = integer(all, 0);
  State recorded = x.state();  // Which goes axis by axis, so that it stays a few slices.
  for (int axis = 0; axis < x.ndim(); ++axis) {
    if (x.shape()[axis] == 0 && shape[axis] > 0) fail("pad", "axis {} is empty, so only a constant can pad it.", axis);
    Extents sources(shape[axis]);
    for (Index k = 0; k < shape[axis]; ++k) sources[k] = source_of(k - widths[axis][0], x.shape()[axis], mode);
    const Tensor along = upload(all.place, sources).reshaped(with_extent(filled(x.ndim(), 1), axis, shape[axis]));
    if (x.is_recorded()) {
      recorded = recorded.taken(axis, along);
    } else {
      places = places + along * all.strides[axis];
    }
  }
  return Dual(x.is_recorded() ? recorded : x.state().gathered(places));
}

Dual concatenate(const std::vector<Dual>& parts, int axis) {
  if (parts.empty()) fail("concatenate", "there are no arrays to join.");
  const Shape& first = parts[0].shape();
  axis = checked_axis("concatenate", axis, first.size());
  for (int k = 0; const Dual& part : parts) {
    if (part.ndim() != first.size() || with_extent(part.shape(), axis, first[axis]) != first) {
      fail("concatenate", "array {} has shape {}; off axis {} it must match {}.", k, part.shape().text(), axis,
           first.text());
    }
    ++k;
  }
  return Dual(concatenated(aligned("concatenate", parts), axis));
}

Dual stack(const std::vector<Dual>& parts, int axis) {
  if (parts.empty()) fail("stack", "there are no arrays to join.");
  axis = checked_axis("stack", axis, parts[0].ndim() + 1);
  std::vector<Dual> layers;
  for (const State& part : aligned("stack", parts)) {
    if (part.shape() != parts[0].shape()) {
      fail("stack", "array {} has shape {}, but the first has {}.", layers.size(), part.shape().text(),
           parts[0].shape().text());
    }
    layers.push_back(expand_dims(Dual(part), {axis}));
  }
  return concatenate(layers, axis);
}

// NOLINTNEXTLINE(misc-no-recursion): a replay's operands are not recorded
Dual sort(const Dual& x, int axis) {
  constexpr Index kShortLine = 32;  // Each element of which has room for the entries of all.
  if (x.is_recorded()) {
    const Replay widest = [axis](const States& in) {
      return sum(Dual(in[0]), axis, true).state().broadcast(in[0].shape());
    };
    return Dual(record({.frame = x.state().value,
                        .replay = [axis](const States& in) { return sort(Dual(in[0]), axis).state(); },
                        .name = "a sort",
                        .widest = x.shape()[checked_axis("sort", axis, x.ndim())] <= kShortLine ? widest : Replay()},
                       {x.state()}));
  }
  const Dual lines = moveaxis(x, {checked_axis("sort", axis, x.ndim())}, {-1});
  return moveaxis(Dual(lines.state().gathered(order_in_lines(lines.state().value))), {-1}, {axis});
}

Array argsort(const Dual& x, int axis, const Context& context) {
  axis = checked_axis("argsort", axis, x.ndim());
  const Tensor order = order_in_lines(concrete("argsort", x.state()).value.permuted(with_last({axis}, x.ndim())));
  std::vector<int> back = with_last({x.ndim() - 1}, x.ndim());
  std::rotate(back.begin() + axis, back.end() - 1, back.end());
  return deliver(map(Op::modulo, {order, integer(order, x.shape()[axis])}).permuted(back), context);
}

}  // namespace hr::ad
