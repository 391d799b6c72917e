#include "runtime/cpu/executor.h"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <limits>
#include <mutex>

#include "runtime/cpu/streaming.h"
#include "runtime/cpu/threads.h"
#include "runtime/dtypes.h"
#include "runtime/host_memory.h"

namespace hr {
namespace {

// Rows and columns of a square that stays in L1 whichever way its two arrays are laid out.
constexpr Index kTile = 32;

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
  if (from.dtype == out.dtype && out.cols() >= kTile && from.strides[1] == 1 && out.strides[1] == 1) {
    const Index size = size_of(out.dtype);
    for (Index i = 0; i < out.rows(); ++i) {
      std::memcpy(out.as<char>() + i * out.strides[0] * size, from.as<char>() + i * from.strides[0] * size,
                  out.cols() * size);
    }
    return;
  }
  with_element(from.dtype, [&]<class From>(From) {
    with_element(out.dtype, [&]<class To>(To) { convert<From, To>(from.as_matrix(), out.as_matrix()); });
  });
}

/// The system's memcpy streams too, but sees one row at a time, and so takes a large tile for a small copy.
bool is_worth_streaming(const ArrayView& from, const ArrayView& out) {
  constexpr Index kBeyondCaches = Index{8} << 20;
  constexpr Index kLongRow = 1024;
  return out.bytes() >= kBeyondCaches && out.cols() * size_of(out.dtype) >= kLongRow && from.dtype == out.dtype &&
         from.strides[1] == 1 && out.strides[1] == 1;
}

/// Row i of out = value, in a loop that vectorises. False unless the formula is a number, or a number times a row
/// plus a number or a row, with all rows contiguous and of one type.
template <class T>
bool assign_simply(const Grid& out, const Formula& value, Index i, Index cols) {
  const auto row = [&](const Grid& grid) {
    const bool simple = grid.data != nullptr && grid.dtype == dtype_of<T> && grid.col_stride == 1;
    return simple ? static_cast<T*>(grid.data) + i * grid.row_stride : nullptr;
  };
  T* target = row(out);
  if (target == nullptr || (value.a.data != nullptr && value.a.col_stride != 0)) return false;
  const double a = value.a(i, 0);
  const T* b = row(value.b);
  const T* c = row(value.c);
  if (value.kind == Formula::Kind::copy) {
    std::fill_n(target, cols, static_cast<T>(a));
  } else if (value.kind != Formula::Kind::multiply_add || b == nullptr || (c == nullptr && value.c.data != nullptr)) {
    return false;
  } else if (c != nullptr) {
    for (Index j = 0; j < cols; ++j) target[j] = static_cast<T>(a * b[j] + c[j]);
  } else {
    for (Index j = 0; j < cols; ++j) target[j] = static_cast<T>(a * b[j] + value.c.constant);
  }
  return true;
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
  const auto is_finite = [&](const T* row) {
    return matrix.strides[1] == 1 ? all_finite(row, matrix.cols(), 1)
                                  : all_finite(row, matrix.cols(), matrix.strides[1]);
  };
  Index i = 0;
  while (i < matrix.rows() && is_finite(matrix.as<T>() + i * matrix.strides[0])) ++i;
  return i;
}

/// What row i of a matrix has on and below the diagonal or, if that is how it lies in memory, column i.
ArrayView line_of_lower(const ArrayView& square, Index i) {
  return square.is_column_major() ? square.transposed().slice_rows(i, 1).slice_cols(i, square.rows())
                                  : square.slice_rows(i, 1).slice_cols(0, i + 1);
}

}  // namespace

Index first_not_finite_row(const ArrayView& values, int threads) {
  if (values.size() == 0 || !is_float(values.dtype)) return values.rows();
  const int parts = threads_for(threads, static_cast<double>(values.size()));
  Index first = values.rows();
  std::mutex mutex;
  parallel_ranges(parts, values.rows(), [&](int /*part*/, Index begin, Index end) {
    const ArrayView rows = values.as_matrix().slice_rows(begin, end - begin);
    const Index bad = begin + (rows.dtype == DType::float32 ? first_bad_row<float>(rows) : first_bad_row<double>(rows));
    if (bad == end) return;
    const std::scoped_lock lock(mutex);
    first = std::min(first, bad);
  });
  return first;
}

