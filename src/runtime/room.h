#pragma once

#include <cstddef>

#include "runtime/portable.h"

namespace hr {

/// Deals out aligned pieces of a block of memory. Without memory, it only counts.
class Room {
 public:
  explicit Room(void* memory = nullptr) : memory_(static_cast<std::byte*>(memory)) {}

  template <class T>
  T* take(Index count) {
    T* piece = memory_ != nullptr ? reinterpret_cast<T*>(memory_ + used_) : nullptr;
    used_ += round_up(count * static_cast<Index>(sizeof(T)), 64);
    return piece;
  }
  Index used() const { return used_; }

 private:
  std::byte* memory_;
  Index used_ = 0;
};

}  // namespace hr
