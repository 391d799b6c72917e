#include "ad/tensor.h"

#include <algorithm>

#include "ad/shapes.h"
#include "runtime/host_memory.h"

namespace hr::ad {
namespace {

/// The strides of the same elements in another shape, if there are any.
std::optional<Shape> restrided(const Tensor& tensor, const Shape& to) {
  Shape strides = strides_of(to);
  if (tensor.size() <= 1) return strides;
  int source = tensor.ndim();
  Index left = 1;  // Of a run of elements that lie `stride` apart.
  Index stride = 1;
  for (int axis = to.size() - 1; axis >= 0; --axis) {
    while (left % to[axis] != 0) {
      if (tensor.shape[--source] == 1) continue;
      if (left == 1) stride = tensor.strides[source];
      if (tensor.strides[source] != stride * left) return std::nullopt;
      left *= tensor.shape[source];
    }
    strides[axis] = stride;
    stride *= to[axis];
    left /= to[axis];
  }
  return strides;
}

}  // namespace

Index Frame::size() const { return size_of(shape); }

Tensor Tensor::empty(const Frame& frame) {
  return {frame, allocate(frame.place, checked_bytes(frame.shape, frame.dtype)), 0, strides_of(frame.shape)};
}

Tensor Tensor::full(const Frame& frame, double value) {
  const Shape still = filled(frame.ndim(), 0);
  if (!is_float(frame.dtype)) return {frame.with(DType::int64), nullptr, static_cast<Index>(value), still};
  return {frame, nullptr, 0, still, frame.dtype == DType::float32 ? static_cast<float>(value) : value};
}

Tensor Tensor::ramp(const Frame& frame, Index first) {
  return {frame.with(DType::int64), nullptr, first, strides_of(frame.shape)};
}

Tensor Tensor::borrow(const Place& place, const ArrayView& view) {
  if (view.data == nullptr) return empty({place, view.dtype, view.shape});
  return {{place, view.dtype, view.shape}, std::shared_ptr<void>(std::shared_ptr<void>(), view.data), 0, view.strides};
}

bool Tensor::is_contiguous() const {
  const Shape wanted = strides_of(shape);
  for (int axis = 0; axis < ndim(); ++axis) {
    if (shape[axis] > 1 && strides[axis] != wanted[axis]) return false;
  }
  return true;
}

bool Tensor::is_same(const Tensor& other) const {
  if (memory != other.memory || offset != other.offset || constant != other.constant) return false;
  for (int axis = 0; axis < ndim(); ++axis) {
    if (shape[axis] > 1 && strides[axis] != other.strides[axis]) return false;
  }
  return true;
}

Tensor Tensor::broadcast(const Shape& to) const {
  if (shape == to) return *this;
  Tensor view = *this;
  view.shape = to;
  view.strides = filled(to.size(), 0);
  for (int axis = 0, shift = to.size() - ndim(); axis < ndim(); ++axis) {
    if (shape[axis] == to[axis + shift]) view.strides[axis + shift] = strides[axis];
  }
  return view;
}

Tensor Tensor::sliced(int axis, Index first, Index count, Index step) const {
  Tensor view = *this;
  view.shape[axis] = count;
  if (count > 0) view.offset += first * strides[axis];
  if (count > 1) view.strides[axis] *= step;
  return view;
}

Tensor Tensor::window(const Shape& corner, const Shape& extents) const {
  Tensor view = *this;
  view.shape = extents;
  for (int axis = 0; axis < ndim(); ++axis) view.offset += corner[axis] * strides[axis];
  return view;
}

Tensor Tensor::picked(int axis, Index place) const {
  Tensor view = sliced(axis, place, 1);
  view.shape = joined(part_of(shape, 0, axis), part_of(shape, axis + 1));
  view.strides = joined(part_of(strides, 0, axis), part_of(strides, axis + 1));
  return view;
}

Tensor Tensor::permuted(const std::vector<int>& order) const {
  Tensor view = *this;
  for (int axis = 0; axis < ndim(); ++axis) {
    view.shape[axis] = shape[order[axis]];
    view.strides[axis] = strides[order[axis]];
  }
  return view;
}

Tensor Tensor::reshaped(const Shape& to) const {
  if (shape == to) return *this;
  if (is_constant()) return full(with(to), constant);
  const std::optional<Shape> steps = restrided(*this, to);
  Tensor view = steps ? *this : copied(dtype);
  view.shape = to;
  view.strides = steps.value_or(strides_of(to));
  return view;
}

Tensor Tensor::as_type(DType to) const {
  if (to == dtype) return *this;
  return is_constant() && (is_float(to) || to == DType::int64) ? full(with(to), constant) : copied(to);
}

Tensor Tensor::dense() const { return memory && is_contiguous() ? *this : copied(dtype); }

Tensor Tensor::at(const Place& other) const {
  if (!memory || place.device == other.device) {
    Tensor view = *this;
    view.place = other;
    return view;
  }
  const Tensor from = dense();
  Tensor moved = empty({other, dtype, shape});
  const Place& gpu = place.device.is_gpu() ? place : other;
  engine_at(gpu).transfer(gpu, from.data(), moved.data(), size() * hr::size_of(dtype));
  return moved;
}

Tensor Tensor::copied(DType to) const {
  Tensor copy = empty(with(to));
  write(copy, *this);
  return copy;
}

Tensor Tensor::padded(const Shape& corner, const Shape& to, double fill) const {
  if (shape == to) return *this;
  Tensor whole = empty(with(to));
  Tensor middle = whole;
  const Tensor border = full(with(Shape()), fill);
  for (int axis = 0; axis < ndim(); ++axis) {
    const Index end = corner[axis] + shape[axis];
    write(middle.sliced(axis, 0, corner[axis]), border);
    write(middle.sliced(axis, end, to[axis] - end), border);
    middle = middle.sliced(axis, corner[axis], shape[axis]);
  }
  write(middle, *this);
  return whole;
}

Tensor Tensor::extended(const Shape& corner, const Shape& to) const {
  Shape back = corner;
  for (int axis = 0; axis < ndim(); ++axis) back[axis] = -corner[axis];
  return window(back, to);
}

Tensor scalar(const Frame& like, double value) { return Tensor::full(like.with(Shape()), value); }
Tensor integer(const Frame& like, Index value) { return Tensor::ramp(like.with(Shape()), value); }

Tensor concatenated(const std::vector<Tensor>& parts, int axis) {
  Index total = 0;
  for (const Tensor& part : parts) total += part.shape[axis];
  Tensor whole = Tensor::empty(parts[0].with(with_extent(parts[0].shape, axis, total)));
  Index first = 0;
  for (const Tensor& part : parts) {
    write(whole.sliced(axis, first, part.shape[axis]), part);
    first += part.shape[axis];
  }
  return whole;
}

Tensor upload_bytes(const Place& place, const void* data, Index bytes) {
  Tensor tensor = Tensor::empty({place, DType::uint8, {bytes}});
  engine_at(place).transfer(place, data, tensor.data(), bytes);
  return tensor;
}

}  // namespace hr::ad
