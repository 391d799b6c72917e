// Work on every cell of some arrays, wherever they lie and whatever their strides, within the budget.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "moments/field.h"
#include "runtime/call.h"

namespace hr::moments {

/// Some cells of a pass's fields, on the device.
struct Block {
  Executor& device;
  Engine& engine;
  Index first = 0;
  Index cells = 0;
  std::vector<Table> inputs;
  std::vector<Table> outputs;
  Table packed;
  const double* constants = nullptr;
  int* flag = nullptr;
};

struct Pass {
  double operations = 1;  ///< For each cell, as is `scratch_bytes`, which `work` may allocate.
  std::vector<Field> inputs;
  std::vector<Field> outputs;
  std::span<const double> constants;  ///< On the host. Each block gets them on its device.
  Index scratch_bytes = 0;
  bool has_flag = false;
  std::function<void(const Block&)> work;
  /// For a GPU and outputs on the host: `work` writes so many rows like the first input's in their place, and the
  /// host unpacks them.
  Index packed_rows = 0;
  std::function<void(Index first, Index cells, const Table& packed)> unpack;
};

/// A check on one of the call's executors, with the cells in order and no progress. Says whether the flag was set.
bool run_alone(Call& call, Executor& device, const Pass& pass, Index cells);

/// Deals the cells to the call's workers, each of which asks `pass_for` what to do. Says whether any flag was set.
bool run_pass(Call& call, Index cells, const std::function<Pass(Call& worker)>& pass_for);

/// Of a field of floats with one row, found where it lies.
Extremes extremes_of(Call& call, const Field& field);

/// Shows a field of floats to the host, in order: `look(first, values, cells)`, with the values as (rows, cells).
void inspect(Call& call, const Field& field, const std::function<void(Index, const Grid&, Index)>& look);

/// The cells that have some fault.
struct Census {
  Index count = 0;
  Index first = 0;

  void note(bool faulty, Index cell) {
    if (faulty && count++ == 0) first = cell;
  }
};

/// Blocks that are copied on their own device stay within this: a CPU's stay in its caches.
Index block_bytes(Call& call, const Executor& device);

}  // namespace hr::moments
