// Rearranging rows, and reading them out.
#include "ad/rows.h"

#include <algorithm>
#include <limits>

#include "ad/shapes.h"

namespace hr::ad {
namespace {

/// Slots as the tasks read them, and the flat arrays that these point into.
class Columns {
 public:
  Columns(const Frame& frame, const std::vector<Slot>& slots) : frame_(frame), width_(std::ssize(slots)) {
    std::vector<task::Column> columns;
    for (const Slot& slot : slots) {
      const Tensor coef = kept_.emplace_back(slot.coef.values.flat());
      const Tensor index = kept_.emplace_back(slot.index.flat());
      columns.push_back({coef.memory ? coef.data() : nullptr, coef.strides[0],
                         coef.memory ? slot.coef.scale : slot.coef.scale * coef.constant,
                         static_cast<const Index*>(index.memory.get()), index.offset, index.strides[0]});
    }
    table_ = upload_bytes(frame.place, columns.data(), width_ * Index{sizeof(task::Column)});
  }

  Entries compacted() const {
    const Span span{frame_.size(), 1, width_};
    const auto width = static_cast<int>(width_);
    Entries entries;
    with_float(frame_.dtype, [&]<class T>(T) {
      const Tensor counts = Tensor::empty(frame_.list(frame_.size()));
      run(frame_.place, span, task::CountNonzero<T>{table(), width, counts.as<Index>()});
      entries.starts = scan(counts);
      entries.index = Tensor::empty(frame_.list(last_of(entries.starts)));
      entries.coef = Tensor::empty(entries.index.with(frame_.dtype));
      run(frame_.place, span,
          task::Compact<T>{table(), width, entries.starts.as<Index>(), entries.coef.as<T>(),
                           entries.index.as<Index>()});
    });
    return entries;
  }

  Block interleaved(Index bound) const {
    const Frame frame = frame_.with(Shape{frame_.size(), width_});
    Block block{Tensor::empty(frame), Tensor::empty(frame.with(DType::int64))};
    with_float(frame.dtype, [&]<class T>(T) {
      run(frame.place, {block.rows(), width_},
          task::Interleave<T>{table(), width_, bound, block.coef.as<T>(), block.index.as<Index>()});
    });
    return block;
  }

 private:
  const task::Column* table() const { return static_cast<const task::Column*>(table_.data()); }

