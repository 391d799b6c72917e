#include "ad/entries.h"

#include <limits>

namespace hr::ad {
namespace {

/// The place of each entry within its row.
Tensor places_in_rows(const Tensor& starts, const Tensor& owners) {
  return Tensor::ramp(owners) - gather(starts, owners);
}

/// In the engine's sorting networks, if they can take these rows.
std::optional<Entries> merged_by_network(const Block& block, const Pruning& pruning) {
  const Place& place = block.coef.place;
  if (block.coef.size() == 0 || block.width() > engine_at(place).widest_row()) return std::nullopt;
  const Block from{block.coef.dense(), block.index.dense()};
  const Block out{Tensor::empty(from.coef), Tensor::empty(from.index)};
  const Tensor count = Tensor::empty({place, DType::int32, {block.rows()}});
  const auto width = static_cast<int>(block.width());
  const RowJob job{from.coef.data(),
                   from.index.data(),
                   from.coef.dtype,
                   DType::int64,
                   block.rows(),
                   width,
                   pruning,
                   out.coef.data(),
                   out.index.data(),
                   width,
                   count.as<std::int32_t>()};
  if (engine_at(place).simplify(place, job).is_unsortable != 0) return std::nullopt;
  const Tensor starts = scan(count.as_type(DType::int64));
  const Index total = last_of(starts);
  const auto unpacked = [&](const Tensor& rows) {
    Tensor list = Tensor::empty(rows.with(Shape{total}));
    with_number(rows, [&]<class T>(T) {
      run(place, {block.rows(), width}, task::Unpack<T>{starts.as<Index>(), rows.as<T>(), width, list.as<T>()});
    });
    return list;
  };
  return Entries{starts, unpacked(out.coef), unpacked(out.index)};
}

Entries pruned(const Entries& sums, const Pruning& pruning) {
  if (pruning.atol == 0 && pruning.rtol == 0) return sums.without_zeros();
  const Tensor sizes = map(Op::abs, {sums.coef});
  const Tensor is_finite = sizes < std::numeric_limits<double>::infinity();
  const Tensor largest = reduce(Reduction::largest, choose(is_finite, sizes, like(sizes, 0)), sums.starts);
  const Tensor bounds = gather(pruning.atol + pruning.rtol * largest, sums.owners());
  return sums.filtered(1 - is_finite * (sizes <= bounds));
}

Entries merged_by_sorting(const Entries& given, const Pruning& pruning) {
  Entries entries = pruning.drop_zeros ? given.without_zeros() : given;
  const Index size = entries.size();
  if (size == 0) return entries;
  const Index largest = greatest_of(entries.index);
  const Tensor owners = entries.owners();
  Tensor order;
  if (entries.rows() == 1) {
    order = order_of(entries.index, largest);
  } else if (largest < std::numeric_limits<Index>::max() / entries.rows()) {
    order = order_of(owners * (largest + 1) + entries.index, entries.rows() * (largest + 1) - 1);
  } else {
    order = order_of(entries.index, largest);
    order = gather(order, order_of(gather(owners, order), entries.rows()));
  }
  const Tensor index = gather(entries.index, order);
  const auto changes = [&](const Tensor& list) {
    return differs(list.sliced(0, 1, size - 1), list.sliced(0, 0, size - 1));
  };
  const Tensor begins = entries.rows() == 1 ? changes(index) : differs(changes(index) + changes(owners), 0);
  const Tensor runs = nonzero(begins.padded({1}, {size + 1}, 1));
  const Tensor firsts = runs.sliced(0, 0, runs.size() - 1);
  const Entries sums{starts_of(gather(owners, firsts), entries.rows()),
                     reduce(Reduction::sum, gather(entries.coef, order), runs), gather(index, firsts)};
  return pruning.has_tolerance ? pruned(sums, pruning) : sums;
}

}  // namespace

Entries Entries::none(const Frame& frame) {
  return {Tensor::full(frame.list(frame.size() + 1), 0), Tensor::empty(frame.with(Shape{0})),
          Tensor::empty(frame.list(0))};
}

Entries Entries::of(const Block& block) {
  return {Tensor::ramp(block.coef.list(block.rows() + 1)) * block.width(), block.coef.flat(), block.index.flat()};
}

Block Entries::packed(Index width) const {
  const Tensor bounds = starts.dense();
  const auto pack = [&](const Tensor& list) {
    Tensor out = Tensor::empty(list.with(Shape{rows(), width}));
    with_number(list, [&]<class T>(T) {
      run(out.place, {rows(), width}, task::Pack<T>{bounds.as<Index>(), list.as<T>(), width, out.as<T>()});
    });
    return out;
  };
  return {pack(coef.dense()), pack(index.dense())};
}

Entries Entries::ranges(const Tensor& firsts, const Tensor& counts) const {
  const Tensor bounds = scan(counts);
  const Tensor labels = labels_of(bounds, last_of(bounds));
  const Tensor places = Tensor::ramp(labels) + gather(firsts.flat() - bounds.sliced(0, 0, counts.size()), labels);
  return {bounds, gather(coef, places), gather(index, places)};
}

Entries Entries::taken(const Tensor& places) const {
  return ranges(gather(starts, places), gather(lengths_of(starts), places));
}

Entries Entries::filtered(const Tensor& mask) const {
  const Tensor before = scan(mask.as_type(DType::int64));
  const Index kept = last_of(before);
  if (kept == size()) return *this;
  const Tensor places = labels_of(before, kept);
  return {gather(before, starts), gather(coef, places), gather(index, places)};
}

Entries joined(const Entries& a, const Entries& b) {
  if (a.size() == 0 || b.size() == 0) return a.size() == 0 ? b : a;
  const Tensor starts = a.starts + b.starts;
  if (a.rows() == 1) return {starts, concatenated({a.coef, b.coef}, 0), concatenated({a.index, b.index}, 0)};
  const Shape shape{a.size() + b.size()};
  const Entries both{starts, Tensor::empty(a.coef.with(shape)), Tensor::empty(a.index.with(shape))};
  const auto put = [&](const Entries& own, const Tensor& others_before) {
    const Tensor places = Tensor::ramp(own.index) + gather(others_before, own.owners());
    scatter(own.coef, places, both.coef);
    scatter(own.index, places, both.index);
  };
  put(a, b.starts);
  put(b, a.starts.sliced(0, 1, a.rows()));
  return both;
}

Entries chained(const std::vector<Entries>& parts) {
  std::vector<Tensor> lengths;
  std::vector<Tensor> coefs;
  std::vector<Tensor> indices;
  for (const Entries& part : parts) {
    lengths.push_back(lengths_of(part.starts));
    coefs.push_back(part.coef);
    indices.push_back(part.index);
  }
  return {scan(concatenated(lengths, 0)), concatenated(coefs, 0), concatenated(indices, 0)};
}

Entries outer(const Entries& a, const Entries& b) {
  const Tensor widths = lengths_of(b.starts);
  const Tensor starts = scan(lengths_of(a.starts) * widths);
  const Tensor owners = labels_of(starts, last_of(starts));
  const Tensor places = places_in_rows(starts, owners);
  const Tensor width = gather(widths, owners);
  const Tensor left = gather(a.starts, owners) + places / width;
  const Tensor right = gather(b.starts, owners) + map(Op::modulo, {places, width});
  return {starts, map(Op::couple, {gather(a.coef, left), gather(b.coef, right)}),
          gather(a.index, left) * kPairBase + gather(b.index, right)};
}

Entries merged(const Entries& entries, const Pruning& pruning) {
  if (entries.size() == 0) return entries;
  // The zeros that fill up a block must not count as entries.
  const Index width = pruning.drop_zeros ? entries.longest() : std::numeric_limits<Index>::max();
  if (width <= engine_at(entries.coef.place).widest_row() && is_worth_padding(entries.rows(), width, entries.size())) {
    if (std::optional<Entries> sums = merged_by_network(entries.packed(width), pruning)) return *sums;
  }
  return merged_by_sorting(entries, pruning);
}

Entries merged(const Block& block, const Pruning& pruning) {
  std::optional<Entries> sums = merged_by_network(block, pruning);
  return sums ? *sums : merged_by_sorting(Entries::of(block), pruning);
}

}  // namespace hr::ad
