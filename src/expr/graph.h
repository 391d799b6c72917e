// Element-wise formulas as graphs, in which equal parts are one node and constants are folded.
#pragma once

#include <array>
#include <map>
#include <optional>
#include <span>
#include <tuple>
#include <vector>

#include "expr/operations.h"

namespace hr::expr {

/// Its operands come before it. Places for operands that it lacks repeat the first.
struct Node {
  Op op = Op::constant;
  std::array<int, 3> in{};  ///< For a variable, its number.
  double value = 0;

  bool is_leaf() const { return operands_of(op) == 0; }
  std::span<const int> operands() const { return std::span(in).first(operands_of(op)); }
};

class Graph;

/// A node, with a number's syntax.
struct Value {
  Graph* graph = nullptr;
  int node = 0;
};

class Graph {
 public:
  Graph() = default;
  Graph(const Graph&) = delete;  // Values point to it.
  Graph& operator=(const Graph&) = delete;
  ~Graph() = default;

  Value constant(double value);
  Value variable(int number);
  Value apply(Op op, Value a, Value b);
  Value apply(Op op, Value a) { return apply(op, a, a); }  // NOLINT(misc-no-recursion): as below
  /// The same value, to which no rule of simplification applies.
  Value opaque(Value value) { return add_node(Op::convert, value, value); }
  /// `yes` where the mask is not zero.
  Value select(Value mask, Value yes, Value no);

  /// Exact, by one reverse sweep; none for a variable on which `of` does not depend smoothly. Nothing of a branch that
  /// is not taken gets into them, unless it shares a part with another such branch.
  std::vector<std::optional<Value>> gradient(Value of, std::span<const Value> variables);
  Value derivative(Value of, Value variable) { return gradient(of, {&variable, 1})[0].value_or(constant(0)); }

  std::optional<double> constant_in(Value value) const;
  const std::vector<Node>& nodes() const { return nodes_; }

 private:
  Value add_node(const Node& node);
  Value add_node(Op op, Value a, Value b);
  std::optional<Value> simplified(Op op, Value a, Value b);
  Value whole_power(Value base, int exponent);

  std::vector<Node> nodes_;
  std::map<std::tuple<Op, std::array<int, 3>, std::uint64_t>, int> known_;
};

/// Whether an operation's result has a derivative by that operand.
bool is_smooth_in(Op op, int operand);

// NOLINTBEGIN(misc-no-recursion): `apply` simplifies with these
inline Value operator+(Value a, Value b) { return a.graph->apply(Op::add, a, b); }
inline Value operator-(Value a, Value b) { return a.graph->apply(Op::subtract, a, b); }
inline Value operator*(Value a, Value b) { return a.graph->apply(Op::multiply, a, b); }
inline Value operator/(Value a, Value b) { return a.graph->apply(Op::divide, a, b); }
inline Value operator-(Value a) { return a.graph->apply(Op::negate, a); }
inline Value operator+(double a, Value b) { return b.graph->constant(a) + b; }
inline Value operator-(double a, Value b) { return b.graph->constant(a) - b; }
inline Value operator*(double a, Value b) { return b.graph->constant(a) * b; }
inline Value operator/(double a, Value b) { return b.graph->constant(a) / b; }
// NOLINTEND(misc-no-recursion)
inline Value exp(Value a) { return a.graph->apply(Op::exp, a); }
inline Value log(Value a) { return a.graph->apply(Op::log, a); }

}  // namespace hr::expr
