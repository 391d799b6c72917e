// How the host cuts a sweep into tiles.
#pragma once

#include <algorithm>

#include "moments/flow_job.h"

namespace hr::moments {

struct Tiling {
  static constexpr int kLineBytes = 64;
  /// Four arrays of 16 such rows stay in the second-level cache.
  static constexpr int kRowBytes = 4096;

  explicit Tiling(const Sweep& job) {
    const int size = job.closure.single ? 4 : 8;
    width = static_cast<int>(std::min<Index>(job.inner, kLineBytes / size));
    slots = kRowBytes / size / width;
    advance = slots - 2 * job.stages;
    across = ceil_div(job.inner, width);
    tiles = across * ceil_div(job.outer * job.padded() - 2 * job.stages, advance);
  }

  int width;  ///< Of the inner axis.
  int slots;
  int advance;  ///< The slots that a tile writes.
  Index across;
  Index tiles;
};

}  // namespace hr::moments
