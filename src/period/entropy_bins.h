// The magnitude bins of conditional entropy, which are the same at every frequency.
#pragma once

#include "period/arithmetic.h"
#include "period/records.h"

namespace hr::period {

/// The points hold t, dy and y at first.
template <class Crew>
struct MagnitudeBins {
  using Statistic = EntropyOptions::Statistic;

  const Crew& crew;
  const Settings& settings;
  Curve& curve;
  Sample<double>* points;
  Sample<double>* lists;
  Band* bands;
  double least, half_range;

  HR_CREW double unit(double y) const { return (y / 2 - least / 2) / half_range; }

  /// Sorted by value, each bin is a run of points, with or without overlaps.
  HR_CREW void count() const {
    const int n = curve.n;
    const int bins = settings.entropy.mag_bins;
    const int overlap = settings.entropy.mag_overlap;
    crew.each(n, [&](int j) { points[j].w = j; });
    crew.sort(points, n,
              [](const Sample<double>& a, const Sample<double>& b) { return a.s != b.s ? a.s < b.s : a.w < b.w; });
    const auto start = [&](int m) {
      if (m >= bins) return n;
      if (settings.entropy.balanced) return static_cast<int>(Index{m} * n / bins);
      return bisect(0, n, [&](int j) { return product(bins, unit(points[j].s)) < m; });
    };
    const double layers = 1 + settings.entropy.phase_overlap;
    const Sums<double> sums = sum_over(crew, bins, [&](int m) {
      const Band band = bands[m] = {start(m), start(m + 1 + overlap)};
      const double column = layers * (band.end - band.begin);
      if (column == 0) return Sums<double>{};
      const double width = settings.entropy.balanced
                               ? fmax(unit(points[band.end - 1].s) - unit(points[band.begin].s), 1e-6)
                               : fmin(1 + overlap, bins - m) / bins;
      return Sums<double>{column, column * log(settings.entropy.statistic == Statistic::log_prob ? column : width)};
    });
    curve.mass = sums.w;
    curve.entropy_offset = settings.entropy.statistic == Statistic::log_prob  ? sums.s - sums.w * (log(sums.w) + 1)
                           : settings.entropy.statistic == Statistic::density ? sums.s / sums.w
                                                                              : 0;
    crew.each(n, [&](int j) { points[j] = {points[j].tau - curve.t_ref, 1, 0}; });
  }

  HR_CREW void widen() {
    crew.sort(points, curve.n, [](const Sample<double>& a, const Sample<double>& b) {
      return a.w != b.w ? a.w < b.w : a.tau != b.tau ? a.tau < b.tau : a.s < b.s;
    });
    const double margin = settings.entropy.max_sigma * (points[(curve.n - 1) / 2].w / 2 + points[curve.n / 2].w / 2);
    least -= margin;
    half_range += margin;
  }

  HR_CREW double mass_in(int m, const Sample<double>& point) const {
    const double bins = settings.entropy.mag_bins;
    const double low = m / bins;
    const double high = (m + 1 + settings.entropy.mag_overlap) / bins;
    const double u = unit(point.s);
    const double sigma = fmax(point.w / 2 / half_range, 1e-300);
    const double reach = settings.entropy.max_sigma * sigma;
    if (m >= bins || high < u - reach || low > u + reach) return 0;
    return (erf((high - u) / sigma * M_SQRT1_2) - erf((low - u) / sigma * M_SQRT1_2)) / 2;
  }

  /// Each pair of bins lists the points that have mass in either, with those masses for w and s.
  HR_CREW void weigh() const {
    double mass = 0;
    for (int list = 0, end = 0; list < settings.lists(); ++list) {
      const auto member = [&](int j) {
        return Sample<double>{points[j].tau - curve.t_ref, mass_in(2 * list, points[j]),
                              mass_in(2 * list + 1, points[j])};
      };
      const auto counts = [](const Sample<double>& point) { return point.w + point.s > 0 ? 1 : 0; };
      const int begin = end;
      end += crew.scan(
          curve.n, [&](int j) { return counts(member(j)); },
          [&](int j, int before) {
            if (const Sample<double> point = member(j); counts(point) != 0) lists[begin + before] = point;
          });
      if (crew.rank() == 0) bands[list] = {begin, end};
      mass += sum_over(crew, end - begin, [&](int j) { return lists[begin + j].w + lists[begin + j].s; });
    }
    curve.mass = mass * (1 + settings.entropy.phase_overlap);
    const double width = (1.0 + settings.entropy.mag_overlap) / settings.entropy.mag_bins;
    curve.entropy_offset = settings.entropy.statistic == Statistic::density ? log(width) : 0;
  }
};

template <class Crew>
HR_CREW void bin_magnitudes(const Crew& crew, const Settings& settings, const Prepared& data, int index, double least,
                            double most, Curve& curve) {
  const Index first = curve.first * settings.lists();
  Band* bands = data.bands + Index{index} * settings.entropy.mag_bins;
  MagnitudeBins<Crew> bins{
      crew, settings, curve, data.points + curve.first, data.lists + first, bands, least, most / 2 - least / 2};
  if (settings.entropy.widen) bins.widen();
  if (settings.entropy.weighted) {
    bins.weigh();
  } else {
    bins.count();
  }
  curve.fits_narrow = curve.mass > 1e-6 && curve.n < (1 << 24);
  if (!(curve.mass > 1e-250)) curve.status = Status::uneven_weights;
  if (data.floats != nullptr) {
    crew.each(settings.entropy.weighted ? bands[settings.lists() - 1].end : curve.n, [&](int j) {
      const Sample<double>& point = data.lists[first + j];
      data.floats[first + j] = {point.tau, static_cast<float>(point.w), static_cast<float>(point.s)};
    });
  }
  if (data.log_factorials != nullptr) {
    crew.each(curve.n + 1, [&](int j) { data.log_factorials[curve.first + index + j] = log_gamma(j + 1.0); });
  }
}

}  // namespace hr::period
