#include "kernel/cuda/split.cuh"
#include "runtime/cuda/launch.cuh"

namespace hr::kernel::cuda::split {
namespace {

using hr::cuda::for_each;

/// Within fp16's range, and low enough that every profile is zero in float32.
constexpr double kLowestNorm = -6e4;

// Four lanes a point, each with one piece of every plane.
__global__ void pack_lines(Setting setting, Grid x, Axes axes, bool centers, Side out) {
  const Index line = (blockIdx.x * Index{blockDim.x} + threadIdx.x) / kHalfLine;
  const Index source = out.points[min(line, out.points.count - 1)];
  const int d = setting.features;
  const int pieces = setting.planes() * kHalfLine;
  const auto coordinates = [&](int piece, float(&terms)[kPieceTerms]) {
#pragma unroll
    for (int k = 0; k < kPieceTerms; ++k) {
      const int f = piece * kPieceTerms + k;
      terms[k] = f < d ? static_cast<float>(axes(x, source, f)) : 0;
    }
  };

  // The norm is that of z as it is stored, so that a point is at no distance from itself.
  float terms[kPieceTerms];
  double q = 0;
  for (int piece = threadIdx.x % kHalfLine; piece < pieces; piece += kHalfLine) {
    coordinates(piece, terms);
    const Piece stored = Piece::of(terms);
#pragma unroll
    for (int k = 0; k < kPieceTerms; ++k) q -= 0.5 * static_cast<double>(stored[k]) * stored[k];
  }
  q = hr::cuda::sum_over_lanes<kHalfLine>(q);
  const bool in_range = q > kLowestNorm;
  const auto norm = static_cast<float>(in_range ? q : kLowestNorm);

  for (int piece = threadIdx.x % kHalfLine; piece < pieces; piece += kHalfLine) {
    if (pieces > kHalfLine) coordinates(piece, terms);
#pragma unroll
    for (int k = 0; k < kPieceTerms; ++k) {
      const int f = piece * kPieceTerms + k;
      if (!in_range) terms[k] = 0;
      if (f == d || f == d + 1) terms[k] = (f == d) == centers ? 1 : norm;
    }
    Piece::of(terms).store(out.data, out.points.padded(), line, piece);
  }
}

}  // namespace

void pack_points(Queue queue, const Setting& setting, const ArrayView& points, const Axes& axes, bool centers,
                 const Side& out) {
  constexpr int kThreads = 256;
  const auto blocks = static_cast<unsigned>(out.points.padded() * kHalfLine / kThreads);
  hr::cuda::launch(queue, pack_lines, {blocks, kThreads}, setting, Grid(points), axes, centers, out);
}

void pack_column(Queue queue, const Columns& v, const Selection& points, float* out) {
  // Of 16 neighbours, lane c of a quad meets 2c, 2c + 1, 2c + 8 and 2c + 9: one 16-byte load.
  for_each(queue, points.padded(), 1, [=] __device__(Index p, Index) {
    out[p / 16 * 16 + p % 8 / 2 * 4 + p % 16 / 8 * 2 + p % 2] =
        p < points.count ? static_cast<float>(v(points[p], 0)) : 0;
  });
}

void pack_columns(Queue queue, const Columns& v, const Selection& points, int width, void* out, double* factors) {
  constexpr Index kRowsEach = 64;
  constexpr int kTopExponent = 13;
  // The bits of numbers that are not negative order as the numbers do, and a maximum does not depend on the order.
  auto* largest = reinterpret_cast<unsigned long long*>(factors + width);
  hr::cuda::check(cudaMemsetAsync(largest, 0, width * sizeof(double), queue.stream));
  for_each(queue, ceil_div(points.count, kRowsEach), v.count, [=] __device__(Index part, Index c) {
    double most = 0;
    for (Index p = part * kRowsEach; p < min((part + 1) * kRowsEach, points.count); ++p)
      most = fmax(most, fabs(v(points[p], c)));
    const auto bits = static_cast<unsigned long long>(__double_as_longlong(most));
    if (bits > largest[c]) atomicMax(largest + c, bits);
  });
  for_each(queue, points.padded() / kPieceTerms, width, [=] __device__(Index piece, Index c) {
    const int exponent = max(static_cast<int>(largest[c] >> 52) - 1023, -1000) - kTopExponent;
    const double scale = ldexp(1.0, -exponent);
    if (piece == 0) factors[c] = ldexp(1.0 / kEntryScale, exponent);
    float terms[kPieceTerms];
#pragma unroll
    for (int k = 0; k < kPieceTerms; ++k) {
      const Index p = piece * kPieceTerms + k;
      terms[k] = p < points.count && c < v.count ? static_cast<float>(v(points[p], c) * scale) : 0;
    }
    Piece::of(terms).store(out, width, c, piece);
  });
}

}  // namespace hr::kernel::cuda::split
