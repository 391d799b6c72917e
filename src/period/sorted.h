// The statistics that need the points in order of phase: binless PDM, and boxes whose edges lie on no lattice.
#pragma once

#include "period/arithmetic.h"
#include "period/boxes.h"

namespace hr::period {

/// A curve at one frequency, sorted by counting. A place may run on round the circle either way, from -n to 2 n.
class Circle {
 public:
  using Long = std::uint64_t;

  static HR_PORTABLE Index bytes(int points) { return round_up(36 * (Index{points} + 1), 16); }

  template <class Crew>
  HR_CREW Circle(const Crew& crew, const Job& job, const Curve& curve, double f, std::byte* memory)
      : n_(curve.n),
        keys_(reinterpret_cast<Key*>(memory)),
        sums_(reinterpret_cast<Sums<Long>*>(keys_ + n_)),
        starts_(reinterpret_cast<int*>(sums_ + n_)) {
    constexpr int kCrowded = 48;
    const Sample<double>* points = job.samples<double>(curve);
    auto* unsorted = reinterpret_cast<Key*>(sums_);
    crew.each(n_ + 1, [&](int bucket) { starts_[bucket] = 0; });
    const int crowded = sum_over(crew, n_, [&](int j) {
      const double tau = points[j].tau;
      const double phase = phase_of(product(f, tau) + job.chirp(tau));
      const int place = crew.increment(starts_[bucket_of(phase)]);
      keys_[j] = {phase, j, place};
      return place > kCrowded ? 1 : 0;
    });
    crew.scan(
        n_ + 1, [&](int bucket) { return starts_[bucket]; }, [&](int bucket, int before) { starts_[bucket] = before; });
    const auto less = [](const Key& a, const Key& b) {
      return a.phase < b.phase || (a.phase == b.phase && a.point < b.point);
    };
    if (crowded > 0) {
      crew.sort(keys_, n_, less);
    } else {
      crew.each(n_, [&](int j) { unsorted[starts_[bucket_of(keys_[j].phase)] + keys_[j].place] = keys_[j]; });
      crew.each(n_, [&](int i) {
        const Key own = unsorted[i];
        const int begin = i - own.place;
        const int end = starts_[bucket_of(own.phase) + 1];
        int place = begin;
        for (int other = begin; other < end; ++other) place += less(unsorted[other], own) ? 1 : 0;
        keys_[place] = own;
      });
    }
    if (!job.settings.is_fixed()) return;
    const Sample<Long>* longs = job.samples<Long>(curve);
    crew.scan(
        n_, [&](int i) { return Sums<Long>{longs[keys_[i].point].w, longs[keys_[i].point].s}; },
        [&](int i, Sums<Long> before) { sums_[i] = before; });
  }

  HR_CREW int point(int place) const { return keys_[wrapped(place)].point; }
  HR_CREW double phase(int place) const { return keys_[wrapped(place)].phase; }
  /// From `origin` on to a place, in cycles.
  HR_CREW double distance(double origin, int place) const { return phase(place) - origin + turns(place); }
  HR_CREW Sums<Long> sum(int begin, int end) const {
    return sums_[wrapped(end < 2 * n_ ? end : 0)] - sums_[wrapped(begin)];
  }

  /// The first place that is not `before`, which is known to lie at about `phase`, from -1/2 to 2.
  template <class Before>
  HR_CREW int first_at(double phase, const Before& before) const {
    constexpr double kSlack = 1e-4;
    const auto start = [&](int bucket) {
      return bucket >= 2 * n_ ? 2 * n_ : starts_[wrapped(bucket)] + turns(bucket) * n_;
    };
    const double near = phase * n_ - kSlack;
    const double low = floor(near);
    const auto bucket = static_cast<int>(low);
    return bisect(start(bucket), start(bucket + (near - low < 1 - 2 * kSlack ? 1 : 2)), before);
  }

 private:
  struct alignas(16) Key {
    double phase;
    int point;
    int place;  ///< Within its bucket.
  };

  HR_CREW int bucket_of(double phase) const {
    const auto bucket = static_cast<int>(phase * n_);
    return bucket < n_ ? bucket : n_ - 1;
  }
  HR_CREW int turns(int place) const { return place < 0 ? -1 : place < n_ ? 0 : 1; }
  HR_CREW int wrapped(int place) const { return place - turns(place) * n_; }

  int n_;
  Key* keys_;
  Sums<Long>* sums_;
  int* starts_;
};

/// A point's share of p = 1 - sum w (d - model)^2.
HR_CREW double explained(const Sample<double>& point, double model) { return model * (2 * point.s - point.w * model); }

struct Binless {
  static HR_PORTABLE Index bytes(const Settings& /*settings*/, int points) { return Circle::bytes(points); }

  template <class Crew>
  static HR_CREW void run(const Crew& crew, const Job& job, int index, Index slot, std::byte* memory) {
    const Curve& curve = job.data.curves[index];
    const Circle circle(crew, job, curve, job.frequency_at(curve, job.first + slot), memory);
    const Sample<double>* points = job.samples<double>(curve);
    const double dphi = job.settings.pdm.dphi;
    const auto by_tophat = [&](int i) {
      return job.settings.is_double ? tophat<double>(circle, dphi, i) : tophat<float>(circle, dphi, i);
    };
    const auto by_gauss = [&](int i) {
      return crew.is_stopped() ? 0 : explained(points[circle.point(i)], gauss(circle, points, curve.n, dphi, i));
    };
    const double p = job.settings.is_fixed() ? sum_over(crew, curve.n, by_tophat) : sum_over(crew, curve.n, by_gauss);
    if (crew.rank() == 0) job.store(index, slot, p);
  }

