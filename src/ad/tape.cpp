#include "ad/tape.h"

#include <algorithm>
#include <limits>

#include "expr/graph.h"

namespace hr::ad {

bool Step::carries(int operand) const { return kind != Kind::formula || expr::is_smooth_in(op, operand); }

State Tape::append(Step step) {
  const std::scoped_lock lock(mutex_);
  if (is_closed_) {
    throw NotRecordable(
        "an array of a recording was used after its function had returned. Keep nothing from one call to the next, or "
        "give newton compile=False.");
  }
  const bool may_be_uniform = step.kind == Step::Kind::formula || step.kind == Step::Kind::view;
  step.is_uniform = may_be_uniform || step.kind == Step::Kind::number ||
                    (step.kind == Step::Kind::constant && step.tensor.is_constant());
  step.varies = step.kind == Step::Kind::unknown;
  for (int k = 0; k < std::ssize(step.operands); ++k) {
    const Step& operand = steps_[step.operands[k]];
    step.is_uniform &= operand.is_uniform;
    if (!operand.varies || !step.carries(k)) continue;
    step.varies = true;
    step.is_local &= operand.is_local && !step.is_barrier();
  }
  // NaN stands in for the values, so that reading them by mistake shows.
  State state = State::constant(Tensor::full(step.frame, std::numeric_limits<double>::quiet_NaN()));
  state.tape = shared_from_this();
  state.step = size();
  steps_.push_back(std::move(step));
  return state;
}

State Tape::input(Step::Kind kind, const Frame& frame) {
  State state = append({.kind = kind, .frame = frame, .number = inputs_++});
  state.is_weak = kind == Step::Kind::number;
  if (kind == Step::Kind::unknown) std::tie(state.n_vars, state.order) = std::pair(n_vars_, order_);
  return state;
}

State Tape::add(Step step, const States& operands) {
  for (const State& operand : operands) step.operands.push_back(step_of(operand));
  State state = append(std::move(step));
  for (const State& operand : operands) {
    state.n_vars = std::max(state.n_vars, operand.n_vars);
    state.order = std::max(state.order, operand.order);
  }
  return state;
}

int Tape::step_of(const State& state) {
  if (state.tape.get() == this) return state.step;
  if (state.tape || !state.is_flat()) {
    throw NotRecordable("the function uses an array with derivatives that it did not make from its argument.");
  }
  if (!is_float(state.value.dtype)) throw std::logic_error("ad.compile: a constant does not hold floats.");
  return append({.kind = Step::Kind::constant, .frame = state.value, .tensor = state.value}).step;
}

void Tape::close() {
  const std::scoped_lock lock(mutex_);
  is_closed_ = true;
}

bool is_recorded(const States& operands) { return std::ranges::any_of(operands, &State::is_recorded); }

State record(Step step, const States& operands) {
  return std::ranges::find_if(operands, &State::is_recorded)->tape->add(std::move(step), operands);
}

// NOLINTNEXTLINE(misc-no-recursion): a replay's operands are not recorded
State plain_result(Op op, const States& operands) {
  const Tensor& a = operands.front().value;
  const Tensor& b = operands.back().value;
  if (!is_recorded(operands)) {
    return State::constant(op == Op::convert ? a : operands.size() == 1 ? map(op, {a}) : map(op, {a, b}));
  }
  State result = record(op, a.with(*common_shape(a.shape, b.shape)), operands,
                        [op](const States& x) { return plain_result(op, x); });
  result.n_vars = result.order = 0;
  return result;
}

const State& concrete(std::string_view name, const State& state) {
  if (state.is_recorded()) fail<NotRecordable>(name, "it needs values, which an array of a recording does not have.");
  return state;  // NOLINT(bugprone-return-const-ref-from-parameter): used within one expression
}

}  // namespace hr::ad
