// By differences, which no position of the points can spoil. Floor: 8 d vector operations a pair, and the profile.
#include "kernel/slopes.h"

#include "runtime/cpu/simd.h"
#include "runtime/cpu/threads.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernel/cpu/slopes.cpp"
#include <hwy/foreach_target.h>
// After foreach_target.h, which includes this file again for each target.
#include "runtime/cpu/pack-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hr::kernel::cpu::HWY_NAMESPACE {
namespace {

using P = hr::HWY_NAMESPACE::Pack<double>;

#include "kernel/kernel_math-inl.h"

constexpr int kRows = 8;

/// One vector of centers from `j` on, against `kRows` rows from `top` on. Rows past the end repeat with no weight.
template <bool Distance>
HWY_INLINE void add_tile(const Slopes& s, Index top, Index j) {
  const Index d = s.x.shape[1];
  const Index m = s.z.shape[1];
  const Index rows = s.x.shape[0];
  const double* x[kRows];
  for (int r = 0; r < kRows; ++r) x[r] = s.x.as<double>() + std::min(top + r, rows - 1) * d;
  const auto* scales = static_cast<const double*>(s.scale.data);

  P g[kRows];
  for (Index f = 0; f < d; ++f) {
    const P z = P::load(s.z.as<double>() + f * m + j);
    const P scale(scales[f * s.scale.col_stride]);
    for (int r = 0; r < kRows; ++r) {
      const P step = (P(x[r][f]) - z) * scale;
      g[r] = Distance ? fma(step, step, g[r]) : fma(P(x[r][f]), z, g[r]);
    }
  }
  for (int r = 0; r < kRows; ++r) {
    const P slope = any_slope(Distance ? max(g[r] * P(-0.5), P(kLowestScore)) : g[r], s.profile);
    g[r] = top + r < rows ? slope * P::load(s.weights.as<double>() + (top + r) * m + j) : P(0);
  }
  for (Index f = 0; f < d; ++f) {
    const Index at = f * m + j;
    const P z = P::load(s.z.as<double>() + at);
    const P scale(scales[f * s.scale.col_stride]);
    P first;
    P second;
    for (int r = 0; r < kRows; ++r) {
      // The scale meets G first: times the difference of a far point, it could overflow.
      const P difference = Distance ? P(x[r][f]) - z : P(x[r][f]);
      const P term = g[r] * scale * difference;
      first = first + term;
      if constexpr (Distance) second = fma(term, difference, second);
    }
    (first + P::load(s.first.as<double>() + at)).store(s.first.as<double>() + at);
    fma(second, scale, P::load(s.second.as<double>() + at)).store(s.second.as<double>() + at);
  }
}

}  // namespace

void add_slopes(const Slopes& slopes, Index begin, Index end) {
  for (Index top = 0; top < slopes.x.rows(); top += kRows) {
    for (Index j = begin; j < end; j += P::kLanes) {
      if (is_distance(slopes.profile.family)) {
        add_tile<true>(slopes, top, j);
      } else {
        add_tile<false>(slopes, top, j);
      }
    }
  }
}

}  // namespace hr::kernel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hr::kernel {
namespace cpu {
HWY_EXPORT(add_slopes);
}

void add_slopes_on_cpu(CpuExecutor& device, const Slopes& slopes) {
  using namespace cpu;
  constexpr Index kCenters = 4 * kSlopeLanes;  // Of a task: whole cache lines of the weights, and sums that stay in L2.
  const Index m = slopes.z.cols();
  const int threads = threads_for(device.threads(), static_cast<double>(slopes.x.size() * m));
  parallel_for(threads, ceil_div(m, kCenters), [&](Index task) {
    const FlushToZero flush;
    HWY_DYNAMIC_DISPATCH(add_slopes)(slopes, task * kCenters, std::min(m, (task + 1) * kCenters));
  });
}

}  // namespace hr::kernel
#endif
