// Floor: each byte crosses the memory bus twice. Ordinary stores make that three times.
#include "runtime/cpu/streaming.h"

#include <hwy/cache_control.h>

#include <algorithm>
#include <cstring>

#include "runtime/cpu/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/cpu/streaming.cpp"
#include <hwy/foreach_target.h>
// After foreach_target.h, which includes this file again for each target.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace hr::HWY_NAMESPACE {

void stream_bytes(const std::uint8_t* from, std::uint8_t* out, std::size_t bytes) {
  namespace hn = hwy::HWY_NAMESPACE;
  constexpr std::size_t kLine = 64;
  const hn::CappedTag<std::uint8_t, kLine> tag;
  // Whole lines only: a line that is streamed in part is slower than one stored as usual.
  const std::size_t head = std::min(bytes, -reinterpret_cast<std::uintptr_t>(out) % kLine);
  const std::size_t end = head + (bytes - head) / kLine * kLine;
  std::memcpy(out, from, head);
  for (std::size_t at = head; at < end; at += hn::Lanes(tag)) hn::Stream(hn::LoadU(tag, from + at), tag, out + at);
  std::memcpy(out + end, from + end, bytes - end);
}

}  // namespace hr::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hr {

HWY_EXPORT(stream_bytes);

void stream_rows(const ArrayView& from, const ArrayView& out) {
  const Index size = size_of(out.dtype);
  for (Index i = 0; i < out.rows(); ++i) {
    HWY_DYNAMIC_DISPATCH(stream_bytes)(from.as<std::uint8_t>() + i * from.strides[0] * size,
                                       out.as<std::uint8_t>() + i * out.strides[0] * size, out.cols() * size);
  }
  hwy::FlushStream();  // Such stores are not ordered with later ones, by which another thread or a GPU learns of them.
}

}  // namespace hr
#endif
