// Rows that workers take in turn, so that the faster ones take more.
#pragma once

#include <algorithm>
#include <atomic>

#include "headrace/array.h"

namespace hr {

class RowQueue {
 public:
  struct Portion {
    Index first = 0;
    Index count = 0;

    Index end() const { return first + count; }
    explicit operator bool() const { return count > 0; }
  };

  RowQueue(Index first, Index count) : all_{first, count}, next_(first) {}

  /// Taken or not.
  Portion all() const { return all_; }
  /// The next `most` rows, or as many as are left. From any thread.
  Portion take(Index most) {
    most = std::min(most, all_.count);
    const Index first = std::min(next_.fetch_add(most), all_.end());
    return {first, std::min(most, all_.end() - first)};
  }

 private:
  Portion all_;
  std::atomic<Index> next_;
};

}  // namespace hr
