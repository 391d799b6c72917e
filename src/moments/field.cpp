#include "moments/field.h"

#include <algorithm>

namespace hr::moments {
namespace {

/// Between a field and a matrix (rows, cells) beside it.
void regroup(Call& call, const Field& field, Index first, const ArrayView& matrix, bool gathers) {
  make_engine(call, call.at(field.first_row))
      ->regroup({field.axes(),
                 {field.first_row.data, field.pitch},
                 {matrix.data, matrix.strides[0]},
                 field.rows,
                 first,
                 matrix.cols(),
                 size_of(matrix.dtype),
                 gathers});
}

void move_cells(Call& call, const Field& field, Index first, const ArrayView& matrix, bool reads) {
  if (matrix.size() == 0) return;
  if (field.device() == matrix.device) return regroup(call, field, first, matrix, reads);
  constexpr Index kPieceBytes = Index{8} << 20;
  const Index room = std::min(kPieceBytes, call.device().available() / 2);
  const Index most = std::clamp<Index>(room / field.cell_bytes(), 1, matrix.cols());
  const bool direct = field.axes().count == 1;
  const Array buffer = direct ? Array() : call.at(field.first_row).allocate({field.rows, most}, matrix.dtype);
  for (Index done = 0; done < matrix.cols(); done += most) {
    call.poll();
    const ArrayView far = matrix.slice_cols(done, most);
    const ArrayView near =
        direct ? matrix_of(field, first + done, far.cols()).transposed() : buffer.slice_cols(0, far.cols());
    if (reads && !direct) regroup(call, field, first + done, near, true);
    call.copy(reads ? near : far, reads ? far : near);
    if (!reads && !direct) regroup(call, field, first + done, near, false);
  }
}

}  // namespace

ArrayView matrix_of(const Field& field, Index first, Index count) {
  ArrayView matrix = field.first_row;
  matrix.shape = {field.cells(), field.rows};
  matrix.strides = {field.axes().stride[0], field.rows > 1 ? field.pitch : field.cells()};
  return matrix.slice_rows(first, count);
}

ArrayView part_of(const ArrayView& array, Index index) {
  ArrayView part = array;
  part.data = array.as<char>() + index * array.strides[0] * size_of(array.dtype);
  part.shape = part_of(array.shape, 1);
  part.strides = part_of(array.strides, 1);
  return part;
}

Field Field::of_rows(const ArrayView& array) {
  return array ? Field{part_of(array, 0), array.shape[0], array.strides[0]} : Field();
}

Index Field::cells() const { return size_of(first_row.shape); }

Axes Field::axes() const {
  Axes axes;
  for (int axis = 0; axis < first_row.ndim(); ++axis) {
    const Index extent = first_row.shape[axis];
    if (extent == 1) continue;
    const bool merges = axes.count > 0 && axes.stride[axes.count - 1] == extent * first_row.strides[axis];
    if (!merges) axes.extent[axes.count++] = 1;
    axes.extent[axes.count - 1] *= extent;
    axes.stride[axes.count - 1] = first_row.strides[axis];
  }
  return axes.count > 0 ? axes : Axes{1, {1}, {1}};
}

bool Field::is_table_on(Device device) const {
  const Axes merged = axes();
  return first_row.device == device && merged.count == 1 && merged.stride[0] == 1;
}

Table Field::table(Index first) const { return {first_row.as<char>() + first * size_of(first_row.dtype), pitch}; }

std::string Field::name_of_cell(std::string_view name, Index cell) const {
  if (first_row.ndim() == 0) return std::string(name);
  return fmt::format("{}[{}{}]", name, rows > 1 ? ":, " : "", subscripts(cell, first_row.shape));
}

void read_cells(Call& call, const Field& field, Index first, const ArrayView& out) {
  move_cells(call, field, first, out, true);
}

void write_cells(Call& call, const ArrayView& from, const Field& field, Index first) {
  move_cells(call, field, first, from, false);
}

}  // namespace hr::moments
