#include "runtime/cpu/stream_copy.h"

#include <cstdlib>
#include <cstring>

#include "runtime/cpu/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/cpu/stream_copy.cpp"
#include <hwy/foreach_target.h>
// After foreach_target.h, which includes this file again for each target.
#include <hwy/cache_control.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace hr::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

void copy_past_caches(const char* from, char* out, Index bytes) {
  constexpr Index kLine = 64;
  constexpr Index kPage = 4096;
  // The hardware prefetcher follows one stream a page, so reading several pages at once keeps more lines in flight.
  constexpr Index kPages = 4;
  const hn::ScalableTag<std::uint32_t> tag;
  const auto step = static_cast<Index>(hn::Lanes(tag) * sizeof(std::uint32_t));
  auto done = static_cast<Index>(-reinterpret_cast<std::uintptr_t>(out) % kLine);
  std::memcpy(out, from, done);
  for (; done + kPages * kPage <= bytes; done += kPages * kPage) {
    for (Index line = done; line < done + kPage; line += kLine) {
      for (Index page = 0; page < kPages; ++page) {
        hwy::Prefetch(from + line + page * kPage + 8 * kLine);
        for (Index at = line + page * kPage; at < line + page * kPage + kLine; at += step) {
          hn::Stream(hn::LoadU(tag, reinterpret_cast<const std::uint32_t*>(from + at)), tag,
                     reinterpret_cast<std::uint32_t*>(out + at));
        }
      }
    }
  }
  hwy::FlushStream();
  std::memcpy(out + done, from + done, bytes - done);
}

}  // namespace hr::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hr {

HWY_EXPORT(copy_past_caches);

void stream_copy(const void* from, void* out, Index bytes) {
  constexpr Index kBeyondCache = Index{1} << 19;
  if (bytes < kBeyondCache || std::getenv("TUNE_MEMCPY")) {
    std::memcpy(out, from, bytes);
  } else {
    HWY_DYNAMIC_DISPATCH(copy_past_caches)(static_cast<const char*>(from), static_cast<char*>(out), bytes);
  }
}

}  // namespace hr
#endif
