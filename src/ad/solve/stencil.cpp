#include "ad/solve/stencil.h"

#include <algorithm>
#include <limits>

#include "ad/solve/linear.h"
#include "ad/solve/multigrid.h"

namespace hr::ad {
namespace {

using task::OffsetCode;

Index margin_of(const Node& extents, const std::vector<Node>& offsets) {
  Index margin = 0;
  for (const Node& step : offsets) {
    margin = std::max(margin, std::abs((Index{step[0]} * extents[1] + step[1]) * extents[2] + step[2]));
  }
  return round_up(margin, task::kPadding);
}

}  // namespace

Index vector_bytes(const Node& extents, const std::vector<Node>& offsets, DType dtype, Index count) {
  const Index margin = margin_of(extents, offsets);
  return (count * (pitch_of(extents) + margin) + margin) * size_of(dtype);
}

StencilMatrix::StencilMatrix(const Place& place, DType dtype, const Node& extents, std::vector<Node> offsets)
    : extents(extents), offsets(std::move(offsets)), values(Tensor::empty({place, dtype, {count(), pitch()}})) {
  write(values.sliced(1, size(), pitch() - size()), scalar(values, 0));
  std::vector<Index> flat(count());
  std::ranges::transform(this->offsets, flat.begin(), [&](const Node& offset) { return flattened(offset); });
  flat_offsets = upload(place, flat);
}

std::vector<Tensor> StencilMatrix::vectors(Index count) const {
  const Index margin = margin_of(extents, offsets);
  const Index length = vector_bytes(extents, offsets, values.dtype, count) / size_of(values.dtype);
  const Tensor all = Tensor::full(values.with(Shape{length}), 0).dense();
  std::vector<Tensor> each;
  each.reserve(count);
  for (Index k = 0; k < count; ++k) each.push_back(all.sliced(0, margin + k * (pitch() + margin), size()));
  return each;
}

void StencilMatrix::relax(const Tensor& x, const Tensor* b, const Tensor* weights, const Tensor& out) const {
  with_float(values.dtype, [&]<class T>(T) {
    run(place(), {size(), 1, count()},
        task::Relax<T>{read<T>(), x.as<T>(), b != nullptr ? b->as<T>() : nullptr,
                       weights != nullptr ? weights->as<T>() : nullptr, out.as<T>()});
  });
}

std::optional<GridOperator> GridOperator::of(Call& call, const Entries& rows, const Shape& grid) {
  if (rows.rows() > std::numeric_limits<int>::max() / 2) return std::nullopt;
  Node extents{1, 1, 1};
  std::ranges::copy(grid, extents.end() - grid.size());
  // The lists that find the stencil are no larger than the matrix itself, and lie beside it.
  const Place& place = rows.coef.place;
  const Place beside{place.device, place.home, place.threads, nullptr, place.stream};
  const Entries given = rows.at(beside);
  const Tensor starts = given.starts.dense();
  const Tensor columns = given.index.dense();
  const Tensor entries = given.coef.dense();
  const task::GridMatrix sparse{{extents[0], extents[1], extents[2]}, starts.as<Index>(), columns.as<Index>()};
  const Span lines{Index{extents[0]} * extents[1], extents[2], rows.size() / rows.rows()};

  constexpr int kCodes = OffsetCode::kCount;
  const Tensor seen = Tensor::full(starts.list(Index{kCodes} * kCodes * kCodes), 0).dense();
  run(place, lines, task::FindOffsets{sparse, seen.as<Index>()});
  std::vector<Index> slots = download<Index>(seen);
  std::vector<Node> offsets{Node{}};
  for (int code = 0; code < std::ssize(slots); ++code) {
    if (std::exchange(slots[code], 0) == 0) continue;
    Node offset{code / kCodes / kCodes, code / kCodes % kCodes, code % kCodes};
    if (std::ranges::count(offset, OffsetCode::kTooFar) > 0) return std::nullopt;
    std::ranges::transform(offset, extents, offset.begin(), OffsetCode::offset);
    if (offset == Node{}) continue;
    slots[code] = std::ssize(offsets);
    offsets.push_back(offset);
  }
  if (offsets.size() > kMostOffsets) return std::nullopt;

  constexpr Index kVectors = 12;  // Three for the rows, and those of BiCGStab.
  constexpr Index kSmallLists = Index{4} << 20;
  call.require_memory(vector_bytes(extents, {}, DType::float64, std::ssize(offsets)) +
                          vector_bytes(extents, offsets, DType::float64, kVectors) +
                          Multigrid::bytes(extents, offsets) + kSmallLists,
                      R"(, or use solver="direct")");
  const double largest = largest_size(entries);
  GridOperator result{{place, DType::float64, extents, offsets}, inverse_binade(largest)};
  const StencilMatrix& matrix = result.matrix;
  write(matrix.values, scalar(matrix.values, 0));
  const Tensor slot_of_code = upload(beside, slots);
  with_float(entries.dtype, [&]<class T>(T) {
    run(place, lines,
        task::FillStencil<T>{sparse, entries.as<T>(), result.scale, slot_of_code.as<Index>(), matrix.pitch(),
                             matrix.values.as<double>()});
  });
  const std::vector<Tensor> vectors = matrix.vectors(3);
  result.signs = vectors[0];
  result.inverses = vectors[1];
  result.sizes = vectors[2];
  run(place, {matrix.size(), 1, matrix.count()},
      task::ClassifyRows{matrix.read<double>(), result.signs.as<double>(), result.inverses.as<double>(),
                         result.sizes.as<double>()});
  const double coupled = largest_size(result.signs.at(beside) * result.sizes);
  if (coupled > 0) write(result.signs, Op::multiply, {result.signs, scalar(result.signs, inverse_binade(coupled))});
  return result;
}

bool GridOperator::has_positive_diagonal() const {
  return largest_of(-matrix.values.picked(0, 0).sliced(0, 0, matrix.size())) < 0;
}

}  // namespace hr::ad
