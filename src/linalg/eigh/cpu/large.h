// Matrices too large for lanes: one on each core.
#pragma once

#include <algorithm>
#include <functional>
#include <numeric>

#include "linalg/eigh/problem.h"
#include "runtime/cpu/dealing.h"
#include "runtime/room.h"

namespace hr::linalg::spectral::cpu {

/// Of whole vectors, and an odd number of them, so that a row's entries fall into different sets of the cache.
template <class T>
constexpr int stride_for(int n) {
  constexpr int kLine = 64 / sizeof(RealOf<T>);
  return static_cast<int>(ceil_div(n, kLine) | 1) * kLine;
}

/// order[rank] becomes the place of the value of that ascending rank; equal values keep their order.
template <class R>
void sort_places(const R* values, int count, int* order) {
  std::iota(order, order + count, 0);
  std::sort(order, order + count, [&](int i, int j) { return std::pair(values[i], i) < std::pair(values[j], j); });
}

/// Both solvers take their memory from `room`. The caller fills `a` with the scaled lower triangle and zeros,
/// and after `solve` finds the values, in any order, in `values`, and the vectors in the columns of `vectors`.
template <class T>
struct Workspace {
  int n;
  int stride;
  int columns;
  T* a;
  RealOf<T>* values;
  T* vectors;
  bool only_wanted;  ///< Whether the wanted pairs come first, and the other vectors are missing.
};

}  // namespace hr::linalg::spectral::cpu
