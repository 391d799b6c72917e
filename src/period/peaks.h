// Peaks of a spectrum that may be seen only a window at a time.
//
// Each tile of the grid is first reduced to a summary, with its best candidate. Picking then takes the best summary
// again and again. If that candidate is too near a peak already taken, its tile is looked at anew; where the tile is no
// longer in the window, the picker asks for it, and goes on from there when it is called again.
#pragma once

#include "period/arithmetic.h"
#include "period/records.h"

namespace hr::period {

constexpr int kPeakTile = 1024;

struct Candidate {
  double score = -kInfinity;
  Index index = -1;
};

struct TileSummary {
  Candidate best;
  double count, mean, squares;  ///< Of the scores that are not masked; `squares` about their mean.
};

/// A curve's peaks, as rows of float64 with an entry for each. The fields of its boxes follow.
enum PeakField : std::uint8_t { kIndex, kValue, kSignificance, kFrequency, kStep, kPeakFields };

struct Picking {
  const std::uint8_t* mask = nullptr;
  const double* intervals = nullptr;  ///< Their ends, ascending.
  int interval_count = 0;
  /// Then the grid is in no order, and only the best value is wanted.
  bool is_shuffled = false;

  TileSummary* summaries = nullptr;
  Index tiles = 0;  ///< In each row of `summaries`.
  Index peaks = 0;
  int fields = kPeakFields;
  double* records = nullptr;
  Index record_stride = 0;
  Index* wanted = nullptr;  ///< For each row, the tile that the picker lacks, or -1.
};

/// One curve's row of a job's window.
template <class Crew>
class Picker {
 public:
  HR_CREW Picker(const Crew& crew, const Job& job, const Picking& picking, int index)
      : crew_(crew),
        job_(job),
        picking_(picking),
        index_(index),
        curve_(job.data.curves[index]),
        summaries_(picking.summaries + (index - job.top) * picking.tiles),
        record_(picking.records + (index - job.top) * picking.record_stride) {}

  HR_CREW void summarize(Index tile) const {
    if (curve_.status != Status::ok || tile * kPeakTile >= curve_.count) return;
    const bool is_masked = picking_.mask != nullptr || picking_.interval_count > 0;
    if (job_.settings.is_double) {
      is_masked ? summarize<double, true>(tile) : summarize<double, false>(tile);
    } else {
      is_masked ? summarize<float, true>(tile) : summarize<float, false>(tile);
    }
  }

  HR_CREW void pick(bool resumes) const {
    const auto peaks = static_cast<int>(picking_.peaks);
    if (!resumes) crew_.each(picking_.fields * peaks, [&](int i) { record_[i] = i < peaks ? -1 : kNaN; });
    const Index wanted = curve_.status == Status::ok ? take_peaks() : -1;
    if (crew_.rank() == 0 && picking_.wanted != nullptr) picking_.wanted[index_ - job_.top] = wanted;
    if (curve_.status == Status::ok && wanted < 0) rate();
  }

 private:
  HR_CREW double sign() const { return job_.settings.lower_is_better ? -1 : 1; }
  HR_CREW int tile_count() const { return static_cast<int>(ceil_div(curve_.count, kPeakTile)); }
  HR_CREW int length_of(Index tile) const {
    const Index rest = curve_.count - tile * kPeakTile;
    return static_cast<int>(rest < kPeakTile ? rest : kPeakTile);
  }
  HR_CREW double& field(PeakField field, int i) const { return record_[field * picking_.peaks + i]; }

  HR_CREW bool is_masked(Index k) const {
    if (picking_.mask != nullptr && picking_.mask[k] != 0) return true;
    if (picking_.interval_count == 0) return false;
    const double f = job_.frequency_at(curve_, k);
    const int i = bisect(0, picking_.interval_count, [&](int at) { return picking_.intervals[2 * at + 1] < f; });
    return i < picking_.interval_count && picking_.intervals[2 * i] <= f;
  }

  /// Minus infinity where it is masked, NaN or outside the window.
  HR_CREW double score(Index k) const {
    if (k < job_.first || k >= job_.first + job_.slots(curve_) || is_masked(k)) return -kInfinity;
    const double value = sign() * job_.stored(index_, k - job_.first);
    return value > -kInfinity ? value : -kInfinity;
  }

  HR_CREW bool is_candidate(Index k, double own) const {
    if (picking_.is_shuffled) return own > -kInfinity;
    const int up = curve_.descending ? -1 : 1;
    return own > score(k - up) && own >= score(k + up);
  }

  HR_CREW bool beats(const Candidate& a, const Candidate& b) const {
    if (a.score != b.score || a.score == -kInfinity) return a.score > b.score;
    if (picking_.is_shuffled && job_.frequency[a.index] != job_.frequency[b.index])
      return job_.frequency[a.index] < job_.frequency[b.index];
    return (a.index < b.index) != curve_.descending;
  }
  HR_CREW Candidate best_of_crew(const Candidate& own) const {
    return crew_.reduce(own, [&](const Candidate& a, const Candidate& b) { return beats(a, b) ? a : b; });
  }

  HR_CREW bool is_near(Index k, int peak) const {
    const auto taken = static_cast<Index>(field(kIndex, peak));
    return fabs(job_.frequency_at(curve_, k) - job_.frequency_at(curve_, taken)) <= curve_.separation;
  }
  /// Whether one peak covers both, and so all between.
  HR_CREW bool are_covered(Index first, Index last, int taken) const {
    for (int peak = taken - 1; peak >= 0; --peak) {
      if (is_near(first, peak) && is_near(last, peak)) return true;
    }
    return false;
  }

