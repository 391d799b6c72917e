// A tile has one row in each lane of a vector, and goes through a sorting network together. A key is the index, less
// the tile's least, above the entry's place in its row: so an exchange is a minimum and a maximum, and the sort is
// stable. Floor: 12 bytes for each float32 entry, where half of them remain.
#include <algorithm>
#include <bit>
#include <mutex>

#include "ad/cpu/loops.h"
#include "ad/network.h"
#include "runtime/cpu/simd.h"
#include "runtime/cpu/threads.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ad/cpu/simplify.cpp"
#include <hwy/foreach_target.h>
// After foreach_target.h, which includes this file again for each target.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace hr::ad::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

/// The rows of a tile. With two vectors to an exchange, reading the network costs half as much.
constexpr int kRows = 16;

using Network = std::vector<std::array<int, 2>>;

/// One thread's tile.
template <class T, class I>
class Tile {
 public:
  Tile(const RowJob& job, const Network& network)
      : job_(job),
        network_(network),
        width_(job.width),
        bits_(std::bit_width(static_cast<unsigned>(width_ - 1))),
        places_(kRows * width_),
        moves_(2 * kRows * width_),
        sums_(kRows * width_ + kSlack),
        indices_(sums_.size()) {
    for (int at = 0; at < kRows * width_; ++at) places_[at] = at % width_;
  }

  /// Returns the largest count.
  int simplify(Index first, RowReport& report) {
    rows_ = static_cast<int>(std::min<Index>(kRows, job_.rows - first));
    coef_ = static_cast<const T*>(job_.coef) + first * width_;
    index_ = static_cast<const I*>(job_.index) + first * width_;
    const auto [least, span] = bounds(report);
    if (span < std::numeric_limits<std::int32_t>::max() >> bits_) {
      sort<std::int32_t>(least);
    } else if (span < std::numeric_limits<Index>::max() >> bits_) {
      sort<Index>(least);
    } else {
      report.is_unsortable = 1;
      return 0;
    }
    add_runs();
    for (int row = 0; job_.pruning.has_tolerance && row < rows_; ++row) prune(row);
    store(first);
    return *std::max_element(counts_, counts_ + rows_);
  }

 private:
  static constexpr int kSlack = 64;  // A place for dropped entries, and room for a whole vector after the last row.

  /// What a dropped coefficient equals. NaN equals nothing.
  T dropped() const { return job_.pruning.drop_zeros ? T(0) : std::numeric_limits<T>::quiet_NaN(); }

  std::pair<I, Index> bounds(RowReport& report) const {
    const T zero = dropped();
    I least = std::numeric_limits<I>::max();
    I most = 0;
    I any = 0;
    for (int at = 0; at < rows_ * width_; ++at) {
      const I index = index_[at];
      const I mask = coef_[at] == zero ? I(0) : I(-1);
      any |= index;
      least = std::min<I>(least, (index | ~mask) & std::numeric_limits<I>::max());
      most = std::max<I>(most, index & mask);
    }
    if (any < 0) report.has_negative = 1;
    return {least, Index{most} - least};
  }

  /// Leaves, in sorted order, where each entry comes from and which sum it goes to.
  template <class Key>
  void sort(I least) {
    using Bits = std::make_unsigned_t<Key>;
    constexpr Key kLast = std::numeric_limits<Key>::max();
    constexpr hn::CappedTag<Key, kRows> kTag;
    constexpr int kLanes = hn::MaxLanes(kTag);
    const int width = width_;
    const int bits = bits_;
    std::get<std::vector<Key>>(keys_).resize(2 * kRows * width);
    Key* const by_rows = std::get<std::vector<Key>>(keys_).data();
    Key* const keys = by_rows + kRows * width;
    const T zero = dropped();
    const T* const coef = coef_;
    const I* const index = index_;
    const int* const places = places_.data();
    const int entries = rows_ * width;
    for (int at = 0; at < entries; ++at) {
      const Bits key = (static_cast<Bits>(index[at]) - static_cast<Bits>(least)) << bits | places[at];
      by_rows[at] = coef[at] == zero ? kLast : static_cast<Key>(key);
    }
    std::fill(by_rows + entries, keys, kLast);
    for (int lane = 0; lane < kRows; lane += kLanes) {
      Key firsts[kLanes];
      for (int k = 0; k < kLanes; ++k) firsts[k] = (lane + k) * width;
      const auto starts = hn::LoadU(kTag, firsts);
      for (int k = 0; k < width; ++k)
        hn::StoreU(hn::GatherIndex(kTag, by_rows + k, starts), kTag, keys + k * kRows + lane);
    }

    for (const auto [low, high] : network_) {
      for (int lane = 0; lane < kRows; lane += kLanes) {
        const auto a = hn::LoadU(kTag, keys + low + lane);
        const auto b = hn::LoadU(kTag, keys + high + lane);
        hn::StoreU(hn::Min(a, b), kTag, keys + low + lane);
        hn::StoreU(hn::Max(a, b), kTag, keys + high + lane);
      }
    }

    Key previous[kRows];
    int starts[kRows];
    int next[kRows];
    for (int row = 0; row < kRows; ++row) {
      previous[row] = -1;
      starts[row] = row * width;
      next[row] = row * width - 1;
    }
    for (int k = 0; k < width; ++k) {
      int* const from = moves_.data() + 2 * k * kRows;
#pragma omp simd
      for (int row = 0; row < kRows; ++row) {
        const Key key = keys[k * kRows + row];
        const int live = key != kLast ? -1 : 0;
        next[row] -= key >> bits != previous[row] ? live : 0;
        previous[row] = key >> bits;
        from[row] = (starts[row] + (static_cast<int>(key) & ((1 << bits) - 1))) & live;
        from[kRows + row] = (next[row] & live) | (kRows * width & ~live);
      }
    }
    for (int row = 0; row < kRows; ++row) counts_[row] = next[row] + 1 - starts[row];
  }

