#include "ad/state.h"

#include "runtime/host_memory.h"

namespace hr::ad {
namespace {

/// Which operand says where to compute.
int rank_of(const State& state) {
  if (state.order > 0) return 3;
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

}  // namespace

State State::viewed(const View& view) const {
  const Tensor values = view(value);
  return with(values, [&](const Rows& rows) { return rows.viewed(values.shape, view); });
}

State State::broadcast(const Shape& to) const {
  if (to == shape()) return *this;
  checked_bytes(to, DType::float64);
  return with(value.broadcast(to), [&](const Rows& rows) { return rows.broadcast(to); });
}

State State::reshaped(const Shape& to) const {
  return viewed([&](const Tensor& tensor) { return tensor.reshaped(to); });
}

State State::permuted(const std::vector<int>& axes) const {
  return viewed([&](const Tensor& tensor) { return tensor.permuted(axes); });
}

State State::sliced(int axis, Index from, Index count) const {
  return viewed([&](const Tensor& tensor) { return tensor.sliced(axis, from, count); });
}

State State::padded(const Shape& corner, const Shape& to, double fill) const {
  return with(value.padded(corner, to, fill), [&](const Rows& rows) { return rows.padded(corner, to); });
}

State State::gathered(const Tensor& places, std::optional<double> fill) const {
  const Tensor at = places.dense();
  return with(gather(value, at, fill.value_or(0)),
              [&](const Rows& rows) { return rows.gathered(at, fill.has_value()); });
}

State State::taken(int axis, const Tensor& places) const {
  const Tensor all = Tensor::ramp(value);
  const Tensor along = places.reshaped(with_extent(filled(ndim(), 1), axis, places.size()));
  return gathered(all.sliced(axis, 0, 1) + along * all.strides[axis]);
}

State State::as_type(DType to) const {
  return with(value.as_type(to), [&](const Rows& rows) { return rows.as_type(to); });
}

std::vector<State> aligned(std::string_view name, const std::vector<Dual>& operands) {
  const Place place = common_place(name, operands);
  std::optional<DType> dtype;
  Index n_vars = 0;
  int order = 0;
  for (const Dual& operand : operands) {
    if (!operand.state().is_weak && dtype != DType::float64) dtype = operand.dtype();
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
    State& state = states.emplace_back(own.order > 0 ? own : State::constant(own.value.at(place)));
    if (const DType wanted = dtype.value_or(DType::float64); own.value.dtype != wanted) state = state.as_type(wanted);
    state.value.place = place;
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

State choose(const Tensor& mask, const State& yes, const State& no) {
  const Tensor own = mask.as_type(yes.value.dtype);
  const Tensor value = choose(own, yes.value, no.value).at(yes.value.place);
  const Shape& shape = value.shape;
  const auto rows = [&](Rows State::* member) {
    const Tensor others = (no.*member).rest && no.shape() != shape ? 1 - own : own;
    return choose(own, (yes.*member).broadcast(shape, &own), (no.*member).broadcast(shape, &others));
  };
  return {value, rows(&State::first), rows(&State::second), yes.n_vars, yes.order};
}

State concatenated(const std::vector<State>& parts, int axis) {
  const auto join = [&]<class Part>(Part State::* member) {
    std::vector<Part> all;
    all.reserve(parts.size());
    for (const State& part : parts) all.push_back(part.*member);
    return concatenated(all, axis);
  };
  return {join(&State::value), join(&State::first), join(&State::second), parts[0].n_vars, parts[0].order};
}

}  // namespace hr::ad
