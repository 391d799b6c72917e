#include "runtime/pipeline.h"

#include <algorithm>
#include <deque>
#include <limits>

namespace hr {
namespace {

using Lane = Link::Lane;

bool must_travel(const ArrayView& array, const Executor& device) { return array && array.device != device.device(); }

/// A chunk, and its place in the ring.
struct Turn {
  int slot = 0;
  RowQueue::Portion rows;
};

/// One array's way to or from the device.
class Channel {
 public:
  /// A chunk has at most `height` of the array's rows. With `unpack`, `array` has a shape but no elements.
  Channel(Call& call, Executor& device, const ArrayView& array, Index height, int slots, Contiguous layout,
          decltype(Packed::unpack) unpack = {})
      : call_(call), link_(device.link()), array_(array), unpack_(std::move(unpack)) {
    if (!must_travel(array, device)) return;
    Shape shape = array.shape;
    shape[0] = height;
    by_columns_ = layout == Contiguous::columns && array.ndim() == 2;
    const bool regular =
        by_columns_ ? array.strides[0] == 1 && array.strides[1] >= array.rows() : array.is_contiguous();
    const bool staged = link_ != nullptr && (unpack_ || !(array.size() > 0 && regular && link_->is_pinned(array)));
    if (by_columns_) std::swap(shape[0], shape[1]);
    for (int slot = 0; slot < slots; ++slot) {
      buffers_.push_back(device.allocate(shape, array.dtype));
      if (staged) pinned_.push_back(link_->allocate_pinned(shape, array.dtype));
    }
  }

  ArrayView on_device(const Turn& turn) const { return part(buffers_, turn); }

  void send(const Turn& turn) const {
    if (buffers_.empty()) return;
    if (link_ == nullptr) {
      call_.copy(at_home(turn), on_device(turn));
      return;
    }
    if (!pinned_.empty()) call_.host().copy(at_home(turn), part(pinned_, turn));
    link_->transfer(Lane::upload, part(pinned_, turn), on_device(turn));
  }

  void fetch(const Turn& turn) const {
    if (buffers_.empty()) return;
    if (link_ == nullptr) {
      call_.copy(on_device(turn), at_home(turn));
    } else {
      link_->transfer(Lane::download, on_device(turn), part(pinned_, turn));
    }
  }

  /// Follows `fetch`, once the download has ended.
  void deliver(const Turn& turn) const {
    if (unpack_) {
      unpack_(turn.rows.first, part(pinned_, turn));
    } else if (!pinned_.empty()) {
      call_.host().copy(part(pinned_, turn), at_home(turn));
    }
  }

 private:
  ArrayView at_home(const Turn& turn) const { return array_.slice_rows(turn.rows.first, turn.rows.count); }

  ArrayView part(const std::vector<Array>& ring, const Turn& turn) const {
    if (ring.empty()) return at_home(turn);
    const ArrayView& buffer = ring[turn.slot];
    return (by_columns_ ? buffer.transposed() : buffer).slice_rows(0, turn.rows.count);
  }

