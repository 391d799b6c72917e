// What a `Dual` is, and the operations on it that the public functions are made of.
#pragma once

#include "ad/rows.h"
#include "ad/shapes.h"

namespace hr::ad {

class Tape;

struct State {
  Tensor value;
  Rows first;
  /// Its indices are pairs. See `kPairBase`.
  Rows second;
  Index n_vars = 0;
  int order = 0;
  /// A bare number, which takes the type of what it meets.
  bool is_weak = false;
  /// If it is recorded: it then has no values and no rows, and stands for a step of this tape.
  std::shared_ptr<Tape> tape;
  int step = 0;

  static State constant(const Tensor& value) { return {value, Rows(value), Rows(value)}; }

  const Shape& shape() const { return value.shape; }
  int ndim() const { return value.ndim(); }
  Index size() const { return value.size(); }
  bool is_recorded() const { return tape != nullptr; }
  bool is_flat() const { return first.is_empty() && second.is_empty(); }

  /// Among the same unknowns: with empty rows, or with `change(rows)` for both orders.
  State with(const Tensor& other) const { return {other, Rows(other), Rows(other), n_vars, order}; }
  template <class Change>
  State with(const Tensor& other, const Change& change) const {
    const auto changed = [&](const Rows& rows) { return rows.is_empty() ? Rows(other) : change(rows); };
    return {other, changed(first), changed(second), n_vars, order};
  }

  /// A recording keeps the view, so that must own what it refers to.
  State viewed(const View& view) const;
  State broadcast(const Shape& to) const;
  State reshaped(const Shape& to) const;
  State permuted(const std::vector<int>& axes) const;
  State sliced(int axis, Index from, Index count) const;
  State padded(const Shape& corner, const Shape& to, double fill) const;
  /// By flat places. With a `fill`, negative ones give that constant.
  State gathered(const Tensor& places, std::optional<double> fill = {}) const;
  /// These places along one axis.
  State taken(int axis, const Tensor& places) const;
  /// With another's elements in the box at `corner`.
  State overlaid(const Shape& corner, const State& box) const;
  State as_type(DType to) const;
  /// A constant of this place. One that is recorded stays so.
  State plain_at(const Place& place) const;
};

/// On one device, of one type and among the same unknowns.
std::vector<State> aligned(std::string_view name, const std::vector<Dual>& operands);
/// And of one shape.
std::vector<State> broadcast(std::string_view name, const std::vector<Dual>& operands);

// Of aligned operands. The mask is 0 or 1, and all three broadcast.
State choose(const State& mask, const State& yes, const State& no);
inline State choose(const Tensor& mask, const State& yes, const State& no) {
  return choose(State::constant(mask), yes, no);
}
State concatenated(const std::vector<State>& parts, int axis);

}  // namespace hr::ad