  // Through memory, without a branch. The rows take turns, so no addition waits for the one before it.
  void add_runs() {
    T* const sums = sums_.data();
    I* const indices = indices_.data();
    const T* const coef = coef_;
    const I* const index = index_;
    std::ranges::fill(sums_, T(-0.0));  // Adding this changes no bit.
    const int* const end = moves_.data() + moves_.size();
    for (const int* from = moves_.data(); from != end; from += 2 * kRows) {
      for (int row = 0; row < kRows; ++row) {
        const int source = from[row];
        const int target = from[kRows + row];
        sums[target] += coef[source];
        indices[target] = index[source];
      }
    }
  }

  void prune(int row) {
    constexpr T kLargest = std::numeric_limits<T>::max();
    T* const sums = sums_.data() + row * width_;
    I* const indices = indices_.data() + row * width_;
    T largest = 0;
    for (int k = 0; k < counts_[row]; ++k)
      largest = std::max(largest, std::abs(sums[k]) <= kLargest ? std::abs(sums[k]) : 0);
    const T bound = static_cast<T>(job_.pruning.atol) + static_cast<T>(job_.pruning.rtol) * largest;
    int kept = 0;
    for (int k = 0; k < counts_[row]; ++k) {
      sums[kept] = sums[k];
      indices[kept] = indices[k];
      kept += std::abs(sums[k]) <= std::min(bound, kLargest) ? 0 : 1;
    }
    counts_[row] = kept;
  }

  /// Whole vectors, while they stay within the tile's rows: the next row overwrites what is too much.
  template <class E>
  void store_rows(const E* from, E* out) const {
    constexpr hn::ScalableTag<E> kTag;
    constexpr int kLanes = hn::MaxLanes(kTag);
    const int width = job_.out_width;
    const E* const end = out + rows_ * width;
    for (int row = 0; row < rows_; ++row, from += width_, out += width) {
      const int count = counts_[row];
      int k = 0;
      for (; k < width && end - (out + k) >= kLanes; k += kLanes) {
        const auto is_live = hn::FirstN(kTag, std::clamp(count - k, 0, kLanes));
        hn::StoreU(hn::IfThenElseZero(is_live, hn::LoadU(kTag, from + k)), kTag, out + k);
      }
      for (; k < width; ++k) out[k] = k < count ? from[k] : E(0);
    }
  }

  void store(Index first) const {
    if (job_.count != nullptr) std::copy_n(counts_, rows_, job_.count + first);
    store_rows(sums_.data(), static_cast<T*>(job_.out_coef) + first * job_.out_width);
    store_rows(indices_.data(), static_cast<I*>(job_.out_index) + first * job_.out_width);
  }

  const RowJob& job_;
  const Network& network_;
  int width_;
  int bits_;
  std::vector<int> places_;
  std::tuple<std::vector<std::int32_t>, std::vector<Index>> keys_;
  std::vector<int> moves_;
  std::vector<T> sums_;
  std::vector<I> indices_;

  int rows_ = 0;
  const T* coef_ = nullptr;
  const I* index_ = nullptr;
  int counts_[kRows] = {};
};

template <class T, class I>
void simplify_tiles(const RowJob& job, const Network& network, Index begin, Index end, RowReport& report) {
  Tile<T, I> tile(job, network);
  for (Index k = begin; k < end; ++k) {
    int& widest = report.widest[k % RowReport::kGroups];
    widest = std::max(widest, tile.simplify(k * job.every * kRows, report));
  }
}

RowReport simplify_rows(const RowJob& job, int threads) {
  Network network;
  over_network(job.width, [&](int i, int j) { network.push_back({i * kRows, j * kRows}); });
  const bool is_long = job.index_type == DType::int64;
  const auto over_tiles = job.dtype == DType::float32
                              ? (is_long ? simplify_tiles<float, Index> : simplify_tiles<float, std::int32_t>)
                              : (is_long ? simplify_tiles<double, Index> : simplify_tiles<double, std::int32_t>);
  const Index tiles = ceil_div(job.rows, Index{kRows} * job.every);
  RowReport all;
  std::mutex mutex;
  const int parts = threads_for(threads, 8.0 * kRows * job.width * static_cast<double>(tiles));
  parallel_ranges(parts, tiles, [&](int /*part*/, Index begin, Index end) {
    RowReport own;
    if (begin < end) over_tiles(job, network, begin, end, own);
    const std::scoped_lock lock(mutex);
    for (int k = 0; k < RowReport::kGroups; ++k) all.widest[k] = std::max(all.widest[k], own.widest[k]);
    all.has_negative |= own.has_negative;
    all.is_unsortable |= own.is_unsortable;
  });
  return all;
}

}  // namespace hr::ad::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hr::ad::cpu {

HWY_EXPORT(simplify_rows);

RowReport simplify(const RowJob& job, int threads) { return HWY_DYNAMIC_DISPATCH(simplify_rows)(job, threads); }

}  // namespace hr::ad::cpu
#endif
