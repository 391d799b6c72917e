// Eigendecompositions of batches of symmetric or Hermitian matrices, functions of them, and their derivatives.
//
// `a` is (..., n, n), float32, float64, complex64 or complex128, with any strides. Only one triangle is read, and only
// the real part of the diagonal. Results are on a's device. A matrix's result does not depend on the rest of the batch.
// Under `Errors::flag`, a call on one GPU's own arrays leaves its work running on the stream, and can be captured.
#pragma once

#include <utility>

#include "headrace/context.h"
#include "headrace/error.h"

namespace hr::linalg {

/// `none` promises no order; but with a basis, each column stays in the place of the one that it matches.
enum class Sort : std::uint8_t { ascending, descending, none };

enum class EighMethod : std::uint8_t {
  direct,
  jacobi,
  basis_kept,  ///< Only in a report.
};

enum class EighStatus : std::uint8_t { ok, not_converged, not_finite, overflow, outside_domain };

struct EighOptions {
  /// Read the upper triangle.
  bool upper = false;
  Sort sort = Sort::ascending;
  /// Only the pairs of ascending ranks from the first up to the second, which is excluded.
  std::optional<std::pair<Index, Index>> subset_by_index;
  /// Default: Jacobi if `tol` is zero, and otherwise whichever is faster.
  std::optional<EighMethod> method;
  /// Stop when the off-diagonal norm is below `tol` times the matrix norm. Default: working precision.
  std::optional<double> tol;
  /// Binds Jacobi only.
  int max_sweeps = 100;
  /// Approximate eigenvectors, like `a`. They are kept if they meet `tol`, and ignored if far from orthonormal.
  ArrayView basis;
  /// `raise` throws `NumericalError` for any status past `not_converged`.
  Errors errors = Errors::raise;
  /// Fill in the whole report, not just its status.
  bool report = false;
};

/// Arrays of the batch's shape.
struct EighReport {
  Array status;    ///< int32: an `EighStatus`.
  Array sweeps;    ///< int32.
  Array residual;  ///< The final off-diagonal norm over the matrix norm; zero for the direct method.
  Array method;    ///< int32: an `EighMethod`.
  /// How many matrices are `not_converged`. Counted under `Errors::raise` only.
  Index unconverged = 0;
};

struct Eigh {
  Array w;  ///< (..., n), real.
  Array v;  ///< (..., n, n): unit columns, each with its largest entry real and positive.
  EighReport report;
};

Eigh eigh(const ArrayView& a, const EighOptions& options = {}, const Context& context = {});
/// The values alone.
Eigh eigvalsh(const ArrayView& a, const EighOptions& options = {}, const Context& context = {});

/// What is applied to each eigenvalue.
struct Function {
  enum class Kind : std::uint8_t { power, log, exp };
  Kind kind = Kind::power;
  double exponent = 1;

  /// For a positive fractional exponent, values that rounding has made negative count as zero.
  static Function power(double exponent) { return {Kind::power, exponent}; }
  static Function sqrt() { return power(0.5); }
  static Function log() { return {Kind::log}; }
  static Function exp() { return {Kind::exp}; }
};

struct InverseRootOptions {
  /// `clip` takes max(w, 0) + eps for each eigenvalue; `shift` takes w - min(least w, 0) + eps.
  enum class Negative : std::uint8_t { clip, shift };
  double eps = 0;
  Negative negative = Negative::clip;
  /// Values up to `rcond` times the greatest are left out, as in a pseudo-inverse.
  std::optional<double> rcond;
};

struct Matrices {
  Array x;  ///< Like `a`, and exactly Hermitian.
  EighReport report;
};

/// V f(w) V'. Of `options`, `sort` is ignored and a subset refused.
Matrices matrix_function(const ArrayView& a, const Function& f, const EighOptions& options = {},
                         const Context& context = {});
/// a to the power -1 / p.
Matrices inverse_root(const ArrayView& a, double p, const InverseRootOptions& root = {},
                      const EighOptions& options = {}, const Context& context = {});

/// The Hermitian gradient with respect to a, with dL = Re tr(grad' dX). Either incoming gradient may be absent.
/// Values within `gap_tol` times the largest count as equal (default: 8 sqrt(n) times the format's spacing), which is
/// exact for a loss that sees such a group only through its projector. Leaves its work running, as under `flag`.
Array eigh_backward(const ArrayView& w, const ArrayView& v, const ArrayView& grad_w, const ArrayView& grad_v,
                    std::optional<double> gap_tol = {}, const Context& context = {});
/// These two are right at repeated eigenvalues too.
Matrices matrix_function_backward(const ArrayView& a, const Function& f, const ArrayView& grad_x,
                                  const EighOptions& options = {}, const Context& context = {});
Matrices inverse_root_backward(const ArrayView& a, double p, const ArrayView& grad_x,
                               const InverseRootOptions& root = {}, const EighOptions& options = {},
                               const Context& context = {});

}  // namespace hr::linalg
