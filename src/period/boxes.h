// Box least squares: a box's merit, and the lattices of cells on which three of the families lie.
#pragma once

#include "period/arithmetic.h"
#include "period/fixed_point.h"
#include "period/records.h"

namespace hr::period {

template <class U>
using RealOf = std::conditional_t<sizeof(U) == 4, float, double>;

template <class U>
constexpr RealOf<U> kUnit = static_cast<RealOf<U>>(sizeof(U) == 4 ? 0x1p-32 : 0x1p-64);

template <class U>
HR_CREW RealOf<U> as_signed(U sum) {
  return static_cast<RealOf<U>>(static_cast<std::make_signed_t<U>>(sum));
}

/// s / sqrt(r (1 - r)), over the root of 4 units, which is NaN for a box that holds no point or all. Read as signed,
/// the weight is the smaller of r and 1 - r, so that neither cancels.
template <class U>
HR_CREW RealOf<U> signed_root(Sums<U> box) {
  const RealOf<U> lighter = std::abs(as_signed(box.w));
  return as_signed(box.s) * inverse_root(std::fma(lighter * -kUnit<U>, lighter, lighter));
}

template <class U>
HR_CREW RealOf<U> weight_outside(Sums<U> box) {
  return static_cast<RealOf<U>>(U{0} - box.w) * kUnit<U>;
}

/// The best box so far at one frequency.
template <class U>
struct BestBox {
  using R = RealOf<U>;

  R merit = -1;
  Sums<U> sums{};
  double q = kNaN, phi0 = kNaN;

  /// Negative or NaN for a box that does not count.
  static HR_CREW R merit_of(const Settings& settings, Sums<U> box) {
    R merit = signed_root(box);
    merit *= std::abs(merit);
    if (settings.box.objective == BlsOptions::Objective::likelihood) merit *= reciprocal(weight_outside(box));
    if (settings.box.sign == BlsOptions::Sign::both) return std::abs(merit);
    return box.s == 0 ? -2 : settings.box.sign == BlsOptions::Sign::dip ? -merit : merit;
  }

  HR_CREW bool admits(R other) const { return other >= merit && other >= 0; }

  /// Of equal boxes the narrowest wins, and then the earliest.
  HR_CREW void offer(const BestBox& other) {
    if (admits(other.merit) && (other.merit > merit || other.q < q || (other.q == q && other.phi0 < phi0)))
      *this = other;
  }

  HR_CREW void store(const Job& job, int index, Index slot, double f) const {
    const Curve& curve = job.data.curves[index];
    const double p = merit > 0 ? 4.0 * kUnit<U> * merit : 0;
    const BlsOptions::Objective objective = job.settings.box.objective;
    if (job.out != nullptr) {
      job.store(index, slot,
                objective == BlsOptions::Objective::likelihood ? curve.root_chi2 * curve.root_chi2 * p / 2
                : objective == BlsOptions::Objective::snr      ? curve.root_chi2 * sqrt(fmin(p, 1.0))
                                                               : fmin(p, 1.0));
    }
    if (job.extras[kQ] == nullptr) return;
    const double unit = kUnit<U>;
    const double spread =
        merit < 0 ? kNaN : static_cast<double>(sums.w) * unit * static_cast<double>(U{0} - sums.w) * unit;
    job.extra(kQ, index, slot) = q;
    job.extra(kPhi0, index, slot) = phi0;
    job.extra(kDepth, index, slot) =
        -2 * unit * static_cast<double>(static_cast<std::make_signed_t<U>>(sums.s)) / spread * curve.sigma;
    job.extra(kDepthErr, index, slot) = curve.sigma / curve.root_chi2 / sqrt(spread);
    job.extra(kDuration, index, slot) = q / f;
    job.extra(kTransitTime, index, slot) = curve.t_ref + (merit < 0 ? kNaN : phase_of(phi0 + q / 2) / f);
  }
};

/// floor(x), forgiving the rounding of an integer.
HR_PORTABLE double whole(double x) { return floor(x + 1e-9); }

/// Cells of equal width. A box starts at one of the first `starts`, and is one of the settings' widths, up to `widest`.
///
/// Where a cycle is not a whole number of cells, the lattice runs on past phase 1, and points near phase 0 are counted
/// a second time there.
struct Lattice {
  int starts = 0;
  int widest = 0;
  bool is_cyclic = true;
  double scale = 0;  ///< Cells in a cycle.
  /// A 32-bit phase's cell is its product with `multiplier`, shifted down by 32 + `shift`.
  std::uint32_t multiplier = 0;
  int shift = 0;

