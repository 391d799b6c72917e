// Element-wise functions, as a table of their derivatives.
#include <numbers>

#include "ad/border.h"
#include "ad/tape.h"

namespace hr::ad {
namespace {

using X = const Tensor&;

template <Op Kind>
Tensor call(X x) {
  return map(Kind, {x});
}

/// factor times x, as a derivative. Unlike a coefficient, its zeros follow the rules of floating point.
Scaled multiple(X factor, X x) {
  const Scaled number(factor);
  return number.is_number() ? Scaled(x, number.scale) : Scaled(factor * x);
}

Tensor raised(X a, X b) {
  if (b.is_constant(0)) return Tensor::full(a, 1);
  if (b.is_constant(1)) return a;
  if (b.is_constant(2)) return a * a;
  if (b.is_constant(-1)) return 1 / a;
  return map(Op::power, {a, b});
}

/// Zero where `gate` is, and elsewhere `value`.
Scaled unless_zero(X gate, const std::function<Scaled()>& value) {
  if (gate.is_constant()) return gate.constant == 0 ? Scaled(gate) : value();
  const Scaled given = value();
  return {choose(equals(gate, 0), like(gate, 0), given.values), given.scale};
}

/// Adds factor (a b' + b a'), or factor a a' if both are the same.
void add_pairs(Rows& second, const Rows& a, const Rows& b, const std::function<Scaled()>& factor) {
  if (a.is_empty() || b.is_empty()) return;
  const Scaled f = factor();
  if (!f.values.is_constant(0)) second = combine(scalar(a, 1), second, f, outer(a, b, &a != &b));
}

/// y'; and y'' from that, unless it is zero.
using First = Scaled (*)(X x, X y);
using Second = Scaled (*)(X x, X y, X d);

// NOLINTBEGIN(misc-no-recursion): a replay's operands are not recorded
Dual unary(const Dual& argument, Op op, First first, Second second) {
  const State& x = argument.state();
  const auto again = [=](const States& in) { return unary(Dual(in[0]), op, first, second).state(); };
  State y = x.is_recorded() ? record(op, x.value, {x}, again) : x.with(map(op, {x.value}));
  y.is_weak = x.is_weak;
  if (x.is_flat()) return Dual(std::move(y));
  const Scaled d = first(x.value, y.value);
  y.first = scaled(d, x.first);
  y.second = scaled(d, x.second);
  if (x.order == 2 && second != nullptr) {
    add_pairs(y.second, x.first, x.first, [&] { return second(x.value, y.value, d.applied()); });
  }
  return Dual(std::move(y));
}

using Partial = Scaled (*)(X a, X b, X y);

/// Those that are zero are left out.
struct Partials {
  Partial a = nullptr;
  Partial b = nullptr;
  Partial aa = nullptr;
  Partial ab = nullptr;
  Partial bb = nullptr;
};

Dual binary(std::string_view name, const Dual& left, const Dual& right, Op op, const Partials& f) {
  const std::vector<State> operands = broadcast(name, {left, right});
  const State& a = operands[0];
  const State& b = operands[1];
  const auto again = [=](const States& in) { return binary(name, Dual(in[0]), Dual(in[1]), op, f).state(); };
  State y = is_recorded(operands) ? record(op, a.value, operands, again)
                                  : a.with(op == Op::power ? raised(a.value, b.value) : map(op, {a.value, b.value}));
  y.is_weak = left.state().is_weak && right.state().is_weak;
  if (y.is_recorded()) return Dual(std::move(y));
  const auto partial = [&](Partial own) { return own(a.value, b.value, y.value); };
  const Scaled fa = a.is_flat() ? scalar(y.value, 1) : partial(f.a);
  const Scaled fb = b.is_flat() ? scalar(y.value, 1) : partial(f.b);
  y.first = combine(fa, a.first, fb, b.first);
  if (y.order < 2) return Dual(std::move(y));
  y.second = combine(fa, a.second, fb, b.second);
  if (f.aa != nullptr) add_pairs(y.second, a.first, a.first, [&] { return partial(f.aa); });
  if (f.ab != nullptr) add_pairs(y.second, a.first, b.first, [&] { return partial(f.ab); });
  if (f.bb != nullptr) add_pairs(y.second, b.first, b.first, [&] { return partial(f.bb); });
  return Dual(std::move(y));
}
// NOLINTEND(misc-no-recursion)

Scaled one(X /*a*/, X /*b*/, X y) { return scalar(y, 1); }
Tensor cubed(X x) { return x * x * x; }
/// Without the cancellation near 1.
Tensor one_less_square(X x) { return (1 - x) * (1 + x); }
/// x / (a^2 + b^2), without that sum's overflow.
Tensor over_squares(X x, X a, X b) {
  const Tensor length = map(Op::hypot, {a, b});
  return x / length / length;
}

Dual chosen(std::string_view name, const Dual& left, const Dual& right, Op wins) {
  common_shape(name, left.shape(), right.shape());
  const std::vector<State> both = aligned(name, {left, right});
  return Dual(choose(plain_result(wins, both), both[0], both[1]));
}

/// Of the arguments, then the value, the first partials and any second ones.
State composed(const States& states, std::size_t count) {
  State y = states[count];
  for (std::size_t i = 0; i < count; ++i) {
    const Tensor& partial = states[count + 1 + i].value;
    y.first = combine(scalar(partial, 1), y.first, partial, states[i].first);
    y.second = combine(scalar(partial, 1), y.second, partial, states[i].second);
    for (std::size_t j = i; y.order == 2 && j < count; ++j) {
      add_pairs(y.second, states[i].first, states[j].first, [&] { return states[(2 + i) * count + 1 + j].value; });
    }
  }
  return y;
}

}  // namespace

Dual operator+(const Dual& a, const Dual& b) { return binary("add", a, b, Op::add, {one, one}); }

Dual operator-(const Dual& a, const Dual& b) {
  return binary("subtract", a, b, Op::subtract, {one, [](X, X, X y) -> Scaled { return scalar(y, -1); }});
}

Dual operator*(const Dual& a, const Dual& b) {
  return binary("multiply", a, b, Op::multiply,
                {.a = [](X, X b, X) -> Scaled { return b; }, .b = [](X a, X, X) -> Scaled { return a; }, .ab = one});
}

Dual operator/(const Dual& a, const Dual& b) {
  return binary("divide", a, b, Op::divide,
                {.a = [](X, X b, X) -> Scaled { return 1 / b; },
                 .b = [](X, X b, X y) -> Scaled { return {y / b, -1}; },
                 .ab = [](X, X b, X) -> Scaled { return {1 / b / b, -1}; },
                 .bb = [](X, X b, X y) -> Scaled { return {y / b / b, 2}; }});
}

Dual power(const Dual& a, const Dual& b) {
  static constexpr auto kLog = call<Op::log>;
  return binary(
      "power", a, b, Op::power,
      {.a = [](X a, X b, X) { return unless_zero(b, [&] { return multiple(b, raised(a, b - 1)); }); },
       .b = [](X a, X, X y) { return unless_zero(y, [&] { return multiple(kLog(a), y); }); },
       .aa = [](X a, X b,
                X) { return unless_zero(b * (b - 1), [&] { return multiple(b * (b - 1), raised(a, b - 2)); }); },
       .ab = [](X a, X b, X) -> Scaled { return map(Op::chain, {1 + b * kLog(a), raised(a, b - 1)}); },
       .bb = [](X a, X, X y) { return unless_zero(y, [&] { return multiple(kLog(a) * kLog(a), y); }); }});
}

Dual hypot(const Dual& a, const Dual& b) {
  return binary("hypot", a, b, Op::hypot,
                {.a = [](X a, X, X y) { return unless_zero(y, [&] { return a / y; }); },
                 .b = [](X, X b, X y) { return unless_zero(y, [&] { return b / y; }); },
                 .aa = [](X, X b, X y) { return unless_zero(y, [&] { return b / y * (b / y) / y; }); },
                 .ab = [](X a, X b, X y) { return unless_zero(y, [&] { return Scaled(a / y * (b / y) / y, -1); }); },
                 .bb = [](X a, X, X y) { return unless_zero(y, [&] { return a / y * (a / y) / y; }); }});
}

Dual arctan2(const Dual& a, const Dual& b) {
  return binary("arctan2", a, b, Op::arctan2,
                {.a = [](X a, X b, X) -> Scaled { return over_squares(b, a, b); },
                 .b = [](X a, X b, X) -> Scaled { return {over_squares(a, a, b), -1}; },
                 .aa = [](X a, X b, X) -> Scaled { return {over_squares(a, a, b) * over_squares(b, a, b), -2}; },
                 .ab = [](X a, X b, X) -> Scaled { return over_squares(a - b, a, b) * over_squares(a + b, a, b); },
                 .bb = [](X a, X b, X) -> Scaled { return {over_squares(a, a, b) * over_squares(b, a, b), 2}; }});
}

// One line for each function: its value, y' and y''.
// clang-format off
Dual operator-(const Dual& x) { return unary(x, Op::negate,
    [](X, X y) -> Scaled { return scalar(y, -1); }, nullptr); }
Dual abs(const Dual& x) { return unary(x, Op::abs,
    [](X x, X) -> Scaled { return call<Op::sign>(x); }, nullptr); }
Dual square(const Dual& x) { return unary(x, Op::square,
    [](X x, X) -> Scaled { return {x, 2}; }, [](X, X y, X) -> Scaled { return scalar(y, 2); }); }
Dual reciprocal(const Dual& x) { return unary(x, Op::reciprocal,
    [](X, X y) -> Scaled { return {y * y, -1}; }, [](X, X y, X d) -> Scaled { return {y * d, -2}; }); }
Dual sqrt(const Dual& x) { return unary(x, Op::sqrt,
    [](X, X y) -> Scaled { return 0.5 / y; }, [](X x, X, X d) -> Scaled { return {d / x, -0.5}; }); }
Dual cbrt(const Dual& x) { return unary(x, Op::cbrt,
    [](X, X y) -> Scaled { return 1 / (3 * y * y); }, [](X x, X, X d) -> Scaled { return {d / x, -2.0 / 3}; }); }
Dual exp(const Dual& x) { return unary(x, Op::exp,
    [](X, X y) -> Scaled { return y; }, [](X, X, X d) -> Scaled { return d; }); }
Dual expm1(const Dual& x) { return unary(x, Op::expm1,
    [](X x, X) -> Scaled { return call<Op::exp>(x); }, [](X, X, X d) -> Scaled { return d; }); }
Dual log(const Dual& x) { return unary(x, Op::log,
    [](X x, X) -> Scaled { return 1 / x; }, [](X, X, X d) -> Scaled { return {d * d, -1}; }); }
Dual log1p(const Dual& x) { return unary(x, Op::log1p,
    [](X x, X) -> Scaled { return 1 / (1 + x); }, [](X, X, X d) -> Scaled { return {d * d, -1}; }); }
Dual sin(const Dual& x) { return unary(x, Op::sin,
    [](X x, X) -> Scaled { return call<Op::cos>(x); }, [](X, X y, X) -> Scaled { return {y, -1}; }); }
Dual cos(const Dual& x) { return unary(x, Op::cos,
    [](X x, X) -> Scaled { return {call<Op::sin>(x), -1}; }, [](X, X y, X) -> Scaled { return {y, -1}; }); }
Dual tan(const Dual& x) { return unary(x, Op::tan,
    [](X, X y) -> Scaled { return 1 + y * y; }, [](X, X y, X d) -> Scaled { return {y * d, 2}; }); }
Dual sinh(const Dual& x) { return unary(x, Op::sinh,
    [](X x, X) -> Scaled { return call<Op::cosh>(x); }, [](X, X y, X) -> Scaled { return y; }); }
Dual cosh(const Dual& x) { return unary(x, Op::cosh,
    [](X x, X) -> Scaled { return call<Op::sinh>(x); }, [](X, X y, X) -> Scaled { return y; }); }
Dual tanh(const Dual& x) { return unary(x, Op::tanh,
    [](X x, X) -> Scaled { const Tensor c = call<Op::cosh>(x); return 1 / c / c; },
    [](X, X y, X d) -> Scaled { return {y * d, -2}; }); }
Dual arcsin(const Dual& x) { return unary(x, Op::arcsin,
    [](X x, X) -> Scaled { return 1 / call<Op::sqrt>(one_less_square(x)); },
    [](X x, X, X d) -> Scaled { return x * cubed(d); }); }
Dual arccos(const Dual& x) { return unary(x, Op::arccos,
    [](X x, X) -> Scaled { return -1 / call<Op::sqrt>(one_less_square(x)); },
    [](X x, X, X d) -> Scaled { return x * cubed(d); }); }
Dual arctan(const Dual& x) { return unary(x, Op::arctan,
    [](X x, X) -> Scaled { return 1 / (1 + x * x); }, [](X x, X, X d) -> Scaled { return {x * d * d, -2}; }); }
Dual arcsinh(const Dual& x) { return unary(x, Op::arcsinh,
    [](X x, X) -> Scaled { return 1 / map(Op::hypot, {x, like(x, 1)}); },
    [](X x, X, X d) -> Scaled { return {x * d * d * d, -1}; }); }
Dual arccosh(const Dual& x) { return unary(x, Op::arccosh,
    [](X x, X) -> Scaled { return 1 / (call<Op::sqrt>(x - 1) * call<Op::sqrt>(x + 1)); },
    [](X x, X, X d) -> Scaled { return {x * d * d * d, -1}; }); }
Dual arctanh(const Dual& x) { return unary(x, Op::arctanh,
    [](X x, X) -> Scaled { return 1 / one_less_square(x); }, [](X x, X, X d) -> Scaled { return {x * d * d, 2}; }); }
Dual erf(const Dual& x) { return unary(x, Op::erf,
    [](X x, X) -> Scaled { return {call<Op::exp>(-x * x), 2 * std::numbers::inv_sqrtpi}; },
    [](X x, X, X d) -> Scaled { return {x * d, -2}; }); }
// clang-format on

Dual compose(const Dual& value, const std::vector<Dual>& partials, const std::vector<Dual>& args,
             const std::vector<std::vector<Dual>>& second) {
  const std::size_t count = args.size();
  if (partials.size() != count) fail("compose", "there are {} partials for {} args.", partials.size(), count);
  std::vector<Dual> all = args;
  all.push_back(value);
  all.insert(all.end(), partials.begin(), partials.end());
  for (const std::vector<Dual>& row : second) {
    if (second.size() != count || row.size() != count) fail("compose", "second must be {0} lists of {0}.", count);
    all.insert(all.end(), row.begin(), row.end());
  }
  if (std::any_of(all.begin() + count, all.end(), [](const Dual& given) { return given.order() > 0; })) {
    fail("compose", "value and the partials must be plain arrays; compute them from the args' .value.");
  }
  const std::vector<State> states = broadcast("compose", all);
  if (states[0].order == 2 && second.empty())
    fail("compose", "the args have order 2; give the second derivatives too.");
  if (!is_recorded(states)) return Dual(composed(states, count));
  const auto widest = [count](const States& in) {
    State sum = in[count];
    for (std::size_t i = 0; i < count; ++i) sum.first = sum.first + in[i].first;
    return sum;
  };
  const auto again = [count](const States& in) { return composed(in, count); };
  return Dual(record(
      {.frame = states[0].value, .replay = again, .name = "a function made by compose", .widest = widest}, states));
}

Dual where(const ArrayView& mask, const Dual& a, const Dual& b) {
  common_shape("where", common_shape("where", mask.shape, a.shape()), b.shape());
  const std::vector<State> both = aligned("where", {a, b});
  const Tensor& value = both[0].value;
  return Dual(choose(receive_mask("where", mask, value.place, value.dtype), both[0], both[1]));
}

Dual where(const Mask& mask, const Dual& a, const Dual& b) {
  common_shape("where", common_shape("where", mask.numbers().shape(), a.shape()), b.shape());
  const std::vector<State> all = aligned("where", {mask.numbers(), a, b});
  return Dual(choose(all[0], all[1], all[2]));
}

Dual maximum(const Dual& a, const Dual& b) { return chosen("maximum", a, b, Op::beats); }
Dual minimum(const Dual& a, const Dual& b) { return chosen("minimum", a, b, Op::loses); }

}  // namespace hr::ad
