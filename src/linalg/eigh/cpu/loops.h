// The vector loops of the direct method on one large matrix, for the instruction set in use.
#pragma once

#include "linalg/eigh/merge.h"

namespace hr::linalg::spectral::cpu {

/// Arrays that these loops read or write are padded to a multiple of this.
constexpr int kPadding = 16;

/// The secular equation of one merge, after deflation.
template <class R>
struct Equation {
  int count;
  R rho;
  const R* poles;
  const R* z;
  R* origins;  ///< Out, with `mus`: the roots.
  R* mus;
  R* fitted;  ///< Out: the z of which the roots are exact. It keeps the vectors orthogonal.
  R* scales;  ///< Out: what normalises each root's vector.
};

template <class R>
struct Loops {
  /// For the lower triangle from column `first` on: B -= y q' + q y', and then p = B x. Vectors are zero before `first`
  /// and past n, and so is B past n and above its diagonal.
  void (*update_and_multiply)(R* b, int stride, int first, int n, const R* y, const R* q, const R* x, R* p);
  void (*solve)(const Equation<R>& equation);
  /// out[i] = weights[i] / (poles[i] - root), times `scale`.
  void (*root_vector)(const R* poles, const R* weights, int count, Root<R> root, R scale, R* out);
};

template <class R>
Loops<R> loops();

}  // namespace hr::linalg::spectral::cpu
