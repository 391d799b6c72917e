#include "expr/graph.h"

#include <bit>

namespace hr::expr {

Value Graph::add_node(const Node& node) {
  const auto key = std::tuple(node.op, node.in, std::bit_cast<std::uint64_t>(node.value));
  const auto [place, is_new] = known_.try_emplace(key, static_cast<int>(nodes_.size()));
  if (is_new) nodes_.push_back(node);
  return {this, place->second};
}

Value Graph::add_node(Op op, Value a, Value b) {
  if ((op == Op::add || op == Op::multiply) && b.node < a.node) std::swap(a, b);
  return add_node({op, {a.node, b.node, a.node}});
}

Value Graph::constant(double value) { return add_node({.op = Op::constant, .value = value}); }

Value Graph::variable(int number) { return add_node({Op::variable, {number}}); }

std::optional<double> Graph::constant_in(Value value) const {
  const Node& node = nodes_[value.node];
  return node.op == Op::constant ? std::optional(node.value) : std::nullopt;
}

Value Graph::whole_power(Value base, int exponent) {
  std::optional<Value> product;
  for (int rest = std::abs(exponent); rest > 0; rest /= 2) {
    if (rest % 2 == 1) product = product ? add_node(Op::multiply, *product, base) : base;
    base = add_node(Op::multiply, base, base);
  }
  if (!product) return constant(1);
  return exponent > 0 ? *product : add_node(Op::divide, constant(1), *product);
}

// NOLINTBEGIN(misc-no-recursion): each turn takes a sign off an operand
// But for powers, these rules change no bit. Signs move outwards, where a sum absorbs them.
std::optional<Value> Graph::simplified(Op op, Value a, Value b) {
  constexpr double kMostMultiplied = 16;  // Beyond this, the products' rounding errors would show.
  const auto negated = [&](Value value) -> std::optional<Value> {
    const Node node = nodes_[value.node];
    return node.op == Op::negate ? std::optional(Value{this, node.in[0]}) : std::nullopt;
  };
  const std::optional<double> second = constant_in(b);
  switch (op) {
    case Op::negate:
      return negated(a);
    case Op::add:
      if (const auto other = negated(b)) return a - *other;
      if (const auto other = negated(a)) return b - *other;
      return std::nullopt;
    case Op::subtract:
      if (const auto other = negated(b)) return a + *other;
      return std::nullopt;
    case Op::multiply:
      if (constant_in(a)) return simplified(op, b, a);
      [[fallthrough]];
    case Op::divide:
      if (second == 1 || second == -1) return second == 1 ? a : -a;
      if (const auto other = negated(a)) return second ? apply(op, *other, -b) : -apply(op, *other, b);
      if (const auto other = negated(b)) return -apply(op, a, *other);
      return std::nullopt;
    case Op::square:
      return a * a;
    case Op::reciprocal:
      return 1 / a;
    case Op::power:
      if (second == 0.5) return add_node(Op::sqrt, a, a);
      if (!second || *second != std::trunc(*second) || std::abs(*second) > kMostMultiplied) return std::nullopt;
      return whole_power(a, static_cast<int>(*second));
    default:
      return std::nullopt;
  }
}

Value Graph::apply(Op op, Value a, Value b) {
  const std::optional<double> first = constant_in(a);
  const std::optional<double> second = constant_in(b);
  if (first && second) {
    double folded = 0;
    with_op<Op::convert, Op::arctan2>(
        op, [&](auto kind) { folded = expr::apply<decltype(kind)::value>(*first, *second, 0.0, 0.0, 1.0, 1.0); });
    return constant(folded);
  }
  if (const std::optional<Value> simpler = simplified(op, a, b)) return *simpler;
  return add_node(op, a, b);
}
// NOLINTEND(misc-no-recursion)

Value Graph::select(Value mask, Value yes, Value no) {
  if (const std::optional<double> known = constant_in(mask)) return *known != 0 ? yes : no;
  return yes.node == no.node ? yes : add_node({Op::select, {mask.node, yes.node, no.node}});
}

}  // namespace hr::expr
