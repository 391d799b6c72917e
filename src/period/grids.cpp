#include "period/grids.h"

#include <algorithm>
#include <numbers>

#include "period/request.h"
#include "runtime/checks.h"

namespace hr::period {
namespace {

constexpr double kMostStored = 1 << 27;

Grid from_to(double first, double last, double df) {
  const double steps = std::nearbyint((last - first) / df);
  return {first, df, (last - first) / df >= 0 && steps < kMostFrequencies ? 1 + static_cast<Index>(steps) : 0};
}

Sampling sampling_of(const Call& call, std::span<const double> t, const Bounds& bounds) {
  require_all_finite(call, "t", t);
  require_bounds(call, bounds);
  const double span = t.empty() ? 0 : std::ranges::max(t) - std::ranges::min(t);
  if (!(span > 0)) call.fail("the span of t is 0; a grid needs at least two different times.");
  return {std::ssize(t), span};
}

void require_any(const Call& call, Index frequencies, double most) {
  if (frequencies > 0) return;
  call.fail("the grid is empty, or has over {} frequencies; change its minimum or maximum.", most);
}

}  // namespace

Grid autofrequency(const Sampling& sampling, const AutofrequencyOptions& options) {
  const double df = 1 / sampling.span / options.samples_per_peak;
  const double nyquist = 0.5 * static_cast<double>(sampling.points) / sampling.span;
  return from_to(options.bounds.minimum_frequency.value_or(df / 2),
                 options.bounds.maximum_frequency.value_or(options.nyquist_factor * nyquist), df);
}

Grid autoperiod(const Sampling& sampling, std::span<const double> duration, const Bounds& bounds,
                const AutoperiodOptions& options) {
  const double df = options.frequency_factor * std::ranges::min(duration) / (sampling.span * sampling.span);
  Grid grid = from_to(
      bounds.maximum_frequency.value_or(1 / (2 * std::ranges::max(duration))),
      bounds.minimum_frequency.value_or(static_cast<double>(options.minimum_n_transit - 1) / sampling.span), -df);
  if (grid.n > 0 && grid.f0 - static_cast<double>(grid.n - 1) * df <= 0) --grid.n;
  return grid;
}

TransitGrid transit_grid(const Sampling& sampling, const TransitGridOptions& options) {
  // The frequency of an orbit that grazes the star, in cycles a day.
  const double grazing = 8.6307 * std::sqrt(options.rho);
  const auto width_at = [&](double f) {
    return std::asin(std::min(1.0, std::pow(f / grazing, 2.0 / 3))) / std::numbers::pi;
  };
  const auto frequency_of = [&](double q) {
    return grazing * std::pow(std::sin(std::numbers::pi * std::min(q, 0.5)), 1.5);
  };
  const double first = options.bounds.minimum_frequency.value_or(
      std::max(2 / sampling.span, frequency_of(options.min_obs_per_transit / static_cast<double>(sampling.points))));
  const double last = options.bounds.maximum_frequency.value_or(frequency_of(0.5 / options.qmax_fac));
  const double pace = options.qmin_fac / (options.samples_per_peak * sampling.span);
  // The integral of df / (pace q), with q at least (f / grazing)^(2/3) / pi, or 1/2.
  const double most = (3 * std::numbers::pi * grazing *
                           (std::cbrt(std::min(last / grazing, 1.0)) - std::cbrt(std::min(first / grazing, 1.0))) +
                       2 * std::max(0.0, last - std::max(first, grazing))) /
                      pace;
  TransitGrid grid;
  if (!(first > 0 && first <= last && most < kMostStored)) return grid;
  for (double f = first; std::ssize(grid.frequency) < 2 * most + 2;) {
    const double q = width_at(f);
    grid.frequency.push_back(f);
    grid.qmax.push_back(std::min(0.5, options.qmax_fac * q));
    grid.qmin.push_back(std::min(options.qmin_fac * q, grid.qmax.back()));
    if (f >= last) break;
    f += pace * q;
  }
  return grid;
}

Grid autofrequency(std::span<const double> t, const AutofrequencyOptions& options) {
  const Context context{.devices = {}};
  const Call call("period.autofrequency", context);
  require_positive(call, "samples_per_peak", options.samples_per_peak);
  require_positive(call, "nyquist_factor", options.nyquist_factor);
  const Grid grid = autofrequency(sampling_of(call, t, options.bounds), options);
  require_any(call, grid.n, kMostFrequencies);
  return grid;
}

Grid autoperiod(std::span<const double> t, std::span<const double> duration, const AutoperiodOptions& options) {
  const Context context{.devices = {}};
  const Call call("period.autoperiod", context);
  const auto frequency_of = [&](std::string_view name, std::optional<double> period) -> std::optional<double> {
    if (!period) return {};
    require_positive(call, name, *period);
    return 1 / *period;
  };
  const Bounds bounds{frequency_of("maximum_period", options.maximum_period),
                      frequency_of("minimum_period", options.minimum_period)};
  if (bounds.maximum_frequency && bounds.minimum_frequency > bounds.maximum_frequency)
    call.fail("minimum_period is above maximum_period; the grid would be empty.");
  if (duration.empty()) call.fail("duration is empty; give at least one.");
  require_all_positive(call, "duration", duration);
  require_positive(call, "frequency_factor", options.frequency_factor);
  require_at_least(call, "minimum_n_transit", options.minimum_n_transit, 2);
  const Grid grid = autoperiod(sampling_of(call, t, bounds), duration, bounds, options);
  require_any(call, grid.n, kMostFrequencies);
  return grid;
}

TransitGrid transit_grid(std::span<const double> t, const TransitGridOptions& options) {
  const Context context{.devices = {}};
  const Call call("period.transit_grid", context);
  require_positive(call, "rho", options.rho);
  require_positive(call, "samples_per_peak", options.samples_per_peak);
  require_positive(call, "qmin_fac", options.qmin_fac);
  require_positive(call, "qmax_fac", options.qmax_fac);
  require_positive(call, "min_obs_per_transit", options.min_obs_per_transit);
  require_positive(call, "minimum_frequency", options.bounds.minimum_frequency.value_or(1));
  if (options.qmin_fac > options.qmax_fac)
    call.fail("qmin_fac is {}, above qmax_fac, {}.", options.qmin_fac, options.qmax_fac);
  TransitGrid grid = transit_grid(sampling_of(call, t, options.bounds), options);
  require_any(call, std::ssize(grid.frequency), kMostStored);
  return grid;
}

}  // namespace hr::period
