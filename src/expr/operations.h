// Element-wise operations, and their formulas for both processors.
#pragma once

#include <cmath>

#include "runtime/portable.h"

namespace hr::expr {

/// Comparisons give 0 or 1 in their operands' type. Integers have those up to `modulo`.
enum class Op : std::uint8_t {
  convert,  ///< In a graph, a copy that has no derivative.
  add,
  subtract,
  multiply,
  divide,
  less,
  less_equal,
  equal,
  not_equal,
  select,  ///< Where a is not zero, s b; elsewhere t c.
  modulo,  ///< For integers alone, with the sign of a positive b.
  beats,   ///< a > b, or a is NaN.
  loses,   ///< a < b, or a is NaN.
  chain,   ///< a (s b) + c (t d), where a zero b or d gives zero.
  couple,  ///< a (s b), where either zero gives zero.
  negate,
  square,
  reciprocal,
  narrow,  ///< Rounds to float32.
  abs,
  sign,
  sqrt,
  floor,
  ceil,
  trunc,
  rint,
  exp,  ///< From here on they are calls into a library.
  expm1,
  log,
  log1p,
  cbrt,
  sin,
  cos,
  tan,
  sinh,
  cosh,
  tanh,
  arcsin,
  arccos,
  arctan,
  arcsinh,
  arccosh,
  arctanh,
  erf,
  power,
  hypot,
  arctan2,
  constant,  ///< The leaves of a graph.
  variable,
};

/// Of a graph's node, whose `chain` has only a and b.
constexpr int operands_of(Op op) {
  if (op >= Op::constant) return 0;
  if (op == Op::select) return 3;
  return op == Op::convert || (op >= Op::negate && op < Op::power) ? 1 : 2;
}

template <Op Kind>
HR_PORTABLE Index apply(Index a, Index b, Index c, Index /*d*/, Index /*s*/, Index /*t*/) {
  // The index beside a zero coefficient may be anything, so arithmetic wraps around.
  const auto x = static_cast<std::uint64_t>(a);
  const auto y = static_cast<std::uint64_t>(b);
  if constexpr (Kind == Op::add) return static_cast<Index>(x + y);
  if constexpr (Kind == Op::subtract) return static_cast<Index>(x - y);
  if constexpr (Kind == Op::multiply) return static_cast<Index>(x * y);
  if constexpr (Kind == Op::divide) return b > 0 ? a / b : 0;
  if constexpr (Kind == Op::less) return a < b;
  if constexpr (Kind == Op::less_equal) return a <= b;
  if constexpr (Kind == Op::equal) return a == b;
  if constexpr (Kind == Op::not_equal) return a != b;
  if constexpr (Kind == Op::modulo) return b > 0 ? (a % b + b) % b : 0;
  return a != 0 ? b : c;
}

template <Op Kind, std::floating_point T>
HR_PORTABLE T apply(T a, T b, T c, T d, T s, T t) {
  // NOLINTBEGIN(misc-redundant-expression): a != a finds NaN
  if constexpr (Kind == Op::add) return a + b;
  if constexpr (Kind == Op::subtract) return a - b;
  if constexpr (Kind == Op::multiply) return a * b;
  if constexpr (Kind == Op::divide) return a / b;
  if constexpr (Kind == Op::less) return a < b ? T(1) : T(0);
  if constexpr (Kind == Op::less_equal) return a <= b ? T(1) : T(0);
  if constexpr (Kind == Op::equal) return a == b ? T(1) : T(0);
  if constexpr (Kind == Op::not_equal) return a != b ? T(1) : T(0);
  if constexpr (Kind == Op::select) return a != 0 ? s * b : t * c;
  if constexpr (Kind == Op::beats) return ((a > b) | (a != a)) ? T(1) : T(0);
  if constexpr (Kind == Op::loses) return ((a < b) | (a != a)) ? T(1) : T(0);
  if constexpr (Kind == Op::chain) return (b != 0 ? a * (s * b) : T(0)) + (d != 0 ? c * (t * d) : T(0));
  if constexpr (Kind == Op::couple) return ((a != 0) & (b != 0)) ? a * (s * b) : T(0);
  // NOLINTEND(misc-redundant-expression)
  if constexpr (Kind == Op::negate) return -a;
  if constexpr (Kind == Op::square) return a * a;
  if constexpr (Kind == Op::reciprocal) return 1 / a;
  if constexpr (Kind == Op::narrow) return static_cast<float>(a);
  if constexpr (Kind == Op::abs) return std::abs(a);
  if constexpr (Kind == Op::sign) return a > 0 ? T(1) : a < 0 ? T(-1) : std::abs(a);
  if constexpr (Kind == Op::sqrt) return std::sqrt(a);
  if constexpr (Kind == Op::floor) return std::floor(a);
  if constexpr (Kind == Op::ceil) return std::ceil(a);
  if constexpr (Kind == Op::trunc) return std::trunc(a);
  if constexpr (Kind == Op::rint) return std::rint(a);
  if constexpr (Kind == Op::exp) return std::exp(a);
  if constexpr (Kind == Op::expm1) return std::expm1(a);
  if constexpr (Kind == Op::log) return std::log(a);
  if constexpr (Kind == Op::log1p) return std::log1p(a);
  if constexpr (Kind == Op::cbrt) return std::cbrt(a);
  if constexpr (Kind == Op::sin) return std::sin(a);
  if constexpr (Kind == Op::cos) return std::cos(a);
  if constexpr (Kind == Op::tan) return std::tan(a);
  if constexpr (Kind == Op::sinh) return std::sinh(a);
  if constexpr (Kind == Op::cosh) return std::cosh(a);
  if constexpr (Kind == Op::tanh) return std::tanh(a);
  if constexpr (Kind == Op::arcsin) return std::asin(a);
  if constexpr (Kind == Op::arccos) return std::acos(a);
  if constexpr (Kind == Op::arctan) return std::atan(a);
  if constexpr (Kind == Op::arcsinh) return std::asinh(a);
  if constexpr (Kind == Op::arccosh) return std::acosh(a);
  if constexpr (Kind == Op::arctanh) return std::atanh(a);
  if constexpr (Kind == Op::erf) return std::erf(a);
  if constexpr (Kind == Op::power) return std::pow(a, b);
  if constexpr (Kind == Op::hypot) return std::hypot(a, b);
  if constexpr (Kind == Op::arctan2) return std::atan2(a, b);
  return a;
}

template <Op Kind>
using OpConstant = std::integral_constant<Op, Kind>;

/// Calls `use(OpConstant<op>)`, if `op` is from `First` to `Last`.
template <Op First, Op Last, class Use>
HR_PORTABLE void with_op(Op op, const Use& use) {
  if constexpr (First == Last) {
    use(OpConstant<First>());
  } else {
    constexpr int kMiddle = (static_cast<int>(First) + static_cast<int>(Last)) / 2;
    if (static_cast<int>(op) <= kMiddle) return with_op<First, static_cast<Op>(kMiddle)>(op, use);
    with_op<static_cast<Op>(kMiddle + 1), Last>(op, use);
  }
}

}  // namespace hr::expr
