// The hot loops of `PullBack`, one for each processor.
#pragma once

#include <algorithm>

#include "kernel/profile.h"
#include "runtime/cpu/executor.h"

namespace hr::kernel {

/// Matrices over the centers are padded to a multiple of this.
inline constexpr Index kSlopeLanes = 16;

/// All are float64 in C order on the device. With step = (x[i, f] - z[j, f]) scale[f], or x[i, f] under a dot-product
/// kernel, and G = weights times the derivative of K by the score:
/// first[f, j] += the sum over i of G step, and second[f, j] += that of G step^2.
struct Slopes {
  Profile profile;
  ArrayView x;  ///< (rows, d)
  ArrayView z;  ///< (d, padded m)
  Grid scale;
  ArrayView weights;  ///< (rows, padded m); overwritten.
  ArrayView first, second;
};

void add_slopes_on_cpu(CpuExecutor& device, const Slopes& slopes);

/// On a GPU the rows are cut into ranges, each with sums of its own, until there are enough to keep it busy.
/// A bound on the sums of all ranges, for `size` in each, that grows with the size as plans need.
constexpr Index most_slope_sums(Index size) {
  constexpr Index kBusyThreads = Index{1} << 18;
  constexpr Index kMostRanges = 64;
  return std::clamp(kBusyThreads, size, kMostRanges * size);
}
extern "C" void headrace_cuda_add_slopes(Executor& device, const Slopes& slopes);

}  // namespace hr::kernel
