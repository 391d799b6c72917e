// What the shared formulas ask of a thread's numbers. In float32 these are the special-function unit's.
#pragma once

#include "period/cuda/crew.cuh"
#include "period/layout.h"
#include "period/least_squares.h"
#include "runtime/cuda/quick.cuh"

#ifndef HR_MATH
#define HR_MATH __device__ __forceinline__
#endif

namespace hr::period::cuda {

template <class T>
HR_MATH T select(bool condition, T yes, T no) {
  return condition ? yes : no;
}

template <class R>
HR_MATH R quick_reciprocal(R x) {
  return reciprocal(x);
}

/// Adding this rounds to an integer, which is then the low word, without the slow unit that `rint` needs.
constexpr double kWhole = 0x1.8p52;

HR_MATH float less_nearest(float x) { return x - __fadd_rn(__fadd_rn(x, 0x1.8p23F), -0x1.8p23F); }
HR_MATH double less_nearest(double x) { return x - __dadd_rn(__dadd_rn(x, kWhole), -kWhole); }

/// From a number that `kRounder` has been added to.
HR_MATH float turn_in(double rounded) { return static_cast<float>(__double2loint(rounded)) * 0x1p-32F; }

template <class R>
HR_MATH R look_up(const double* table, R place) {
  return static_cast<R>(table[static_cast<int>(place)]);
}

template <class T>
struct Complex;

/// exp(2 pi i turn), for |turn| up to 1/2.
template <class R>
HR_MATH Complex<R> circle(R turn) {
  Complex<R> z;
  if constexpr (sizeof(R) == 4) {
    __sincosf(static_cast<float>(2 * M_PI) * turn, &z.im, &z.re);
  } else {
    sincospi(2 * turn, &z.im, &z.re);
  }
  return z;
}

#include "period/harmonics_math-inl.h"

}  // namespace hr::period::cuda
