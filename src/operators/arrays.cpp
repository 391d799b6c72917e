#include "operators/arrays.h"

#include <algorithm>
#include <numeric>

#include "runtime/checks.h"
#include "runtime/dtypes.h"
#include "runtime/pipeline.h"

namespace hr::operators {

Table::Table(const Call& call, std::string_view name, const ArrayView& array)
    : name(name), rows(array), precision(array.dtype) {
  constexpr Index kMost = Index{1} << 30;
  require_floats(call, name, array, 1, Shape::kMaxAxes, "(runs, ...)");
  shape = part_of(array.shape, 1);
  if (size_of(shape) == 0) call.fail("{} has shape {}; a run needs at least one value.", name, array.shape.text());
  if (std::max(array.rows(), size_of(shape)) > kMost) {
    call.fail("{} has shape {}; the limit is {} runs, and as many values in each.", name, array.shape.text(), kMost);
  }
  Index step = 1;
  Index merged = 1;
  for (int axis = array.ndim() - 1; axis > 0 && array.size() > 0; merged *= array.shape[axis--]) {
    if (merged == 1) step = array.strides[axis];
    if (array.shape[axis] > 1 && array.strides[axis] != step * merged) {
      call.fail("the axes of a run in {} are not in C order; pass a contiguous copy.", name);
    }
  }
  rows.shape = {array.rows(), size_of(shape)};
  rows.strides = {array.strides[0], step};
}

Table Table::part(Index from, Index most) const {
  Table table = *this;
  table.rows = rows.slice_rows(from, most);
  table.first += from;
  return table;
}

void Table::require_finite(Call& call) const {
  const std::optional<BadValue> bad = find_not_finite(call, rows);
  if (!bad) return;
  const std::string within = shape.size() > 0 ? ", " + subscripts(bad->col, shape) : "";
  refuse_not_finite(call, fmt::format("{}[{}{}]", name, first + bad->row, within), bad->value);
}

void Table::require_runs_like(const Call& call, const Shape& expected) const {
  if (shape == expected || (size_of(shape) == size_of(expected) && std::min(shape.size(), expected.size()) <= 1))
    return;
  call.fail("{} has shape {}, but the training runs had shape {} each; the first axis counts the runs{}.", name,
            joined({count()}, shape).text(), expected.text(),
            joined({count()}, shape) == expected ? ", so give a single run an axis of length 1" : "");
}

void Table::require_same_count(const Call& call, const Table& other) const {
  if (count() != other.count()) {
    call.fail("{} has {} runs and {} has {}; they must be equal.", name, count(), other.name, other.count());
  }
}

Table outputs_for(const Call& call, std::string_view name, const ArrayView& y, const Table& x, const Shape& shape) {
  const Table table(call, name, y);
  table.require_runs_like(call, shape);
  table.require_same_count(call, x);
  if (x.count() == 0) call.fail("{} has no runs; an error needs at least one.", x.name);
  return table;
}

Array double_result(const Call& call, const Shape& shape, Device device) {
  Array result = call.result(shape, DType::float64, device);
  if (result.dtype != DType::float64) call.fail("the results need float64, which the arrays' library has turned off.");
  return result;
}

std::vector<int> all_rows(Index count) {
  std::vector<int> rows(count);
  std::iota(rows.begin(), rows.end(), 0);
  return rows;
}

void load_rows(Bench& bench, const ArrayView& from, std::span<const int> rows, const ArrayView& out,
               std::span<const double> divisors) {
  std::vector<int> places(from.rows(), -1);
  std::vector<double> scales(divisors.empty() ? 0 : from.rows());
  for (int k = 0; k < std::ssize(rows); ++k) {
    places[rows[k]] = k;
    if (!divisors.empty()) scales[rows[k]] = 1 / divisors[k];
  }
  Pipeline pipeline(bench.call, bench.device);
  const Index each = pipeline.bytes_per_row({from});
  bench.call.require_memory(4 * std::ssize(places) + 8 * std::ssize(scales) + each);
  const Array places_there = bench.upload(places);
  const Array scales_there = scales.empty() ? Array() : bench.upload(scales);
  const Index between_polls = std::max<Index>(1, (Index{1} << 26) / from.cols());
  const Index chunk_rows =
      std::min({between_polls, pipeline.preferred_rows({from}), bench.device.available() / std::max<Index>(each, 1)});
  pipeline.run(from.rows(), std::max<Index>(chunk_rows, 1), {from}, {}, [&](const Chunk& chunk) {
    bench.engine->each(chunk.rows, from.cols(),
                       task::Scatter{chunk.inputs[0], places_there.as<int>() + chunk.first,
                                     grid_or(scales_there.slice_rows(chunk.first, chunk.rows), 1), out});
  });
}

ColumnFigures summarize(Bench& bench, const ArrayView& matrix, const Grid& center, const Grid& unit) {
  constexpr int kFigures = task::Summarize::kFigures;
  const Index slab = std::max<Index>(64, static_cast<Index>(std::sqrt(matrix.rows())));
  const Index slabs = ceil_div(matrix.rows(), slab);
  const Array figures = bench.matrix(slabs * kFigures, matrix.cols());
  bench.engine->each(slabs, matrix.cols(), task::Summarize{matrix, matrix.rows(), slab, center, unit, figures});
  bench.engine->each(kFigures, matrix.cols(), task::JoinSlabs{figures, slabs});
  const std::vector<double> all = bench.download(figures.slice_rows(0, kFigures));
  const auto row = [&](Index k) {
    return std::vector(all.begin() + k * matrix.cols(), all.begin() + (k + 1) * matrix.cols());
  };
  return {row(0), row(1), row(2), row(3)};
}

double unit_of(Bench& bench, const ArrayView& matrix) {
  const ColumnFigures figures = summarize(bench, matrix);
  const double largest = std::max(std::ranges::max(figures.most), -std::ranges::min(figures.least));
  return largest > 0 ? inverse_binade(largest) : 1;
}

}  // namespace hr::operators
