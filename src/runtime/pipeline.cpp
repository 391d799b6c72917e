#include "runtime/pipeline.h"

#include <algorithm>
#include <limits>

namespace hr {
namespace {

using Lane = Link::Lane;

bool must_travel(const ArrayView& array, const Executor& device) { return array && array.device != device.device(); }

/// One array's way to or from the device.
class Channel {
 public:
  /// Chunk k has the rows from `start(k)` up to `start(k + 1)`. With `unpack`, `array` has a shape but no elements.
  Channel(Call& call, Executor& device, const ArrayView& array, Index chunks, std::function<Index(Index)> start,
          int slots, Contiguous layout, decltype(Packed::unpack) unpack = {})
      : call_(call), link_(device.link()), array_(array), start_(std::move(start)), unpack_(std::move(unpack)) {
    if (!must_travel(array, device)) return;
    Shape shape = array.shape;
    shape[0] = 1;
    for (Index chunk = 0; chunk < chunks; ++chunk) shape[0] = std::max(shape[0], start_(chunk + 1) - start_(chunk));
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

  ArrayView on_device(Index chunk) const { return part(buffers_, chunk); }

  void send(Index chunk) const {
    if (buffers_.empty()) return;
    if (link_ == nullptr) {
      call_.copy(at_home(chunk), on_device(chunk));
      return;
    }
    if (!pinned_.empty()) call_.host().copy(at_home(chunk), part(pinned_, chunk));
    link_->transfer(Lane::upload, part(pinned_, chunk), on_device(chunk));
  }

  void fetch(Index chunk) const {
    if (buffers_.empty()) return;
    if (link_ == nullptr) {
      call_.copy(on_device(chunk), at_home(chunk));
    } else {
      link_->transfer(Lane::download, on_device(chunk), part(pinned_, chunk));
    }
  }

  /// Follows `fetch`, once the download has ended.
  void deliver(Index chunk) const {
    if (unpack_) {
      unpack_(start_(chunk), part(pinned_, chunk));
    } else if (!pinned_.empty()) {
      call_.host().copy(part(pinned_, chunk), at_home(chunk));
    }
  }

 private:
  ArrayView at_home(Index chunk) const { return array_.slice_rows(start_(chunk), start_(chunk + 1) - start_(chunk)); }

  ArrayView part(const std::vector<Array>& ring, Index chunk) const {
    if (ring.empty()) return at_home(chunk);
    const ArrayView& buffer = ring[chunk % std::ssize(ring)];
    return (by_columns_ ? buffer.transposed() : buffer).slice_rows(0, start_(chunk + 1) - start_(chunk));
  }

  Call& call_;
  Link* link_;
  ArrayView array_;
  std::function<Index(Index)> start_;
  decltype(Packed::unpack) unpack_;
  bool by_columns_ = false;
  std::vector<Array> buffers_;
  std::vector<Array> pinned_;
};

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
                   const std::vector<ArrayView>& outputs, const Body& body, const Ragged& ragged,
                   const Packed& packed) {
  if (rows == 0) return;
  chunk_rows = std::min(chunk_rows, rows);
  const Index chunks = ceil_div(rows, chunk_rows);
  const int slots = static_cast<int>(std::min<Index>(depth(), chunks));
  const auto slot_of = [&](Index chunk) { return static_cast<int>(chunk % slots); };
  const auto first_row = [&](Index chunk) { return std::min(chunk * chunk_rows, rows); };
  const auto open = [&](const std::vector<ArrayView>& arrays, const std::function<Index(Index)>& start) {
    std::vector<Channel> channels;
    channels.reserve(arrays.size());
    for (const ArrayView& array : arrays) channels.emplace_back(call_, device_, array, chunks, start, slots, layout_);
    return channels;
  };
  const std::vector<Channel> sources = open(inputs, first_row);
  std::vector<Channel> sinks = open(outputs, first_row);
  if (packed.unpack) {
    sinks.emplace_back(call_, device_, ArrayView(nullptr, packed.dtype, {rows, packed.cols}), chunks, first_row, slots,
                       layout_, packed.unpack);
  }
  const std::vector<Channel> uneven = open(ragged.arrays, [&](Index chunk) { return ragged.offset(first_row(chunk)); });
  const auto send = [](const std::vector<Channel>& channels, Index chunk) {
    std::vector<ArrayView> sent;
    for (const Channel& channel : channels) {
      channel.send(chunk);
      sent.push_back(channel.on_device(chunk));
    }
    return sent;
  };

  // However this ends, no transfer may outlive its buffer.
  const auto drain = [](Link* link) { link->drain(); };
  const std::unique_ptr<Link, decltype(drain)> link(device_.link());
  const auto hand_over = [&](Lane from, Lane to, Index chunk) {
    if (!link) return;
    link->mark(from, slot_of(chunk));
    link->follow(to, from, slot_of(chunk));
  };
  const auto retire = [&](Index chunk) {
    if (link) link->wait(Lane::download, slot_of(chunk));
    for (const Channel& sink : sinks) sink.deliver(chunk);
  };

  hand_over(Lane::compute, Lane::upload, 0);  // The ring's memory was allocated in the order of the compute lane.
  for (Index index = 0; index < chunks; ++index) {
    if (index >= slots) retire(index - slots);
    call_.poll();
    Chunk chunk{
        first_row(index), first_row(index + 1) - first_row(index), send(sources, index), {}, send(uneven, index)};
    for (std::size_t k = 0; k < outputs.size(); ++k) chunk.outputs.push_back(sinks[k].on_device(index));
    if (packed.unpack) chunk.packed = sinks.back().on_device(index);
    hand_over(Lane::upload, Lane::compute, index);
    body(chunk);
    hand_over(Lane::compute, Lane::download, index);
    for (const Channel& sink : sinks) sink.fetch(index);
    if (link) link->mark(Lane::download, slot_of(index));
  }
  for (Index index = chunks - slots; index < chunks; ++index) retire(index);
}

void read_on_host(Call& call, const std::vector<ArrayView>& inputs, const Pipeline::Body& body) {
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
