#include "runtime/cpu/executor.h"

#include <algorithm>
#include <cstring>
#include <limits>
#include <vector>

#include "runtime/cpu/threads.h"
#include "runtime/host_memory.h"

namespace hr {
namespace {

// Rows and columns of a square that stays in L1 whichever way its two arrays are laid out.
constexpr Index kTile = 32;

template <class Function>
void with_element_type(DType dtype, const Function& function) {
  if (dtype == DType::float32) {
    function(float{});
  } else if (dtype == DType::float64) {
    function(double{});
  } else {
    function(Index{});
  }
}

template <class From, class To>
void convert(const ArrayView& from, const ArrayView& out) {
  const From* source = from.as<From>();
  To* target = out.as<To>();
  for (Index top = 0; top < out.rows(); top += kTile) {
    for (Index left = 0; left < out.cols(); left += kTile) {
      const Index bottom = std::min(top + kTile, out.rows());
      const Index right = std::min(left + kTile, out.cols());
      for (Index i = top; i < bottom; ++i) {
        for (Index j = left; j < right; ++j) {
          target[i * out.strides[0] + j * out.strides[1]] =
              static_cast<To>(source[i * from.strides[0] + j * from.strides[1]]);
        }
      }
    }
  }
}

void copy_serially(const ArrayView& from, const ArrayView& out) {
  if (out.size() == 0) return;
  if (from.dtype == out.dtype && from.is_contiguous() && out.is_contiguous()) {
    std::memcpy(out.data, from.data, out.bytes());
    return;
  }
  with_element_type(from.dtype, [&]<class From>(From) {
    with_element_type(out.dtype, [&]<class To>(To) { convert<From, To>(from.as_matrix(), out.as_matrix()); });
  });
}

// Without an early exit, so that it vectorises.
template <class T>
bool all_finite(const T* values, Index count, Index stride) {
  int finite = 1;
  for (Index i = 0; i < count; ++i) {
    finite &= static_cast<int>(std::abs(values[i * stride]) <= std::numeric_limits<T>::max());
  }
  return finite != 0;
}

template <class T>
Index first_bad_row(const ArrayView& matrix) {
  if (matrix.is_contiguous() && all_finite(matrix.as<T>(), matrix.size(), 1)) return matrix.rows();
  Index i = 0;
  while (i < matrix.rows() && all_finite(matrix.as<T>() + i * matrix.strides[0], matrix.cols(), matrix.strides[1])) ++i;
  return i;
}

}  // namespace

Index first_not_finite_row(const ArrayView& values, int threads) {
  if (values.size() == 0 || values.dtype == DType::int64) return values.rows();
  const int parts = threads_for(threads, static_cast<double>(values.size()));
  std::vector<Index> found(parts, values.rows());
  parallel_ranges(parts, values.rows(), [&](int part, Index begin, Index end) {
    const ArrayView rows = values.as_matrix().slice_rows(begin, end - begin);
    const Index bad = begin + (rows.dtype == DType::float32 ? first_bad_row<float>(rows) : first_bad_row<double>(rows));
    if (bad < end) found[part] = bad;
  });
  return std::ranges::min(found);
}

std::shared_ptr<void> CpuExecutor::acquire(Index bytes) { return allocate_host(bytes); }

void CpuExecutor::over_rows(const ArrayView& array, const std::function<void(Index, Index)>& task) const {
  parallel_ranges(threads_for(threads_, static_cast<double>(array.size())), array.rows(),
                  [&](int /*part*/, Index begin, Index end) { task(begin, end); });
}

void CpuExecutor::assign(const ArrayView& out, const Formula& formula) {
  over_rows(out, [target = Grid(out), cols = out.cols(), formula](Index begin, Index end) {
    for (Index i = begin; i < end; ++i) {
      for (Index j = 0; j < cols; ++j) target.set(i, j, formula(i, j));
    }
  });
}

void CpuExecutor::copy(const ArrayView& from, const ArrayView& out) {
  over_rows(out, [&](Index begin, Index end) {
    copy_serially(from.slice_rows(begin, end - begin), out.slice_rows(begin, end - begin));
  });
}

void CpuExecutor::take(const ArrayView& from, const ArrayView& indices, const ArrayView& out) {
  over_rows(out, [source = Grid(from), target = Grid(out), cols = out.cols(), &indices](Index begin, Index end) {
    for (Index i = begin; i < end; ++i) {
      const Index row = indices.as<Index>()[i];
      for (Index j = 0; j < cols; ++j) target.set(i, j, source(row, j));
    }
  });
}

void CpuExecutor::mirror(const ArrayView& square) {
  const Grid grid(square);
  parallel_for(threads_for(threads_, static_cast<double>(square.size())), ceil_div(square.rows(), kTile), [&](Index k) {
    const ArrayView left = square.slice_rows(k * kTile, kTile).slice_cols(0, k * kTile);
    copy_serially(left, square.transposed().slice_rows(k * kTile, kTile).slice_cols(0, k * kTile));
    for (Index i = k * kTile; i < k * kTile + left.rows(); ++i) {
      for (Index j = k * kTile; j < i; ++j) grid.set(j, i, grid(i, j));
    }
  });
}

void CpuExecutor::flag_not_finite(const ArrayView& values, Index* flag) {
  if (first_not_finite_row(values, threads_) < values.rows()) *flag = 1;
}

}  // namespace hr
