// The steps of multigrid, written once for both processors. A matrix is a stencil: for each offset between nodes, an
// array of the grid's size, which is zero where the offset leads out of the grid.
#pragma once

#include "ad/list_tasks.h"

namespace hr::ad::task {

/// A grid with fewer axes has leading ones of extent one.
constexpr int kGridAxes = 3;
/// Zeros fill each array up to a multiple of this, which is a CPU's longest step.
constexpr Index kPadding = 64;

/// Along an axis, an offset is short or wraps around. So it has a code of five bits, and a table can list a stencil.
struct OffsetCode {
  static constexpr int kReach = 7;
  static constexpr int kForward = 2 * kReach + 1;
  static constexpr int kBackward = kForward + kReach + 1;
  static constexpr int kTooFar = 31;
  static constexpr int kCount = 32;

  HR_PORTABLE static int of(int offset, int extent) {
    const int length = offset < 0 ? -offset : offset;
    if (length <= kReach) return offset + kReach;
    if (extent - 1 - length > kReach) return kTooFar;
    return (offset > 0 ? kForward : kBackward) + extent - 1 - length;
  }
  static int offset(int code, int extent) {
    if (code < kForward) return code - kReach;
    return code < kBackward ? extent - 1 - (code - kForward) : code - kBackward - (extent - 1);
  }
};

/// A sparse matrix whose rows and columns are the nodes of a grid.
struct GridMatrix {
  int extents[kGridAxes];
  const Index* starts;
  const Index* columns;

  /// `visit(entry, the code of its offset)` for the row of node j of a line.
  template <class Visit>
  HR_PORTABLE void over_row(Index line, Index j, const Visit& visit) const {
    const int plane = static_cast<int>(line) / extents[1];
    const int y = static_cast<int>(line) - plane * extents[1];
    const Index row = line * extents[2] + j;
    for (Index at = starts[row]; at < starts[row + 1]; ++at) {
      const auto column = static_cast<int>(columns[at]);
      const int other_line = column / extents[2];
      const int other_plane = extents[0] > 1 ? other_line / extents[1] : 0;
      const int code = OffsetCode::of(other_plane - plane, extents[0]) * OffsetCode::kCount +
                       OffsetCode::of(other_line - other_plane * extents[1] - y, extents[1]);
      visit(at, code * OffsetCode::kCount +
                    OffsetCode::of(column - other_line * extents[2] - static_cast<int>(j), extents[2]));
    }
  }
};

struct FindOffsets {
  GridMatrix matrix;
  Index* seen;

  HR_PORTABLE void operator()(Index line, Index j) const {
    matrix.over_row(line, j, [&](Index /*at*/, int code) { raise_to(seen + code, 1); });
  }
};

template <class T>
struct FillStencil {
  GridMatrix matrix;
  const T* entries;
  double scale;
  const Index* slot_of_code;
  Index pitch;
  double* out;

  HR_PORTABLE void operator()(Index line, Index j) const {
    double* const own = out + line * matrix.extents[2] + j;
    matrix.over_row(line, j, [&](Index at, int code) { own[slot_of_code[code] * pitch] = scale * entries[at]; });
  }
};

template <class T>
struct Stencil {
  const T* values;
  Index pitch;
  const Index* offsets;  ///< In the flattened grid. The first is zero.
  int count;

  HR_PORTABLE T operator()(int k, Index i) const { return values[k * pitch + i]; }
};

/// A row with nothing off the diagonal, as at a masked node, is solved at once: it gets the sign 0, and its inverse.
struct ClassifyRows {
  Stencil<double> a;
  double* signs;
  double* inverses;
  double* sizes;  ///< The sum of each row's absolute values.

  HR_PORTABLE void operator()(Index i) const {
    double off_diagonal = 0;
    for (int k = 1; k < a.count; ++k) off_diagonal += std::abs(a(k, i));
    const bool is_coupled = a(0, i) == 0 || off_diagonal != 0;
    sizes[i] = std::abs(a(0, i)) + off_diagonal;
    signs[i] = is_coupled ? (a(0, i) < 0 ? -1 : 1) : 0;
    inverses[i] = is_coupled ? 0 : 1 / a(0, i);
  }
};

/// The finest level: rows times their signs, without the columns of those that are solved.
template <class T>
struct Truncate {
  Stencil<double> a;
  const double* signs;
  T* out;

