// Triangular matrices of any size: in a device's memory, or streamed from the host's or from a mapped file.
//
// Matrices are square, float32 or float64, with any strides. Only one triangle of each is read.
#pragma once

#include "headrace/array.h"
#include "headrace/context.h"

namespace hr::linalg {

struct CholeskyOptions {
  bool upper = false;
  /// Zero the other triangle; otherwise it keeps a's values.
  bool clean = true;
  /// Work in `a` itself. If a is not positive definite, its triangle is then left partly factored.
  bool overwrite = false;
};

/// L with a = L L', or U with a = U' U. A `NumericalError` names the first leading minor that is not positive.
Array cholesky(const ArrayView& a, const CholeskyOptions& options = {}, const Context& context = {});

struct LauumOptions {
  bool upper = false;
  /// The result goes to the other triangle and the diagonal, and the factor's other entries survive.
  bool write_opposite = false;
  /// Work in `a` itself.
  bool overwrite = false;
};

/// One triangle of L' L, or of U U', in an array that otherwise keeps a's values.
Array lauum(const ArrayView& a, const LauumOptions& options = {}, const Context& context = {});

struct SolveTriangularOptions {
  bool upper = false;
  bool transpose = false;
};

/// x with a x = b, or a' x = b. b is (n) or (n, t); the result has its shape and device, and a's precision.
Array solve_triangular(const ArrayView& a, const ArrayView& b, const SolveTriangularOptions& options = {},
                       const Context& context = {});

}  // namespace hr::linalg
