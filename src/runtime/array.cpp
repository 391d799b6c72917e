#include "headrace/array.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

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

void Shape::refuse(std::size_t axes) {
  throw InputError(fmt::format("an array has {} axes; at most {} are supported.", axes, kMaxAxes));
}

std::string Shape::text() const {
  return fmt::format("({}{})", fmt::join(begin(), end(), ", "), size_ == 1 ? "," : "");
}

Array Array::empty(const Shape& shape, DType dtype, Device device) {
  const Index bytes = checked_bytes(shape, dtype);
  const std::shared_ptr<void> memory = device.is_gpu() ? gpu(device).allocate(device, bytes) : allocate_host(bytes);
  return {ArrayView(memory.get(), dtype, shape, device), memory};
}

Array pinned_empty(const Shape& shape, DType dtype) {
  const Index bytes = checked_bytes(shape, dtype);
  // More than the host has is refused as any other array is.
  Gpu* const library = bytes <= host_memory_size() ? find_gpu() : nullptr;
  if (library == nullptr) return Array::empty(shape, dtype);
  try {
    const std::shared_ptr<void> memory = library->allocate_pinned(bytes);
    return {ArrayView(memory.get(), dtype, shape), memory};
  } catch (const MemoryError&) {
    throw MemoryError(
        fmt::format("CUDA could not pin {} bytes: the host or the GPU is short of memory. Free some.", bytes));
  }
}

}  // namespace hr
