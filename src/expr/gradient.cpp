// Derivatives of a graph, as more of its nodes.
#include <algorithm>
#include <numbers>

#include "expr/graph.h"

namespace hr::expr {
namespace {

Value call(Op op, Value x) { return x.graph->apply(op, x); }

/// Zero where `gate` is.
Value unless_zero(Value gate, Value value) { return gate.graph->select(gate, value, gate.graph->constant(0)); }

/// y', for y = op(x).
Value slope_of(Op op, Value x, Value y) {
  Graph& graph = *x.graph;
  switch (op) {
      // clang-format off
    case Op::negate: return graph.constant(-1);
    case Op::abs: return call(Op::sign, x);
    case Op::sqrt: return 0.5 / y;
    case Op::cbrt: return 1 / (3 * y * y);
    case Op::exp: return y;
    case Op::expm1: return exp(x);
    case Op::log: return 1 / x;
    case Op::log1p: return 1 / (1 + x);
    case Op::sin: return call(Op::cos, x);
    case Op::cos: return -call(Op::sin, x);
    case Op::tan: return 1 + y * y;
    case Op::sinh: return call(Op::cosh, x);
    case Op::cosh: return call(Op::sinh, x);
    case Op::tanh: return 1 / call(Op::cosh, x) / call(Op::cosh, x);
    case Op::arcsin: return 1 / call(Op::sqrt, (1 - x) * (1 + x));
    case Op::arccos: return -1 / call(Op::sqrt, (1 - x) * (1 + x));
    case Op::arctan: return 1 / (1 + x * x);
    case Op::arcsinh: return 1 / graph.apply(Op::hypot, x, graph.constant(1));
    case Op::arccosh: return 1 / (call(Op::sqrt, -1 + x) * call(Op::sqrt, 1 + x));
    case Op::arctanh: return 1 / ((1 - x) * (1 + x));
    case Op::erf: return 2 * std::numbers::inv_sqrtpi * exp(-x * x);
    default: return graph.constant(1);
      // clang-format on
  }
}

/// The derivative of y = op(a, b) by the first operand or by the second.
Value partial(Op op, Value a, Value b, Value y, bool by_first) {
  Graph& graph = *a.graph;
  switch (op) {
    case Op::add:
      return graph.constant(1);
    case Op::subtract:
      return graph.constant(by_first ? 1 : -1);
    case Op::multiply:
      return by_first ? b : a;
    case Op::divide:
      return by_first ? 1 / b : -y / b;
    case Op::power:
      return by_first ? unless_zero(b, b * graph.apply(Op::power, a, -1 + b)) : unless_zero(y, y * log(a));
    case Op::hypot:
      return unless_zero(y, (by_first ? a : b) / y);
    case Op::arctan2: {
      const Value length = graph.apply(Op::hypot, a, b);
      return (by_first ? b : -a) / length / length;
    }
    default:
      return slope_of(op, a, y);
  }
}

/// A mask's node, and the side of it that is taken.
using Choice = std::pair<int, bool>;

/// A part of the derivative by some node, which counts only where all its choices hold. They are applied as late as
/// can be: a zero that was chosen early would turn to NaN at the next partial derivative that is not finite.
struct Term {
  std::vector<Choice> choices;
  Value slope;
};

/// Of terms that are sorted by their choices, and agree in the first `depth`, which it leaves open.
// NOLINTNEXTLINE(misc-no-recursion): as deep as branches are nested
Value sum_of(Graph& graph, std::span<const Term> terms, std::size_t depth) {
  std::optional<Value> sum;
  for (auto term = terms.begin(); term != terms.end();) {
    Value part = term->slope;
    if (term->choices.size() == depth) {
      ++term;
    } else {
      const int mask = term->choices[depth].first;
      std::array<Value, 2> sides;
      for (const bool side : {false, true}) {
        const auto end =
            std::find_if(term, terms.end(), [&](const Term& own) { return own.choices[depth] != Choice(mask, side); });
        sides.at(side ? 1 : 0) = sum_of(graph, {term, end}, depth + 1);
        term = end;
      }
      part = graph.select({&graph, mask}, sides[1], sides[0]);
    }
    sum = sum ? *sum + part : part;
  }
  return sum.value_or(graph.constant(0));
}

/// One term for all. The choices that they share stay open, unless it `is_final`.
Term merged(Graph& graph, std::vector<Term> terms, bool is_final) {
  std::ranges::sort(terms, {}, [](const Term& term) { return std::tie(term.choices, term.slope.node); });
  std::vector<Choice> shared = terms.front().choices;
  shared.erase(is_final ? shared.begin() : std::ranges::mismatch(shared, terms.back().choices).in1, shared.end());
  return {shared, sum_of(graph, terms, shared.size())};
}

}  // namespace

bool is_smooth_in(Op op, int operand) {
  if (op == Op::select) return operand > 0;
  return (op >= Op::add && op <= Op::divide) || (op >= Op::negate && op <= Op::abs) || op == Op::sqrt ||
         (op >= Op::exp && op <= Op::arctan2);
}

std::vector<std::optional<Value>> Graph::gradient(Value of, std::span<const Value> variables) {
  // What does not depend on the variables has no slope at all: a zero would turn an infinite partial into NaN.
  std::vector<bool> varies(nodes_.size());
  for (const Value variable : variables) varies[variable.node] = true;
  const auto carries = [&](const Node& node, int k) { return is_smooth_in(node.op, k) && varies[node.in.at(k)]; };
  for (int i = 0; i <= of.node; ++i) {
    for (int k = 0; k < operands_of(nodes_[i].op); ++k) varies[i] = varies[i] || carries(nodes_[i], k);
  }

  std::vector<std::vector<Term>> terms(nodes_.size());
  if (varies[of.node]) terms[of.node].push_back({{}, constant(1)});
  for (int i = of.node; i >= 0; --i) {
    const Node node = nodes_[i];
    if (terms[i].empty() || node.is_leaf()) continue;
    const Term outer = merged(*this, std::move(terms[i]), false);
    for (int k = 0; k < operands_of(node.op); ++k) {
      if (!carries(node, k)) continue;
      Term& term = terms[node.in.at(k)].emplace_back(outer);
      if (node.op == Op::select) {
        term.choices.emplace_back(node.in[0], k == 1);
      } else {
        term.slope = outer.slope * partial(node.op, {this, node.in[0]}, {this, node.in[1]}, {this, i}, k == 0);
      }
    }
  }

  std::vector<std::optional<Value>> slopes;
  for (const Value variable : variables) {
    const std::vector<Term>& own = terms[variable.node];
    slopes.push_back(own.empty() ? std::nullopt : std::optional(merged(*this, own, true).slope));
  }
  return slopes;
}

}  // namespace hr::expr