  Call& call_;
  Link* link_;
  ArrayView array_;
  decltype(Packed::unpack) unpack_;
  bool by_columns_ = false;
  std::vector<Array> buffers_;
  std::vector<Array> pinned_;
};

RowQueue::Portion entries_of(const Ragged& ragged, RowQueue::Portion rows) {
  if (ragged.arrays.empty()) return {};
  const Index first = ragged.offset(rows.first);
  return {first, ragged.offset(rows.end()) - first};
}

Index most_entries(const Ragged& ragged, RowQueue::Portion rows, Index chunk_rows) {
  Index most = 1;
  for (Index first = rows.first; !ragged.arrays.empty() && first < rows.end(); first += chunk_rows) {
    most = std::max(most, entries_of(ragged, {first, std::min(chunk_rows, rows.end() - first)}).count);
  }
  return most;
}

}  // namespace

Index Pipeline::bytes_per_row(const std::vector<ArrayView>& arrays) const {
  Index bytes = 0;
  for (const ArrayView& array : arrays) {
    if (must_travel(array, device_)) bytes += depth() * array.cols() * size_of(array.dtype);
  }
  return bytes;
}

Index Pipeline::preferred_rows(const std::vector<ArrayView>& arrays) const {
  // About a millisecond on the link: long beside a launch, short beside the whole.
  constexpr Index kChunkBytes = Index{48} << 20;
  const Index bytes = bytes_per_row(arrays) / depth();
  return bytes > 0 ? std::max<Index>(1, kChunkBytes / bytes) : std::numeric_limits<Index>::max();
}

void Pipeline::run(Index rows, Index chunk_rows, const std::vector<ArrayView>& inputs,
                   const std::vector<ArrayView>& outputs, Body body, const Ragged& ragged) {
  RowQueue queue(0, rows);
  stream(queue, chunk_rows, inputs, outputs, body, ragged, {});
}

void Pipeline::slice(RowQueue& queue, Index chunk_rows, const std::vector<ArrayView>& inputs,
                     const std::vector<ArrayView>& outputs, Body body, const Ragged& ragged) {
  const auto sliced = [](std::vector<ArrayView> arrays, RowQueue::Portion rows) {
    for (ArrayView& array : arrays) array = array.slice_rows(rows.first, rows.count);
    return arrays;
  };
  while (const RowQueue::Portion rows = queue.take(chunk_rows)) {
    call_.poll();
    body({rows.first, rows.count, sliced(inputs, rows), sliced(outputs, rows),
          sliced(ragged.arrays, entries_of(ragged, rows))});
  }
}

void Pipeline::stream(RowQueue& queue, Index chunk_rows, const std::vector<ArrayView>& inputs,
                      const std::vector<ArrayView>& outputs, Body body, const Ragged& ragged, const Packed& packed) {
  const RowQueue::Portion all = queue.all();
  if (!all) return;
  chunk_rows = std::min(chunk_rows, all.count);
  const auto stays = [&](const std::vector<ArrayView>& arrays) {
    return std::ranges::none_of(arrays, [&](const ArrayView& array) { return must_travel(array, device_); });
  };
  if (device_.link() == nullptr && !packed.unpack && stays(inputs) && stays(outputs) && stays(ragged.arrays)) {
    return slice(queue, chunk_rows, inputs, outputs, body, ragged);
  }
  const int slots = static_cast<int>(std::min<Index>(depth(), ceil_div(all.count, chunk_rows)));
  const auto open = [&](const std::vector<ArrayView>& arrays, Index height) {
    std::vector<Channel> channels;
    channels.reserve(arrays.size());
    for (const ArrayView& array : arrays) channels.emplace_back(call_, device_, array, height, slots, layout_);
    return channels;
  };
  const std::vector<Channel> sources = open(inputs, chunk_rows);
  std::vector<Channel> sinks = open(outputs, chunk_rows);
  if (packed.unpack) {
    sinks.emplace_back(call_, device_, ArrayView(nullptr, packed.dtype, {all.end(), packed.cols}), chunk_rows, slots,
                       layout_, packed.unpack);
  }
  const std::vector<Channel> uneven = open(ragged.arrays, most_entries(ragged, all, chunk_rows));
  const auto send = [](const std::vector<Channel>& channels, const Turn& turn) {
    std::vector<ArrayView> sent;
    for (const Channel& channel : channels) {
      channel.send(turn);
      sent.push_back(channel.on_device(turn));
    }
    return sent;
  };

  // However this ends, no transfer may outlive its buffer.
  const auto drain = [](Link* link) { link->drain(); };
  const std::unique_ptr<Link, decltype(drain)> link(device_.link());
  const auto hand_over = [&](Lane from, Lane to, int slot) {
    if (!link) return;
    link->mark(from, slot);
    link->follow(to, from, slot);
  };
  std::deque<Turn> in_flight;
  const auto retire_oldest = [&] {
    if (link) link->wait(Lane::download, in_flight.front().slot);
    for (const Channel& sink : sinks) sink.deliver(in_flight.front());
    in_flight.pop_front();
  };

  hand_over(Lane::compute, Lane::upload, 0);  // The ring's memory was allocated in the order of the compute lane.
  for (int slot = 0;; slot = (slot + 1) % slots) {
    if (std::ssize(in_flight) == slots) retire_oldest();
    const Turn turn{slot, queue.take(chunk_rows)};
    if (!turn.rows) break;
    call_.poll();
    Chunk chunk{
        turn.rows.first, turn.rows.count, send(sources, turn), {}, send(uneven, {slot, entries_of(ragged, turn.rows)})};
    for (std::size_t k = 0; k < outputs.size(); ++k) chunk.outputs.push_back(sinks[k].on_device(turn));
    if (packed.unpack) chunk.packed = sinks.back().on_device(turn);
    hand_over(Lane::upload, Lane::compute, slot);
    body(chunk);
    hand_over(Lane::compute, Lane::download, slot);
    for (const Channel& sink : sinks) sink.fetch(turn);
    if (link) link->mark(Lane::download, slot);
    in_flight.push_back(turn);
  }
  while (!in_flight.empty()) retire_oldest();
}

void read_on_host(Call& call, const std::vector<ArrayView>& inputs, Pipeline::Body body) {
  constexpr Index kElementsBetweenPolls = Index{1} << 22;
  Pipeline pipeline(call, call.host());
  Index width = 1;
  for (const ArrayView& array : inputs) width += array.cols();
  Index chunk_rows = kElementsBetweenPolls / width;
  if (const Index bytes = pipeline.bytes_per_row(inputs); bytes > 0) {
    // The host's budget is open while a GPU computes, but the count of its memory should still respect the limit.
    const Index room = std::min(call.host().available(), call.device().budget());
    chunk_rows = std::min(chunk_rows, room / 4 / bytes);
  }
  pipeline.run(inputs.front().rows(), std::max<Index>(chunk_rows, 1), inputs, {}, body);
}

}  // namespace hr
