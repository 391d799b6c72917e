#include "runtime/ledger.h"

#include <pthread.h>

#include <algorithm>
#include <map>
#include <mutex>
#include <vector>

#include "headrace/memory.h"
#include "runtime/gpu.h"
#include "runtime/recycling.h"

namespace hr {
namespace {

struct Ledger {
  std::mutex mutex;
  std::map<int, Index> in_use;  // By GPU index; the host is -1.
  std::vector<std::weak_ptr<Index>> peaks;

  Index fullest() const {
    Index most = 0;
    for (const auto& [device, bytes] : in_use) most = std::max(most, bytes);
    return most;
  }
};

Ledger& ledger() {
  // Never destroyed: other threads may still compute while the process exits.
  static Ledger& instance = *[] {
    const auto unlock = [] { ledger().mutex.unlock(); };
    pthread_atfork([] { ledger().mutex.lock(); }, unlock, unlock);
    return new Ledger;
  }();
  return instance;
}

}  // namespace

void count_memory(Device device, Index bytes) {
  Ledger& book = ledger();
  const std::scoped_lock lock(book.mutex);
  const Index now = book.in_use[device.is_gpu() ? device.index : -1] += bytes;
  std::erase_if(book.peaks, [&](const std::weak_ptr<Index>& watcher) {
    const std::shared_ptr<Index> peak = watcher.lock();
    if (peak) *peak = std::max(*peak, now);
    return !peak;
  });
}

MemoryUsage::MemoryUsage() {
  const std::scoped_lock lock(ledger().mutex);
  peak_ = std::make_shared<Index>(ledger().fullest());
  ledger().peaks.emplace_back(peak_);
}

Index MemoryUsage::peak() const {
  const std::scoped_lock lock(ledger().mutex);
  return *peak_;
}

Index MemoryUsage::held() {
  const Index cached = started_gpu() != nullptr ? started_gpu()->held() : 0;
  const std::scoped_lock lock(ledger().mutex);
  return std::max(cached, ledger().fullest());
}

void empty_cache() {
  empty_recycled_host();
  if (started_gpu() != nullptr) started_gpu()->empty_cache();
}

}  // namespace hr
