// The hot loops of one processor, for one kernel and one set of centers. Engines check nothing.
#pragma once

#include <memory>

#include "kernel/sparse.h"
#include "linalg/dense.h"

namespace hr::kernel {

struct Problem {
  Profile profile;
  DType precision = DType::float32;  ///< Of K's entries.
  DType exact = DType::float32;      ///< Holds every coordinate without rounding; differences are taken in it.
  Index centers = 0;
  Index features = 0;
  Index targets = 1;
  bool may_store = false;    ///< Whether `pack` may be asked to.
  Index center_entries = 0;  ///< A bound, if the points are sparse.
  Doubt doubt;
};

/// Scores through norms and a dot product have an error of eps |z|^2. A row that lies far from the origin is far
/// from all centers near it, so its K is tiny and so is the error: only centers need sorting. Those beyond
/// `reach_of` take differences of the original values instead.
struct CenterOrder {
  Array indices;  ///< int64, on the device: the near centers, then the far. Absent if that is their order anyway.
  Index near = 0;
};

/// Owns `SparsePoints` on a device.
struct SparseRows {
  Array offsets, features, values;
  Array norms;  ///< Each point's score with the origin, or zero under a dot-product kernel. An engine adds them.

  Index rows() const { return offsets.rows() - 1; }
  SparsePoints points() const { return {offsets.as<Index>(), features.as<Index>(), values.as<double>()}; }
};

/// Of what `Rows::compressed` made.
inline SparsePoints points_of(const Matrix& rows) { return SparseRows{rows.indptr, rows.indices, rows.data}.points(); }

/// Rows in an engine's own form.
struct Block {
  Index rows = 0;
  Array near;    ///< Operands for the near centers.
  Array far;     ///< Operands for the far ones.
  Array stored;  ///< K itself.
  SparseRows sparse;
};

/// Matrices are on the device; v, u, weight and coefficients are float64 in C order.
class Engine : public Interface {
 public:
  /// Chunks are best cut at multiples of this, and `fold` counts in it.
  virtual Index tile_rows() const = 0;
  /// The cost of `add_normal`, for choosing between algorithms: from fixed figures, never a measurement.
  virtual double seconds_per_pair(bool stored) const = 0;
  /// Upper bounds on working memory: that of a `Block`, and all else for blocks of so many rows.
  virtual Index block_bytes(Index rows, bool stored) const = 0;
  virtual Index scratch_bytes(Index rows) const = 0;

  /// u += K v.
  virtual void add_product(const Block& block, const ArrayView& v, const ArrayView& u) = 0;
  /// out += K' (weight * (K v) + u). v and weight may be absent. Overwrites u.
  virtual void add_normal(const Block& block, const ArrayView& v, const ArrayView& weight, const ArrayView& u,
                          const ArrayView& out) = 0;
  /// out = K, with any strides.
  virtual void matrix(const Block& block, const ArrayView& out) = 0;
  /// With T = tile_rows(), and the block's rows ordered as [tile][run][T]:
  /// out[tile T + l, :] += the sum over `runs` of coefficients[tile][run][l] K[tile][run][l][:].
  virtual void fold(const Block& block, const ArrayView& coefficients, Index runs, const ArrayView& out) = 0;
};

class DenseEngine : public Engine {
 public:
  /// False if all centers are to count as far.
  virtual bool has_dot_products() const = 0;
  /// out[i] = the score of x[i, :] and z[i, :], or their kernel value. z may have one row, which then repeats.
  virtual void pair_up(const ArrayView& x, const ArrayView& z, const Axes& axes, bool scores, const ArrayView& out) = 0;

  /// `axes` must outlive the engine.
  virtual void set_centers(const ArrayView& points, const Axes& axes, const CenterOrder& order) = 0;
  virtual Block pack(const ArrayView& x, bool store) = 0;
};

/// Its figures of memory leave out the entries of the rows and centers that it is given.
class SparseEngine : public Engine {
 public:
  /// `scale` must outlive the engine.
  virtual void set_centers(SparseRows centers, const Grid& scale) = 0;
  virtual Block pack(SparseRows x, bool store) = 0;
};

std::unique_ptr<DenseEngine> make_cpu_engine(CpuExecutor& device, const Problem& problem);
std::unique_ptr<SparseEngine> make_cpu_sparse_engine(CpuExecutor& device, const Problem& problem);
extern "C" DenseEngine* headrace_cuda_kernel_engine(linalg::Dense& dense, const Problem& problem);
extern "C" SparseEngine* headrace_cuda_sparse_engine(linalg::Dense& dense, const Problem& problem);

}  // namespace hr::kernel
