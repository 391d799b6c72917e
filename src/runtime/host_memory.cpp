#include "runtime/host_memory.h"

#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <utility>

#include "headrace/error.h"
#include "runtime/portable.h"

namespace hr {
namespace {

/// The least limit of the process's control group and of those above it. Slurm sets one on a job's group.
Index within_control_groups(Index bytes) {
  std::ifstream groups("/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    const bool is_unified = line.starts_with("0::/");
    if (!is_unified && line.find(":memory:/") == std::string::npos) continue;
    const std::filesystem::path root = is_unified ? "/sys/fs/cgroup" : "/sys/fs/cgroup/memory";
    for (std::filesystem::path group = line.substr(line.find('/') + 1);; group = group.parent_path()) {
      std::ifstream file(root / group / (is_unified ? "memory.max" : "memory.limit_in_bytes"));
      if (Index limit = 0; file >> limit) bytes = std::min(bytes, limit);
      if (!group.has_relative_path()) break;
    }
  }
  return bytes;
}

}  // namespace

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

// A tiny call makes a dozen arrays, and malloc keeps a quick list of small blocks, but not for aligned requests. A
// sanitizer must see each array's true end.
#ifdef HEADRACE_SANITIZE
constexpr Index kMostSmallBytes = -1;
#else
constexpr Index kMostSmallBytes = 896;
#endif

std::shared_ptr<void> allocate_host(Index bytes) {
  constexpr Index kCacheLine = 64;
  constexpr Index kHugePage = Index{2} << 20;
  if (bytes <= kMostSmallBytes) {
    const auto block = std::make_shared_for_overwrite<std::array<std::byte, kMostSmallBytes + kCacheLine>>();
    return {block, block->data() + (kCacheLine - reinterpret_cast<std::uintptr_t>(block->data()) % kCacheLine)};
  }
  const bool large = bytes >= 2 * kHugePage;
  const Index alignment = large ? kHugePage : kCacheLine;
  // The system may grant more than there is, and kill the process once that is used.
  const bool can_fit = !large || bytes <= host_memory_size();
  void* memory = can_fit ? std::aligned_alloc(alignment, round_up(std::max<Index>(bytes, 1), alignment)) : nullptr;
  if (memory == nullptr) {
    throw MemoryError(fmt::format("an array needs {} bytes, but the host has {}{}.", bytes, host_memory_size(),
                                  can_fit ? " in all, and too few of them are free" : ""));
  }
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
    for (const auto resource : {RLIMIT_AS, RLIMIT_DATA}) {
      if (rlimit limit{}; getrlimit(resource, &limit) == 0 && std::cmp_less(limit.rlim_cur, bytes)) {
        bytes = static_cast<Index>(limit.rlim_cur);
      }
    }
    return within_control_groups(bytes);
  }();
  return size;
}

}  // namespace hr
