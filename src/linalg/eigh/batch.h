// Takes a batch through the call's devices, in chunks that fit the budget.
#pragma once

#include <vector>

#include "linalg/eigh/engine.h"
#include "runtime/call.h"

namespace hr::linalg::spectral {

struct Batch {
  Index count = 0;
  double operations = 0;  ///< For each matrix.
  /// Each has the batch's axes, and then rows and columns. Any but the first may be absent. All are on one device.
  std::vector<ArrayView> inputs;
  /// Likewise, in C order.
  std::vector<ArrayView> outputs;
  /// The working memory for so many matrices at once.
  std::function<Index(const Engine&, Index count)> bytes;
  /// Gets the same matrices of every array, with three axes, on the engine's device.
  std::function<void(Engine&, std::span<const ArrayView> inputs, std::span<const ArrayView> outputs)> work;
};

/// About the multiply-adds that a CPU core does in the time of one decomposition.
double operations_for(Index order, bool jacobi);

/// With `waits`, Ctrl-C is heard between a GPU's chunks.
void run(Call& call, const Batch& batch, bool waits);

}  // namespace hr::linalg::spectral
