// Sweeps for any card from sm_80 on, in which each warp works alone on tiles of 32 x 32 pairs.
#pragma once

#include "kernel/cuda/sweep.h"

namespace hr::kernel::cuda::warp_tiles {

enum class Method : std::uint8_t { dot64, difference32, difference64 };

inline constexpr int kGroup = 32;       ///< Points that are packed together.
inline constexpr int kHeldRows = 256;   ///< Of a block: a group for each warp.
inline constexpr int kManyColumns = 4;  ///< Sums take one column of v, or this many.

struct Setting {
  Method method;
  Profile profile;
  int features;

  Grid scale;
};

/// Dot products go four features at a time, and end in the squared norm.
HR_PORTABLE int numbers_per_point(Method method, int features) {
  return method == Method::dot64 ? static_cast<int>(round_up(features, 4)) + 1 : features;
}

void pack_points(Queue queue, const Setting& setting, const ArrayView& points, const Axes& axes, const Side& out);

/// The schedule's units are groups. `scratch` has 8 bytes for each column of each padded streamed point.
void sum(Queue queue, const Setting& setting, const Side& held, const Side& streamed, const Columns& v, void* scratch,
         const Schedule& schedule, const Partials& out);

/// The schedule's units are groups of the sink's rows.
void write(Queue queue, const Setting& setting, const Side& centers, const Side& rows, const Schedule& schedule,
           const Sink& sink);

}  // namespace hr::kernel::cuda::warp_tiles
