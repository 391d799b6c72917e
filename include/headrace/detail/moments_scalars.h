// What the formulas of `hr::moments` ask of a number, for float and double, on the host and on a GPU.
#pragma once

#ifndef __CUDACC_RTC__
#include <cmath>
#include <cstring>
#endif

#ifdef __CUDACC__
#define HR_CELL __host__ __device__ __forceinline__
#else
#define HR_CELL inline
#endif

// A GPU keeps an array in registers only if every loop over it is unrolled.
#ifdef __CUDA_ARCH__
#define HR_UNROLL _Pragma("unroll")
#else
#define HR_UNROLL
#endif

namespace hr::moments::scalars {

template <class T>
inline constexpr bool kSingle = sizeof(T) == 4;

template <class T>
HR_CELL T select(bool condition, T yes, T no) {
  return condition ? yes : no;
}
HR_CELL bool both(bool a, bool b) { return a && b; }
HR_CELL bool either(bool a, bool b) { return a || b; }
HR_CELL bool opposite(bool a) { return !a; }
HR_CELL bool any(bool a) { return a; }

HR_CELL float fma(float a, float b, float c) { return ::fmaf(a, b, c); }
HR_CELL double fma(double a, double b, double c) { return ::fma(a, b, c); }
HR_CELL float abs(float a) { return ::fabsf(a); }
HR_CELL double abs(double a) { return ::fabs(a); }
HR_CELL float max(float a, float b) { return ::fmaxf(a, b); }
HR_CELL double max(double a, double b) { return ::fmax(a, b); }
HR_CELL float min(float a, float b) { return ::fminf(a, b); }
HR_CELL double min(double a, double b) { return ::fmin(a, b); }
HR_CELL float with_sign(float size, float sign) { return ::copysignf(size, sign); }
HR_CELL double with_sign(double size, double sign) { return ::copysign(size, sign); }
HR_CELL float root(float a) { return ::sqrtf(a); }
HR_CELL double root(double a) { return ::sqrt(a); }
HR_CELL float inverse(float a) { return 1 / a; }
HR_CELL double inverse(double a) { return 1 / a; }
HR_CELL double exp(double a) { return ::exp(a); }
HR_CELL double log(double a) { return ::log(a); }
HR_CELL double pow(double a, double b) { return ::pow(a, b); }

template <class To, class From>
HR_CELL To bits_as(From from) {
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

/// A normal power of two p with |a| / p^2 in [1/2, 2), if `a` is normal.
HR_CELL float root_binade(float a) { return bits_as<float>((bits_as<unsigned>(a) >> 1 & 0x3f800000U) + (64U << 23)); }
HR_CELL double root_binade(double a) {
  return bits_as<double>((bits_as<unsigned long long>(a) >> 1 & 0x3ffULL << 52) + (512ULL << 52));
}

/// 1 / p for such a power.
HR_CELL float inverse_of_power(float p) { return bits_as<float>((254U << 23) - bits_as<unsigned>(p)); }
HR_CELL double inverse_of_power(double p) { return bits_as<double>((2046ULL << 52) - bits_as<unsigned long long>(p)); }

}  // namespace hr::moments::scalars
