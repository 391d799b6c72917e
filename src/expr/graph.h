// Element-wise formulas as graphs, in which equal parts are one node and constants are folded.
#pragma once

#include <cstdint>
#include <map>
#include <tuple>
#include <vector>

namespace hr::expr {

enum class Op : std::uint8_t {
  constant,
  variable,
  add,
  subtract,
  multiply,
  divide,
  power,
  negate,
  exp,
  log,
  sqrt,
  sin,
  cos,
  tanh,
  abs,
  sign,
};

/// Its operands come before it. One that takes a single operand has it twice.
struct Node {
  Op op = Op::constant;
  int a = 0;  ///< For a variable, its number.
  int b = 0;
  double value = 0;

  bool is_leaf() const { return op == Op::constant || op == Op::variable; }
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
  Value apply(Op op, Value a) { return apply(op, a, a); }
  /// Exact, by the chain rule.
  Value derivative(Value of, Value variable);

  const std::vector<Node>& nodes() const { return nodes_; }

 private:
  Value add_node(const Node& node);
  Value whole_power(Value base, int exponent);

  std::vector<Node> nodes_;
  std::map<std::tuple<Op, int, int, std::uint64_t>, int> known_;
};

inline Value operator+(Value a, Value b) { return a.graph->apply(Op::add, a, b); }
inline Value operator-(Value a, Value b) { return a.graph->apply(Op::subtract, a, b); }
inline Value operator*(Value a, Value b) { return a.graph->apply(Op::multiply, a, b); }
inline Value operator/(Value a, Value b) { return a.graph->apply(Op::divide, a, b); }
inline Value operator-(Value a) { return a.graph->apply(Op::negate, a); }
inline Value operator+(double a, Value b) { return b.graph->constant(a) + b; }
inline Value operator-(double a, Value b) { return b.graph->constant(a) - b; }
inline Value operator*(double a, Value b) { return b.graph->constant(a) * b; }
inline Value operator/(double a, Value b) { return b.graph->constant(a) / b; }
inline Value exp(Value a) { return a.graph->apply(Op::exp, a); }
inline Value log(Value a) { return a.graph->apply(Op::log, a); }

}  // namespace hr::expr
