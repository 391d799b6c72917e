// The sizes that the formulas and their callers must agree on.
#pragma once

#include "period/arithmetic.h"
#include "period/records.h"

namespace hr::period {

/// The non-uniform transform spreads a point over so many cells, with the kernel
/// exp(kSpreadShape cells (sqrt(1 - x^2) - 1)), on a grid of twice as many cells as frequencies.
template <class R>
constexpr int kSpreadCells = sizeof(R) == 4 ? 7 : 14;
constexpr double kSpreadShape = 2.3;

/// One over the spreading kernel's Fourier transform, as a polynomial.
template <class R>
struct Taper {
  static constexpr int kTerms = sizeof(R) == 4 ? 8 : 16;
  R coefficients[kTerms];

  static const Taper& get();

  /// `place` runs from -1 to 1 across a tile.
  HR_PORTABLE R operator()(R place) const {
    const R u = 2 * place * place - 1;
    R sum = 0;
    for (int i = kTerms - 1; i >= 0; --i) sum = sum * u + coefficients[i];
    return sum;
  }
};

/// Power is even in the frequency, so a descending grid is transformed as its ascending mirror image.
struct Ascending {
  double sign, f0, df;

  HR_PORTABLE explicit Ascending(const Curve& curve)
      : sign(curve.df < 0 ? -1 : 1), f0(sign * curve.f0), df(sign * curve.df) {}
};

/// Stores a `nufft` from the transforms of its real and imaginary strengths, taken on the ascending grid and from the
/// first time.
HR_CREW void store_shifted(const Job& job, int index, Index slot, double real_re, double real_im, double imaginary_re,
                           double imaginary_im) {
  const Curve& curve = job.data.curves[index];
  const double sign = Ascending(curve).sign;
  const double re = real_re - sign * imaginary_im;
  const double im = sign * real_im + imaginary_re;
  double sine = 0;
  double cosine = 0;
  sincos_turn(turn_of(job.frequency_at(curve, job.first + slot), curve.tau0), sine, cosine);
  job.store(index, slot, re * cosine - im * sine);
  job.extra(0, index, slot) = re * sine + im * cosine;
}

constexpr int kSeriesBlock = 6;
/// Phase bins that fit in a register of counters.
constexpr int kCountedBins = 10;
/// Sums over bins are moved aside after so many points, to keep float32's rounding small.
constexpr int kFoldRun = 1024;

/// The numbers that each frequency keeps.
HR_PORTABLE int solver_cells(const Settings& settings) {
  const int n = 2 * settings.ls.terms;
  return n == 2 ? 8 : 6 * n + n * (n + 1) / 2;
}

HR_PORTABLE bool is_counted(const Settings& settings, Route route) {
  return settings.method == Method::entropy && route.narrow && settings.bins <= kCountedBins &&
         !settings.entropy.weighted && settings.entropy.phase_overlap == 0;
}

/// The tables of bins, besides the one that long curves take for a run.
HR_PORTABLE int tables_of(const Settings& settings) { return settings.method == Method::entropy ? 2 : 1; }

/// Counts are exact without them.
HR_PORTABLE bool has_runs(const Settings& settings, Route route) {
  return route.narrow && (settings.method == Method::pdm || settings.entropy.weighted);
}

/// The numbers that each lane of a wheel keeps, for curves of up to so many points.
HR_PORTABLE Index wheel_cells(const Settings& settings, Route route, int points) {
  if (settings.is_harmonic()) return solver_cells(settings);
  if (settings.is_binless()) return 4 * Index{settings.pdm.harmonics};
  if (is_counted(settings, route)) return 0;
  return 2 * Index{settings.bins} * (tables_of(settings) + (has_runs(settings, route) && points > kFoldRun ? 1 : 0));
}

}  // namespace hr::period
