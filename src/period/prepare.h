// From a caller's rows to the samples that the searches read. A crew takes a curve.
#pragma once

#include "period/arithmetic.h"
#include "period/entropy_bins.h"
#include "period/fixed_point.h"
#include "period/records.h"

namespace hr::period {

/// A chunk's times, values and uncertainties: vectors that hold all its curves, or matrices with a row for each.
struct Source {
  hr::Grid arrays[3];
  bool is_ragged = false;

  HR_CREW double at(int array, int index, const Curve& curve, int j) const {
    return is_ragged ? arrays[array](curve.first + j, 0) : arrays[array](index, j);
  }
};

/// One look at all the rows.
struct Survey {
  static constexpr int kNone = std::numeric_limits<int>::max();

  double least_t = kInfinity, most_t = -kInfinity, least_y = kInfinity, most_y = -kInfinity;
  double least_dy = kInfinity, heaviest_t = 0, heaviest_y = 0;
  int heaviest = kNone;
  int kept = 0;
  int not_finite = kNone, bad_error = kNone;

  static HR_CREW Survey of(int j, double t, double y, double dy) {
    if (!(fabs(t) < kInfinity && fabs(y) < kInfinity && fabs(dy) < kInfinity)) return {.not_finite = j};
    return {t, t, y, y, dy, t, y, j, 1, kNone, dy > 0 ? kNone : j};
  }

  friend HR_CREW Survey operator+(const Survey& a, const Survey& b) {
    const auto least = [](auto x, auto y) { return x < y ? x : y; };
    const bool first = a.least_dy < b.least_dy || (a.least_dy == b.least_dy && a.heaviest < b.heaviest);
    return {least(a.least_t, b.least_t),         -least(-a.most_t, -b.most_t),    least(a.least_y, b.least_y),
            -least(-a.most_y, -b.most_y),        least(a.least_dy, b.least_dy),   first ? a.heaviest_t : b.heaviest_t,
            first ? a.heaviest_y : b.heaviest_y, first ? a.heaviest : b.heaviest, a.kept + b.kept,
            least(a.not_finite, b.not_finite),   least(a.bad_error, b.bad_error)};
  }
};

/// Every member of the crew keeps its own copy of the curve's record, and all copies agree.
template <class Crew>
class Preparation {
 public:
  HR_CREW Preparation(const Crew& crew, const Settings& settings, const Prepared& data, int index)
      : crew_(crew), settings_(settings), data_(data), index_(index), curve_(data.curves[index]) {}

  HR_CREW void run(const Source& source) {
    read(source);
    if (curve_.status == Status::ok) arrange();
    crew_.sync();
    if (crew_.rank() == 0) data_.curves[index_] = curve_;
  }

 private:
  HR_CREW Sample<double>* points() const { return data_.points + curve_.first; }

  /// Leaves t, dy and y in the places of tau, w and s.
  HR_CREW void read(const Source& source) {
    const auto row = [&](int j) {
      return Sample<double>{source.at(0, index_, curve_, j), source.at(2, index_, curve_, j),
                            settings_.ls.window ? 1 : source.at(1, index_, curve_, j)};
    };
    const bool is_nufft = settings_.method == Method::nufft;  // Its dy is an imaginary part.
    const auto look = [&](int j, const Sample<double>& raw) {
      return Survey::of(j, raw.tau, raw.s, is_nufft ? 1 + 0 * raw.w : raw.w);
    };
    survey_ = sum_over(crew_, curve_.given, row, [&](int j, const Sample<double>& raw) {
      points()[j] = raw;
      return look(j, raw);
    });
    curve_.n = settings_.omits ? survey_.kept : curve_.given;
    curve_.status = judge();
    if (curve_.status == Status::not_finite || curve_.status == Status::bad_error) {
      curve_.bad_row = curve_.status == Status::not_finite ? survey_.not_finite : survey_.bad_error;
      const Sample<double> raw = row(curve_.bad_row);
      curve_.bad_array = !(fabs(raw.tau) < kInfinity) ? 0 : !(fabs(raw.s) < kInfinity) ? 1 : 2;
      curve_.bad_value = source.at(curve_.bad_array, index_, curve_, curve_.bad_row);
    }
    if (curve_.status != Status::ok || curve_.n == curve_.given) return;
    const auto kept = [&](int j) { return look(j, row(j)).kept; };
    crew_.scan(curve_.given, kept, [&](int j, int before) {
      if (kept(j) != 0) points()[before] = row(j);
    });
  }

  HR_CREW Status judge() const {
    if (survey_.not_finite != Survey::kNone && !settings_.omits) return Status::not_finite;
    if (survey_.bad_error != Survey::kNone) return Status::bad_error;
    if (curve_.n < settings_.least_points) return Status::too_few_points;
    if (curve_.n > settings_.most_points) return Status::too_many_points;
    if (settings_.method == Method::nufft) return Status::ok;
    if (survey_.least_t == survey_.most_t) return Status::no_span;
    return survey_.least_y == survey_.most_y && !settings_.ls.window ? Status::constant : Status::ok;
  }

