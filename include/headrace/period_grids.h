// The frequencies at which a period search looks, in cycles per unit of time.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "headrace/array.h"

namespace hr::period {

/// The frequencies f0 + k df, for k < n.
struct Grid {
  double f0 = 0;
  double df = 0;
  Index n = 0;
};

/// A `Grid`, or someone else's numbers in any order.
struct Frequencies {
  Grid grid;
  std::span<const double> values;

  // NOLINTBEGIN(google-explicit-constructor): either is a grid
  Frequencies(const Grid& grid) : grid(grid) {}
  Frequencies(std::span<const double> values) : grid{0, 0, std::ssize(values)}, values(values) {}
  Frequencies(const std::vector<double>& values) : Frequencies(std::span(values)) {}
  // NOLINTEND(google-explicit-constructor)
};

struct Bounds {
  std::optional<double> minimum_frequency;
  std::optional<double> maximum_frequency;
};

struct AutofrequencyOptions {
  double samples_per_peak = 5;
  double nyquist_factor = 5;
  Bounds bounds;
};

/// astropy's grid for Lomb-Scargle.
Grid autofrequency(std::span<const double> t, const AutofrequencyOptions& options = {});

struct AutoperiodOptions {
  double frequency_factor = 1;
  Index minimum_n_transit = 3;
  std::optional<double> minimum_period, maximum_period;
};

/// astropy's grid for box least squares. It runs from short periods to long ones, so `df` is negative.
Grid autoperiod(std::span<const double> t, std::span<const double> duration, const AutoperiodOptions& options = {});

struct TransitGridOptions {
  double rho = 1;  ///< The star's density over the Sun's.
  double samples_per_peak = 2;
  double qmin_fac = 0.5;  ///< The narrowest and the widest box, over a central transit's.
  double qmax_fac = 2;
  double min_obs_per_transit = 5;
  Bounds bounds;
};

struct TransitGrid {
  std::vector<double> frequency, qmin, qmax;
};

/// Frequencies and box widths that follow Kepler's third law. Times are in days.
TransitGrid transit_grid(std::span<const double> t, const TransitGridOptions& options = {});

}  // namespace hr::period
