#include "linalg/courier.h"

#include <algorithm>

namespace hr::linalg {
namespace {

using Lane = Link::Lane;

void put(Executor& holder, const ArrayView& from, const ArrayView& out, Part part) {
  if (part == Part::whole) {
    holder.copy(from, out);
  } else {
    holder.assign_lower(out, just(from));
  }
}

}  // namespace

int Courier::best_depth(Executor& device, Index tile, DType dtype, int workers) {
  if (device.link() == nullptr) return 1;
  const Index depth = Link::kKeptPinnedBytes / 2 / workers / bytes(tile, dtype, 1);  // Half is left to other buffers.
  return static_cast<int>(std::clamp<Index>(depth, kLeastDepth, Link::kMaxSlots / 2));
}

Courier::Courier(Call& call, const ArrayView& home, Index tile, int depth)
    : call_(call),
      device_(call.device()),
      link_(home.device.is_gpu() ? nullptr : device_.link()),
      depth_(link_ != nullptr ? depth : 1),
      buffers_(device_.allocate({Index{2} * depth_, tile * tile}, home.dtype)) {
  if (link_ == nullptr) return;
  pinned_ = link_->allocate_pinned(buffers_.shape, home.dtype);
  for (int slot = 0; slot < depth_; ++slot) {
    link_->mark(Lane::compute, slot);  // The buffers were allocated in the order of that lane.
    link_->mark(Lane::upload, slot);   // An earlier call's mark may lie in a graph, where none can wait for it.
  }
}

Courier::~Courier() {
  if (link_ != nullptr) link_->drain();
}

ArrayView Courier::shaped(const Array& ring, int slot, const ArrayView& tile) {
  return laid_out_like(tile, ring.slice_rows(slot, 1), tile.shape);
}

ArrayView Courier::fetch(const ArrayView& tile, Part part) {
  call_.poll();
  if (part == Part::whole && is_operand(tile, device_)) return tile;
  const int slot = static_cast<int>(fetched_++ % depth_);
  const ArrayView local = shaped(buffers_, slot, tile);
  if (link_ == nullptr) {
    call_.copy(tile, local);
  } else {
    link_->mark(Lane::compute, (slot + depth_ - 1) % depth_);  // All that reads the last tile has been issued.
    link_->wait(Lane::upload, slot);
    call_.host().copy(tile, shaped(pinned_, slot, tile));
    link_->follow(Lane::upload, Lane::compute, slot);
    link_->transfer(Lane::upload, shaped(pinned_, slot, tile), local);
    link_->mark(Lane::upload, slot);
    link_->follow(Lane::compute, Lane::upload, slot);
  }
  if (part == Part::lower) device_.assign_lower(local.transposed().slice_rows(1, local.rows()), just(0.0));
  return local;
}

void Courier::send(const ArrayView& from, const ArrayView& tile, Part part, std::function<void()> arrived) {
  if (link_ == nullptr) {
    ArrayView source = from;
    Array uploaded;
    if (tile.device != from.device) {
      source = uploaded = call_.at(tile).allocate(from.shape, from.dtype);
      call_.copy(from, uploaded);
    }
    put(call_.at(tile), source, tile, part);
    if (!arrived) return;
    call_.synchronize();
    arrived();
    return;
  }
  if (std::ssize(under_way_) == depth_) deliver_oldest();
  const int slot = depth_ + static_cast<int>(sent_++ % depth_);
  device_.copy(from, shaped(buffers_, slot, tile));
  link_->mark(Lane::compute, slot);
  link_->follow(Lane::download, Lane::compute, slot);
  link_->transfer(Lane::download, shaped(buffers_, slot, tile), shaped(pinned_, slot, tile));
  link_->mark(Lane::download, slot);
  under_way_.push_back({slot, tile, part, std::move(arrived)});
}

void Courier::deliver_oldest() {
  call_.poll();
  const Parcel& parcel = under_way_.front();
  link_->wait(Lane::download, parcel.slot);
  put(call_.host(), shaped(pinned_, parcel.slot, parcel.tile), parcel.tile, parcel.part);
  if (parcel.arrived) parcel.arrived();
  under_way_.pop_front();
}

void Courier::flush() {
  while (!under_way_.empty()) deliver_oldest();
}

}  // namespace hr::linalg
