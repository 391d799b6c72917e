// The recurrence and the projections, in float64 whatever the arrays hold. Both are bound by arithmetic.
#include "runtime/cpu/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "moments/cpu/cells.cpp"
#include <hwy/foreach_target.h>
// After foreach_target.h, which includes this file again for each target.
#include "moments/cpu/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hr::moments::HWY_NAMESPACE {

#include "moments/cells_math-inl.h"

/// The cells from `first` on, up to `end`.
template <class V>
struct Lanes {
  bool single;
  Index first;
  Index end;

  HWY_INLINE V load(const Table& table, Index row) const {
    if (!single) return load_lanes<V>(table.row<double>(row) + first, end - first);
    double wide[V::kLanes];
    const float* from = table.row<float>(row) + first;
    if (HWY_UNLIKELY(end - first < V::kLanes)) {
      copy_few(from, end - first, wide, V::kLanes);
      return V::load(wide);
    }
    const Pack<double>::Tag tag;
    for (int lane = 0; lane < V::kLanes; lane += Pack<double>::kLanes) {
      hn::StoreU(hn::PromoteTo(tag, hn::LoadU(hn::Rebind<float, decltype(tag)>(), from + lane)), tag, wide + lane);
    }
    return V::load(wide);
  }

  HWY_NOINLINE void store(const Table& table, Index row, const V& values) const {
    if (single) return store_lanes(values, table.row<float>(row) + first, end - first);
    store_lanes(values, table.row<double>(row) + first, end - first);
  }
};

template <int N>
HWY_NOINLINE bool invert_range(const Inversion& job, Index first, Index end) {
  using V = Wide<double>;
  V worst(0);
  for (Index cell = first; cell < end; cell += V::kLanes) {
    V used;
    const V status = invert_by_recurrence<V, N>(job, N < kMaxGaussNodes ? N : job.closure.nodes,
                                                Lanes<V>{job.closure.single, cell, end}, used);
    worst = max(worst, status);
    if (job.status != nullptr) store_lanes(status, job.status + cell, end - cell);
    if (job.used != nullptr) store_lanes(used, job.used + cell, end - cell);
  }
  return any(V(Status::kInvalid) <= worst);
}

bool invert_cells(const Inversion& job, Index first, Index end) {
  if (job.closure.nodes == 2) return invert_range<2>(job, first, end);
  if (job.closure.nodes == 3) return invert_range<3>(job, first, end);
  return invert_range<kMaxGaussNodes>(job, first, end);
}

bool project_cells(const Projection& job, Index first, Index end) {
  using V = Pack<double>;
  bool sound = true;
  for (Index cell = first; cell < end; cell += V::kLanes) {
    if (job.gaussian) {
      sound &= project_gaussians<V>(job, Lanes<V>{job.single, cell, end});
    } else {
      project_nodes<V>(job, Lanes<V>{job.single, cell, end});
    }
  }
  return !sound;
}

}  // namespace hr::moments::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hr::moments {

HWY_EXPORT(invert_cells);
HWY_EXPORT(project_cells);

void CpuEngine::invert_by_recurrence(const Inversion& job) {
  const bool invalid = over_cells(job.cells, operations_of(job.closure), [&](Index first, Index count) {
    return HWY_DYNAMIC_DISPATCH(invert_cells)(job, first, first + count);
  });
  if (invalid && job.flag != nullptr) *job.flag = 1;
}

void CpuEngine::project(const Projection& job) {
  const double operations = 10 * static_cast<double>((job.nodes + 1) * job.count * job.dims);
  const bool unsound = over_cells(job.cells, operations, [&](Index first, Index count) {
    return HWY_DYNAMIC_DISPATCH(project_cells)(job, first, first + count);
  });
  if (unsound && job.flag != nullptr) *job.flag = 1;
}

}  // namespace hr::moments
#endif
