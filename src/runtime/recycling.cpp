#include "runtime/recycling.h"

#include <pthread.h>

#include <algorithm>
#include <bit>
#include <deque>
#include <mutex>

#include "headrace/memory.h"
#include "runtime/host_memory.h"
#include "runtime/portable.h"

namespace hr {
namespace {

constexpr Index kLeastRecycled = Index{64} << 10;
constexpr Index kMostIdle = Index{2} << 30;
constexpr std::size_t kMostBlocks = 256;

struct Block {
  std::shared_ptr<void> memory;
  Index size = 0;
};

struct Store {
  std::mutex mutex;
  std::deque<Block> idle;  // In the order of their return.
  Index bytes = 0;
};

Store& store() {
  // Never destroyed: arrays may outlive everything else.
  static Store& instance = *[] {
    const auto unlock = [] { store().mutex.unlock(); };
    pthread_atfork([] { store().mutex.lock(); }, unlock, unlock);
    return new Store;
  }();
  return instance;
}

Block take(Index size) {
  Store& own = store();
  {
    const std::scoped_lock lock(own.mutex);
    // The latest is the likeliest to be in a cache.
    const auto found = std::ranges::find(own.idle.rbegin(), own.idle.rend(), size, &Block::size);
    if (found != own.idle.rend()) {
      Block block = std::move(*found);
      own.idle.erase(std::next(found).base());
      own.bytes -= size;
      return block;
    }
  }
  return {allocate_host(size), size};
}

void put_back(Block block) {
  Store& own = store();
  const Index most = std::min(kMostIdle, host_memory_size() / 16);
  if (block.size > most) return;
  const std::scoped_lock lock(own.mutex);
  own.bytes += block.size;
  own.idle.push_back(std::move(block));
  for (; own.bytes > most || own.idle.size() > kMostBlocks; own.idle.pop_front()) own.bytes -= own.idle.front().size;
}

}  // namespace

std::shared_ptr<void> allocate_recycled_host(Index bytes) {
  if (bytes < kLeastRecycled) return allocate_host(bytes);
  // Eight sizes to an octave, so that a grid and its padded copy can share.
  Block block = take(round_up(bytes, static_cast<Index>(std::bit_floor(static_cast<std::uint64_t>(bytes))) / 8));
  void* const memory = block.memory.get();
  return {memory, [block = std::move(block)](void* /*memory*/) mutable { put_back(std::move(block)); }};
}

Array recycled_empty(const Shape& shape, DType dtype) {
  const std::shared_ptr<void> memory = allocate_recycled_host(checked_bytes(shape, dtype));
  return {ArrayView(memory.get(), dtype, shape), memory};
}

void empty_recycled_host() {
  Store& own = store();
  const std::scoped_lock lock(own.mutex);
  own.idle.clear();
  own.bytes = 0;
}

}  // namespace hr
