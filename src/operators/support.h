// Which pairs of training runs the kernel joins.
#pragma once

#include "operators/inputs.h"

namespace hr::operators {

Profile profile_of(const Inputs& inputs, const Parameters& parameters);

/// The tiles of the sorted matrix in which t can be below `reach`. Refuses if `bytes_each` of them, with so many
/// `beside`, pass the budget.
linalg::TilePattern envelope_of(Bench& bench, const Inputs& inputs, const Profile& profile, Index bytes_each,
                                Index beside = 0, double reach = 1);

/// The pairs of training sites in a layout. Writes the residuals' inner products to `dots`, if there are residuals.
Pairs pairs_in(Bench& bench, const linalg::TileLayout& layout, const Located& sites, const Profile& profile,
               const ArrayView& dots);

/// Refuses a density whose entries alone would pass the budget, before any pair is counted.
void require_room_for(Bench& bench, const Inputs& inputs, double density);
/// The largest radius at which at most this share of all ordered pairs are neighbors; none if that is zero.
std::optional<double> radius_for(Bench& bench, const Inputs& inputs, const Point& log_scales, double density);
/// Between standardised inputs.
double median_distance(Bench& bench, const Inputs& inputs);

/// A smooth share of the pairs that are neighbors, and its derivatives in the log-scales.
struct SoftDensity {
  double value;
  Point slopes;
};
SoftDensity soft_density(Bench& bench, const Inputs& inputs, const Parameters& parameters);

inline double square_between(const Point& a, const Point& b, const Profile& profile) {
  double square = 0;
  for (int k = 0; k < kPrincipal; ++k)
    square += (a[k] - b[k]) * profile.scales[k] * ((a[k] - b[k]) * profile.scales[k]);
  return square;
}

}  // namespace hr::operators
