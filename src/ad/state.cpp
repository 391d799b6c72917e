#include "ad/state.h"

#include "ad/tape.h"
#include "runtime/host_memory.h"

namespace hr::ad {
namespace {

/// Which operand says where to compute.
int rank_of(const State& state) {
  if (state.order > 0 || state.is_recorded()) return 3;
  return state.value.place.device.is_gpu() ? 2 : state.value.is_constant() ? 0 : 1;
}

Place common_place(std::string_view name, const std::vector<Dual>& operands) {
  const State* leader = &operands[0].state();
  for (const Dual& operand : operands) leader = rank_of(operand.state()) > rank_of(*leader) ? &operand.state() : leader;
  Place place = leader->value.place;
  for (const Dual& operand : operands) {
    const Device device = operand.device();
    // A constant may come from the host, or from where the caller keeps arrays.
    if (device != place.device && (operand.order() > 0 || (device.is_gpu() && device != place.home))) {
      fail(name, "the operands are on {} and {}; move them to one device.", place.device.name(), device.name());
    }
  }
  return place;
}

using Kind = Step::Kind;

/// As a few slices side by side, if the places run evenly but for a few jumps. Unlike a gather, those need no table.
std::optional<State> taken_in_runs(const State& x, int axis, const Extents& places) {
  constexpr std::size_t kMostRuns = 8;
  States runs;
  for (Index first = 0, end = 0; first < std::ssize(places); first = end) {
    if (runs.size() == kMostRuns) return std::nullopt;
    const Index step = first + 1 < std::ssize(places) ? places[first + 1] - places[first] : 0;
    for (end = first + 1; end < std::ssize(places) && places[end] - places[end - 1] == step;) ++end;
    if (end - first == 2 && std::abs(step) > 1) --end;  // That was a jump.
    runs.push_back(x.viewed([axis, start = places[first], count = end - first, step](const Tensor& tensor) {
      return tensor.sliced(axis, start, count, step);
    }));
  }
  return runs.empty() ? x.sliced(axis, 0, 0) : concatenated(runs, axis);
}

}  // namespace

// NOLINTBEGIN(misc-no-recursion): a replay's operands are not recorded
State State::viewed(const View& view) const {
  const Tensor values = view(value);
  if (tape) {
    const auto again = [view](const States& x) { return x[0].viewed(view); };
    return record({.kind = Kind::view, .frame = values, .replay = again, .tensor = view(Tensor::ramp(value))}, {*this});
  }
  return with(values, [&](const Rows& rows) { return rows.viewed(values.shape, view); });
}

State State::broadcast(const Shape& to) const {
  if (to == shape()) return *this;
  checked_bytes(to, DType::float64);
  if (tape) {
    const auto again = [to](const States& x) { return x[0].broadcast(to); };
    return record(
        {.kind = Kind::view, .frame = value.with(to), .replay = again, .tensor = Tensor::ramp(value).broadcast(to)},
        {*this});
  }
  return with(value.broadcast(to), [&](const Rows& rows) { return rows.broadcast(to); });
}

State State::reshaped(const Shape& to) const {
  return viewed([=](const Tensor& tensor) { return tensor.reshaped(to); });
}

State State::permuted(const std::vector<int>& axes) const {
  return viewed([=](const Tensor& tensor) { return tensor.permuted(axes); });
}

State State::sliced(int axis, Index from, Index count) const {
  return viewed([=](const Tensor& tensor) { return tensor.sliced(axis, from, count); });
}

State State::padded(const Shape& corner, const Shape& to, double fill) const {
  if (tape) {
    const auto again = [=](const States& x) { return x[0].padded(corner, to, fill); };
    return record({.kind = Kind::overlay, .frame = value.with(to), .replay = again, .fill = fill, .corners = {corner}},
                  {*this});
  }
  return with(value.padded(corner, to, fill), [&](const Rows& rows) { return rows.padded(corner, to); });
}

State State::gathered(const Tensor& places, std::optional<double> fill) const {
  const Tensor at = places.dense();
  if (tape) {
    const auto again = [=](const States& x) { return x[0].gathered(at, fill); };
    return record(
        {.kind = Kind::gather, .frame = value.with(at.shape), .replay = again, .tensor = at, .fill = fill.value_or(0)},
        {*this});
  }
  return with(gather(value, at, fill.value_or(0)),
              [&](const Rows& rows) { return rows.gathered(at, fill.has_value()); });
}

State State::taken(int axis, const Tensor& places) const {
  if (std::optional<State> runs = tape ? taken_in_runs(*this, axis, download<Index>(places)) : std::nullopt)
    return *runs;
  const Tensor all = Tensor::ramp(value);
  const Tensor along = places.reshaped(with_extent(filled(ndim(), 1), axis, places.size()));
  return gathered(all.sliced(axis, 0, 1) + along * all.strides[axis]);
}

State State::overlaid(const Shape& corner, const State& box) const {
  if (tape || box.tape) {
    const auto again = [corner](const States& x) { return x[0].overlaid(corner, x[1]); };
    return record({.kind = Kind::overlay, .frame = value, .replay = again, .corners = {filled(ndim(), 0), corner}},
                  {*this, box});
  }
  const Tensor inside = Tensor::full(value.with(box.shape()), 1).padded(corner, shape(), 0);
  return choose(inside, box.padded(corner, shape(), 0), *this);
}

State State::plain_at(const Place& place) const { return tape ? *this : constant(value.at(place)); }

State State::as_type(DType to) const {
  if (tape && to == value.dtype && !is_weak) return *this;
  if (tape) return record(Op::narrow, value.with(to), {*this}, [to](const States& x) { return x[0].as_type(to); });
  return with(value.as_type(to), [&](const Rows& rows) { return rows.as_type(to); });
}

std::vector<State> aligned(std::string_view name, const std::vector<Dual>& operands) {
  const Place place = common_place(name, operands);
  std::optional<DType> dtype;
  DType otherwise = DType::float64;  // Only a mask is weak and float32.
  Index n_vars = 0;
  int order = 0;
  for (const Dual& operand : operands) {
    if (!operand.state().is_weak && dtype != DType::float64) dtype = operand.dtype();
    if (operand.dtype() == DType::float32) otherwise = DType::float32;
    if (order > 0 && operand.order() > 0 && operand.order() != order) {
      fail(name, "the operands have order 1 and order 2; make all variables with the same order.");
    }
    order = std::max(order, operand.order());
    n_vars = std::max(n_vars, operand.n_vars());
  }
  std::vector<State> states;
  states.reserve(operands.size());
  for (const Dual& operand : operands) {
    const State& own = operand.state();
    State& state = states.emplace_back(own.order > 0 ? own : own.plain_at(place));
    if (const DType wanted = dtype.value_or(otherwise); own.value.dtype != wanted) state = state.as_type(wanted);
    state.value.place = place;
    state.is_weak = false;
    state.n_vars = n_vars;
    state.order = order;
  }
  return states;
}

std::vector<State> broadcast(std::string_view name, const std::vector<Dual>& operands) {
  Shape shape;
  for (const Dual& operand : operands) shape = common_shape(name, shape, operand.shape());
  std::vector<State> states = aligned(name, operands);
  for (State& state : states) {
    if (state.shape() != shape) state = state.broadcast(shape);
  }
  return states;
}

State choose(const State& mask, const State& yes, const State& no) {
  if (mask.tape || yes.tape || no.tape) {
    const Shape shape = *common_shape(*common_shape(mask.shape(), yes.shape()), no.shape());
    const State floats = mask.tape ? mask : State::constant(mask.value.as_type(yes.value.dtype));
    return record(Op::select, yes.value.with(shape), {floats, yes, no},
                  [](const States& x) { return choose(x[0], x[1], x[2]); });
  }
  const Tensor own = mask.value.as_type(yes.value.dtype);
  const Tensor value = choose(own, yes.value, no.value).at(yes.value.place);
  const Shape& shape = value.shape;
  const auto rows = [&](Rows State::* member) {
    const Tensor others = (no.*member).rest && no.shape() != shape ? 1 - own : own;
    return choose(own, (yes.*member).broadcast(shape, &own), (no.*member).broadcast(shape, &others));
  };
  return {value, rows(&State::first), rows(&State::second), yes.n_vars, yes.order};
}

State concatenated(const std::vector<State>& parts, int axis) {
  if (is_recorded(parts)) {
    Step step{Kind::overlay, parts[0].value, [axis](const States& x) { return concatenated(x, axis); }};
    Index& total = step.frame.shape[axis] = 0;
    for (const State& part : parts) {
      step.corners.push_back(
          with_extent(filled(part.ndim(), 0), axis, std::exchange(total, total + part.shape()[axis])));
    }
    return record(std::move(step), parts);
  }
  const auto join = [&]<class Part>(Part State::* member) {
    std::vector<Part> all;
    all.reserve(parts.size());
    for (const State& part : parts) all.push_back(part.*member);
    return concatenated(all, axis);
  };
  return {join(&State::value), join(&State::first), join(&State::second), parts[0].n_vars, parts[0].order};
}
// NOLINTEND(misc-no-recursion)

}  // namespace hr::ad
