// A Runge-Kutta step along one axis of a grid, and the clock that a run keeps on its device.
#pragma once

#include <cmath>

#include "moments/jobs.h"
#include "runtime/portable.h"

namespace hr::moments {

constexpr int kMaxStages = 3;
constexpr int kMaxGridAxes = 3;
constexpr int kMaxFlowMoments = 16;

/// What a sweep learns of the cells that it writes.
struct Tally {
  enum Kind : std::uint8_t { kFlux, kHeld, kHeldByStep, kFourth, kRaised, kKinds };
  static constexpr int kFastest = kKinds * kMaxStages;
  static constexpr int kFaults = kFastest + kMaxGridAxes;
  static constexpr int kSize = kFaults + 1;

  /// Each stage's sums, by kind: of weight times speed, of what of that was held back, of the fourth moments, and of
  /// what repairs added to those. Then maxima: of the new state's speed in each of the sweep's directions, and of
  /// whether a cell was invalid.
  double values[kSize] = {};

  template <class T>
  static HR_PORTABLE T merged(int place, T a, T b) {
    return place < kFastest ? a + b : a < b ? b : a;
  }
  HR_PORTABLE void merge(const Tally& other) {
    for (int place = 0; place < kSize; ++place) values[place] = merged(place, values[place], other.values[place]);
  }
};

/// A sweep takes its own axis as direction 0, and the others in their order.
HR_PORTABLE constexpr int axis_of_direction(int direction, int swept) {
  return direction == 0 ? swept : direction <= swept ? direction - 1 : direction;
}

struct Clock {
  // The run's settings.
  double fixed_step = 0;  ///< Or zero.
  double cfl = 0;
  int stages = 0;
  double speed_limit = 0;
  double over_dx[kMaxGridAxes] = {};  ///< Zero for a direction without an axis.
  double inflow_speed[kMaxGridAxes] = {};
  Index max_steps = 0;
  bool tolerates_faults = false;

  double t = 0;
  double carry = 0;  ///< What rounding has added to `t`.
  double end = 0;
  double crossing_rate = 0;  ///< The most cells that a node crosses in unit time.
  double step = 0;           ///< The next one. Zero while the clock stands.
  double full_step = 0;      ///< The last one, before it was shortened.
  double clipped = 0;
  double clipped_by_step = 0;
  double inflation = 1;  ///< The factor by which repairs have raised the fourth moments.
  double first_rate = 0;
  Index steps = 0;
  Index outputs = 0;
  bool faulted = false;
  bool stalled = false;

  HR_PORTABLE void aim(double time) {
    constexpr double kRounding = 1e-9;
    end = time;
    const double allowed = allowed_step();
    if (end - t <= kRounding * fmin(allowed, end)) t = end, carry = 0;
    // No particle speeds up, so a run that takes so many times the steps that its first speeds asked for is lost.
    constexpr double kHopeless = 1000;
    if (steps == 0) first_rate = crossing_rate;
    const bool crawls =
        fixed_step == 0 && static_cast<double>(steps - outputs) > kHopeless * (1 + t * first_rate / cfl);
    stalled = t < end && (crawls || !(allowed > 0x1p-48 * t));
    step = (faulted && !tolerates_faults) || stalled || steps >= max_steps ? 0 : fmin(allowed, end - t);
  }

  /// Takes note of the state that a sweep along `swept` has left.
  HR_PORTABLE void observe(const Tally& tally, int swept) {
    faulted = faulted || tally.values[Tally::kFaults] > 0;
    crossing_rate = 0;
    for (int direction = 0; direction < kMaxGridAxes; ++direction) {
      const int axis = axis_of_direction(direction, swept);
      const double speed = fmin(speed_limit, fmax(tally.values[Tally::kFastest + direction], inflow_speed[axis]));
      crossing_rate = fmax(crossing_rate, speed * over_dx[axis]);
    }
  }

  HR_PORTABLE void record(const Tally& tally, int swept, bool ends_step) {
    for (int stage = 0; stage < stages; ++stage) {
      const double* sums = tally.values + stage * Tally::kKinds;
      if (sums[Tally::kFourth] > 0)
        inflation *= 1 + stage_share(stage, stages) * sums[Tally::kRaised] / sums[Tally::kFourth];
      if (!(sums[Tally::kFlux] > 0)) continue;
      clipped = fmax(clipped, sums[Tally::kHeld] / sums[Tally::kFlux]);
      clipped_by_step = fmax(clipped_by_step, sums[Tally::kHeldByStep] / sums[Tally::kFlux]);
    }
    faulted = faulted || tally.values[Tally::kFaults] > 0;
    if (!ends_step) return;
    full_step = allowed_step();
    const double later = step < end - t ? t + (step - carry) : end;
    carry = (later - t) - (step - carry);
    t = later;
    ++steps;
    observe(tally, swept);
    aim(end);
  }

 private:
  HR_PORTABLE double allowed_step() const {
    return fixed_step > 0 ? fixed_step : crossing_rate > 0 ? cfl / crossing_rate : end - t;
  }
};

enum class End : std::uint8_t { periodic, outflow, inflow };

/// What the first stage adds its fluxes to.
enum class Base : std::uint8_t { realized, moments, nothing, output };

/// The grid is (outer, length, inner), and its lines run along the middle. Their cells from `begin` on, `count` of
/// them, are written. All the stages are done at once, for which a piece of a line needs `stages` more cells on each
/// side.
struct Sweep {
  Closure closure;
  int axis = 0;
  int stages = 1;
  Base base = Base::realized;
  Index outer = 1, length = 0, inner = 1, begin = 0, count = 0;
  const void* from[kMaxFlowMoments] = {};  ///< The rows, in the order that makes `axis` the first direction.
  void* to[kMaxFlowMoments] = {};          ///< Absent if only the tally is wanted.
  End ends[2] = {};
  double inflow[2][kMaxFlowMoments] = {};
  double dx = 0;
  double speed_limit = 0;
  int timed_directions = 0;  ///< Of how many the fastest node is wanted.

  /// With a clock, the sweep takes its step from there, does nothing if that stands, and is recorded in it.
  Clock* clock = nullptr;
  bool ends_step = false;
  /// Otherwise the step is this, and the tally goes there.
  double step = 0;
  Tally* tally = nullptr;

  HR_PORTABLE void deliver(const Tally& sum) const {
    if (clock == nullptr) {
      *tally = sum;
    } else {
      clock->record(sum, axis, ends_step);
    }
  }

  /// The lines, with their pads, are laid end to end.
  HR_PORTABLE Index padded() const { return count + 2 * stages; }
  HR_PORTABLE bool is_written(Index position) const { return begin <= position && position < begin + count; }
  /// -1 for a cell of the grid, and otherwise the end beyond which it lies.
  HR_PORTABLE int ghost_side(Index position) const {
    return ends[0] == End::periodic ? -1 : position < 0 ? 0 : position >= length ? 1 : -1;
  }
  /// Where a line's first cell at `position` is read from.
  HR_PORTABLE Index source(Index line, Index position) const {
    if (position < 0 || position >= length) {
      position = ends[0] == End::periodic ? (position + kMaxStages * length) % length : position < 0 ? 0 : length - 1;
    }
    return (line * length + position) * inner;
  }
};

}  // namespace hr::moments