  Frame frame_;
  Index width_;
  std::vector<Tensor> kept_;
  Tensor table_;
};

/// The slots by ascending index, if that is the same order in every row and none repeats.
std::optional<std::vector<Slot>> in_order(std::vector<Slot> slots) {
  std::ranges::sort(slots, {}, [](const Slot& slot) { return slot.index.offset; });
  for (std::size_t k = 0; k < slots.size(); ++k) {
    const Tensor& index = slots[k].index;
    if (!index.is_ramp()) return std::nullopt;
    if (k == 0) continue;
    const Tensor& before = slots[k - 1].index;
    if (before.offset == index.offset || !(before + (index.offset - before.offset)).is_same(index)) return std::nullopt;
  }
  return slots;
}

/// Gives `to` the entries of these rows of `from`.
void take_rest(const Rows& from, const Tensor& places, Rows& to) {
  const bool is_all = places.is_ramp() && places.is_contiguous() && places.size() == from.size() && places.offset == 0;
  const Entries taken = is_all ? *from.rest : from.rest->taken(places);
  if (taken.size() == 0) return;
  to.rest = taken;
  const double share = static_cast<double>(from.settled) / static_cast<double>(from.rest->size());
  to.settled = static_cast<Index>(share * static_cast<double>(taken.size()));
}

/// One slot of a concatenation, from at most one of each part.
struct Lane {
  std::optional<Tensor> ramp;
  std::vector<const Slot*> of_part;
};

/// Ramps run on through the whole result, and so stay ramps. Returns none if that takes more than `most` lanes.
std::vector<Lane> lanes_of_ramps(const std::vector<Rows>& parts, int axis, const Shape& shape, std::size_t most) {
  std::vector<Lane> lanes;
  Shape corner = filled(shape.size(), 0);
  for (std::size_t part = 0; part < parts.size(); corner[axis] += parts[part++].shape[axis]) {
    for (const Slot& slot : parts[part].slots) {
      if (!slot.index.is_ramp()) return {};
      const Tensor ramp = slot.index.extended(corner, shape);
      auto lane =
          std::ranges::find_if(lanes, [&](const Lane& own) { return !own.of_part[part] && own.ramp->is_same(ramp); });
      if (lane == lanes.end()) {
        if (lanes.size() == most) return {};
        lane = lanes.insert(lane, {ramp, std::vector<const Slot*>(parts.size())});
      }
      lane->of_part[part] = &slot;
    }
  }
  return lanes;
}

std::vector<Lane> lanes_of(const std::vector<Rows>& parts, int axis, const Shape& shape) {
  std::size_t widest = 0;
  for (const Rows& part : parts) widest = std::max(widest, part.slots.size());
  // Stored indices double a slot's bytes and keep it from merging, so ramps are worth some more slots.
  std::vector<Lane> lanes = lanes_of_ramps(parts, axis, shape, 3 * widest);
  if (!lanes.empty()) return lanes;
  lanes.assign(widest, {std::nullopt, std::vector<const Slot*>(parts.size())});
  for (std::size_t part = 0; part < parts.size(); ++part) {
    for (std::size_t k = 0; k < parts[part].slots.size(); ++k) lanes[k].of_part[part] = &parts[part].slots[k];
  }
  return lanes;
}

Slot filled_lane(const Lane& lane, const std::vector<Rows>& parts, int axis, const Frame& frame) {
  const Tensor coef = Tensor::empty(frame);
  const Tensor index = lane.ramp ? *lane.ramp : Tensor::empty(frame.with(DType::int64));
  Index first = 0;
  for (std::size_t part = 0; part < parts.size(); ++part) {
    const Slot slot = lane.of_part[part] != nullptr ? *lane.of_part[part] : Slot{scalar(frame, 0), integer(frame, 0)};
    const Index extent = parts[part].shape[axis];
    write(coef.sliced(axis, first, extent), Op::multiply, {slot.coef.values, scalar(frame, slot.coef.scale)});
    if (!lane.ramp) write(index.sliced(axis, first, extent), slot.index);
    first += extent;
  }
  return {coef, index};
}

}  // namespace

Rows::Rows(const Frame& frame, const Entries& entries) : Frame(frame), settled(entries.size()) {
  if (entries.size() > 0) rest = entries;
}

Rows::Rows(const Frame& frame, const Block& block) : Frame(frame), least_width(block.width()) {
  constexpr Index kFewSlots = 32;
  if (block.width() > kFewSlots && block.rows() > 0) {
    rest = Entries::of(block);
    settled = rest->size();
    return;
  }
  for (Index k = 0; k < block.width() && block.rows() > 0; ++k) {
    slots.push_back({block.coef.picked(1, k).reshaped(shape), block.index.picked(1, k).reshaped(shape)});
  }
}

Rows Rows::viewed(const Shape& to, const View& view) const {
  Rows result(with(to));
  if (result.size() == 0) return result;
  for (const Slot& slot : slots) result.slots.push_back({{view(slot.coef.values), slot.coef.scale}, view(slot.index)});
  if (rest) take_rest(*this, view(Tensor::ramp(*this)), result);
  return result;
}

Rows Rows::broadcast(const Shape& to, const Tensor* mask) const {
  if (to == shape) return *this;
  // Entries are merged before they are multiplied.
  Rows source = *this;
  if (rest && rest->size() > settled) source.settled = (source.rest = ad::merged(*rest))->size();
  if (source.rest && source.settled == 0) source.rest.reset();
  const View widen = [&](const Tensor& tensor) { return tensor.broadcast(to); };
  if (mask == nullptr || !source.rest) return source.viewed(to, widen);
  Rows only_slots = source;
  only_slots.rest.reset();
  Rows result = only_slots.viewed(to, widen);
  take_rest(source, choose(*mask, widen(Tensor::ramp(*this)), integer(*this, -1)), result);
  return result;
}

Rows Rows::padded(const Shape& corner, const Shape& to) const {
  Rows result(with(to));
  if (size() == 0) return result;
  for (const Slot& slot : slots) {
    result.slots.push_back({{slot.coef.values.padded(corner, to, 0), slot.coef.scale},
                            slot.index.is_ramp() ? slot.index.extended(corner, to) : slot.index.padded(corner, to, 0)});
  }
  if (rest) take_rest(*this, Tensor::ramp(*this).padded(corner, to, -1), result);
  return result;
}

Rows Rows::gathered(const Tensor& places, bool has_gaps) const {
  Rows result(with(places.shape));
  if (result.size() == 0) return result;
  const Tensor at = places.dense();
  for (const Slot& slot : slots) {
    const Tensor& coef = slot.coef.values;
    const bool counts = !has_gaps && slot.index.is_ramp() && slot.index.is_contiguous();
    result.slots.push_back(
        {{coef.is_constant() && !has_gaps ? Tensor::full(result, coef.constant) : gather(coef, at), slot.coef.scale},
         !counts                  ? gather(slot.index, at)
         : slot.index.offset == 0 ? at
                                  : at + slot.index.offset});
  }
  if (rest) take_rest(*this, at, result);
  return result;
}

Rows Rows::as_type(DType to) const {
  if (to == dtype) return *this;
  Rows result = *this;
  result.dtype = to;
  for (Slot& slot : result.slots) slot.coef = slot.coef.applied().as_type(to);
  if (rest) result.rest->coef = rest->coef.as_type(to);
  return result;
}

Entries Rows::entries() const {
  if (slots.empty()) return rest ? *rest : Entries::none(*this);
  const Entries own = Columns(*this, slots).compacted();
  return rest ? joined(own, *rest) : own;
}

Block Rows::packed(Index bound) const {
  if (!rest && !slots.empty()) return Columns(*this, slots).interleaved(bound);
  const Entries all = entries();
  return all.packed(std::max(all.longest(), least_width));
}

Entries Rows::merged(const Pruning& pruning, Index bound) const {
  if (rest || slots.empty()) return ad::merged(entries(), pruning);
  const bool keeps_every_nonzero = pruning.drop_zeros && pruning.atol == 0 && pruning.rtol == 0;
  if (const auto ordered = keeps_every_nonzero ? in_order(slots) : std::nullopt) {
    return Columns(*this, *ordered).compacted();
  }
  return ad::merged(packed(bound), pruning);
}

Rows concatenated(const std::vector<Rows>& parts, int axis) {
  Index total = 0;
  for (const Rows& part : parts) total += part.shape[axis];
  Rows whole(parts[0].with(with_extent(parts[0].shape, axis, total)));
  if (whole.size() == 0) return whole;
  for (const Lane& lane : lanes_of(parts, axis, whole.shape))
    whole.slots.push_back(filled_lane(lane, parts, axis, whole));
  std::vector<Entries> rests;
  std::vector<Tensor> places;
  Index first = 0;
  for (const Rows& part : parts) {
    places.push_back(part.rest ? Tensor::ramp(part, first) : Tensor::full(part.with(DType::int64), -1));
    if (!part.rest) continue;
    rests.push_back(*part.rest);
    first += part.size();
    whole.settled += part.settled;
  }
  if (!rests.empty()) whole.rest = chained(rests).taken(concatenated(places, axis));
  return tidied(whole);
}

Rows tidied(Rows rows) {
  constexpr Index kGrowth = 4;
  rows.least_width = 0;
  if (std::ssize(rows.slots) > Rows::kMostSlots) {
    return {rows, rows.merged({}, std::numeric_limits<Index>::max())};
  }
  if (rows.rest && rows.rest->size() > kGrowth * std::max(rows.settled, rows.size())) {
    rows.rest = merged(*rows.rest);
    rows.settled = rows.rest->size();
  }
  if (rows.rest && rows.rest->size() == 0) rows.rest.reset();
  return rows;
}

}  // namespace hr::ad
