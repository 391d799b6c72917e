// The CPU's vector loops, for the instruction set in use.
#pragma once

#include "linalg/eigh/problem.h"

namespace hr::linalg::spectral::cpu {

/// Up to this order, each SIMD lane takes a matrix.
constexpr int kLaneOrder = 64;
/// Up to this, a thread's stack has room for them, and real ones take two registers' lanes.
constexpr int kStackOrder = 8;

template <class T>
struct Lanes {
  int count;

  /// Solves matrices `first` up to `end`. Past `kStackOrder`, `room` has `bytes` and is aligned as vectors are.
  void (*solve)(const Problem<T>& problem, Index first, Index end, void* room);
  /// One Jacobi sweep over each of `matrices` whole ones of order n, in place. `turned` gets the products of their
  /// rotations less the identity. Both are stored by columns.
  void (*sweep)(T* pivots, T* turned, int matrices, int n, void* room);

  Index bytes(int n, bool two_matrices) const {
    return count * static_cast<Index>(sizeof(T)) * ((two_matrices ? 2 : 1) * n * (n | 1) + 2 * n);
  }
};

template <class T>
Lanes<T> lanes();

}  // namespace hr::linalg::spectral::cpu
