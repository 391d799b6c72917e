#include "moments/cpu/engine.h"

#include <atomic>
#include <mutex>

#include "runtime/cpu/dealing.h"
#include "runtime/cpu/threads.h"

namespace hr::moments {
namespace {

template <class T>
Extremes extremes_of(const T* values, Index count) {
  constexpr int kAbreast = 16;  // Independent maxima, which the compiler may keep in vectors.
  Extremes found;
  T most[Extremes::kKinds][kAbreast] = {};
  const auto meet = [&](int lane, T value) {
    for (int kind = 0; kind < Extremes::kKinds; ++kind)
      most[kind][lane] = std::max(most[kind][lane], Extremes::of(kind, value));
  };
  const Index whole = count / kAbreast * kAbreast;
  for (Index i = 0; i < whole; i += kAbreast) {
    for (int lane = 0; lane < kAbreast; ++lane) meet(lane, values[i + lane]);
  }
  for (Index i = whole; i < count; ++i) meet(0, values[i]);
  for (int kind = 0; kind < Extremes::kKinds; ++kind) found.most[kind] = std::ranges::max(most[kind]);
  return found;
}

}  // namespace

bool CpuEngine::over_cells(Index cells, double operations, const std::function<bool(Index, Index)>& task) {
  // Long enough for a row's first and last cache lines, which are not streamed, to be a small part of it.
  constexpr double kTaskOperations = 1e7;
  constexpr Index kGrain = 64;
  const int threads = threads_for(call_.host().threads(), operations * static_cast<double>(cells) / 8);
  const Index length =
      round_up(std::min(static_cast<Index>(kTaskOperations / operations) + 1, ceil_div(cells, threads)), kGrain);
  std::atomic<bool> flagged = false;
  deal(call_, threads, ceil_div(cells, length), [&](int /*part*/, Index k) {
    if (task(k * length, std::min(length, cells - k * length))) flagged = true;
  });
  return flagged;
}

void CpuEngine::regroup(const Regrouping& job) {
  constexpr Index kTile = 256;
  over_cells(job.cells, 16.0 * static_cast<double>(job.rows), [&](Index first, Index count) {
    std::array<Index, kTile> offsets{};
    for (Index start = first; start < first + count; start += kTile) {
      const Index cells = std::min(kTile, first + count - start);
      for (Index i = 0; i < cells; ++i) offsets[i] = job.axes.offset(job.first + start + i);
      with_size(job.element_bytes, [&, own = job]<class T>(T /*tag*/) {
        for (Index row = 0; row < own.rows; ++row) {
          for (Index i = 0; i < cells; ++i) own.move<T>(row, start + i, offsets[i]);
        }
      });
    }
    return false;
  });
}

Extremes CpuEngine::extremes(const Table& row, Index cells, bool single) {
  Extremes all;
  std::mutex mutex;
  over_cells(cells, 16, [&](Index first, Index count) {
    const Extremes own =
        single ? extremes_of(row.row<float>(0) + first, count) : extremes_of(row.row<double>(0) + first, count);
    const std::scoped_lock lock(mutex);
    all.merge(own);
    return false;
  });
  return all;
}

std::unique_ptr<Engine> make_cpu_engine(Call& call) { return std::make_unique<CpuEngine>(call); }

}  // namespace hr::moments
