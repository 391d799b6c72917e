#include "kernel/shard.h"

#include <algorithm>

namespace hr::kernel {
namespace {

template <Element T>
Array array_of(Call& call, const std::vector<T>& values, DType dtype) {
  return own_copy(call, ArrayView(values.data(), {std::ssize(values)}), dtype).data;
}

template <Element T>
std::vector<T> listed(Call& call, const ArrayView& array) {
  std::vector<T> values(array.size());
  if (!values.empty()) call.copy(array, ArrayView(values.data(), array.shape));
  return values;
}

}  // namespace

Shard Shard::among(Ranks& ranks, Index rows) {
  const std::vector<Index> starts = ranks.starts(rows);
  return {&ranks, starts[ranks.rank()], rows, starts.back()};
}

std::vector<Index> Shard::own(std::span<const Index> rows) const {
  std::vector<Index> held;
  for (const Index row : rows) {
    if (holds(row)) held.push_back(row - first);
  }
  return held;
}

Matrix Shard::gather_rows(Call& call, const Rows& x, std::span<const Index> rows) const {
  const Matrix mine = x.own_copy_of(call, own(rows));
  std::vector<Index> places;
  for (Index j = 0; j < std::ssize(rows); ++j) {
    if (holds(rows[j])) places.push_back(j);
  }
  // Rank after rank, and then back in the order of `rows`.
  std::vector<Index> order(rows.size());
  for (Index k = 0; const Index place : ranks->joined(places)) order[place] = k++;
  Matrix all(array_of(call, ranks->joined(listed<double>(call, mine.data)), x.dtype()));
  if (!x.is_sparse()) {
    const ArrayView matrix(all.data.data, x.dtype(), {std::ssize(rows), x.cols()});
    return Rows(Array(matrix, nullptr)).own_copy_of(call, order);
  }
  std::vector<Index> lengths = listed<Index>(call, mine.indptr);
  std::adjacent_difference(lengths.begin(), lengths.end(), lengths.begin());
  lengths.erase(lengths.begin());
  std::vector<Index> pointers = ranks->joined(lengths);
  pointers.insert(pointers.begin(), 0);
  std::partial_sum(pointers.begin(), pointers.end(), pointers.begin());
  all.indices = array_of(call, ranks->joined(listed<Index>(call, mine.indices)), DType::int64);
  all.indptr = array_of(call, pointers, DType::int64);
  all.width = x.cols();
  return Rows(call, "centers", all).own_copy_of(call, order);
}

std::vector<double> Shard::gather_values(Call& call, const ArrayView& values, std::span<const Index> rows) const {
  const std::vector<Index> held = own(rows);
  std::vector<double> mine(held.size());
  if (!held.empty()) call.take(values, held, ArrayView(mine.data(), {std::ssize(mine)}));
  std::vector<double> all(rows.size());
  for (std::size_t j = 0, k = 0; j < rows.size(); ++j) all[j] = holds(rows[j]) ? mine[k++] : 0;
  ranks->sum(all);
  return all;
}

void Shard::sum_triangle(Call& call, const ArrayView& lower, bool counts) const {
  constexpr Index kPanel = 256;
  for (Index top = 0; is_shared() && top < lower.rows(); top += kPanel) {
    const ArrayView panel = lower.slice_rows(top, kPanel).slice_cols(0, top + kPanel);
    const ArrayView corner = panel.slice_cols(top, kPanel);
    std::vector<double> kept = listed<double>(call, corner);
    if (!counts) call.at(panel).assign(panel, just(0.0));
    ranks->sum(call, lower.is_column_major() ? panel.transposed() : panel);
    const std::vector<double> sums = listed<double>(call, corner);
    for (Index i = 0; i < corner.rows(); ++i) {
      std::copy_n(sums.begin() + i * corner.cols(), i + 1, kept.begin() + i * corner.cols());
    }
    call.copy(ArrayView(kept.data(), corner.shape), corner);
  }
}

}  // namespace hr::kernel
