// Moment inversion: from a cell's raw moments to weights and abscissas that have them, and back.
// Moments are (M, cells...), weights (K, cells...) and abscissas (d, K, cells...), in float32 or float64.
#pragma once

#include <optional>

#include "headrace/context.h"
#include "headrace/error.h"
#include "headrace/moments_status.h"

namespace hr::moments {

enum class Method : std::uint8_t {
  qmom,     ///< One direction, 1 to 16 nodes from 2 K moments: Gauss quadrature by Wheeler's recurrence.
  hyqmom,   ///< One direction, 2 to 16 nodes from 2 K - 1 moments.
  chyqmom,  ///< Two directions with 4 or 9 nodes from 6 or 10 moments, or three with 27 from 16.
};

/// The two closures of HyQMOM. They differ from three nodes on, and above three only the second exists.
enum class Variant : std::uint8_t { cumulants, recurrence };

enum class Form : std::uint8_t {
  nodes,
  factored,  ///< M numbers: mass, means, the covariance's Cholesky factor by rows, skewnesses and excess kurtoses.
};

struct InversionOptions {
  /// If given, it must fit the number of moments.
  std::optional<int> nodes;
  std::optional<Variant> variant;
  double max_skewness = 30;
  /// A cell with no more mass is a vacuum.
  double min_mass = 0;
  /// For QMOM and the recurrence: drop nodes while the least weight is at most `rmin` times the largest, or the least
  /// gap at most `eabs` times the largest abscissa.
  bool adaptive = false;
  double rmin = 1e-8;
  double eabs = 1e-8;
  /// With `flag`, a call on GPU arrays only queues its work.
  Errors errors = Errors::raise;
};

/// Has either `weights` and `abscissas`, or `factored`. As an argument, it may hold views that own nothing.
template <class A>
struct QuadratureOf {
  A weights;
  A abscissas;
  A factored;
  A status;  ///< uint8: bits of `Status`.
  A nodes;   ///< int32: the number in use, for QMOM and the recurrence.

  // NOLINTNEXTLINE(google-explicit-constructor): as an array is a view
  operator QuadratureOf<ArrayView>() const
    requires std::is_same_v<A, Array>
  {
    return {weights, abscissas, factored, status, nodes};
  }
};
using Quadrature = QuadratureOf<Array>;
using QuadratureView = QuadratureOf<ArrayView>;

/// Unrealizable moments are repaired, and the status says how. The result lies where `m` does, or in the arrays of
/// `out` if that has any; it then needs all but `nodes`.
Quadrature invert(const ArrayView& m, Method method, Form form = Form::nodes, const InversionOptions& options = {},
                  const QuadratureView& out = {}, const Context& context = {});

/// The moments of `invert`'s nodes, without storing them.
Array realize(const ArrayView& m, Method method, const InversionOptions& options = {}, const Context& context = {});

/// The least and the greatest wave speed of the moment equations that HyQMOM's recurrence closes: (2, cells...).
Array wave_speeds(const ArrayView& m, const InversionOptions& options = {}, const Context& context = {});

/// Sums of weight times powers of the abscissas: (E, cells...) for `exponents` (E, d), which may be any numbers.
Array project(const QuadratureView& quadrature, const ArrayView& exponents, const Context& context = {});

/// The exponents of a method's moments, in their order: int64, (M, d), on the host.
Array indices(Method method, int nodes);

/// The moments of a unit mass with independent normal directions: (E, cells...) for `mean` and `sigma` (d, cells...).
Array gaussian_moments(const ArrayView& mean, const ArrayView& sigma, const ArrayView& exponents,
                       const Context& context = {});

}  // namespace hr::moments
