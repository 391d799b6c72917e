// Samples as integers, whose sums are exact in any order. The weights sum to 2^bits, which wraps to zero, and s sums to
// zero too. So a cyclic box is a difference of two running sums, and one that holds no point or all has a weight of 0.
#pragma once

#include "period/arithmetic.h"
#include "period/records.h"

namespace hr::period {

/// A curve's span in even slots, two for each point, with the first point in or after each.
struct Clock {
  int* slots = nullptr;
  double start = 0, rate = 0, last = 0;

  Clock() = default;
  HR_CREW Clock(int* slots, const Curve& curve)
      : slots(slots), start(curve.tau0), rate(2.0 * curve.n / curve.span), last(2.0 * curve.n) {}

  HR_CREW int slot(double tau) const {
    const double place = (tau - start) * rate;
    const double below_end = place < last ? place : last;
    return static_cast<int>(below_end > 0 ? below_end : 0);
  }
};

/// A rounding of one `unit` in the weight of a point moves a box's power by up to d^2 units.
struct Quantum {
  double unit, absolute, relative;

  HR_CREW bool harms(const Sample<double>& point) const {
    const double d = point.s / point.w;
    return (unit < point.w ? unit : point.w) * d * d > absolute + relative * point.s * d;
  }
};

template <class Crew>
HR_CREW void fix_samples(const Crew& crew, const Settings& settings, const Prepared& data, int index, Curve& curve) {
  using Long = std::uint64_t;
  using Word = std::uint32_t;
  const Sample<double>* points = data.points + curve.first;
  Sample<Long>* longs = data.longs + curve.first;
  const int n = curve.n;

  const Quantum wide = settings.is_double ? Quantum{0x1p-65, 8e-10, 0} : Quantum{0x1p-65, 5e-7, 5e-5};
  const Sums<int> harmed = sum_over(crew, n, [&](int j) {
    const Quantum narrow{0x1p-32, 1e-7, 3e-5};
    return Sums<int>{wide.harms(points[j]) ? 1 : 0, narrow.harms(points[j]) || points[j].w < 0x1p-24 ? 1 : 0};
  });
  curve.fits_narrow = harmed.s == 0;
  if (harmed.w > 0) {
    curve.status = Status::uneven_weights;
    return;
  }

  // The heaviest point takes up the rounding of the others.
  const auto heavier = [&](int a, int b) {
    return points[a].w > points[b].w || (points[a].w == points[b].w && a < b) ? a : b;
  };
  int heaviest = 0;
  for (int j = crew.rank(); j < n; j += crew.size()) heaviest = heavier(heaviest, j);
  heaviest = crew.reduce(heaviest, heavier);
  const Sums<Long> others = sum_over(crew, n, [&](int j) {
    if (j == heaviest) return Sums<Long>{};
    longs[j] = {points[j].tau, static_cast<Long>(fmax(points[j].w * 0x1p64 + 0.5, 1.0)),
                static_cast<Long>(static_cast<Index>(rint(points[j].s * 0x1p63)))};
    return Sums<Long>{longs[j].w, longs[j].s};
  });
  if (crew.rank() == 0) longs[heaviest] = {points[heaviest].tau, 0 - others.w, 0 - others.s};
  crew.sync();
  if (!settings.is_on_lattice()) return;

  // Words are differences of rounded running sums, so their errors cancel rather than build up.
  Sample<Long>* long_sums = data.long_sums + curve.first + index;
  Sample<Word>* word_sums = data.word_sums + curve.first + index;
  const auto high = [](Long sum) { return static_cast<Word>(sum >> 32U); };
  const auto term = [&](int j) { return j < n ? Sums<Long>{longs[j].w, longs[j].s} : Sums<Long>{}; };
  crew.scan(n + 1, term, [&](int j, Sums<Long> before) {
    const double tau = j < n ? longs[j].tau : kInfinity;
    const Sums<Long> after = before + term(j);
    long_sums[j] = {tau, before.w, before.s};
    word_sums[j] = {tau, high(before.w), high(before.s)};
    if (j == n) return;
    data.words[curve.first + j] = {tau, high(after.w) - high(before.w), high(after.s) - high(before.s)};
    data.times[curve.first + j] = tau;
  });

  const Clock clock(data.clock + 2 * (curve.first + index), curve);
  Sample<Word>* dial = data.dial + 2 * (curve.first + index);
  crew.each(n + 1, [&](int j) {
    const auto slot_of = [&](int i) { return i < 0 ? -1 : i < n ? clock.slot(word_sums[i].tau) : 2 * n + 1; };
    const int last = slot_of(j);
    Sample<Word> sums = word_sums[j];
    for (int slot = slot_of(j - 1) + 1; slot <= last; ++slot) {
      if (slot == last && j < n && slot_of(j + 1) == last) sums.tau = -kInfinity;
      clock.slots[slot] = j;
      dial[slot] = sums;
    }
  });
}

}  // namespace hr::period
