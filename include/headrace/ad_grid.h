// Finite differences on a grid of spacing h.
//
// An offset `e` holds integers: (d,) for one, (d, k...) for several, or (d, k..., *grid) for some that vary by node.
// The result is (k..., *grid). Offsets are not normalised: they give e . grad u, or e' (Hess u) e.
#pragma once

#include <limits>

#include "headrace/ad.h"

namespace hr::ad {

/// The domain `level(x) < 0`, with the values `g(x)` on its boundary. What it asks of them, it remembers.
class Dirichlet {
 public:
  /// From float64 points (d, m) to m values, both on the host.
  using Function = std::function<std::vector<double>(const Array& points)>;

  /// `axes` are the grid's coordinates, ascending in equal steps.
  Dirichlet(Function level, Function g, std::vector<std::vector<double>> axes);

  /// A mask on the host. Nodes within 1e-8 h of the boundary are outside.
  Array inside() const;

  // For the library's own use.
  class Geometry;
  Geometry& geometry() const { return *geometry_; }

 private:
  std::shared_ptr<Geometry> geometry_;
};

struct DifferenceOptions {
  /// Of accuracy. Default: the lowest.
  std::optional<int> order;
  /// The value outside the grid, or at nodes outside `boundary`. None wraps around.
  std::optional<double> fill = std::numeric_limits<double>::quiet_NaN();
  /// Read the offsets as the same at every node, even if their shape ends as the grid's.
  bool uniform = false;
  /// For any difference at its lowest order.
  std::optional<Dirichlet> boundary;
};

/// u at each node plus e.
Dual shift(const Dual& u, const ArrayView& e, const DifferenceOptions& options = {});
/// Of order 1, 2 or 3.
Dual diff_upwind(const Dual& u, const ArrayView& e, double h, const DifferenceOptions& options = {});
/// Of order 2, 4 or 6.
Dual diff_centered(const Dual& u, const ArrayView& e, double h, const DifferenceOptions& options = {});
/// Of order 2 or 4, as are the rest.
Dual diff2(const Dual& u, const ArrayView& e, double h, const DifferenceOptions& options = {});
/// e' (Hess u) f.
Dual diff_cross(const Dual& u, const ArrayView& e, const ArrayView& f, double h, const DifferenceOptions& options = {});
/// (d, *grid).
Dual gradient(const Dual& u, double h, const DifferenceOptions& options = {});
/// (d, d, *grid).
Dual hessian(const Dual& u, double h, const DifferenceOptions& options = {});

}  // namespace hr::ad
