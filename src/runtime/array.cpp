#include "headrace/array.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>

#include "headrace/error.h"
#include "runtime/gpu.h"
#include "runtime/host_memory.h"

namespace hr {

std::string_view name_of(DType dtype) {
  constexpr std::array<std::string_view, 7> kNames{"float32",   "float64",    "int64", "int32",
                                                   "complex64", "complex128", "uint8"};
  return kNames.at(static_cast<std::size_t>(dtype));
}

Device Device::parse(std::string_view text) {
  constexpr std::string_view kPrefix = "cuda:";
  if (text == "cpu") return cpu();
  if (text == "cuda") return cuda();
  if (text.starts_with(kPrefix)) {
    int index = -1;
    const char* end = text.data() + text.size();
    if (std::from_chars(text.data() + kPrefix.size(), end, index).ptr == end && index >= 0) return cuda(index);
  }
  throw InputError(fmt::format(R"(device "{}" is unknown; use "auto", "cpu", "cuda" or "cuda:N".)", text));
}

std::string Device::name() const { return is_gpu() ? fmt::format("cuda:{}", index) : "cpu"; }

Shape::Shape(std::span<const Index> values) : size_(static_cast<int>(values.size())) {
  if (values.size() > kMaxAxes) {
    throw InputError(fmt::format("an array has {} axes; at most {} are supported.", values.size(), kMaxAxes));
  }
  std::ranges::copy(values, values_.begin());
}

std::string Shape::text() const {
  return fmt::format("({}{})", fmt::join(begin(), end(), ", "), size_ == 1 ? "," : "");
}

ArrayView::ArrayView(void* data, DType dtype, const Shape& shape, Device device)
    : data(data), dtype(dtype), device(device), shape(shape), strides(shape) {
  Index stride = 1;
  for (int axis = ndim() - 1; axis >= 0; --axis) {
    strides[axis] = stride;
    stride *= shape[axis];
  }
}

Index ArrayView::size() const {
  Index product = *this ? 1 : 0;
  for (const Index extent : shape) product *= extent;
  return product;
}

bool ArrayView::is_contiguous() const {
  Index stride = 1;
  for (int axis = ndim() - 1; axis >= 0; --axis) {
    if (shape[axis] != 1 && strides[axis] != stride) return false;
    stride *= shape[axis];
  }
  return true;
}

ArrayView ArrayView::flat() const { return *this ? ArrayView(data, dtype, {size()}, device) : ArrayView(); }

ArrayView ArrayView::as_matrix() const {
  ArrayView view = *this;
  if (ndim() == 1) {
    view.shape = {shape[0], 1};
    view.strides = {strides[0], 1};
  }
  return view;
}

ArrayView ArrayView::transposed() const {
  ArrayView view = as_matrix();
  std::swap(view.shape[0], view.shape[1]);
  std::swap(view.strides[0], view.strides[1]);
  return view;
}

ArrayView ArrayView::diagonal() const {
  ArrayView view = *this;
  view.shape = {std::min(shape[0], shape[1])};
  view.strides = {strides[0] + strides[1]};
  return view;
}

ArrayView ArrayView::slice_rows(Index first, Index count) const {
  if (!*this) return {};
  ArrayView view = *this;
  view.shape[0] = std::clamp<Index>(rows() - first, 0, count);
  if (view.size() > 0) view.data = as<char>() + first * strides[0] * size_of(dtype);
  return view;
}

ArrayView ArrayView::slice_cols(Index first, Index count) const {
  return transposed().slice_rows(first, count).transposed();
}

bool ArrayView::is_column_major() const {
  return ndim() == 2 && rows() > 1 && cols() > 1 && std::abs(strides[0]) < std::abs(strides[1]);
}

Array Array::empty(const Shape& shape, DType dtype, Device device) {
  const Index bytes = checked_bytes(shape, dtype);
  const std::shared_ptr<void> memory = device.is_gpu() ? gpu(device).allocate(device, bytes) : allocate_host(bytes);
  return {ArrayView(memory.get(), dtype, shape, device), memory};
}

Array pinned_empty(const Shape& shape, DType dtype) {
  Gpu* const library = find_gpu();
  if (library == nullptr) return Array::empty(shape, dtype);
  const std::shared_ptr<void> memory = library->allocate_pinned(checked_bytes(shape, dtype));
  return {ArrayView(memory.get(), dtype, shape), memory};
}

}  // namespace hr
