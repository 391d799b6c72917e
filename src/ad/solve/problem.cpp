#include "ad/solve/problem.h"

#include <algorithm>

#include "ad/border.h"
#include "ad/derivatives.h"

namespace hr::ad {

Problem::Problem(Call& call, const System& function, const std::vector<ArrayView>& x0, int order)
    : call_(call), function_(function), order_(order) {
  const std::string_view name = call.name().substr(call.name().find('.') + 1);
  if (!function) call.fail("the function is empty.");
  if (x0.empty()) call.fail("x0 has no arrays.");
  DType dtype = DType::float32;
  for (const ArrayView& x : x0) {
    float_type(name, "x0", x);
    if (x.dtype != DType::float32) dtype = DType::float64;
    if (x.device != x0[0].device) {
      call.fail("x0 has arrays on {} and {}; move them to one device.", x0[0].device.name(), x.device.name());
    }
    shapes_.push_back(x.shape);
  }
  // "auto" leaves host arrays where they are, since the function's constants would cross the link at every call.
  call.place({x0[0]}, 0);
  const Place place = lasting_place(call, x0[0].device);
  std::vector<Tensor> parts;
  parts.reserve(x0.size());
  for (const ArrayView& x : x0) parts.push_back(receive(name, x, place, dtype).flat());
  start_ = parts.size() == 1 ? parts[0] : concatenated(parts, 0);
  if (is_energy() && start_.size() > kPairBase)
    call.fail("x0 has more than the {} unknowns that order 2 allows.", kPairBase);
}

std::vector<Tensor> Problem::split(const Tensor& x) const {
  std::vector<Tensor> parts;
  for (Index first = 0; const Shape& shape : shapes_) {
    parts.push_back(x.sliced(0, first, size_of(shape)).reshaped(shape));
    first += size_of(shape);
  }
  return parts;
}

Evaluation Problem::operator()(const Tensor& x, bool with_derivatives) const {
  call_.poll();
  std::vector<Dual> arguments;
  for (Index first = 0; const Tensor& part : split(x)) {
    const State own = unknowns(part, first, x.size(), order_);
    arguments.emplace_back(with_derivatives ? own : own.with(part));
    first += part.size();
  }
  std::vector<Dual> results = function_(arguments);
  if (results.empty()) call_.fail("the function gave no arrays.");
  if (std::ranges::none_of(results, [](const Dual& result) { return result.order() > 0; })) {
    call_.fail(
        "the function gave a plain array, which has no derivatives; compute it from its argument, not from .value.");
  }
  results.emplace_back(arguments[0].state().with(scalar(x, 0)));
  std::vector<State> states = aligned(call_.name().substr(call_.name().find('.') + 1), results);
  states.pop_back();
  if (states[0].n_vars != x.size()) {
    call_.fail("the function's result depends on {} unknowns, but x0 has {}.", states[0].n_vars, x.size());
  }
  Evaluation evaluation;
  for (State& state : states) {
    evaluation.parts.push_back(state.value);
    if (states.size() > 1) state = state.reshaped({state.size()});
  }
  evaluation.all = states.size() == 1 ? states[0] : concatenated(states, 0);
  if (!is_energy() && evaluation.all.size() != x.size()) {
    call_.fail("there are {} equations for {} unknowns; the system must be square.", evaluation.all.size(), x.size());
  }
  return evaluation;
}

std::optional<Shape> Problem::grid(const Evaluation& evaluation) const {
  if (shapes_.size() > 1) return std::nullopt;
  const Shape& equations = evaluation.all.shape();
  const bool agree = evaluation.parts.size() == 1 && (equations == shapes_[0] || equations.size() == 1);
  return is_energy() || agree ? std::optional(shapes_[0]) : std::nullopt;
}

std::vector<Array> Problem::delivered(const Tensor& x, const Context& context) const {
  std::vector<Array> arrays;
  for (const Tensor& part : split(x)) arrays.push_back(deliver(part, context));
  return arrays;
}

}  // namespace hr::ad
