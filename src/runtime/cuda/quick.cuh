// Functions that the special-function unit gives in one instruction for float32, to about 22 bits and
// with subnormal numbers taken for zero. For float64 they are the library's.
#pragma once

namespace hr {

__device__ __forceinline__ float quick_sqrt(float x) {
  asm("sqrt.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}
__device__ __forceinline__ float quick_exp2(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}
__device__ __forceinline__ float quick_log2(float x) {
  asm("lg2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}
__device__ __forceinline__ double quick_sqrt(double x) { return sqrt(x); }
__device__ __forceinline__ double quick_exp2(double x) { return exp2(x); }
__device__ __forceinline__ double quick_log2(double x) { return log2(x); }

/// The hardware's guesses at 1 / x and 1 / sqrt(x), of about 22 bits in float64 too. Callers correct them as they need.
__device__ __forceinline__ float guess_reciprocal(float x) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}
__device__ __forceinline__ float guess_inverse_root(float x) {
  asm("rsqrt.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}
__device__ __forceinline__ double guess_inverse_root(double x) {
  double guess;
  asm("rsqrt.approx.ftz.f64 %0, %1;" : "=d"(guess) : "d"(x));
  return guess;
}

}  // namespace hr