  HR_CREW void arrange() {
    if (!(fabs(curve_.t_ref) < kInfinity)) curve_.t_ref = survey_.least_t;
    curve_.tau0 = survey_.least_t - curve_.t_ref;
    curve_.span = survey_.most_t - survey_.least_t;
    curve_.anchor = survey_.heaviest_t - curve_.t_ref;
    if (settings_.is_harmonic() || settings_.is_on_lattice()) sort_by_time();
    if (settings_.method == Method::entropy) {
      bin_magnitudes(crew_, settings_, data_, index_, survey_.least_y, survey_.most_y, curve_);
    } else if (settings_.method == Method::nufft) {
      crew_.each(curve_.n,
                 [&](int j) { points()[j] = {points()[j].tau - curve_.t_ref, points()[j].s, points()[j].w}; });
    } else {
      standardize();
    }
    if (settings_.is_fixed() && curve_.status == Status::ok) fix_samples(crew_, settings_, data_, index_, curve_);
  }

  HR_CREW void sort_by_time() const {
    const Sample<double>* p = points();
    const auto neighbors = [&](int j) { return Sums<double>{p[j].tau, p[j + 1].tau}; };
    if (sum_over(crew_, curve_.n - 1, neighbors, [](int /*j*/, Sums<double> two) { return two.s < two.w ? 1 : 0; }) ==
        0)
      return;
    crew_.sort(points(), curve_.n, [](const Sample<double>& a, const Sample<double>& b) {
      return a.tau != b.tau ? a.tau < b.tau : a.w != b.w ? a.w < b.w : a.s < b.s;
    });
  }

  /// Values are taken about the heaviest point's and scaled to their range, so that no offset cancels and no unit
  /// overflows. The mean is then removed twice.
  HR_CREW void standardize() {
    using Two = Sums<double>;
    Sample<double>* p = points();
    const int n = curve_.n;
    const bool centers = settings_.ls.centers;
    const double origin = centers ? survey_.heaviest_y / 2 : 0;
    const double unit = fmax(fabs(survey_.least_y / 2 - origin), fabs(survey_.most_y / 2 - origin));
    const auto load = [&](int j) { return p[j]; };
    const Two raw = sum_over(crew_, n, load, [&](int j, const Sample<double>& given) {
      const double ratio = survey_.least_dy / given.w;
      const Sample<double> point = {given.tau - curve_.t_ref, ratio * ratio, (given.s / 2 - origin) / unit};
      p[j] = point;
      return Two{point.w, point.w * point.s};
    });
    const double share = 1 / raw.w;
    const double per_span = 1 / curve_.span;
    const double rough = centers ? raw.s * share : 0;
    const Sums<Two> moments = sum_over(crew_, n, load, [&](int /*j*/, const Sample<double>& point) {
      const double w = point.w * share;
      const double d = point.s - rough;
      const double x = (point.tau - curve_.anchor) * per_span;
      return Sums<Two>{{w * d, w * d * d}, {w * x, w * x * x}};
    });
    const double rest = centers ? moments.w.w : 0;
    const double deviation = sqrt(moments.w.s - rest * rest);
    curve_.time_variance = (moments.s.s - moments.s.w * moments.s.w) * curve_.span * curve_.span;
    curve_.sigma = 2 * unit * deviation;
    curve_.root_chi2 = curve_.sigma / survey_.least_dy * sqrt(raw.w);

    const double scale = 1 / deviation;
    const Extremes extremes = sum_over(crew_, n, load, [&](int j, const Sample<double>& point) {
      const double w = point.w * share;
      const double d = (point.s - rough - rest) * scale;
      p[j] = {point.tau, w, w * d};
      if (data_.floats != nullptr) {
        data_.floats[curve_.first + j] = {point.tau, static_cast<float>(w), static_cast<float>(w * d)};
      }
      return Extremes{d, d, w, w};
    });
    curve_.least_d = extremes.least_d;
    curve_.most_d = extremes.most_d;
    // Under one dominant weight, Lomb-Scargle in float32 would doubt nearly every frequency.
    curve_.fits_narrow = settings_.is_harmonic() ? extremes.most_w < 0.9 : extremes.least_w > 1e-30;
    if (!(extremes.least_w > 1e-280 && scale < kInfinity)) curve_.status = Status::uneven_weights;
  }

  struct Extremes {
    double least_d = kInfinity, most_d = -kInfinity, least_w = kInfinity, most_w = 0;

    HR_CREW Extremes operator+(const Extremes& b) const {
      return {least_d < b.least_d ? least_d : b.least_d, most_d > b.most_d ? most_d : b.most_d,
              least_w < b.least_w ? least_w : b.least_w, most_w > b.most_w ? most_w : b.most_w};
    }
  };

  Crew crew_;
  const Settings& settings_;
  const Prepared& data_;
  int index_;
  Curve curve_;
  Survey survey_;
};

}  // namespace hr::period
