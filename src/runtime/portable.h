// What host code and CUDA kernels both read.
#pragma once

#include <limits>

#include "headrace/array.h"

#ifdef __CUDACC__
#define HR_PORTABLE __host__ __device__ __forceinline__
#else
#define HR_PORTABLE inline
#endif

// Marks code that a crew runs: a block of CUDA threads, or one CPU thread.
#ifdef __CUDACC__
#define HR_CREW __device__ __forceinline__
#else
#define HR_CREW inline
#endif

namespace hr {

HR_PORTABLE constexpr Index ceil_div(Index a, Index b) { return (a + b - 1) / b; }
HR_PORTABLE constexpr Index round_up(Index a, Index b) { return ceil_div(a, b) * b; }

/// As for a `Pack`, so that one formula serves both.
HR_PORTABLE double select(bool condition, double yes, double no) { return condition ? yes : no; }

constexpr double largest_of(DType dtype) {
  return dtype == DType::float32 ? std::numeric_limits<float>::max() : std::numeric_limits<double>::max();
}

/// A matrix of floats or integers, read and written as float64; or one number that stands for every element.
/// An axis of extent one repeats, as in NumPy's broadcasting. Bytes are left out: with a fifth type, nvcc takes half an
/// hour over kernels that read several of these in an unrolled loop.
struct Grid {
  void* data = nullptr;
  Index row_stride = 0;
  Index col_stride = 0;
  double constant = 0;
  DType dtype = DType::float64;

  Grid() = default;
  Grid(double value) : constant(value) {}  // NOLINT(google-explicit-constructor): operands mix numbers and arrays
  Grid(const ArrayView& view)              // NOLINT(google-explicit-constructor)
      : data(view.data),
        row_stride(view.rows() > 1 ? view.strides[0] : 0),
        col_stride(view.cols() > 1 ? view.strides[1] : 0),
        dtype(view.dtype) {}

  HR_PORTABLE double operator()(Index i, Index j) const {
    if (data == nullptr) return constant;
    const Index at = i * row_stride + j * col_stride;
    if (dtype == DType::float32) return static_cast<const float*>(data)[at];
    if (dtype == DType::float64) return static_cast<const double*>(data)[at];
    if (dtype == DType::int32) return static_cast<const std::int32_t*>(data)[at];
    return static_cast<double>(static_cast<const Index*>(data)[at]);
  }

  Grid transposed() const {
    Grid grid = *this;
    grid.row_stride = col_stride;
    grid.col_stride = row_stride;
    return grid;
  }

  HR_PORTABLE void set(Index i, Index j, double value) const {
    const Index at = i * row_stride + j * col_stride;
    if (dtype == DType::float32) {
      static_cast<float*>(data)[at] = static_cast<float>(value);
    } else if (dtype == DType::float64) {
      static_cast<double*>(data)[at] = value;
    } else if (dtype == DType::int32) {
      static_cast<std::int32_t*>(data)[at] = static_cast<std::int32_t>(value);
    } else {
      static_cast<Index*>(data)[at] = static_cast<Index>(value);
    }
  }
};

/// Of a matrix: all of it, or the diagonal and what lies below.
enum class Part : std::uint8_t { whole, lower };

/// Not zero where some row of a sparse matrix has the fault.
struct IndexFaults {
  Index out_of_range = 0;
  Index unsorted = 0;  ///< Or repeated.

  /// Looks at entry k of a row that starts at `first`.
  HR_PORTABLE void look(const Grid& indices, Index first, Index k, Index width) {
    if (indices(k, 0) < 0 || indices(k, 0) >= static_cast<double>(width)) out_of_range = 1;
    if (k > first && indices(k, 0) <= indices(k - 1, 0)) unsorted = 1;
  }
};

/// `view`, or `otherwise` everywhere if it is absent.
inline Grid grid_or(const ArrayView& view, double otherwise) { return view ? Grid(view) : Grid(otherwise); }

}  // namespace hr
