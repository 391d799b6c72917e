// A grid, checked and made ready for a search.
#pragma once

#include <algorithm>

#include "period/engine.h"
#include "period/grids.h"
#include "period/request.h"

namespace hr::period {

/// Its views are of the caller's arrays or of its own, so it moves but is not copied.
class Axis {
 public:
  /// No frequencies.
  Axis() = default;
  /// `name` is the argument's, for messages.
  Axis(const Call& call, const Request& request, const Frequencies& frequencies, std::string_view name);
  /// A curve's default, which may be empty.
  Axis(const Call& call, const Request& request, const Sampling& sampling);
  Axis(Axis&&) = default;
  Axis& operator=(Axis&&) = default;

  /// The frequencies if `values` is empty; otherwise the even grid between its ends, `deviation` away at most.
  Grid grid;
  double deviation = 0;
  std::span<const double> values;
  double highest = 0;
  bool descending = false;
  bool is_shuffled = false;
  /// Where each frequency was given, if they had to be sorted for peaks.
  std::vector<Index> order;
  std::span<const std::uint8_t> mask;

  // Of boxes. A range that has one value is the same at every frequency.
  std::span<const double> qmin, qmax;
  std::vector<int> widths;
  Extents extents;

  double at(Index k) const { return values.empty() ? grid.f0 + static_cast<double>(k) * grid.df : values[k]; }

 private:
  void examine(const Call& call, const Request& request, std::string_view name);
  void set_ranges(const Call& call, const Request& request);
  void sort();
  /// False if a period would have too many cells.
  bool lay_lattices(const Call& call, const Request& request);

  TransitGrid own_;
  std::vector<std::uint8_t> own_mask_;
};

}  // namespace hr::period
