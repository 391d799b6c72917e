// The cells of an array with any strides.
#pragma once

#include <algorithm>

#include "moments/jobs.h"
#include "runtime/portable.h"

namespace hr::moments {

/// The cell axes, of which neighbors are merged where their strides allow. The last runs fastest.
struct Axes {
  int count = 0;
  Index extent[Shape::kMaxAxes] = {};
  Index stride[Shape::kMaxAxes] = {};

  HR_PORTABLE Index offset(Index cell) const {
    Index sum = 0;
    for (int axis = count - 1; axis > 0; cell /= extent[axis--]) sum += cell % extent[axis] * stride[axis];
    return sum + cell * stride[0];
  }
};

/// A copy of cells `first` and on, from an array into a table or back.
struct Regrouping {
  Axes axes;
  Table array;
  Table table;
  Index rows = 0;
  Index first = 0;
  Index cells = 0;
  Index element_bytes = 0;
  bool gathers = true;

  template <class T>
  HR_PORTABLE void move(Index row, Index cell, Index offset) const {
    if (gathers) {
      table.row<T>(row)[cell] = array.row<T>(row)[offset];
    } else {
      array.row<T>(row)[offset] = table.row<T>(row)[cell];
    }
  }
};

/// What some numbers have, as maxima that start from zero.
struct Extremes {
  enum Kind : std::uint8_t { kLargestFinite, kNotFinite, kNegative, kZero, kKinds };
  double most[kKinds] = {};

  template <class T>
  static HR_PORTABLE T of(int kind, T value) {
    const bool finite = value * 0 == 0;
    return kind == kLargestFinite ? (finite ? value : 0)
           : kind == kNotFinite   ? !finite
           : kind == kNegative    ? value < 0
                                  : value == 0;
  }
  void merge(const Extremes& other) {
    for (int kind = 0; kind < kKinds; ++kind) most[kind] = std::max(most[kind], other.most[kind]);
  }
};

/// `task(T())` for an integer type of so many bytes.
template <class Task>
void with_size(Index bytes, const Task& task) {
  if (bytes == 1) return task(std::uint8_t{});
  if (bytes == 4) return task(std::uint32_t{});
  task(std::uint64_t{});
}

}  // namespace hr::moments
