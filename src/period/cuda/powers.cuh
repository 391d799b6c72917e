// From a tile's three transforms, in registers, to Lomb-Scargle's power in float32.
#pragma once

#include "period/cuda/fft.cuh"

namespace hr::period::cuda {

constexpr int kSums = 3;  // Y_1, Z_1 and Z_2.
constexpr int kSumsBytes = kSums * kPaddedCells * sizeof(Cell<float>);

/// Place k of the tile is frequency `first` + `Step` k + `offset`, in a span that starts at `first`. The sums are
/// `scale` times too small.
template <int Step>
HR_MATH void store_powers(const Job& job, int index, const Taper<float>& taper,
                          const Complex<float> (&sums)[kSums][kKept], float scale, Index first, int offset) {
  constexpr int kSpan = Step * kTile;
  Curve& curve = job.data.curves[index];
  const auto equations = OneTerm<float>::of(job.settings);
  const bool is_standard = job.settings.ls.normalization == Normalization::standard;
  float* out = static_cast<float*>(job.out) + (index - job.top) * job.stride + (first - job.first);
  const auto begin = static_cast<int>(max(job.first - first, Index{0}));
  const auto end = static_cast<int>(min(job.first + job.slots(curve) - first, Index{kSpan}));
#pragma unroll
  for (int i = 0; i < kKept; ++i) {
    const int k = Step * (i * kFftThreads + threadIdx.x) + offset;
    const float gain = taper(static_cast<float>(k) * (2.0F / kSpan) - 1) * scale;
    const float p = equations.power(sums[1][i] * gain, sums[2][i] * gain, sums[0][i] * gain);
    if (k < begin || k >= end) continue;
    out[k] = is_standard ? p : normalized(job.settings, curve, p);
    if (isnan(p)) curve.has_doubts = true;
  }
}

}  // namespace hr::period::cuda
