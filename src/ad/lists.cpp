#include "ad/lists.h"

#include <algorithm>
#include <bit>

#include "ad/shapes.h"

namespace hr::ad {
namespace {

using task::kBlock;

/// Of the whole blocks of a dense list.
Tensor reduce_blocks(Reduction kind, const Tensor& values) {
  Tensor blocks = Tensor::empty(values.with(Shape{values.size() / kBlock}));
  with_number(values, [&]<class T>(T) {
    run(values.place, {blocks.size(), 1, kBlock}, task::ReduceBlocks<T>{kind, values.as<T>(), blocks.as<T>()});
  });
  return blocks;
}

Tensor search(const Tensor& sorted, Index lead, Index count) {
  const Tensor keys = sorted.dense();
  Tensor found = Tensor::empty(keys.list(count));
  run(keys.place, {ceil_div(count, kBlock), 1, kBlock},
      task::Search{keys.as<Index>(), keys.size(), lead, count, found.as<Index>()});
  return found;
}

Tensor order_by_bits(const Tensor& keys, int bits) {
  const Tensor dense = keys.dense();
  Tensor order = Tensor::empty(keys.list(keys.size()));
  if (keys.size() > 0) engine_at(keys.place).sort(keys.place, dense.as<Index>(), keys.size(), bits, order.as<Index>());
  return order;
}

}  // namespace

Tensor gather(const Tensor& from, const Tensor& places, double fill) {
  const Tensor source = from.dense();
  const Tensor at = places.dense();
  Tensor out = Tensor::empty(from.with(places.shape));
  with_number(from, [&]<class T>(T) {
    run(out.place, {out.size()}, task::Gather<T>{source.as<T>(), at.as<Index>(), static_cast<T>(fill), out.as<T>()});
  });
  return out;
}

void scatter(const Tensor& from, const Tensor& places, const Tensor& out) {
  const Tensor source = from.dense();
  const Tensor at = places.dense();
  with_number(from, [&]<class T>(T) {
    run(out.place, {at.size()}, task::Scatter<T>{source.as<T>(), at.as<Index>(), out.as<T>()});
  });
}

Tensor last_claims(const Tensor& places, const Shape& shape) {
  const Tensor at = places.dense();
  Tensor claims = Tensor::full(places.with(shape), -1).dense();
  run(at.place, {at.size()}, task::Claim{at.as<Index>(), claims.as<Index>()});
  return claims;
}

// NOLINTNEXTLINE(misc-no-recursion): on a list that is 32 times shorter
Tensor scan(const Tensor& counts) {
  const Tensor dense = counts.dense();
  const Tensor before = counts.size() >= kBlock ? scan(reduce_blocks(Reduction::sum, dense)) : Tensor();
  Tensor sums = Tensor::empty(counts.list(counts.size() + 1));
  run(sums.place, {counts.size() / kBlock + 1, 1, kBlock},
      task::ScanBlocks{dense.as<Index>(), dense.size(), before.as<Index>(), sums.as<Index>()});
  return sums;
}

Tensor starts_of(const Tensor& labels, Index groups) { return search(labels, 0, groups + 1); }

Tensor labels_of(const Tensor& starts, Index count) {
  if (starts.size() == 2) return Tensor::full(starts.list(count), 0);
  return search(starts.sliced(0, 1, starts.size() - 1), 1, count);
}

Tensor lengths_of(const Tensor& starts) {
  return starts.sliced(0, 1, starts.size() - 1) - starts.sliced(0, 0, starts.size() - 1);
}

Tensor nonzero(const Tensor& mask) {
  const Tensor starts = scan(mask.as_type(DType::int64));
  return labels_of(starts, last_of(starts));
}

Tensor reduce(Reduction kind, const Tensor& values, const Tensor& starts) {
  const Tensor bounds = starts.dense();
  Tensor out = Tensor::empty(values.with(Shape{starts.size() - 1}));
  with_number(values, [&]<class T>(T) {
    using Ranges = task::ReduceRanges<T>;
    Ranges ranges{kind, {}, bounds.as<Index>(), out.as<T>()};
    std::vector<Tensor> levels{values.dense()};
    const bool are_short = starts.is_ramp() && starts.strides[0] <= Ranges::kShort;
    while (!are_short && levels.back().size() > (levels.size() == 1 ? Ranges::kShort : Ranges::kShortAbove)) {
      levels.push_back(reduce_blocks(kind, levels.back()));
    }
    std::ranges::transform(levels, ranges.levels, &Tensor::as<T>);
    const Index length = std::min(values.size() / std::max<Index>(out.size(), 1) + 1, Ranges::kShort);
    run(out.place, {out.size(), 1, length}, ranges);
  });
  return out;
}

Tensor reduce(Reduction kind, const Tensor& values) {
  const Shape lines = part_of(values.shape, 0, values.ndim() - 1);
  const Tensor starts = Tensor::ramp(values.list(size_of(lines) + 1)) * values.shape[values.ndim() - 1];
  return reduce(kind, values, starts).reshaped(lines);
}

Tensor cumulate(const Tensor& values) {
  const Tensor dense = values.dense();
  const Index length = values.shape[values.ndim() - 1];
  Tensor sums = Tensor::empty(values);
  with_float(values.dtype, [&]<class T>(T) {
    run(sums.place, {sums.size() / std::max<Index>(length, 1), 1, length},
        task::Cumulate<T>{dense.as<T>(), length, sums.as<T>()});
  });
  return sums;
}

Index last_of(const Tensor& integers) { return download<Index>(integers.picked(0, integers.size() - 1))[0]; }
Index least_of(const Tensor& integers) { return integers.size() > 0 ? -1 - greatest_of(-1 - integers) : 0; }
Index greatest_of(const Tensor& integers) { return download<Index>(reduce(Reduction::largest, integers.flat()))[0]; }
double sum_of(const Tensor& values) { return download<double>(reduce(Reduction::sum, values.flat()))[0]; }
double largest_of(const Tensor& values) { return download<double>(reduce(Reduction::largest, values.flat()))[0]; }
double largest_size(const Tensor& values) {
  return download<double>(reduce(Reduction::largest_size, values.flat()))[0];
}

Tensor order_of(const Tensor& keys, Index largest) {
  return order_by_bits(keys, std::max(1, static_cast<int>(std::bit_width(static_cast<std::uint64_t>(largest)))));
}

Tensor order_in_lines(const Tensor& values) {
  constexpr Index kShortLine = 64;
  const Index length = std::max<Index>(values.shape[values.ndim() - 1], 1);
  const Index lines = values.size() / length;
  const Tensor wide = values.as_type(DType::float64).dense();
  const Tensor keys = Tensor::empty(values.with(DType::int64));
  run(keys.place, {keys.size()}, task::SortKeys{wide.as<double>(), keys.as<Index>()});
  if (length <= kShortLine) {
    Tensor order = Tensor::empty(keys);
    run(keys.place, {lines, length, length}, task::RankInLines{keys.as<Index>(), length, order.as<Index>()});
    return order;
  }
  const Tensor order = order_by_bits(keys, 64);
  return (lines > 1 ? gather(order, order_of(order / length, lines)) : order).reshaped(values.shape);
}

}  // namespace hr::ad