  static HR_PORTABLE Lattice cyclic(int cells, int widest) {
    return {cells, widest, true, static_cast<double>(cells), static_cast<std::uint32_t>(cells), 0};
  }

  /// The cells that points are added to, and the running sums that boxes read.
  HR_PORTABLE int cells() const { return is_cyclic ? starts : starts + widest; }
  HR_PORTABLE int extent() const { return starts + widest + 1; }

  /// Of a phase, `turns` cycles later.
  HR_CREW int cell_of(std::uint32_t phase, int turns = 0) const {
    const auto high = static_cast<std::uint32_t>(std::uint64_t{phase} * multiplier >> 32U);
    return static_cast<int>((high + turns * multiplier) >> shift);
  }
  HR_CREW int cell_of(double phase, int turns = 0) const {
    const auto cell = static_cast<int>(product(phase + turns, scale));
    return turns == 0 && cell >= starts ? starts - 1 : cell;
  }
};

/// The lattices of one frequency: several for the ladder, and otherwise one.
class Rungs {
 public:
  HR_PORTABLE explicit Rungs(const Settings& settings) : settings_(&settings) {}
  HR_PORTABLE Rungs(const Settings& settings, double f, double qmin, double qmax) : settings_(&settings), f_(f) {
    if (settings.box.search == BlsOptions::Search::duration) return;
    coarse_ = static_cast<int>(whole(1 / qmax));
    const bool is_ladder = settings.box.search == BlsOptions::Search::ladder;
    last_ = static_cast<int>(is_ladder ? ceil(1 / qmin - 1e-9) : whole(1 / qmin));
    n_ = is_ladder ? coarse_ : last_;
  }

  static HR_CREW Rungs at(const Job& job, double f, Index k) {
    return {job.settings, f, job.qmin != nullptr ? job.qmin[k] : job.settings.box.qmin,
            job.qmax != nullptr ? job.qmax[k] : job.settings.box.qmax};
  }

  /// False after the last.
  HR_PORTABLE bool next() {
    if (n_ >= last_) return false;
    n_ += static_cast<int>(fmin(fmax(1.0, whole(settings_->box.dlogq * n_)), last_));
    return n_ <= last_;
  }
  HR_PORTABLE void go_to_last() { n_ = last_; }

  HR_PORTABLE Lattice lattice() const {
    const int noverlap = settings_->box.noverlap;
    if (settings_->box.search == BlsOptions::Search::binned)
      return Lattice::cyclic(n_ * noverlap, n_ / coarse_ * noverlap);
    if (settings_->box.search == BlsOptions::Search::ladder) return Lattice::cyclic(n_ * noverlap, noverlap);
    const double scale = 1 / f_ / settings_->box.cell;
    const auto starts = static_cast<int>(ceil(scale));
    const int longest = settings_->widths[settings_->box.widths - 1];
    const int shift = 28 - ilogb(scale);
    const auto multiplier = static_cast<std::uint32_t>(ldexp(scale, shift));
    const int below_cycle = static_cast<int>((multiplier - 1) >> shift);
    return {starts, longest < below_cycle ? longest : below_cycle, false, scale, multiplier, shift};
  }

