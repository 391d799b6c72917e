#include "ad/derivatives.h"

#include "ad/tape.h"

namespace hr::ad {
namespace {

/// One row, with the entries of all.
Entries total_of(const Rows& rows) {
  const Entries all = rows.entries();
  return merged({Tensor::ramp(rows.list(2)) * all.size(), all.coef, all.index}, kExactZeros);
}

}  // namespace

State unknowns(const Tensor& values, Index start, Index n_vars, int order) {
  State state{values, Rows(values), Rows(values), n_vars, order};
  if (values.size() > 0) state.first.slots.push_back({Tensor::full(values, 1), Tensor::ramp(values, start)});
  return state;
}

Entries jacobian_of(const State& state) {
  return concrete("to_csr", state).first.merged(kExactZeros, state.n_vars).at(state.value.place);
}

Tensor column_sums(const Rows& rows, Index n_vars) {
  const Entries total = total_of(rows);
  Tensor dense = Tensor::full(rows.with(Shape{n_vars}), 0).dense();
  scatter(total.coef, total.index, dense);
  return dense;
}

Tensor gradient_of(const State& state) {
  return column_sums(concrete("gradient", state).first, state.n_vars).at(state.value.place);
}

Entries hessian_of(std::string_view name, const State& state) {
  if (state.order != 2) fail(name, "the array has no second derivatives; make its variables with order=2.");
  const Entries total = total_of(concrete(name, state).second).at(state.value.place);
  const Tensor rows = total.index / kPairBase;
  return {starts_of(rows, state.n_vars), total.coef, total.index - rows * kPairBase};
}

}  // namespace hr::ad