  HR_CREW Candidate best_in(Index tile, int taken) const {
    Candidate best;
    for (int i = crew_.rank(); i < length_of(tile); i += crew_.size()) {
      const Index k = tile * kPeakTile + i;
      const Candidate own{score(k), k};
      if (beats(own, best) && is_candidate(k, own.score) && !are_covered(k, k, taken)) best = own;
    }
    return best_of_crew(best);
  }

  /// A tile's highest score is nearly always its best candidate, so neighbours are seldom read.
  template <class R, bool Masked>
  HR_CREW void summarize(Index tile) const {
    const Index first = tile * kPeakTile;
    const R* values = static_cast<const R*>(job_.out) + (index_ - job_.top) * job_.stride + (first - job_.first);
    const auto direction = static_cast<R>(sign());
    const double shift = fabs(values[0]) < kInfinity && !Masked ? direction * values[0] : 0;
    R highest = -std::numeric_limits<R>::infinity();
    int place = -1;
    int count = 0;
    Sums<double> sums{};
    const int length = length_of(tile);
    const bool descending = curve_.descending;
    const auto see = [&](int i, R own) {
      if (!(own > -std::numeric_limits<R>::infinity()) || (Masked && is_masked(first + i))) return;
      if (own >= highest && (own > highest || descending)) highest = own, place = i;
      const double deviation = own - shift;
      sums = sums + Sums<double>{deviation, deviation * deviation};
      ++count;
    };
    constexpr int kAhead = Crew::size() > 1 && !Masked ? 16 : 1;
    for (int low = crew_.rank(); low < length; low += kAhead * crew_.size()) {
      R loaded[kAhead];
      HR_UNROLL_EVERYWHERE
      for (int i = 0; i < kAhead; ++i)
        loaded[i] = low + i * crew_.size() < length ? values[low + i * crew_.size()] : R(kNaN);
      HR_UNROLL_EVERYWHERE
      for (int i = 0; i < kAhead; ++i) see(low + i * crew_.size(), direction * loaded[i]);
    }
    count = crew_.reduce(count, [](int a, int b) { return a + b; });
    sums = crew_.reduce(sums, [](Sums<double> a, Sums<double> b) { return a + b; });
    const double mean = count > 0 ? sums.w / count : 0;
    double squares = sums.s - sums.w * mean;
    if (squares < 1e-4 * sums.s) {
      squares = sum_over(crew_, length, [&](int i) {
        const double own = score(first + i);
        return own > -kInfinity ? (own - shift - mean) * (own - shift - mean) : 0;
      });
    }
    Candidate best = best_of_crew({highest, first + place});
    if (count > 0 && (picking_.is_shuffled || !is_candidate(best.index, best.score))) best = best_in(tile, 0);
    if (crew_.rank() == 0) summaries_[tile] = {best, static_cast<double>(count), shift + mean, squares};
  }

  /// Returns the tile that it lacks, or -1.
  HR_CREW Index take_peaks() const {
    const auto peaks = static_cast<int>(picking_.peaks);
    for (int taken = bisect(0, peaks, [&](int i) { return field(kIndex, i) >= 0; });
         taken < peaks && !crew_.is_stopped(); crew_.sync()) {
      Candidate best;
      for (int tile = crew_.rank(); tile < tile_count(); tile += crew_.size()) {
        if (beats(summaries_[tile].best, best)) best = summaries_[tile].best;
      }
      best = best_of_crew(best);
      if (best.score == -kInfinity) break;
      if (!are_covered(best.index, best.index, taken)) {
        if (crew_.rank() == 0)
          field(kIndex, taken) = static_cast<double>(best.index), field(kValue, taken) = sign() * best.score;
        ++taken;
        continue;
      }
      const Index tile = best.index / kPeakTile;
      const Index first = tile * kPeakTile;
      const Index end = first + length_of(tile);
      Candidate next;
      if (!are_covered(first, end - 1, taken)) {
        const bool is_seen =
            job_.first <= (first > 0 ? first - 1 : 0) && job_.first + job_.width >= end + (end < curve_.count ? 1 : 0);
        if (!is_seen) return tile;
        next = best_in(tile, taken);
      }
      if (crew_.rank() == 0) summaries_[tile].best = next;
    }
    return -1;
  }

  HR_CREW void rate() const {
    const Sums<double> sums = sum_over(crew_, tile_count(), [&](int tile) {
      return Sums<double>{summaries_[tile].count, summaries_[tile].count * summaries_[tile].mean};
    });
    const double mean = sums.s / sums.w;
    const double squares = sum_over(crew_, tile_count(), [&](int tile) {
      const TileSummary& summary = summaries_[tile];
      return summary.squares + summary.count * (summary.mean - mean) * (summary.mean - mean);
    });
    // A flat spectrum has no deviation but its mean's rounding.
    const double deviation = sqrt(squares / sums.w) > 1e-13 * fabs(mean) ? sqrt(squares / sums.w) : kNaN;
    crew_.each(static_cast<int>(picking_.peaks), [&](int i) {
      const auto k = static_cast<Index>(field(kIndex, i));
      if (k < 0) return;
      const Index low = k > 0 ? k - 1 : k;
      const Index high = k + 1 < curve_.count ? k + 1 : k;
      field(kFrequency, i) = job_.frequency_at(curve_, k);
      field(kStep, i) =
          fabs(job_.frequency_at(curve_, high) - job_.frequency_at(curve_, low)) / (high - low > 1 ? 2 : 1);
      field(kSignificance, i) = (sign() * field(kValue, i) - mean) / deviation;
    });
  }

  Crew crew_;
  const Job& job_;
  const Picking& picking_;
  int index_;
  const Curve& curve_;
  TileSummary* summaries_;
  double* record_;
};

}  // namespace hr::period
