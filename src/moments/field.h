// An array as numbers for each cell, whatever its strides, and the copying of its cells.
#pragma once

#include <string>

#include "moments/engine.h"
#include "runtime/call.h"
#include "runtime/shapes.h"

namespace hr::moments {

/// array[index].
ArrayView part_of(const ArrayView& array, Index index);

/// An array as some numbers for each cell. One without rows is absent.
struct Field {
  ArrayView first_row;
  Index rows = 0;
  Index pitch = 0;

  /// For (rows, cells...), and for (cells...).
  static Field of_rows(const ArrayView& array);
  static Field of_cells(const ArrayView& array) { return {array, array ? 1 : 0}; }

  Index cells() const;
  Index cell_bytes() const { return rows * size_of(first_row.dtype); }
  Device device() const { return first_row.device; }
  Axes axes() const;
  /// Whether a loop on `device` can use it where it lies.
  bool is_table_on(Device device) const;
  /// For such a field, from a cell on.
  Table table(Index first = 0) const;
  /// As in "m[:, 4, 8]".
  std::string name_of_cell(std::string_view name, Index cell) const;
};

/// Cells `first` and on of a field, into a matrix (rows, cells) whose rows are contiguous, or back. Any devices.
void read_cells(Call& call, const Field& field, Index first, const ArrayView& out);
void write_cells(Call& call, const ArrayView& from, const Field& field, Index first);

/// (cells, rows), for a field whose cells have one stride.
ArrayView matrix_of(const Field& field, Index first, Index count);

}  // namespace hr::moments