 private:
  /// The point's share of p. Its own weight and value are at hand, between two running sums.
  template <class R>
  static HR_CREW double tophat(const Circle& circle, double dphi, int i) {
    const double own = circle.phase(i);
    const int begin = circle.first_at(own - dphi, [&](int place) { return circle.distance(own, place) <= -dphi; });
    const int end = circle.first_at(own + dphi, [&](int place) { return circle.distance(own, place) < dphi; });
    const Sums<std::uint64_t> window = circle.sum(begin, end);
    const Sums<std::uint64_t> point = circle.sum(i, i + 1);
    const auto value = [](std::uint64_t s) { return 2 * static_cast<R>(static_cast<Index>(s)); };
    const R model = window.w == 0 ? 0 : value(window.s) * reciprocal(static_cast<R>(window.w));
    return model * R(0x1p-64) * (2 * value(point.s) - static_cast<R>(point.w) * model);
  }

  static HR_CREW double gauss(const Circle& circle, const Sample<double>* points, int n, double dphi, int i) {
    const Sample<double>& own = points[circle.point(i)];
    // Beyond this, all the curve's weight would be under 1e-13 of the point's own.
    const double reach = fmin(0.5, dphi * sqrt(2 * (30 - log(own.w))));
    Sums<double> sums{own.w, own.s};
    int seen = 1;
    for (int step = -1; step <= 1; step += 2) {
      for (int place = i + step; seen < n; place += step, ++seen) {
        const double distance = circle.distance(circle.phase(i), place);
        if (fabs(distance) > reach) break;
        const Sample<double>& other = points[circle.point(place)];
        const double weight = exp(-0.5 * (distance / dphi) * (distance / dphi));
        sums = sums + Sums<double>{weight * other.w, weight * other.s};
      }
    }
    return sums.s / sums.w;
  }
};

struct FreeBoxes {
  using Best = BestBox<std::uint64_t>;

  static HR_PORTABLE Index bytes(const Settings& /*settings*/, int points) { return Circle::bytes(points); }

  template <class Crew>
  static HR_CREW void run(const Crew& crew, const Job& job, int index, Index slot, std::byte* memory) {
    const Index k = job.index_at(index, slot);
    if (k < 0) return;
    const Curve& curve = job.data.curves[index];
    const double f = job.frequency_at(curve, k);
    const Circle circle(crew, job, curve, f, memory);
    Best best = job.settings.box.search == BlsOptions::Search::custom ? custom(crew, job.settings, circle)
                                                                      : exact(crew, job, circle, curve.n, k);
    best = crew.reduce(best, [](Best a, const Best& b) {
      a.offer(b);
      return a;
    });
    if (crew.rank() == 0) best.store(job, index, slot, f);
  }

 private:
  template <class Crew>
  static HR_CREW Best custom(const Crew& crew, const Settings& settings, const Circle& circle) {
    Best best;
    for (int start = crew.rank(); start < settings.box.phases; start += crew.size()) {
      const double phi0 = settings.numbers[settings.box.widths + start];
      const int begin = circle.first_at(phi0, [&](int place) { return circle.distance(phi0, place) < 0; });
      for (int width = 0; width < settings.box.widths; ++width) {
        const double q = settings.numbers[width];
        const int end = circle.first_at(phi0 + q, [&](int place) { return circle.distance(phi0, place) < q; });
        best.offer({Best::merit_of(settings, circle.sum(begin, end)), circle.sum(begin, end), q, phi0});
      }
    }
    return best;
  }

  /// Every run of points that splits no equal phases, with its edges midway to the neighbours.
  template <class Crew>
  static HR_CREW Best exact(const Crew& crew, const Job& job, const Circle& circle, int n, Index k) {
    const double qmin = job.qmin != nullptr ? job.qmin[k] : job.settings.box.qmin;
    const double qmax = job.qmax != nullptr ? job.qmax[k] : job.settings.box.qmax;
    const auto is_edge = [&](int place) {
      return place == 0 || place == n || circle.phase(place - 1) != circle.phase(place);
    };
    const auto edge = [&](int place) { return (circle.distance(0, place - 1) + circle.distance(0, place)) / 2; };
    Best best;
    for (int begin = crew.rank(); begin < n && !crew.is_stopped(); begin += crew.size()) {
      if (!is_edge(begin)) continue;
      const double left = edge(begin);
      for (int end = begin + 1; end < begin + n; ++end) {
        const double q = edge(end) - left;
        if (q > qmax) break;
        if (q < qmin || !is_edge(end)) continue;
        const double merit = Best::merit_of(job.settings, circle.sum(begin, end));
        if (best.admits(merit)) best.offer({merit, circle.sum(begin, end), q, phase_of(left)});
      }
    }
    return best;
  }
};

}  // namespace hr::period
