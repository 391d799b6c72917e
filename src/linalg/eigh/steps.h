// The pieces from which warm starts, functions and gradients are made, once for every device.
//
// A backend has `executor()`, `solve(Problem)`, `multiply(Product)`, and `each(count, rows, cols, task)`, which runs
// `task(b, i, j)` for all elements in any order.
#pragma once

#include "linalg/eigh/engine.h"
#include "linalg/eigh/problem.h"

#ifdef __CUDACC__
#define HR_TASK __host__ __device__
#else
#define HR_TASK
#endif

namespace hr::linalg::spectral {

/// Working memory for `count` matrices of any plain type.
template <class T>
struct Scratch {
  Array memory;
  Stack<T> stack;

  Scratch(Executor& device, Index count, Index rows, Index cols)
      : memory(device.allocate_bytes(count * rows * cols * static_cast<Index>(sizeof(T)))) {
    stack.data = memory.as<T>();
    stack.stride = rows * cols;
    stack.row_stride = cols;
    stack.col_stride = 1;
  }
};

template <class T>
Problem<T> problem_of(const Request& request, RealOf<T>* w, T* v) {
  using R = RealOf<T>;
  const Stack<T> a(request.a);
  return {.count = request.a.shape[0],
          .n = static_cast<int>(request.a.shape[1]),
          .a = request.upper ? a.adjoint() : a,
          .ranks = {static_cast<int>(request.first), static_cast<int>(request.last - request.first),
                    request.sort == Sort::descending},
          .jacobi = request.jacobi,
          .tol = static_cast<R>(std::min(request.tol, 2.0)),
          .max_sweeps = request.max_sweeps,
          .w = w,
          .v = v,
          .record = {request.status.as<std::int32_t>(), request.sweeps.as<std::int32_t>(), request.residual.as<R>(),
                     request.method.as<std::int32_t>()}};
}

/// Up to this order, a product is one short sum for each element.
constexpr int kShortProduct = 12;

template <class T, class Backend>
void multiply(Backend& backend, const Product<T>& product) {
  if (product.n > kShortProduct) {
    backend.multiply(product);
    return;
  }
  backend.each(product.count, product.n, product.n, [=] HR_TASK(Index b, int i, int j) {
    if (product.wanted != nullptr && product.wanted[b] == 0) return;
    T sum = number<T>(0);
    for (int k = 0; k < product.n; ++k) sum = fma(product.a(b, i, k), product.b(b, k, j), sum);
    product.out.at(b, i, j) = sum;
  });
}

template <class T, class Backend>
void copy(Backend& backend, Index count, int n, Stack<T> from, Stack<T> out) {
  backend.each(count, n, n, [=] HR_TASK(Index b, int i, int j) { out.at(b, i, j) = from(b, i, j); });
}

/// Exactly Hermitian.
template <class T>
HR_PORTABLE T hermitian_part(const Stack<T>& x, Index b, int i, int j) {
  using R = RealOf<T>;
  return R(0.5) * x(b, i, j) + R(0.5) * conj(x(b, j, i));
}

template <class T, class Backend>
void gather(Backend& backend, const ArrayView& from, Index first, const ArrayView& out) {
  constexpr int kAxes = Shape::kMaxAxes - 2;
  std::array<Index, kAxes> extents{};
  std::array<Index, kAxes> strides{};
  const int axes = from.ndim() - 2;
  for (int k = 0; k < axes; ++k) {
    extents[k] = from.shape[axes - 1 - k];
    strides[k] = from.strides[axes - 1 - k];
  }
  Stack<T> source;
  source.data = from.as<T>();
  source.stride = 1;
  source.row_stride = from.strides[axes];
  source.col_stride = from.strides[axes + 1];
  const Stack<T> target(out);
  backend.each(out.shape[0], out.shape[1], out.shape[2], [=] HR_TASK(Index b, int i, int j) {
    Index offset = 0;
    Index rest = first + b;
    for (int k = 0; k < axes; ++k) {
      offset += rest % extents[k] * strides[k];
      rest /= extents[k];
    }
    target.at(b, i, j) = source(offset, i, j);
  });
}

}  // namespace hr::linalg::spectral