  HR_PORTABLE void operator()(Index k, Index i) const {
    const double value = signs[i] * a(static_cast<int>(k), i);
    out[k * a.pitch + i] = signs[i + a.offsets[k]] != 0 ? static_cast<T>(value) : T(0);
  }
};

/// Of l1-Jacobi smoothing, which converges for every positive definite matrix while the factor is below 2.
template <class T>
struct SmoothingWeights {
  Stencil<T> a;
  T* out;

  HR_PORTABLE void operator()(Index i) const {
    T sum = 0;
    for (int k = 0; k < a.count; ++k) sum += std::abs(a(k, i));
    out[i] = a(0, i) == 0 ? T(0) : (a(0, i) < 0 ? T(-1.6) : T(1.6)) / sum;
  }
};

/// Interpolation along one axis. Coarse node I sits on fine node 2 I + 1, and gives half its value to each side.
/// A fine node at an end has one parent, which gives it `ends[side]`: a half beside a fixed boundary, and all beside
/// a free one.
struct Interpolation {
  int fine;
  int coarse;  ///< As many, along an axis that is not coarsened.
  float ends[2];

  HR_PORTABLE bool halves() const { return coarse != fine; }
  /// From coarse node `parent` to the fine one that is -1, 0 or 1 from its own.
  HR_PORTABLE float weight(int parent, int side) const {
    const int node = 2 * parent + 1 + side;
    if (parent < 0 || parent >= coarse || node >= fine) return 0;
    return side == 0 ? 1.0F : node == 0 ? ends[0] : node == fine - 1 ? ends[1] : 0.5F;
  }
};

/// P' A P along one axis, whose nodes lie `inner` apart.
template <class T>
struct Coarsen {
  /// A fine offset's part in a coarse one: from the fine row `row_side` of the coarse row's own, to the fine column
  /// `column_side` of that of the coarse node `shift` further on.
  struct Term {
    Index source;   ///< From the entry of the coarse node's own fine one.
    double weight;  ///< Away from the ends.
    int to, shift, row_side, column_side;
    int siblings;  ///< The terms of this coarse offset, which follow each other.
  };

  Stencil<T> a;
  Interpolation along;
  Index inner;
  const Term* terms;
  int term_count;
  int reach;  ///< The longest shift.
  Index pitch;
  T* out;

  HR_PORTABLE void operator()(Index i) const {
    const auto line = static_cast<int>(i) / static_cast<int>(inner);
    const int outer = line / along.coarse;
    const int node = line - outer * along.coarse;
    const Index own = (Index{outer} * along.fine + 2 * node + 1) * inner + (i - line * inner);
    const bool is_near_end = node < 1 + reach || node >= along.coarse - 1 - reach;
    const T* const row = a.values + own;
    for (const Term* term = terms; term != terms + term_count;) {
      const Term* const end = term + term->siblings;
      T* const target = out + term->to * pitch + i;
      double sum = 0;
      for (; !is_near_end && term != end; ++term) sum += term->weight * row[term->source];
      for (; term != end; ++term) {
        const double weight = along.weight(node, term->row_side) * along.weight(node + term->shift, term->column_side);
        if (weight != 0) sum += weight * row[term->source];
      }
      *target = static_cast<T>(sum);
    }
  }
};

/// With weights, x + w (b - A x); else with b, b - A x; else A x. x has a margin of zeros as long as the offsets.
/// Floor: a read of the stencil, and of four vectors.
template <class T>
struct Relax {
  Stencil<T> a;
  const T* x;
  const T* b;
  const T* weights;
  T* out;

  HR_PORTABLE void operator()(Index i) const {
    T sum = 0;
#ifdef __CUDA_ARCH__
#pragma unroll 9
#endif
    for (int k = 0; k < a.count; ++k) sum = std::fma(a(k, i), x[i + a.offsets[k]], sum);
    out[i] = weights != nullptr ? x[i] + weights[i] * (b[i] - sum) : b != nullptr ? b[i] - sum : sum;
  }
};

/// Takes a residual to the finest level, and smooths it once from zero.
template <class T>
struct Enter {
  const double* residual;
  const double* signs;
  const T* weights;
  T* b;
  T* x;

