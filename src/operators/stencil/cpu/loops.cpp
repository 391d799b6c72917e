#include "operators/stencil/cpu/loops.h"

#include <bit>

#include "runtime/cpu/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "operators/stencil/cpu/loops.cpp"
#include <hwy/foreach_target.h>
// After foreach_target.h, which includes this file again for each target.
#include "runtime/cpu/pack-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hr::operators::stencil::cpu::HWY_NAMESPACE {

using V = hr::HWY_NAMESPACE::Pack<double>;

template <class T>
HWY_INLINE T load(const double* from) {
  return T::load(from);
}

#include "operators/stencil/apply_math-inl.h"

Claim eliminate_corner(const Block& block, double nil) {
  const int width = block.cols - 1;
  const double* const pivot_row = &block(0, 1);
  const double inverse = 1 / block(0, 0);
  Claim best;
  double to_beat = nil;
  for (int i = 1; i < block.rows; ++i) {
    double* const row = &block(i, 1);
    const double share = -block(i, 0) * inverse;
    V largest(0);
    int j = 0;
    for (; j + V::kLanes <= width; j += V::kLanes) {
      const V entry = fma(V(share), V::load(pivot_row + j), V::load(row + j));
      entry.store(row + j);
      largest = max(largest, abs(entry));
    }
    for (; j < width; ++j) {
      row[j] = std::fma(share, pivot_row[j], row[j]);
      largest = max(largest, V(std::abs(row[j])));
    }
    if (!V::any(V(to_beat) < largest)) continue;
    for (j = 0; j < width; ++j) {
      if (std::abs(row[j]) > to_beat) best.key = std::max(best.key, Claim::of(row[j], i - 1, j).key);
    }
    to_beat = std::bit_cast<double>(best.key | Claim::kPlace);
  }
  return best;
}

template <int Dims, int Outputs>
void apply_as(const Application& job, Index first, Index end) {
  for (Index point = first; point < end; ++point) {
    for (Index field = 0; field < job.fields; field += V::kLanes) {
      V sums[Outputs];
      interpolate<Dims>(job, point, field, sums);
      double lanes[Outputs][V::kLanes];
      for (int i = 0; i < Outputs; ++i) sums[i].store(lanes[i]);
      for (int lane = 0; lane < V::kLanes && field + lane < job.fields; ++lane) {
        double* const out = job.result(point, field + lane);
        for (int i = 0; i < Outputs; ++i) out[i] = lanes[i][lane];
      }
    }
  }
}

void apply_to_points(const Application& job, Index first, Index end) {
  const bool is_value = job.outputs == job.dims;
  (job.dims == 2 ? (is_value ? apply_as<2, 2> : apply_as<2, 4>) : (is_value ? apply_as<3, 3> : apply_as<3, 9>))(
      job, first, end);
}

}  // namespace hr::operators::stencil::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hr::operators::stencil::cpu {

HWY_EXPORT(eliminate_corner);
HWY_EXPORT(apply_to_points);

Claim eliminate(const Block& block, double nil) { return HWY_DYNAMIC_DISPATCH(eliminate_corner)(block, nil); }
void apply(const Application& job, Index first, Index end) { HWY_DYNAMIC_DISPATCH(apply_to_points)(job, first, end); }

}  // namespace hr::operators::stencil::cpu
#endif
