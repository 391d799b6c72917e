// The default grids, from what is known of a curve. They may be empty.
#pragma once

#include "headrace/period_grids.h"

namespace hr::period {

constexpr Index kMostFrequencies = Index{1} << 40;

struct Sampling {
  Index points;
  double span;
};

/// An empty grid stands for one that would be too long, too.
Grid autofrequency(const Sampling& sampling, const AutofrequencyOptions& options);
/// `bounds` stand for the options' periods.
Grid autoperiod(const Sampling& sampling, std::span<const double> duration, const Bounds& bounds,
                const AutoperiodOptions& options = {});
TransitGrid transit_grid(const Sampling& sampling, const TransitGridOptions& options);

}  // namespace hr::period
