// What "auto" decides.
#pragma once

#include <cmath>

#include "headrace/array.h"

namespace hr {

/// Whether moving so many bytes to a GPU repays it. From the sizes alone, never from timing or from whether CUDA has
/// started: the same call must give the same bits.
inline bool gpu_pays(Index bytes, double operations, int threads) {
  constexpr double kOperationsPerCoreSecond = 4e10;
  constexpr double kScaling = 0.75;  // Sixteen threads do the work of eight.
  constexpr double kLinkBytesPerSecond = 1e10;
  // Starting CUDA takes far longer than this, but only once, and a call of this length is usually one of many.
  constexpr double kWorthStartingSeconds = 0.004;
  if (operations < kWorthStartingSeconds * kOperationsPerCoreSecond)
    return false;  // A tiny call has no time for `pow`.
  const double cpu_seconds = operations / (kOperationsPerCoreSecond * std::pow(threads, kScaling));
  return cpu_seconds > kWorthStartingSeconds + static_cast<double>(bytes) / kLinkBytesPerSecond;
}

}  // namespace hr
