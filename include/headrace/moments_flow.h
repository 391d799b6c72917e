// Free transport of moments on a uniform grid, by first-order kinetic upwinding.
// Moments are (M, cells...), with M one of 3, 5, 6, 10 and 16. Cell axis i runs along direction i.
#pragma once

#include <limits>
#include <vector>

#include "headrace/communicator.h"
#include "headrace/moments.h"

namespace hr::moments {

enum class Scheme : std::uint8_t { euler, ssprk2, ssprk3, rk23 };

/// Of one axis.
struct Boundary {
  bool periodic = true;
  /// Otherwise, the moments just outside each end. With none, they are those just inside.
  std::vector<double> left;
  std::vector<double> right;
};

struct GridOptions {
  /// One for each axis, or one for all; likewise `boundary`.
  std::vector<double> dx;
  std::vector<Boundary> boundary = {Boundary()};
  double max_skewness = std::numeric_limits<double>::infinity();
  /// Default: 1e-14 times the largest density on the grid or flowing in.
  std::optional<double> min_mass;
  /// With `flag`, an invalid cell gets NaN, which each stage passes on to its neighbors.
  Errors errors = Errors::raise;
};

struct FlowOptions {
  /// Default: `cfl` times the time in which the fastest node crosses a cell.
  std::optional<double> dt;
  double cfl = 0.4;
  Scheme scheme = Scheme::ssprk2;
  /// No node moves mass faster than this.
  double speed_limit = std::numeric_limits<double>::infinity();
  /// Whether each stage starts from `realize` of its moments.
  bool project = true;
  /// Ends the run early. The outputs that it does not reach hold the last state.
  std::optional<Index> max_steps;
  /// The ranks that share the first axis, in their order. Each gives its own planes, perhaps none, and gets those back.
  Communicator comm;
};

struct Flow {
  std::vector<double> times;  ///< At which each output was taken.
  Array moments;              ///< (times, M, cells...).
  Index steps = 0;
  double dt = 0;  ///< The last step, before any shortening to meet an output.
  /// The largest share of a stage's mass flux that was held back, since nodes were faster than `speed_limit` or would
  /// have crossed more than 0.9 of a cell.
  double clipped = 0;
  /// The same for the second cause alone. Above 1e-6, the step was too long for the flow.
  double clipped_by_step = 0;
  /// Roughly the factor by which repairs raised the sum of the fourth moments, which transport keeps. Above 10, the
  /// projection was unstable.
  double inflation = 1;
};

/// dm/dt, summed over the axes.
Array flow_rhs(const ArrayView& m, const GridOptions& grid, const Context& context = {});

/// From t = 0 to each of `times`. Several devices share the first axis.
Flow flow(const ArrayView& m, std::span<const double> times, const GridOptions& grid, const FlowOptions& options = {},
          const Context& context = {});

/// Two jets on the periodic [0, 1], of which the fast one overtakes the slow: (M, n) for 3^dims nodes, on the host.
/// Each fills `width` cells, by default n / 8.
Array crossing_jets(Index n, int dims, std::optional<Index> width = {}, DType dtype = DType::float64);

}  // namespace hr::moments
