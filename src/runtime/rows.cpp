#include "runtime/rows.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>
#include <ranges>
#include <utility>

#include "runtime/checks.h"
#include "runtime/cpu/threads.h"

namespace hr {
namespace {

/// Sorts a row by column and adds up its repeats. Returns how many entries remain.
Index sort_row(double* values, Index* columns, Index count) {
  if (std::adjacent_find(columns, columns + count, std::greater_equal<>()) == columns + count) return count;
  std::vector<std::pair<Index, double>> entries(count);
  for (Index k = 0; k < count; ++k) entries[k] = {columns[k], values[k]};
  std::ranges::sort(entries, [](const auto& a, const auto& b) { return a.first < b.first; });
  Index kept = 0;
  for (const auto& [column, value] : entries) {
    if (kept > 0 && columns[kept - 1] == column) {
      values[kept - 1] += value;
    } else {
      columns[kept] = column;
      values[kept++] = value;
    }
  }
  return kept;
}

/// The row that holds an entry.
Index row_of(const Rows& rows, Index entry) {
  const auto all = std::views::iota(Index{0}, rows.rows());
  return *std::ranges::partition_point(all, [&](Index row) { return rows.offset(row + 1) <= entry; });
}

Array on_host(Call& call, const ArrayView& array, DType dtype) {
  Array copy = call.host().allocate(array.shape, dtype);
  call.copy(array, copy);
  return copy;
}

}  // namespace

void require_matrix(const Call& call, std::string_view name, const Matrix& matrix, std::string_view expected) {
  constexpr Index kExactInFloat64 = Index{1} << 53;
  if (!matrix.is_sparse()) {
    require_floats(call, name, matrix.data, 2, 2, expected);
    return;
  }
  require_floats(call, fmt::format("{}.data", name), matrix.data, 1, 1, "(entries,)");
  for (const auto& [part, array] : {std::pair("indices", matrix.indices), std::pair("indptr", matrix.indptr)}) {
    if (array.ndim() != 1 || !is_integer(array.dtype) || array.device != matrix.device()) {
      call.fail("{}.{} must be a vector of int32 or int64 on the device of {}.data.", name, part, name);
    }
  }
  if (matrix.indptr.rows() == 0) call.fail("{}.indptr is empty; it must have one more element than rows.", name);
  if (matrix.width < 0 || matrix.width > kExactInFloat64) {
    call.fail("{} has {} columns; it must have from 0 to 2^53.", name, matrix.width);
  }
}

Rows::Rows(Call& call, std::string_view name, const Matrix& matrix) : Matrix(matrix), pointers_(indptr) {
  if (!is_sparse()) return;
  if (device().is_gpu()) {
    pointers_ = Array::empty(indptr.shape, indptr.dtype);
    call.copy(indptr, pointers_);
  }
  check_pointers(call, name);
  const IndexFaults faults = call.at(indices).survey_indices(indptr, indices, width);
  if (faults.out_of_range != 0) name_bad_index(call, name);
  count_rows(faults.unsorted == 0);
}

void Rows::check_pointers(const Call& call, std::string_view name) const {
  const Grid pointers(pointers_);
  const auto stored = static_cast<double>(std::min(data.rows(), indices.rows()));
  for (Index i = 0; i <= rows(); ++i) {
    if (pointers(i, 0) < (i == 0 ? 0 : pointers(i - 1, 0))) {
      call.fail("{}.indptr[{}] is {}; row pointers must not be negative or decrease.", name, i, pointers(i, 0));
    }
    if (pointers(i, 0) > stored) {
      call.fail("{}.indptr[{}] is {}, but data has {} entries and indices {}.", name, i, pointers(i, 0), data.rows(),
                indices.rows());
    }
  }
}

void Rows::name_bad_index(Call& call, std::string_view name) const {
  read_on_host(call, {columns()}, [&](const Chunk& chunk) {
    const Grid column(chunk.inputs[0]);
    for (Index k = 0; k < chunk.rows; ++k) {
      if (column(k, 0) >= 0 && column(k, 0) < static_cast<double>(width)) continue;
      const Index entry = offset(0) + chunk.first + k;
      call.fail("{}.indices[{}], in row {}, is {}; it must be from 0 to {}.", name, entry, row_of(*this, entry),
                column(k, 0), width - 1);
    }
  });
  call.fail("{}.indices changed during the call.", name);
}

Rows::Rows(Call& call, const Array& values, const Array& columns, const Array& pointers, Index cols)
    : Matrix(values), pointers_(pointers) {
  indices = columns;
  indptr = pointers;
  width = cols;
  auto* starts = pointers.as<Index>();
  std::vector<Index> lengths(rows());
  const int threads = threads_for(call.host().threads(), static_cast<double>(entries()));
  parallel_ranges(threads, rows(), [&](int /*part*/, Index begin, Index end) {
    for (Index i = begin; i < end; ++i) {
      lengths[i] = sort_row(values.as<double>() + starts[i], columns.as<Index>() + starts[i], length(i));
    }
  });
  Index kept = 0;
  for (Index i = 0; i < rows(); kept += lengths[i++]) {
    if (const Index start = std::exchange(starts[i], kept); start != kept) {
      std::copy_n(values.as<double>() + start, lengths[i], values.as<double>() + kept);
      std::copy_n(columns.as<Index>() + start, lengths[i], columns.as<Index>() + kept);
    }
  }
  starts[rows()] = data.shape[0] = indices.shape[0] = kept;
  count_rows(true);
}

void Rows::count_rows(bool sorted) {
  Census census{.sorted = sorted};
  for (Index i = 0; i < rows(); ++i) {
    const Index count = length(i);
    const auto group = std::bit_width(static_cast<std::uint64_t>(count));
    ++census.rows.at(group);
    census.entries.at(group) += count;
    census.longest = std::max(census.longest, count);
    if (i == 0 || count < census.shortest) std::tie(census.shortest, census.filler) = std::pair(count, i);
  }
  census_ = std::make_shared<Census>(census);
}

Rows Rows::stand_in(const Outline& outline, Index cols) {
  if (!outline.sparse) return Rows({ArrayView(nullptr, outline.dtype, {outline.rows, cols}), nullptr});
  // The worst case: as many rows as can be are of the greatest length, and so is the filler.
  Rows rows({ArrayView(nullptr, outline.dtype, {outline.entries}), nullptr});
  rows.indices = {ArrayView(nullptr, DType::int64, {outline.entries}), nullptr};
  rows.indptr = rows.pointers_ = Array::empty({outline.rows + 1}, DType::int64);
  rows.width = cols;
  for (Index i = 0; i <= outline.rows; ++i) rows.indptr.as<Index>()[i] = std::min(i * outline.longest, outline.entries);
  rows.count_rows(true);
  auto census = std::make_shared<Census>(*rows.census_);
  census->shortest = outline.longest;
  rows.census_ = census;
  return rows;
}

Rows Rows::slice(Index first, Index count) const {
  Rows part = *this;
  const auto cut = [&](Array& array, Index length) {
    static_cast<ArrayView&>(array) = array.slice_rows(first, length);
  };
  if (is_sparse()) {
    cut(part.indptr, count + 1);
    cut(part.pointers_, count + 1);
  } else {
    cut(part.data, count);
  }
  return part;
}

Outline Rows::outline(Index count) const {
  if (!is_sparse()) return {count, count * cols(), cols(), dtype(), false};
  Index entries = 0;
  Index left = count;
  for (auto group = std::bit_width(static_cast<std::uint64_t>(census_->longest)); group > 0; --group) {
    const Index taken = std::min(left, census_->rows.at(group));
    entries += std::min(census_->entries.at(group), taken * std::min(census_->longest, Index{1} << group));
    left -= taken;
  }
  return {count, entries + left * census_->shortest, census_->longest, dtype(), true};
}

Outline Rows::outline(std::span<const Index> picks) const {
  if (!is_sparse()) return outline(std::ssize(picks));
  Index entries = 0;
  Index longest = 0;
  for (const Index row : picks) {
    entries += length(row);
    longest = std::max(longest, length(row));
  }
  return {std::ssize(picks), entries, longest, dtype(), true};
}

Rows Rows::compressed(Call& call) const {
  const Array pointers = call.host().allocate({rows() + 1}, DType::int64);
  if (is_sparse()) {
    call.host().assign(pointers, multiply_add(1.0, pointers_, -static_cast<double>(offset(0))));
    return {call, on_host(call, values(), DType::float64), on_host(call, columns(), DType::int64), pointers, width};
  }
  Array values = on_host(call, data, DType::float64);
  const Array columns = call.host().allocate({values.size()}, DType::int64);
  static_cast<ArrayView&>(values) = ArrayView(values.as<double>(), columns.shape);
  Index kept = *pointers.as<Index>() = 0;
  for (Index i = 0; i < rows(); pointers.as<Index>()[++i] = kept) {
    for (Index f = 0; f < cols(); ++f) {
      const double value = values.as<double>()[i * cols() + f];
      if (value == 0) continue;
      values.as<double>()[kept] = value;
      columns.as<Index>()[kept++] = f;
    }
  }
  return {call, values, columns, pointers, cols()};
}

Rows Rows::take(Call& call, std::span<const Index> picks) const {
  CpuExecutor& host = call.host();
  const Index count = outline(picks).entries;
  const Array pointers = host.allocate({std::ssize(picks) + 1}, DType::int64);
  std::vector<Index> places(count);
  auto* next = pointers.as<Index>();
  *next = 0;
  for (const Index row : picks) {
    next[1] = next[0] + length(row);
    std::iota(places.begin() + next[0], places.begin() + next[1], offset(row));
    ++next;
  }
  const Array values = host.allocate({count});
  const Array columns = host.allocate({count}, DType::int64);
  call.take(data, places, values);
  call.take(indices, places, columns);
  return {call, values, columns, pointers, width};
}

Matrix Rows::own_copy_of(Call& call, std::span<const Index> picks) const {
  if (is_sparse()) return own_copy(call, take(call, picks), dtype());
  const Array copy = Array::empty({std::ssize(picks), cols()}, dtype());
  // In pieces, since between devices a second copy is made.
  const Index step = std::max<Index>(1, call.device().available() / 2 / (cols() + 1) / size_of(DType::float64));
  for (Index first = 0; first < copy.rows(); first += step) {
    const ArrayView piece = copy.slice_rows(first, step);
    call.take(data, picks.subspan(first, piece.rows()), piece);
  }
  return copy;
}

void Rows::expand(Call& call, const ArrayView& out) const {
  if (!is_sparse()) {
    call.copy(data, out);
    return;
  }
  const Rows sorted = compressed(call);
  const Grid target(out);
  call.host().assign(out, just(0.0));
  for (Index i = 0; i < rows(); ++i) {
    for (Index k = sorted.offset(i); k < sorted.offset(i + 1); ++k) {
      target.set(i, sorted.indices.as<Index>()[k], sorted.data.as<double>()[k]);
    }
  }
}

void require_finite(Call& call, std::string_view name, const Rows& rows) {
  if (!rows.is_sparse()) {
    require_finite(call, name, rows.data);
    return;
  }
  const std::optional<BadValue> bad = find_not_finite(call, rows.values());
  if (!bad) return;
  const Index entry = rows.offset(0) + bad->row;
  Index column = 0;
  call.copy(rows.indices.slice_rows(entry, 1), ArrayView(&column, {1}));
  refuse_not_finite(call, fmt::format("{}[{}, {}]", name, row_of(rows, entry), column), bad->value);
}

Matrix own_copy(Call& call, const Matrix& matrix, DType dtype, Device device) {
  Matrix copy = matrix;
  for (Array* part : {&copy.data, &copy.indices, &copy.indptr}) {
    if (!*part) continue;
    const Array original =
        std::exchange(*part, Array::empty(part->shape, part == &copy.data ? dtype : part->dtype, device));
    call.copy(original, *part);
  }
  return copy;
}

}  // namespace hr
