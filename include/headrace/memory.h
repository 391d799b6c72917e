// The count of working memory, by which `Context::memory` can be checked.
#pragma once

#include <memory>

#include "headrace/array.h"

namespace hr {

/// Watches all threads' calls for as long as it lives. Figures are bytes on the fullest device.
class MemoryUsage {
 public:
  MemoryUsage();
  /// The most that was in use at once.
  Index peak() const;
  /// What the pool holds now, in use or cached.
  static Index held();

 private:
  std::shared_ptr<Index> peak_;
};

/// Physical memory, or the limit of the container, the batch job or `ulimit` if that is lower.
Index host_memory_size();

/// Gives cached memory back to the system.
void empty_cache();

/// As `Array::empty` on the host, but its memory waits for reuse when it is let go, until `empty_cache`. A loop of
/// calls then does not pay for the first touch of fresh pages. For the library's own use.
Array recycled_empty(const Shape& shape, DType dtype);

}  // namespace hr
