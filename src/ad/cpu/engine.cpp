#include <algorithm>
#include <bit>
#include <numeric>
#include <utility>

#include "ad/cpu/loops.h"
#include "runtime/cpu/threads.h"
#include "runtime/recycling.h"

namespace hr::ad {
namespace {

/// The task is a copy, so that the compiler knows that no store changes it.
template <class Step>
[[gnu::flatten]] void run_range(const Step task, Index cols, Index begin, Index end) {
  if constexpr (requires { cpu::relax(task, begin, end); }) {
    cpu::relax(task, begin, end);
  } else if constexpr (requires { task(begin); }) {
    for (Index i = begin; i < end; ++i) task(i);
  } else {
    for (Index i = begin / cols; i * cols < end; ++i) {
      const Index last = std::min(cols, end - i * cols);
      for (Index j = std::max<Index>(0, begin - i * cols); j < last; ++j) task(i, j);
    }
  }
}

struct Keyed {
  std::uint64_t key;
  Index place;
};

/// By digits, from the lowest, skipping bits in which all keys agree. Each thread has its own range and counts.
void sort_by_digits(const Place& place, const Index* keys, Index count, Index* order) {
  constexpr int kDigitBits = 10;
  constexpr Index kDigits = Index{1} << kDigitBits;
  const int parts = threads_for(place.threads, static_cast<double>(count));
  const std::shared_ptr<void> memory = allocate(place, 2 * count * Index{sizeof(Keyed)});
  auto* from = static_cast<Keyed*>(memory.get());
  Keyed* to = from + count;
  std::uint64_t varying = 0;
  for (Index i = 0; i < count; ++i) {
    from[i] = {static_cast<std::uint64_t>(keys[i]), i};
    varying |= static_cast<std::uint64_t>(keys[i] ^ keys[0]);
  }
  std::vector<Index> starts(parts * kDigits);
  for (; varying != 0; std::swap(from, to)) {
    const int shift = std::countr_zero(varying);
    varying &= ~(static_cast<std::uint64_t>(kDigits - 1) << shift);
    std::ranges::fill(starts, 0);
    const auto over_keys = [&](const auto& visit) {
      parallel_ranges(parts, count, [&](int part, Index begin, Index end) {
        Index* const own = starts.data() + part * kDigits;
        for (Index i = begin; i < end; ++i) visit(from[i], own[from[i].key >> shift & (kDigits - 1)]);
      });
    };
    over_keys([](const Keyed& /*item*/, Index& tally) { ++tally; });
    for (Index k = 0, sum = 0; k < parts * kDigits; ++k) {
      sum += std::exchange(starts[k % parts * kDigits + k / parts], sum);
    }
    over_keys([to](const Keyed& item, Index& next) { to[next++] = item; });
  }
  std::transform(from, from + count, order, [](const Keyed& item) { return item.place; });
}

class CpuSweeper final : public Sweeper {
 public:
  explicit CpuSweeper(const Sweep& sweep) : sweep_(sweep) {}
  void run(const Place& place, const SweepJob& job) const override { cpu::sweep(sweep_, job, place.threads); }

 private:
  const Sweep& sweep_;
};

class CpuEngine final : public Engine {
 public:
  std::shared_ptr<void> allocate(const Place& /*place*/, Index bytes) override { return allocate_recycled_host(bytes); }
  void transfer(const Place& /*place*/, const void* from, void* to, Index bytes) override {
    if (bytes > 0) std::memcpy(to, from, bytes);
  }
  void wait(const Place& /*place*/, void* /*stream*/) override {}

  void map(const Place& place, const MapJob& job) override { cpu::map(job, place.threads); }

  void run(const Place& place, const Span& span, const Task& task) override {
    const Index count = span.rows * span.cols;
    const int parts = threads_for(place.threads, static_cast<double>(count) * static_cast<double>(span.work));
    parallel_ranges(parts, count, [&](int /*part*/, Index begin, Index end) {
      std::visit([&](const auto& step) { run_range(step, span.cols, begin, end); }, task);
    });
  }

  void sort(const Place& place, const Index* keys, Index count, int /*bits*/, Index* order) override {
    constexpr Index kFew = 512;
    if (count > kFew) return sort_by_digits(place, keys, count, order);
    std::iota(order, order + count, 0);
    std::ranges::sort(order, order + count, {},
                      [&](Index i) { return std::pair(static_cast<std::uint64_t>(keys[i]), i); });
  }

  std::unique_ptr<Sweeper> prepare(const Place& /*place*/, const Sweep& sweep) override {
    return std::make_unique<CpuSweeper>(sweep);
  }
  std::shared_ptr<int> alarm(const Place& /*place*/) override { return std::make_shared<int>(0); }

  int widest_row() const override { return cpu::kWidestRow; }
  RowReport simplify(const Place& place, const RowJob& job) override { return cpu::simplify(job, place.threads); }
};

}  // namespace

Engine& cpu_engine() {
  static CpuEngine engine;
  return engine;
}

}  // namespace hr::ad
