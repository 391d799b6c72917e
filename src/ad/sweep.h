// One fused pass over some rows: each loads its operands, runs a program in registers, and stores its value and its
// derivatives side by side.
#pragma once

#include <string>

#include "expr/program.h"
#include "headrace/array.h"

namespace hr::ad {

/// For each row, element `offset + strides . row` of one of a job's arrays.
struct Access {
  static constexpr int kNone = -1;

  int array = kNone;
  DType dtype = DType::float64;
  Index offset = 0;
  Shape strides;
  /// With a table, which is another of the arrays, that element of it says which is meant. A load gives zero where it
  /// is negative, and elsewhere one if there is no array.
  int table = kNone;
};

struct Sweep {
  struct Load : Access {
    int variable = 0;
  };
  struct Number {
    int input = 0;
    int variable = 0;
  };

  Shape extents;                 ///< Of the rows: at least one axis.
  DType dtype = DType::float64;  ///< Of the registers.
  /// Numbers are its stage 0, and loads its stage 1. Its outputs are the value, and `width` derivatives.
  expr::Program program;
  std::vector<Number> numbers;
  std::vector<Load> loads;
  int width = 0;

  Access value;
  /// The place of a row's first derivative. `starts`, if it has an array, gives more to add to it.
  Access first;
  Access starts;

  Index rows() const;
  /// The values of the program's invariants, given each input's number.
  std::vector<double> invariants(std::span<const double> inputs) const;
};

struct SweepJob {
  std::span<void* const> arrays;
  std::span<const double> numbers;
  bool with_derivatives = true;
  /// Becomes one if a derivative is NaN or infinite.
  int* alarm = nullptr;
};

}  // namespace hr::ad