std::shared_ptr<void> CpuExecutor::acquire(Index bytes) { return allocate_host(bytes); }

void CpuExecutor::over_rows(const ArrayView& array, FunctionRef<void(Index, Index)> task) const {
  parallel_ranges(threads_for(threads_, static_cast<double>(array.size())), array.rows(),
                  [&](int /*part*/, Index begin, Index end) { task(begin, end); });
}

void CpuExecutor::assign(const ArrayView& out, const Formula& formula) {
  const bool flip = out.is_column_major();
  const ArrayView target = flip ? out.transposed() : out;
  over_rows(target, [grid = Grid(target), cols = target.cols(), value = flip ? formula.transposed() : formula](
                        Index begin, Index end) {
    for (Index i = begin; i < end; ++i) {
      if (cols >= kTile && (assign_simply<double>(grid, value, i, cols) || assign_simply<float>(grid, value, i, cols)))
        continue;
      for (Index j = 0; j < cols; ++j) grid.set(i, j, value(i, j));
    }
  });
}

void CpuExecutor::assign_lower(const ArrayView& out, const Formula& formula) {
  const Grid target(out);
  const bool flip = out.is_column_major();
  const int threads = threads_for(threads_, static_cast<double>(out.size()));
  parallel_for(threads, flip ? out.cols() : out.rows(), [&, rows = out.rows(), cols = out.cols()](Index line) {
    for (Index i = line; flip && i < rows; ++i) target.set(i, line, formula(i, line));
    for (Index j = 0; !flip && j <= line && j < cols; ++j) target.set(line, j, formula(line, j));
  });
}

void CpuExecutor::copy(const ArrayView& from, const ArrayView& out) {
  const ArrayView source = out.is_column_major() ? from.transposed() : from;
  const ArrayView target = out.is_column_major() ? out.transposed() : out;
  const auto copy_part = is_worth_streaming(source, target) ? stream_rows : copy_serially;
  // Slicing takes a small copy longer than its bytes do.
  if (threads_for(threads_, static_cast<double>(target.size())) == 1) return copy_part(source, target);
  over_rows(target, [&](Index begin, Index end) {
    copy_part(source.slice_rows(begin, end - begin), target.slice_rows(begin, end - begin));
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

void CpuExecutor::flag_not_finite(const ArrayView& values, Part part, Index* flag) {
  if (part == Part::whole) {
    const ArrayView lines = values.is_column_major() ? values.transposed() : values;
    if (first_not_finite_row(lines, threads_) < lines.rows()) *flag = 1;
    return;
  }
  std::atomic<bool> found = false;
  parallel_for(threads_for(threads_, static_cast<double>(values.size())), values.rows(), [&](Index i) {
    const ArrayView line = line_of_lower(values, i);
    if ((line.dtype == DType::float32 ? first_bad_row<float>(line) : first_bad_row<double>(line)) == 0) found = true;
  });
  if (found) *flag = 1;
}

IndexFaults CpuExecutor::survey_indices(const ArrayView& indptr, const ArrayView& indices, Index width) {
  IndexFaults all;
  std::mutex mutex;
  const int threads = threads_for(threads_, static_cast<double>(indices.size()));
  parallel_ranges(threads, indptr.rows() - 1, [&, starts = Grid(indptr)](int /*part*/, Index begin, Index end) {
    const Grid columns(indices);
    IndexFaults faults;
    for (Index i = begin; i < end; ++i) {
      const auto first = static_cast<Index>(starts(i, 0));
      const auto last = static_cast<Index>(starts(i + 1, 0));
      for (Index k = first; k < last; ++k) faults.look(columns, first, k, width);
    }
    const std::scoped_lock lock(mutex);
    all = {all.out_of_range | faults.out_of_range, all.unsorted | faults.unsorted};
  });
  return all;
}

}  // namespace hr
