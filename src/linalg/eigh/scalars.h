// The shared formulas on plain numbers, for the host and for CUDA threads.
#pragma once

#include <bit>
#include <cmath>
#include <limits>
#include <type_traits>

#include "headrace/eigh.h"
#include "runtime/portable.h"

#ifdef __CUDACC__
#include "runtime/cuda/quick.cuh"
#endif

#ifndef HR_MATH
#define HR_MATH HR_PORTABLE
#endif

#ifdef __CUDA_ARCH__
#define HR_UNROLL _Pragma("unroll")
#define HR_NO_UNROLL _Pragma("unroll 1")
#else
#define HR_UNROLL
#define HR_NO_UNROLL
#endif

namespace hr::linalg::spectral {

using std::abs;
using std::fma;
using std::sqrt;

template <std::floating_point R>
HR_PORTABLE R select(bool condition, R yes, R no) {
  return condition ? yes : no;
}
template <std::floating_point R>
HR_PORTABLE R max(R a, R b) {
#ifdef __CUDA_ARCH__
  return fmax(a, b);
#else
  return a < b ? b : a;
#endif
}
HR_PORTABLE int max(int a, int b) { return a < b ? b : a; }
HR_PORTABLE bool both(bool a, bool b) { return a && b; }
HR_PORTABLE bool any_lane(bool mask) { return mask; }

/// The plane rotation with c a + s b = r, and c b = s a.
template <class R>
struct Givens {
  R c, s, r;
};

// These take normal numbers far from overflow. A GPU's exact operators branch, which makes long serial chains, so there
// the hardware's first guess is corrected instead, to within about half a unit in the last place.
#ifdef __CUDA_ARCH__
HR_PORTABLE float binade(float x) { return __int_as_float(__float_as_int(x) & 0x7f800000); }
HR_PORTABLE double binade(double x) { return __hiloint2double(__double2hiint(x) & 0x7ff00000, 0); }

HR_PORTABLE float rough_reciprocal(float x) {
  float guess;
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(guess) : "f"(x));
  return guess;
}
HR_PORTABLE double rough_reciprocal(double x) {
  double guess;
  asm("rcp.approx.ftz.f64 %0, %1;" : "=d"(guess) : "d"(x));
  const double error = fma(-x, guess, 1.0);
  return fma(guess, fma(error, error, error), guess);
}
HR_PORTABLE float rough_inverse_root(float x) {
  float guess;
  asm("rsqrt.approx.ftz.f32 %0, %1;" : "=f"(guess) : "f"(x));
  return guess;
}
HR_PORTABLE double rough_inverse_root(double x) {
  const double guess = guess_inverse_root(x);
  const double error = fma(-x * guess, guess, 1.0);
  return fma(guess * error, fma(error, 0.375, 0.5), guess);
}

template <std::floating_point R>
HR_PORTABLE R quotient(R a, R b) {
  const R inverse = rough_reciprocal(b);
  const R guess = a * inverse;
  return fma(fma(-guess, b, a), inverse, guess);
}
template <std::floating_point R>
HR_PORTABLE R root(R x) {
  const R inverse = rough_inverse_root(x);
  const R guess = x * inverse;
  return fma(fma(-guess, guess, x), R(0.5) * inverse, guess);
}
template <std::floating_point R>
HR_PORTABLE Givens<R> givens(R a, R b) {
  const R sum = fma(a, a, b * b);
  const R inverse = rough_inverse_root(sum);
  const R c = a * inverse;
  const R s = b * inverse;
  const R r = sum * inverse;
  const R lack = R(0.5) * fma(-s, s, fma(-c, c, R(1)));
  return {fma(c, lack, c), fma(s, lack, s), fma(r, lack, r)};
}
#else
inline float binade(float x) { return std::bit_cast<float>(std::bit_cast<std::uint32_t>(x) & 0x7f800000U); }
inline double binade(double x) { return std::bit_cast<double>(std::bit_cast<std::uint64_t>(x) & 0x7ffULL << 52); }

template <std::floating_point R>
HR_PORTABLE R rough_reciprocal(R x) {
  return 1 / x;
}
template <std::floating_point R>
HR_PORTABLE R quotient(R a, R b) {
  return a / b;
}
template <std::floating_point R>
HR_PORTABLE R root(R x) {
  return sqrt(x);
}
template <std::floating_point R>
HR_PORTABLE Givens<R> givens(R a, R b) {
  const R r = sqrt(fma(a, a, b * b));
  return {a / r, b / r, r};
}
#endif

#include "linalg/eigh/number_math-inl.h"
#include "linalg/eigh/transform_math-inl.h"
// After the formulas that it uses.
#include "linalg/eigh/small_math-inl.h"

/// `function(T())`, with the element type that `dtype` names.
template <class Function>
auto with_number_type(DType dtype, const Function& function) {
  if (dtype == DType::float32) return function(float{});
  if (dtype == DType::float64) return function(double{});
  if (dtype == DType::complex64) return function(Complex<float>{});
  return function(Complex<double>{});
}

template <class T>
constexpr DType kDType = sizeof(RealOf<T>) == 4 ? (kIsComplex<T> ? DType::complex64 : DType::float32)
                                                : (kIsComplex<T> ? DType::complex128 : DType::float64);

}  // namespace hr::linalg::spectral
