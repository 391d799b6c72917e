// The kernels for sparse points. sparse.h describes the method.
#pragma once

#include "kernel/sparse.h"
#include "runtime/cuda/device.h"

namespace hr::kernel::cuda::sparse {

using hr::cuda::Queue;

/// Centers that share an index. The dense lists of a typical one then fit in L1 together.
inline constexpr int kIndexed = 512;

/// Strip k's table and lists lie where its entries' places among all entries put them, so nothing is counted first.
struct Centers {
  SparsePoints points;
  const double* norms = nullptr;
  Index count = 0;
  Index entries = 0;
  Grid scale;
  DType precision = DType::float32;  ///< Of the lists.
  FeatureList* tables = nullptr;     ///< 2 for each entry, and one for each strip.
  void* lists = nullptr;             ///< `kDenseShare` numbers for each entry.
  unsigned* used = nullptr;          ///< For each strip, how much of its lists' room is taken.

  HR_PORTABLE Index strips() const { return ceil_div(count, kIndexed); }
};

/// Each point's score with the origin; zero unless the kernel is of a `distance`.
void measure(Queue queue, const SparsePoints& points, Index count, const Grid& scale, bool distance, double* norms);

void build_index(Queue queue, const Centers& centers);

/// out = K, with any strides.
void evaluate(Queue queue, const Centers& centers, const Profile& profile, const Doubt& doubt, const SparsePoints& rows,
              const double* norms, const ArrayView& out);

}  // namespace hr::kernel::cuda::sparse
