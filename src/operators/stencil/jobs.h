// The work on stencils, as both processors read it.
#pragma once

#include <cmath>

#include "headrace/divergence_free.h"
#include "runtime/portable.h"

namespace hr::operators::stencil {

constexpr int kMostDims = 3;
constexpr int kMostDegree = 7;

/// The nodes' space.
struct Domain {
  int dims = 0;
  double period[kMostDims] = {};  ///< Zero where an axis is not periodic.
  double coincident = 0;          ///< Places no further apart are one.

  /// From `b` to the nearest image of `a`.
  HR_PORTABLE double displacement(double a, double b, int axis) const {
    const double difference = a - b;
    return period[axis] > 0 ? difference - period[axis] * round(difference / period[axis]) : difference;
  }
  HR_PORTABLE double square_between(const double* a, const double* b) const {
    double square = 0;
    for (int k = 0; k < dims; ++k) square += displacement(a[k], b[k], k) * displacement(a[k], b[k], k);
    return square;
  }
};

/// A monomial along one axis. Unless that is the last, a second monomial along the last cancels its divergence.
struct Polynomial {
  std::int8_t axis;
  std::int8_t powers[kMostDims];
};

/// Some points that share a stencil.
struct Group {
  int stencil;
  int first;  ///< Among the members.
  int count;
};

struct Weighing {
  Domain domain;
  FieldKernel kernel = FieldKernel::phs;
  int degree = 0;
  int size = 0;  ///< Of a stencil.
  int polynomials = 0;
  /// Whether periodic images are those nearest to the stencil's first node, and not to the point.
  bool is_centered_on_node = false;
  bool jacobian = false;
  /// The most points that are solved for at once.
  int batch = 1;

  const Polynomial* basis = nullptr;
  const double* nodes = nullptr;
  const double* points = nullptr;
  const int* stencils = nullptr;
  const Group* groups = nullptr;
  const int* members = nullptr;
  /// For each point, a row of `values()` for each output. Null if only the ranks are wanted.
  double* weights = nullptr;
  /// For each group: the polynomials that it kept, or -1 if its system did not factor.
  int* ranks = nullptr;
  /// For each point: set if a weight of its value passes `Reconstruction::kLargeWeight`.
  int* is_sensitive = nullptr;

  HR_PORTABLE int values() const { return size * domain.dims; }
  HR_PORTABLE int outputs() const { return domain.dims * (jacobian ? domain.dims : 1); }

  /// The most numbers that one group's work takes.
  Index room() const {
    const Index side = values() + 1;
    const Index rank = std::min(values(), polynomials) + 1;
    return side * (polynomials + 3 + side + 2 * rank) + Index{batch} * outputs() * (side + rank) +
           Index{size + batch + 1} * (kMostDims * (degree + 2) + 1) + polynomials + 16;
  }
};

/// From snapshots to their packed form: a row for each value at the nodes, and a column for each field.
struct Packing {
  Grid snapshots;  ///< A row of (nodes, times, dims) for each.
  int dims;
  int times;
  const double* time_weights;  ///< With these, a row's times make one field.
  double* packed;
  Index pitch;

  HR_PORTABLE void operator()(Index value, Index field) const {
    const Index first = value / dims * times * dims + value % dims;
    double sum = time_weights != nullptr ? 0 : snapshots(field / times, first + field % times * dims);
    for (int t = 0; time_weights != nullptr && t < times; ++t)
      sum += time_weights[t] * snapshots(field, first + Index{t} * dims);
    packed[value * pitch + field] = sum;
  }
};

struct Application {
  int dims;
  int outputs;
  int size;
  Index points;
  const int* stencils;
  const int* stencil_of;
  const int* node_at;  ///< The node that each point is, or -1. Null for a Jacobian.
  const double* weights;
  const double* packed;
  Index pitch;
  Index fields;
  int times;  ///< Of the result, which is (fields / times, points, times, outputs).
  double* out;

  HR_PORTABLE double* result(Index point, Index field) const {
    return out + ((field / times * points + point) * times + field % times) * outputs;
  }
};

}  // namespace hr::operators::stencil
