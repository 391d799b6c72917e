#include "expr/graph.h"

#include <bit>
#include <cmath>
#include <optional>

namespace hr::expr {
namespace {

double fold(Op op, double a, double b) {
  switch (op) {
    case Op::add:
      return a + b;
    case Op::subtract:
      return a - b;
    case Op::multiply:
      return a * b;
    case Op::divide:
      return a / b;
    case Op::power:
      return std::pow(a, b);
    case Op::negate:
      return -a;
    case Op::exp:
      return std::exp(a);
    case Op::log:
      return std::log(a);
    case Op::sqrt:
      return std::sqrt(a);
    case Op::sin:
      return std::sin(a);
    case Op::cos:
      return std::cos(a);
    case Op::tanh:
      return std::tanh(a);
    case Op::abs:
      return std::abs(a);
    default:
      return a > 0 ? 1 : a < 0 ? -1 : a;
  }
}

/// The derivative of `result` by the first operand or by the second.
Value partial(Graph& graph, Op op, Value result, Value a, Value b, bool by_first) {
  switch (op) {
    case Op::add:
      return graph.constant(1);
    case Op::subtract:
      return graph.constant(by_first ? 1 : -1);
    case Op::multiply:
      return by_first ? b : a;
    case Op::divide:
      return by_first ? 1 / b : -result / b;
    case Op::power:
      return by_first ? b * graph.apply(Op::power, a, -1 + b) : result * log(a);
    case Op::negate:
      return graph.constant(-1);
    case Op::exp:
      return result;
    case Op::log:
      return 1 / a;
    case Op::sqrt:
      return 0.5 / result;
    case Op::sin:
      return graph.apply(Op::cos, a);
    case Op::cos:
      return -graph.apply(Op::sin, a);
    case Op::tanh:
      return 1 - result * result;
    case Op::abs:
      return graph.apply(Op::sign, a);
    default:
      return graph.constant(0);
  }
}

}  // namespace

Value Graph::add_node(const Node& node) {
  const auto key = std::tuple(node.op, node.a, node.b, std::bit_cast<std::uint64_t>(node.value));
  const auto [place, is_new] = known_.try_emplace(key, static_cast<int>(nodes_.size()));
  if (is_new) nodes_.push_back(node);
  return {this, place->second};
}

Value Graph::constant(double value) { return add_node({.op = Op::constant, .value = value}); }

Value Graph::variable(int number) { return add_node({.op = Op::variable, .a = number}); }

Value Graph::whole_power(Value base, int exponent) {
  std::optional<Value> product;
  for (int rest = std::abs(exponent); rest > 0; rest /= 2) {
    if (rest % 2 == 1) product = product ? add_node({Op::multiply, product->node, base.node}) : base;
    base = add_node({Op::multiply, base.node, base.node});
  }
  if (!product) return constant(1);
  return exponent > 0 ? *product : add_node({Op::divide, constant(1).node, product->node});
}

Value Graph::apply(Op op, Value a, Value b) {
  constexpr double kMostMultiplied = 16;  // Beyond this, the products' rounding errors would show.
  const Node first = nodes_[a.node];
  const Node second = nodes_[b.node];
  const auto is_one = [](const Node& node) { return node.op == Op::constant && node.value == 1; };
  if (first.op == Op::constant && second.op == Op::constant) return constant(fold(op, first.value, second.value));
  if (op == Op::multiply && is_one(first)) return b;
  if ((op == Op::multiply || op == Op::divide) && is_one(second)) return a;
  if (op == Op::power && second.op == Op::constant) {
    if (second.value == 0.5) return add_node({Op::sqrt, a.node, a.node});
    if (second.value == std::trunc(second.value) && std::abs(second.value) <= kMostMultiplied) {
      return whole_power(a, static_cast<int>(second.value));
    }
  }
  return add_node({op, a.node, b.node});
}

// What does not depend on the variable has no slope at all: a zero would turn an infinite partial into NaN.
Value Graph::derivative(Value of, Value variable) {
  std::vector<std::optional<Value>> slopes(of.node + 1);
  for (int i = 0; i <= of.node; ++i) {
    const Node node = nodes_[i];
    if (i == variable.node) slopes[i] = constant(1);
    if (node.is_leaf()) continue;
    for (const bool by_first : {true, false}) {
      const std::optional<Value> inner = slopes[by_first ? node.a : node.b];
      if (!inner || (!by_first && node.op >= Op::negate)) continue;
      const Value term = partial(*this, node.op, {this, i}, {this, node.a}, {this, node.b}, by_first) * *inner;
      slopes[i] = slopes[i] ? *slopes[i] + term : term;
    }
  }
  return slopes[of.node].value_or(constant(0));
}

}  // namespace hr::expr
