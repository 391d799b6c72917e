// A velocity field between its nodes, with no divergence: local interpolation by a matrix-valued kernel and
// polynomials.
#pragma once

#include <optional>

#include "headrace/context.h"

namespace hr::operators {

enum class FieldKernel : std::uint8_t { phs, multiscale };
/// Whose nearest nodes make a point's stencil: its own, or those of the node nearest to it.
enum class Center : std::uint8_t { point, nearest };
enum class TimeInterpolation : std::uint8_t { polynomial, spline };

struct FieldOptions {
  /// Of the polynomials that are reproduced, from 1 to 7.
  Index degree = 4;
  /// Default: twice as many values as there are polynomials; 21 nodes in 2D and 59 in 3D at degree 4.
  std::optional<Index> stencil_size;
  FieldKernel kernel = FieldKernel::phs;
  /// None, or an entry for each axis: its length if it is periodic.
  std::vector<std::optional<double>> period;
  Center center = Center::point;
  /// Of the snapshots, if values have an axis for them.
  std::vector<double> times;
  /// Default: the polynomial through up to four snapshots, and the natural cubic spline through more.
  std::optional<TimeInterpolation> time_interpolation;
};

/// The weights that take values at the nodes to some points. Each point's result is divergence-free within its
/// stencil, and the field jumps by the size of its error where the stencil changes.
class Reconstruction {
 public:
  /// (..., nodes, [times,] d) to (..., points, [times,] d). With `time`, the result has no axis of times.
  Array operator()(const ArrayView& values, std::optional<double> time = {}, const Context& context = {}) const;
  /// With one more axis: [..., i, k] is the derivative of component i along axis k.
  Array jacobian(const ArrayView& values, std::optional<double> time = {}, const Context& context = {}) const;

  /// (points, stencil size), int64 on the host, nearest first.
  Array indices() const;
  /// How many polynomials each point's stencil can tell apart, int64 on the host. Grids lose some.
  Array rank(const Context& context = {}) const;
  Index n_polynomials() const;

  static constexpr double kLargeWeight = 100;
  /// The points at which a weight passes that, and so magnifies the values' errors: those outside the nodes, and those
  /// beside nodes that nearly coincide.
  const std::vector<Index>& sensitive() const;

  struct State;

 private:
  friend class DivergenceFree;
  explicit Reconstruction(std::shared_ptr<State> state) : state_(std::move(state)) {}

  std::shared_ptr<State> state_;
};

class DivergenceFree {
 public:
  /// `nodes` is (nodes, 2) or (nodes, 3), and is copied.
  explicit DivergenceFree(const ArrayView& nodes, const FieldOptions& options = {}, const Context& context = {});

  /// `indices` gives each point a stencil of the caller's own, as (points, n) integers.
  Reconstruction at(const ArrayView& points, const ArrayView& indices = {}, const Context& context = {}) const;

  /// Each snapshot's share in the field at a time between the first and the last.
  std::vector<double> time_weights(double time) const;

  const FieldOptions& options() const;
  /// On the host, in the type that they came in.
  Array nodes() const;

  struct State;

 private:
  std::shared_ptr<const State> state_;
};

}  // namespace hr::operators