  HR_PORTABLE void operator()(Index i) const {
    const auto value = static_cast<T>(signs[i] * residual[i]);
    b[i] = value;
    x[i] = weights[i] * value;
  }
};

template <class T>
struct Leave {
  const T* x;
  const double* signs;
  double* out;

  HR_PORTABLE void operator()(Index i) const { out[i] = signs[i] != 0 ? x[i] : 0; }
};

/// b = P' residual over the coarse lines, and a first smoothing from zero.
template <class T>
struct Restrict {
  Interpolation along[kGridAxes];
  const T* residual;
  const T* weights;
  T* b;
  T* x;

  HR_PORTABLE void operator()(Index line, Index j) const {
    const int plane = static_cast<int>(line) / along[1].coarse;
    const int nodes[kGridAxes] = {plane, static_cast<int>(line) - plane * along[1].coarse, static_cast<int>(j)};
    T sum = 0;
    over_children(along[0], nodes[0], [&](Index z, T outer) {
      over_children(along[1], nodes[1], [&](Index y, T middle) {
        const T* const fine = residual + (z * along[1].fine + y) * along[2].fine;
        T part = 0;
        over_children(along[2], nodes[2], [&](Index k, T weight) { part += weight * fine[k]; });
        sum += outer * middle * part;
      });
    });
    const Index i = line * along[2].coarse + j;
    b[i] = sum;
    x[i] = weights[i] * sum;
  }

  template <class Visit>
  HR_PORTABLE static void over_children(const Interpolation& axis, int node, const Visit& visit) {
    if (!axis.halves()) return visit(node, T(1));
    visit(2 * node, node == 0 ? axis.ends[0] : T(0.5));
    visit(2 * node + 1, T(1));
    if (2 * node + 2 < axis.fine) visit(2 * node + 2, node == axis.coarse - 1 ? axis.ends[1] : T(0.5));
  }
};

/// x += P coarse, over the fine lines.
template <class T>
struct Prolong {
  Interpolation along[kGridAxes];
  const T* coarse;
  T* x;

  HR_PORTABLE void operator()(Index line, Index j) const {
    const int plane = static_cast<int>(line) / along[1].fine;
    T sum = 0;
    over_parents(along[0], plane, [&](Index z, T outer) {
      over_parents(along[1], static_cast<int>(line) - plane * along[1].fine, [&](Index y, T middle) {
        const T* const parents = coarse + (z * along[1].coarse + y) * along[2].coarse;
        over_parents(along[2], static_cast<int>(j),
                     [&](Index k, T weight) { sum += outer * middle * weight * parents[k]; });
      });
    });
    x[line * along[2].fine + j] += sum;
  }

  template <class Visit>
  HR_PORTABLE static void over_parents(const Interpolation& axis, int node, const Visit& visit) {
    if (!axis.halves()) return visit(node, T(1));
    if (node % 2 == 1) return visit(node / 2, T(1));
    if (node == 0) return visit(0, axis.ends[0]);
    if (node == axis.fine - 1) return visit(node / 2 - 1, axis.ends[1]);
    visit(node / 2 - 1, T(0.5));
    visit(node / 2, T(0.5));
  }
};

/// The coarsest level's inverse, stored by columns, times b.
template <class T>
struct ApplyDense {
  const double* matrix;
  Index order;
  const T* b;
  T* out;

  HR_PORTABLE void operator()(Index i) const {
    double sum = 0;
    for (Index j = 0; j < order; ++j) sum += matrix[j * order + i] * b[j];
    out[i] = static_cast<T>(sum);
  }
};

/// Shares of a . b and of a . a, with both vectors times the weights if there are any. Share i has up to `length`
/// elements, `step` apart, from element `i * jump` on.
struct Dots {
  const double* a;
  const double* b;
  const double* weights;
  Index size, jump, step, length, shares;
  double* out;

  HR_PORTABLE void operator()(Index i) const {
    const Index end = i * jump + length * step < size ? i * jump + length * step : size;
    double mixed = 0;
    double square = 0;
    for (Index at = i * jump; at < end; at += step) {
      const double weight = weights != nullptr ? weights[at] : 1;
      mixed += a[at] * weight * (b[at] * weight);
      square += a[at] * weight * (a[at] * weight);
    }
    out[i] = mixed;
    out[shares + i] = square;
  }
};

}  // namespace hr::ad::task
