// The kernels' formulas on the GPU's fastest instructions.
#pragma once

#include "kernel/profile.h"
#include "runtime/cuda/quick.cuh"

#define HR_MATH __device__ __forceinline__

namespace hr::kernel::cuda::fast {

using ::abs;
using ::fma;
using ::tanh;

HR_MATH float exp2(float x) { return quick_exp2(x); }
HR_MATH float sqrt(float x) { return quick_sqrt(x); }

#include "runtime/exp2_math-inl.h"

/// 2^x on the multiply-add units, for when the special-function units are the limit.
HR_MATH float exp2_by_polynomial(float x) {
  constexpr float kRounder = 0x1.8p23F;  // Adding this leaves round(x) in the lowest bits.
  x = fmaxf(x, -127);
  const float rounded = x + kRounder;
  const float power = exp2_reduced_float32(x - (rounded - kRounder));
  return __uint_as_float(__float_as_uint(power) + (__float_as_uint(rounded) << 23));
}

constexpr int kTableBits = 6;
constexpr int kTableSize = 1 << kTableBits;

/// 2^(j / 64). A kernel that takes `exp2` of a float64 fills it first.
HR_MATH double* power_table() {
  __shared__ double table[kTableSize];
  return table;
}

HR_MATH void fill_power_table() {
  const unsigned place = threadIdx.y * blockDim.x + threadIdx.x;
  if (place < kTableSize) power_table()[place] = ::exp2(place / double{kTableSize});
  __syncthreads();
}

/// 2^x for x up to about 100, and zero below -1000: nine float64 operations, and the rest on the integer units.
HR_MATH double exp2(double x) {
  constexpr double kRounder = 0x1.8p52 / kTableSize;
  constexpr double kL = std::numbers::ln2;
  constexpr unsigned kMinus1000 = 0xc08f4000;  // The high word; those of lower numbers are larger.
  const double rounded = x + kRounder;
  const int steps = __double2loint(rounded);
  const double r = x - (rounded - kRounder);
  double p = fma(r, kL * kL * kL * kL * kL / 120, kL * kL * kL * kL / 24);
  p = fma(p, r, kL * kL * kL / 6);
  p = fma(p, r, kL * kL / 2);
  p = fma(p, r, kL);
  p = fma(p, r, 1.0) * power_table()[steps & (kTableSize - 1)];
  const double scaled = __hiloint2double(__double2hiint(p) + ((steps >> kTableBits) << 20), __double2loint(p));
  return static_cast<unsigned>(__double2hiint(x)) > kMinus1000 ? 0 : scaled;
}

/// For x >= 0, within an ulp or two. The library's also rounds exactly, at twice the cost and with a branch.
HR_MATH double sqrt(double x) {
  x += 1e-300;
  const double y = guess_inverse_root(x);
  const double root = x * y;
  const double error = fma(-root, y, 1.0);
  return fma(root * error, fma(error, 0.375, 0.5), root);
}

/// Out of line: it is long, and a tile would hold 32 copies.
inline __device__ __noinline__ double pow(double base, double degree) { return ::pow(base, degree); }

#include "kernel/kernel_math-inl.h"

}  // namespace hr::kernel::cuda::fast
