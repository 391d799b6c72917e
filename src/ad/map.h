// One element-wise operation on strided arrays.
#pragma once

#include "expr/operations.h"
#include "runtime/dtypes.h"

namespace hr::ad {

using expr::apply;
using expr::Op;
using expr::with_op;

struct MapJob {
  static constexpr int kAxes = 4;
  static constexpr int kInputs = 4;

  /// The element at `offset + strides . place`. Without data, that sum itself if it is int64, or else `constant`.
  struct Operand {
    void* data = nullptr;
    Index offset = 0;
    Index strides[kAxes] = {};
    double constant = 0;
    DType dtype = DType::float64;

    template <class T>
    HR_PORTABLE T at(Index position) const {
      if (data != nullptr) return static_cast<const T*>(data)[position];
      return std::is_integral_v<T> ? static_cast<T>(position) : static_cast<T>(constant);
    }
  };

  Op op = Op::convert;
  int axes = 1;
  int inputs = 0;
  Index extents[kAxes] = {1, 1, 1, 1};  ///< The fastest comes first.
  Operand out;
  Operand in[kInputs];
  double s = 1;
  double t = 1;

  HR_PORTABLE Index size() const { return extents[0] * extents[1] * extents[2] * extents[3]; }
};

}  // namespace hr::ad
