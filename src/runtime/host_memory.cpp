#include "runtime/host_memory.h"

#include <fmt/format.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>

#include "headrace/error.h"
#include "runtime/portable.h"

namespace hr {

Index checked_bytes(const Shape& shape, DType dtype) {
  constexpr Index kLargest = Index{1} << 60;
  Index bytes = size_of(dtype);
  for (const Index extent : shape) {
    if (extent < 0) throw InputError(fmt::format("the shape {} has a negative extent.", shape.text()));
    if (__builtin_mul_overflow(bytes, extent, &bytes) || bytes > kLargest) {
      throw MemoryError(fmt::format("an array of shape {} is beyond any memory.", shape.text()));
    }
  }
  return bytes;
}

std::shared_ptr<void> allocate_host(Index bytes) {
  constexpr Index kCacheLine = 64;
  constexpr Index kHugePage = Index{2} << 20;
  const bool large = bytes >= 2 * kHugePage;
  const Index alignment = large ? kHugePage : kCacheLine;
  void* memory = std::aligned_alloc(alignment, round_up(std::max<Index>(bytes, 1), alignment));
  if (memory == nullptr) throw MemoryError(fmt::format("the host refused {} bytes of memory.", bytes));
  // First touch costs several times more on small pages. This is advice: failure is harmless.
  if (large) madvise(memory, bytes, MADV_HUGEPAGE);
  return {memory, std::free};
}

Array zeros_on_host(const Shape& shape) {
  Array zeros = Array::empty(shape, DType::float64);
  std::fill_n(zeros.as<double>(), zeros.size(), 0.0);
  return zeros;
}

Index host_memory_size() {
  static const Index size = [] {
    Index bytes = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
    for (const char* path : {"/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"}) {
      if (Index limit = 0; std::ifstream(path) >> limit) bytes = std::min(bytes, limit);
    }
    return bytes;
  }();
  return size;
}

}  // namespace hr
