// The training inputs in principal coordinates, and queries in the same.
#pragma once

#include "headrace/operators.h"
#include "operators/arrays.h"

namespace hr::operators {

using Point = std::array<double, kPrincipal>;

/// Under amplitude scaling, an input's amplitude is `base` plus `slope` times its first coordinate.
struct Ray {
  double base = 1;
  double slope = 0;
  double tolerance = 0;  ///< For the distance from the ray, against the length along it. Zero without scaling.
};

/// Runs are kept in the order of their first coordinate.
struct Inputs {
  std::vector<int> order;  ///< The user's row of each.
  std::vector<double> singular_values;
  int n_z = 0;
  double delta = 0;
  bool has_residual = false;
  Ray ray;
  double median_distance = 0;  ///< The dense kernel's unit, once it has been measured.

  Array standard;  ///< The three rows of a `Standard`.
  Array basis;
  Array coordinates;  ///< A panel.

  // These follow from the others, by `derive`.
  std::vector<Point> z;
  Array inverse_spreads;

  Index count() const { return std::ssize(order); }
  Index rank() const { return std::ssize(singular_values); }
  /// Empty without amplitude scaling.
  std::vector<double> amplitudes() const;
  void derive(Bench& bench, const linalg::Allocator& allocate);
};

/// Of some rows of a finite X.
Inputs reduce_inputs(Bench& bench, const Table& x, std::span<const int> rows, const OperatorOptions& options,
                     const linalg::Allocator& allocate);

/// Inputs with their sites, on the device.
struct Located {
  Array coordinates;
  Array table;
  Index count = 0;
  int principal = 0;
  bool is_marked = false;  ///< Whether the table was final at the bench's last mark.

  Sites sites() const { return {table.as<double>(), table.cols(), count}; }
  ArrayView rest() const { return coordinates.slice_cols(principal, coordinates.cols()); }
  Trend trend(const Inputs& inputs, Index terms) const;
};

/// `order` may list the sorted runs in another order, as a panel's rows of int64.
Located locate_training(Bench& bench, const Inputs& inputs, KernelKind kernel, const linalg::Allocator& allocate,
                        const ArrayView& order = {});
/// Of queries on the device.
Located locate(Bench& bench, const Inputs& inputs, KernelKind kernel, const ArrayView& x);
Index locate_bytes(const Inputs& inputs, Index count);

/// Waits for queries that are the rows of `x` from `first` on, refuses bad ones, and adds the others to `info`.
void inspect(Bench& bench, const Inputs& inputs, const Located& queries, const Table& x, Index first, QueryInfo& info);

}  // namespace hr::operators
