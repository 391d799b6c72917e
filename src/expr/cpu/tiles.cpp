// A program's steps over a tile. The choice of operation is paid once for each tile, and not for each number.
#include "expr/program.h"
#include "runtime/cpu/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "expr/cpu/tiles.cpp"
#include <hwy/foreach_target.h>
// After foreach_target.h, which includes this file again for each target.
#include "expr/cpu/library-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hr::expr::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using vectors::Pack;

/// Nothing, for an operation that goes lane by lane.
template <Op Kind, class V>
HWY_INLINE auto value_of(V a, V b, V c) {
  if constexpr (Kind == Op::convert) return a;
  if constexpr (Kind == Op::add) return a + b;
  if constexpr (Kind == Op::subtract) return a - b;
  if constexpr (Kind == Op::multiply) return a * b;
  if constexpr (Kind == Op::divide) return a / b;
  if constexpr (Kind == Op::less) return select(a < b, V(1), V(0));
  if constexpr (Kind == Op::less_equal) return select(a <= b, V(1), V(0));
  if constexpr (Kind == Op::equal) return select(hn::Eq(a.lanes, b.lanes), V(1), V(0));
  if constexpr (Kind == Op::not_equal) return select(hn::Eq(a.lanes, b.lanes), V(0), V(1));
  if constexpr (Kind == Op::select) return select(hn::Eq(a.lanes, V(0).lanes), c, b);
  if constexpr (Kind == Op::beats) return select(hn::Or(b < a, hn::IsNaN(a.lanes)), V(1), V(0));
  if constexpr (Kind == Op::loses) return select(hn::Or(a < b, hn::IsNaN(a.lanes)), V(1), V(0));
  if constexpr (Kind == Op::negate) return -a;
  if constexpr (Kind == Op::abs) return abs(a);
  if constexpr (Kind == Op::sign) return select(V(0) < a, V(1), select(a < V(0), V(-1), abs(a)));
  if constexpr (Kind == Op::sqrt) return sqrt(a);
}

template <Op Kind, class T>
HWY_INLINE bool try_step(const Program::Step& step, T* registers, int width) {
  using V = Pack<T>;
  if (step.op != Kind) return false;
  const T* const a = registers + step.in[0] * width;
  const T* const b = registers + step.in[1] * width;
  const T* const c = registers + step.in[2] * width;
  T* const out = registers + step.result * width;
  if constexpr (Kind == Op::constant) {
    for (int i = 0; i < width; i += V::kLanes) V(step.value).store(out + i);
  } else if constexpr (Kind >= Op::exp) {
    call_library<Kind>(a, b, out, width);
  } else if constexpr (std::is_void_v<decltype(value_of<Kind>(V(), V(), V()))>) {
    for (int i = 0; i < width; ++i) out[i] = apply<Kind>(a[i], b[i], T(0), T(0), T(1), T(1));
  } else {
#pragma GCC unroll 4
    for (int i = 0; i < width; i += V::kLanes) {
      value_of<Kind>(V::load(a + i), V::load(b + i), V::load(c + i)).store(out + i);
    }
  }
  return true;
}

template <class T, int... Kinds>
HWY_INLINE void run_steps(const std::vector<Program::Step>& steps, T* registers, int width,
                          std::integer_sequence<int, Kinds...> /*all*/) {
  for (const Program::Step& step : steps) {
    static_cast<void>((try_step<static_cast<Op>(Kinds)>(step, registers, width) || ...));
  }
}

using AllKinds = std::make_integer_sequence<int, static_cast<int>(Op::constant) + 1>;

void run_doubles(const std::vector<Program::Step>& steps, double* registers, int width) {
  run_steps(steps, registers, width, AllKinds());
}
void run_floats(const std::vector<Program::Step>& steps, float* registers, int width) {
  run_steps(steps, registers, width, AllKinds());
}

}  // namespace hr::expr::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hr::expr {

HWY_EXPORT(run_doubles);
HWY_EXPORT(run_floats);

void Program::run(int stage, double* registers, int width) const {
  HWY_DYNAMIC_DISPATCH(run_doubles)(stages_[stage], registers, width);
}

void Program::run(int stage, float* registers, int width) const {
  HWY_DYNAMIC_DISPATCH(run_floats)(stages_[stage], registers, width);
}

}  // namespace hr::expr
#endif
