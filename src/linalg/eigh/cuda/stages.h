// The GPU's launches. Each is instantiated for all the types that it serves.
#pragma once

#include "linalg/eigh/merge.h"
#include "runtime/cuda/device.h"

namespace hr::linalg::spectral::cuda {

using hr::cuda::Queue;

/// The order of the square tiles in which matrices are multiplied, and so of blocks of reflectors and of pivots.
constexpr int kTile = 64;

/// Up to this order a thread's registers hold a matrix.
template <class T>
constexpr int kThreadOrder = kIsComplex<T> ? 4 : 8;
/// Directly.
template <class T>
void solve_in_threads(Queue queue, const Problem<T>& problem);
/// Up to this order they hold a row.
template <class T>
constexpr int kRowOrder = sizeof(T) < 16 ? 96 : 48;
/// Directly.
template <class T>
void solve_in_rows(Queue queue, const Problem<T>& problem);
template <>
void solve_in_rows(Queue queue, const Problem<float>& problem);
template <>
void solve_in_rows(Queue queue, const Problem<double>& problem);
template <>
void solve_in_rows(Queue queue, const Problem<Complex<float>>& problem);
template <>
void solve_in_rows(Queue queue, const Problem<Complex<double>>& problem);

constexpr int kCrewOrder = 48;
/// By Jacobi, with a few lanes for each matrix.
template <class T>
void solve_in_crews(Queue queue, const Problem<T>& problem);

template <class T>
void multiply(Queue queue, const Product<T>& product);

template <class R>
struct Note {
  Scale<R> scale;
  Outcome<R> outcome;
  double norm;
  /// Diagonal, or not finite: every stage but the first and the last passes it by.
  bool trivial;
  /// Jacobi has more to do.
  bool active;
};

/// Scaled matrices in working memory.
template <class T>
struct Staged {
  using R = RealOf<T>;

  Index count;
  int n;
  int stride;   ///< Between columns: a multiple of eight, with zeros past n.
  int columns;  ///< n, or `stride` for Jacobi.
  T* a;
  R* values;  ///< n for each matrix. The diagonal at first, and the eigenvalues at last, in no order.
  Note<R>* notes;

  HR_PORTABLE Index size() const { return Index{stride} * columns; }
  HR_PORTABLE T* column(Index b, int j) const { return a + b * size() + Index{j} * stride; }
};

/// Fills in the lower triangles, or for Jacobi the whole matrices.
template <class T>
void stage(Queue queue, const Problem<T>& problem, const Staged<T>& staged);
/// Writes the values and the report. order[b, slot] becomes the index of the pair that goes there.
template <class T>
void sort_values(Queue queue, const Problem<T>& problem, const Staged<T>& staged, int* order);
/// `vectors` are laid out as the staged matrices are.
template <class T>
void store_vectors(Queue queue, const Problem<T>& problem, const Staged<T>& staged, const T* vectors, const int* order);

/// Reduction leaves the tridiagonal matrix in `values` and `e`, and the tail of reflector k in column k.
template <class T>
struct Reduced {
  Staged<T> staged;
  RealOf<T>* e;
  T* taus;
};

/// The largest order that the multiprocessors' own memory holds.
template <class R>
constexpr int on_chip_order(bool hopper) {
  return hopper ? 512 : 1024 / static_cast<int>(sizeof(R));
}
/// What overflows into global memory, for each matrix.
template <class R>
Index on_chip_spill(int order);
/// From column `first` on.
template <class R>
void reduce_on_chip(Queue queue, const Reduced<R>& reduced, int first, R* spill);

template <>
Index on_chip_spill<float>(int order);
template <>
Index on_chip_spill<double>(int order);
template <>
void reduce_on_chip(Queue queue, const Reduced<float>& reduced, int first, float* spill);
template <>
void reduce_on_chip(Queue queue, const Reduced<double>& reduced, int first, double* spill);

/// For each matrix.
template <class T>
Index streamed_scratch(int stride);
/// Up to column `end`.
template <class T>
void reduce_streamed(Queue queue, const Reduced<T>& reduced, int end, T* scratch, bool is_hopper);

/// What one level of merges leaves for the next, and for its own products. Each has an element for each vector.
template <class R>
struct Spectrum {
  R* values;
  R* e;               ///< The tridiagonal matrix's off-diagonal.
  R *tops, *bottoms;  ///< The vectors' first and last entries, which are all that the values depend on.
  Source<R>* sources;
  Target<R>* targets;

  HR_PORTABLE Spectrum from(Index first) const {
    return {values + first, e + first, tops + first, bottoms + first, sources + first, targets + first};
  }
};

/// Divide and conquer, in place in the values.
template <class R>
struct Halving {
  Index count;
  int n, stride;
  Note<R>* notes;
  Spectrum<R> spectrum;
  std::byte* scratch;  ///< `merge_scratch` for each matrix.

  HR_PORTABLE Index size() const { return Index{stride} * n; }
};

constexpr int kLargestLeaf = 64;

template <class R>
Index merge_scratch(int n);
/// Here and below, vectors lie `stride` apart, and may be null.
template <class R>
void solve_leaves(Queue queue, const Halving<R>& halving, int leaf, R* vectors);
/// Joins neighbouring parts of order `half`.
template <class R>
void merge(Queue queue, const Halving<R>& halving, int half, const R* vectors, R* merged);

template <class T>
void widen(Queue queue, const Staged<T>& staged, const RealOf<T>* vectors, T* out);
/// Applies the reflectors to the `wanted` vectors that `order` names. `spare` is as large as `vectors`.
template <class T>
void transform_back(Queue queue, const Reduced<T>& reduced, const int* order, int wanted, T* vectors, T* spare);

/// Its last step in float32, where each run of eight entries of Y and W has become eight high and eight low `Halves`.
void reflect_split(Queue queue, const Staged<float>& staged, const float* weighted, const int* order, int wanted,
                   float* vectors);

/// `turned` has `kTile` columns for each matrix, and `moved` a flag for each pivot.
template <class T>
void iterate_jacobi(Queue queue, const Problem<T>& problem, const Staged<T>& staged, T* vectors, T* turned, int* moved);

}  // namespace hr::linalg::spectral::cuda

// A function template cannot be instantiated by another template, for other files to use.
#define HR_FOR_REAL_TYPES(Do) Do(float) Do(double)
#define HR_FOR_ALL_TYPES(Do) HR_FOR_REAL_TYPES(Do) Do(Complex<float>) Do(Complex<double>)