 private:
  const Settings* settings_;
  double f_ = 0;
  int n_ = 1, coarse_ = 1, last_ = 1;
};

/// A lattice's running sums without touching the points, which are sorted by time: the sum below an edge is, over the
/// cycles, the running sum up to the first point past that edge. Its bits are those that folding gives, up to a
/// constant, since a point is judged by the same phase.
template <class U>
class Lookup {
 public:
  HR_CREW Lookup(const Job& job, int index, double f, const Lattice& lattice)
      : lattice_(lattice), f_(f), period_(1 / f), cell_(period_ / lattice.scale) {
    const Curve& curve = job.data.curves[index];
    if constexpr (sizeof(U) == 4) {
      sums_ = job.data.word_sums + curve.first + index;
    } else {
      sums_ = job.data.long_sums + curve.first + index;
    }
    clock_ = {job.data.clock + 2 * (curve.first + index), curve};
    dial_ = job.data.dial + 2 * (curve.first + index);
    n_ = curve.n;
    margin_ = 0x1p-26 + 0x1p-49 * f * (fabs(curve.tau0) + curve.span);
    first_cycle_ = floor(f * curve.tau0 - margin_) - (lattice.is_cyclic ? 0 : 1);
    cycles_ = static_cast<int>(floor(f * sums_[n_ - 1].tau + margin_) - first_cycle_) + 1;
  }

  /// Whether it is quicker than folding, if a look-up costs as much as so many points.
  static HR_CREW bool pays(const Job& job, const Curve& curve, double f, const Lattice& lattice, double cost) {
    return job.fdot == 0 && (f * curve.span + 2) * lattice.cells() * cost < curve.n;
  }

  /// Calls `add(edge, sums)` for the edges from `first` up to `end`, in each cycle in turn: time is swept once.
  template <class Add>
  HR_CREW void sweep(int first, int end, int step, const Add& add) const {
    for (int lap = 0; lap < cycles_; ++lap) {
      const double cycle = first_cycle_ + lap;
      const double start = start_of(cycle);
      for (int edge = first; edge < end; edge += step) {
        const double early = fma(static_cast<double>(edge), cell_, start);
        const Sample<U> found = glance(early, [&] { return search(early, cycle, edge); });
        add(edge, Sums<U>{found.w, found.s});
      }
    }
  }

 protected:
  HR_CREW double start_of(double cycle) const { return (cycle - margin_) * period_; }

  HR_CREW Sample<U> search(double early, double cycle, int edge) const {
    return sums_[first_past(clock_.slots[clock_.slot(early)], cycle, edge)];
  }

  /// The dial answers, unless a slot is crowded or a point is within rounding of the edge, which is just after `early`.
  /// The CPU has this in vectors too, as `LookupInLanes`.
  template <class Search>
  HR_CREW Sample<U> glance(double early, const Search& otherwise) const {
    if constexpr (sizeof(U) == 4) {
      const Sample<U>* slot = dial_ + clock_.slot(early);
      Sample<U> found = load(slot);
      const int is_past = static_cast<int>(found.tau < early) & static_cast<int>(found.tau > -kInfinity);
      if (is_past != 0) found = load(slot + is_past);
      if (found.tau >= fma(2 * margin_, period_, early)) [[likely]]
        return found;
    }
    return otherwise();
  }

  /// From point j on, by leaps that double.
  HR_CREW int first_past(int j, double cycle, int edge) const {
    const auto before = [&](int i) { return is_before(sums_[i].tau, cycle, edge); };
    int leap = 1;
    for (; leap <= n_ - j && before(j + leap - 1); leap *= 2) j += leap;
    return bisect(j, leap <= n_ - j ? j + leap - 1 : n_, before);
  }

  HR_CREW bool is_before(double tau, double cycle, int edge) const {
    if constexpr (sizeof(U) == 4) {
      // The difference is exact, and so is the sign of what is rounded only once.
      const double phase = fma(f_, tau, kBinRounder) - (kRounder + cycle);
      return fma(phase, static_cast<double>(lattice_.multiplier), -static_cast<double>(edge << lattice_.shift)) < 0;
    } else {
      const double cycles = product(f_, tau);
      const double turns = floor(cycles) - cycle;
      return turns < 0 || (turns < (lattice_.is_cyclic ? 1 : 2) &&
                           lattice_.cell_of(phase_of(cycles), static_cast<int>(turns)) < edge);
    }
  }

  Lattice lattice_;
  const Sample<U>* sums_;
  const Sample<std::uint32_t>* dial_;
  Clock clock_;
  int n_, cycles_;
  double f_, period_, cell_, first_cycle_;
  double margin_;  ///< In cycles: more than any rounding of a phase.
};

}  // namespace hr::period
