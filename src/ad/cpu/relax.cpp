// A stencil times a vector. The arrays are padded, so each thread's range moves to the next whole block.
#include "ad/cpu/loops.h"
#include "runtime/cpu/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ad/cpu/relax.cpp"
#include <hwy/foreach_target.h>
// After foreach_target.h, which includes this file again for each target.
#include "runtime/cpu/pack-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hr::ad::cpu::HWY_NAMESPACE {

using hr::HWY_NAMESPACE::Pack;

template <class T>
void relax_nodes(const task::Relax<T>& task, Index begin, Index end) {
  using V = Pack<T>;
  constexpr int kVectors = 4;  // Enough sums to hide the latency of each.
  const task::Stencil<T> a = task.a;
  for (Index i = round_up(begin, task::kPadding); i < round_up(end, task::kPadding); i += kVectors * V::kLanes) {
    V sums[kVectors];
    for (int k = 0; k < a.count; ++k) {
      const T* const entries = a.values + k * a.pitch + i;
      const T* const x = task.x + i + a.offsets[k];
      for (int v = 0; v < kVectors; ++v) {
        sums[v] = fma(V::load(entries + v * V::kLanes), V::load(x + v * V::kLanes), sums[v]);
      }
    }
    for (int v = 0; v < kVectors; ++v) {
      const Index at = i + v * V::kLanes;
      if (task.b != nullptr) sums[v] = V::load(task.b + at) - sums[v];
      if (task.weights != nullptr) sums[v] = V::load(task.x + at) + V::load(task.weights + at) * sums[v];
      sums[v].store(task.out + at);
    }
  }
}

void relax_floats(const task::Relax<float>& task, Index begin, Index end) { relax_nodes(task, begin, end); }
void relax_doubles(const task::Relax<double>& task, Index begin, Index end) { relax_nodes(task, begin, end); }

}  // namespace hr::ad::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hr::ad::cpu {

HWY_EXPORT(relax_floats);
HWY_EXPORT(relax_doubles);

void relax(const task::Relax<float>& task, Index begin, Index end) {
  HWY_DYNAMIC_DISPATCH(relax_floats)(task, begin, end);
}
void relax(const task::Relax<double>& task, Index begin, Index end) {
  HWY_DYNAMIC_DISPATCH(relax_doubles)(task, begin, end);
}

}  // namespace hr::ad::cpu
#endif
