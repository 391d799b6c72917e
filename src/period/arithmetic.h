// Phases, reciprocals and a crew's sums, for both processors. A crew has `rank()`, `size()` and `sync()`, and, each
// ending in a barrier, `each`, `reduce`, `scan` and `sort`. Long work gives up once it `is_stopped()`.
#pragma once

#include <cmath>

#include "runtime/portable.h"

#ifdef __CUDACC__
#include "runtime/cuda/quick.cuh"
#define HR_UNROLL_EVERYWHERE _Pragma("unroll")
#else
#define HR_UNROLL_EVERYWHERE _Pragma("GCC unroll 16")
#endif

namespace hr::period {

// The low 32 bits of fma(f, tau, kRounder) are the phase in units of 2^-32, while |f tau| is below kQuickCycles.
constexpr double kRounder = 0x1.8p20;
constexpr double kQuickCycles = 0x1p19 - 4;
/// With this in its place, a point on a bin's edge lands on the right, as it does in exact arithmetic.
constexpr double kBinRounder = kRounder + 0x1p-30;

/// f tau less the nearest integer, without rounding the product.
HR_CREW double turn_of(double f, double tau) { return fma(f, tau, -rint(f * tau)); }
HR_CREW double turn_of(double cycles) { return cycles - rint(cycles); }

/// In [0, 1).
HR_CREW double phase_of(double cycles) { return fmin(cycles - floor(cycles), 1 - 0x1p-53); }

/// Of 2 pi `turn`.
HR_CREW void sincos_turn(double turn, double& sine, double& cosine) {
#ifdef __CUDA_ARCH__
  sincospi(2 * turn, &sine, &cosine);
#else
  constexpr double kTurn = 2 * M_PI;
  sincos(kTurn * turn_of(turn), &sine, &cosine);
#endif
}

/// 1 / x, within two units in the last place.
HR_CREW float reciprocal(float x) {
#ifdef __CUDA_ARCH__
  return guess_reciprocal(x);
#else
  return 1 / x;
#endif
}
HR_CREW double reciprocal(double x) { return 1 / x; }

/// 1 / sqrt(x), likewise.
HR_CREW float inverse_root(float x) {
#ifdef __CUDA_ARCH__
  return guess_inverse_root(x);
#else
  return 1 / std::sqrt(x);
#endif
}
HR_CREW double inverse_root(double x) { return 1 / sqrt(x); }

HR_CREW double log_gamma(double x) {
#ifdef __CUDA_ARCH__
  return lgamma(x);
#else
  int sign = 0;
  return lgamma_r(x, &sign);  // The plain one writes to a global.
#endif
}

/// The first of [low, high) that is not `before`, or `high`.
template <class Before>
HR_CREW int bisect(int low, int high, const Before& before) {
  while (low < high) {
    const int middle = low + (high - low) / 2;
    if (before(middle)) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low;
}

/// Sums of w and of s; or any two numbers that are added together.
template <class V>
struct Sums {
  V w, s;

  friend HR_CREW Sums operator+(Sums a, Sums b) { return {a.w + b.w, a.s + b.s}; }
  friend HR_CREW Sums operator-(Sums a, Sums b) { return {a.w - b.w, a.s - b.s}; }
};

/// The sum of `term(j, load(j))` for j < n, in an order that depends on n and the crew's size alone. A member makes
/// several loads before it uses one, for a long curve's block not to wait for each.
template <class Crew, class Load, class Term>
HR_CREW auto sum_over(const Crew& crew, int n, const Load& load, const Term& term) {
  constexpr int kAhead = Crew::size() > 256 ? 6 : 1;
  using T = decltype(term(0, load(0)));
  T sum{};
  for (int first = crew.rank(); first < n; first += kAhead * crew.size()) {
    decltype(load(0)) loaded[kAhead];
    HR_UNROLL_EVERYWHERE
    for (int i = 0; i < kAhead; ++i) loaded[i] = load(first + i * crew.size() < n ? first + i * crew.size() : first);
    HR_UNROLL_EVERYWHERE
    for (int i = 0; i < kAhead; ++i) {
      if (const int j = first + i * crew.size(); j < n) sum = sum + term(j, loaded[i]);
    }
  }
  return crew.reduce(sum, [](T a, T b) { return a + b; });
}

template <class Crew, class Term>
HR_CREW auto sum_over(const Crew& crew, int n, const Term& term) {
  return sum_over(crew, n, [](int j) { return j; }, [&](int j, int /*same*/) { return term(j); });
}

}  // namespace hr::period
