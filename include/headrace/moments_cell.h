// Moment inversion of one cell, for your own loops and CUDA kernels. Header only: it needs C++17 and no library.
#pragma once

#include "headrace/detail/moments_scalars.h"
#include "headrace/moments_status.h"

namespace hr::moments {

// `cell` and `scalars` are for the library's own use.
namespace cell {
using namespace scalars;
#include "headrace/detail/moments_math-inl.h"
}  // namespace cell

/// The quadrature of one cell: HyQMOM for 2 and 3 nodes, CHyQMOM for 4, 9 and 27.
template <int Nodes, class T>
struct Cell {
  static_assert(Nodes == 2 || Nodes == 3 || Nodes == 4 || Nodes == 9 || Nodes == 27);
  static constexpr int kDims = Nodes <= 3 ? 1 : Nodes <= 9 ? 2 : 3;
  static constexpr int kPoints = Nodes % 2 == 0 ? 2 : 3;
  static constexpr int kMoments = cell::Order<kDims, kPoints>::kMoments;

  T weights[Nodes];
  T abscissas[kDims][Nodes];
  unsigned char status;  ///< Bits of `Status`.
};

/// What `invert` gives for the `Cell<Nodes, T>::kMoments` moments at `m`, with T float or double. The bits are the same
/// too, if the compiler is told not to contract (-ffp-contract=off, --fmad=false). Do not compile it with -ffast-math.
template <int Nodes, class T>
HR_CELL Cell<Nodes, T> invert_cell(const T* m, double max_skewness = 30, double min_mass = 0) {
  using Result = Cell<Nodes, T>;
  constexpr int kDims = Result::kDims;
  constexpr int kPoints = Result::kPoints;
  const cell::Factors<T, kDims, kPoints> factors(m, {max_skewness, min_mass});
  T rule[cell::Order<kDims, kPoints>::kRule];
  factors.write(rule);
  cell::complete_rule<kDims, kPoints>(rule);

  Result result;
  for (int node = 0; node < Nodes; ++node) {
    result.weights[node] = cell::node_weight<kDims, kPoints>(rule, node);
    for (int i = 0; i < kDims; ++i) result.abscissas[i][node] = cell::node_abscissa<kDims, kPoints>(rule, i, node);
  }
  result.status = static_cast<unsigned char>(factors.status());
  return result;
}

}  // namespace hr::moments
