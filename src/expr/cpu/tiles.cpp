// A program's steps over a tile. The choice of operation is paid once for each tile, and not for each number.
#include "expr/program.h"
#include "runtime/cpu/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "expr/cpu/tiles.cpp"
#include <hwy/foreach_target.h>
// After foreach_target.h, which includes this file again for each target.
#include "runtime/cpu/functions-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hr::expr::HWY_NAMESPACE {

using V = hr::HWY_NAMESPACE::Pack<double>;

template <Op Kind>
HWY_INLINE V value_of(V a, V b) {
  if constexpr (Kind == Op::add) return a + b;
  if constexpr (Kind == Op::subtract) return a - b;
  if constexpr (Kind == Op::multiply) return a * b;
  if constexpr (Kind == Op::divide) return a / b;
  if constexpr (Kind == Op::power) return pow(a, b);
  if constexpr (Kind == Op::negate) return -a;
  if constexpr (Kind == Op::exp) return exp(a);
  if constexpr (Kind == Op::log) return log(a);
  if constexpr (Kind == Op::sqrt) return sqrt(a);
  if constexpr (Kind == Op::sin) return sin(a);
  if constexpr (Kind == Op::cos) return cos(a);
  if constexpr (Kind == Op::tanh) return tanh(a);
  if constexpr (Kind == Op::abs) return abs(a);
  return select(V(0) < a, V(1), select(a < V(0), V(-1), a));
}

template <Op Kind>
HWY_INLINE bool try_step(const Program::Step& step, double* registers, int width) {
  if (step.op != Kind) return false;
  for (double* lanes = registers; lanes < registers + width; lanes += V::kLanes) {
    const V value = Kind == Op::constant
                        ? V(step.value)
                        : value_of<Kind>(V::load(lanes + step.a * width), V::load(lanes + step.b * width));
    value.store(lanes + step.result * width);
  }
  return true;
}

template <int... Kinds>
HWY_INLINE void run_step(const Program::Step& step, double* registers, int width,
                         std::integer_sequence<int, Kinds...> /*all*/) {
  static_cast<void>((try_step<static_cast<Op>(Kinds)>(step, registers, width) || ...));
}

void run_steps(const std::vector<Program::Step>& steps, double* registers, int width) {
  for (const Program::Step& step : steps) {
    run_step(step, registers, width, std::make_integer_sequence<int, static_cast<int>(Op::sign) + 1>());
  }
}

}  // namespace hr::expr::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hr::expr {

HWY_EXPORT(run_steps);

void Program::run(int stage, double* registers, int width) const {
  HWY_DYNAMIC_DISPATCH(run_steps)(stages_[stage], registers, width);
}

}  // namespace hr::expr
#endif
