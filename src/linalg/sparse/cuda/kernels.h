// The kernels behind `TileAlgebra`.
#pragma once

#include "linalg/sparse/pattern.h"
#include "runtime/cuda/device.h"

namespace hr::linalg::cuda {

/// The next so many tasks of an operation. `board` has a word for each of all its tasks and one more, at first zeros.
struct Wave {
  hr::cuda::Queue queue;
  int* board;
  unsigned tasks;
  TileIndex index;
};

// A task for each tile.
void factor(const Wave& wave, const ArrayView& values);
void invert_selected(const Wave& wave, const ArrayView& values, const ArrayView& inverses, const ArrayView& out);
void add_products(const Wave& wave, double alpha, const ArrayView& a, const ArrayView& b, double beta,
                  const ArrayView& out);

// A task for each row of tiles and each strip of columns. A sweep's strips are 32, 64 or 128 wide, and a product's 64.
void sweep(const Wave& wave, const ArrayView& values, const ArrayView& inverses, bool backward, const ArrayView& panel,
           int width);
void multiply(const Wave& wave, const ArrayView& values, const ArrayView& panel, const ArrayView& out);

/// Also gives each diagonal tile's share of log det A.
void invert_diagonal(hr::cuda::Queue queue, const TileIndex& index, const ArrayView& values, const ArrayView& inverses,
                     const ArrayView& logs);

}  // namespace hr::linalg::cuda
