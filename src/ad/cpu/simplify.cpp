// A tile has one row in each lane of a vector, and goes through a sorting network together. A key is the index, less
// the tile's least, above the entry's place in its row: so an exchange is a minimum and a maximum, and the sort is
// stable. Floor: 12 bytes for each float32 entry, where half of them remain.
#include <algorithm>
#include <bit>
#include <cstring>
#include <mutex>

#include "ad/cpu/loops.h"
#include "ad/network.h"
#include "runtime/cpu/simd.h"
#include "runtime/cpu/threads.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ad/cpu/simplify.cpp"
#include <hwy/foreach_target.h>
// After foreach_target.h, which includes this file again for each target.
#include <hwy/aligned_allocator.h>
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
      : job_(job), network_(network), width_(job.width), bits_(std::bit_width(static_cast<unsigned>(width_ - 1))) {
    for (int at = 0; at < kRows * width_; ++at) places_[at] = at % width_;
  }

  /// Returns the largest count.
  int simplify(Index first, RowReport& report) {
    rows_ = static_cast<int>(std::min<Index>(kRows, job_.rows - first));
    if (job_.only_above >= 0 && *std::max_element(job_.count + first, job_.count + first + rows_) <= job_.only_above)
      return 0;
    coef_ = static_cast<const T*>(job_.coef) + first * width_;
    index_ = static_cast<const I*>(job_.index) + first * width_;
    prefetch(first + 2 * kRows);
    std::pair<I, I> range = bounds();
    if (range.first < 0) {
      report.has_negative = 1;
      return 0;
    }
    if (!fits<std::int32_t>(range)) range = narrow_bounds();
    if (fits<std::int32_t>(range)) {
      sort_and_add<std::int32_t>(range.first);
    } else if (fits<Index>(range)) {
      sort_and_add<Index>(range.first);
    } else {
      report.is_unsortable = 1;
      return 0;
    }
    if (job_.pruning.has_tolerance) prune();
    return store(first);
  }

 private:
  /// A sum's bits and its index, as words of one size, so that pairs fill vectors.
  using Word = std::conditional_t<sizeof(T) == 8, Index, I>;
  using Bits = std::conditional_t<sizeof(T) == 8, Index, std::int32_t>;
  struct Entry {
    Word bits;
    Word index;

    T sum() const { return std::bit_cast<T>(static_cast<Bits>(bits)); }
  };

  template <class E>
  using Buffer = hwy::AlignedFreeUniquePtr<E[]>;

  /// Zeros for so many tiles, and for one entry more in each row.
  template <class E>
  Buffer<E> buffer(int tiles = 1) const {
    const int size = kRows * (tiles * width_ + 1);
    Buffer<E> zeros = hwy::AllocateAligned<E>(size);
    std::fill_n(zeros.get(), size, E{});
    return zeros;
  }

  /// The sort touches no memory, so without this the memory would idle meanwhile.
  void prefetch(Index first) const {
    constexpr Index kMostEntries = 1024;
    const Index end = std::min(std::min(first + kRows, job_.rows) * width_, first * width_ + kMostEntries);
    for (Index at = first * width_; at < end; at += 64 / std::max(sizeof(T), sizeof(I))) {
      __builtin_prefetch(static_cast<const T*>(job_.coef) + at);
      __builtin_prefetch(static_cast<const I*>(job_.index) + at);
    }
  }

  /// What a dropped coefficient equals. NaN equals nothing.
  T dropped() const { return job_.pruning.drop_zeros ? T(0) : std::numeric_limits<T>::quiet_NaN(); }

  std::pair<I, I> bounds() const {
    const I* const index = index_;
    I least = index[0];
    I most = index[0];
    for (int at = 0, end = rows_ * width_; at < end; ++at) {
      least = index[at] < least ? index[at] : least;
      most = index[at] > most ? index[at] : most;
    }
    return {least, most};
  }

  /// Without the entries that are dropped, whose index 0 may lie far from the others.
  std::pair<I, I> narrow_bounds() const {
    std::pair<I, I> found{std::numeric_limits<I>::max(), 0};
    for (int at = 0; at < rows_ * width_; ++at) {
      if (coef_[at] != dropped()) found = {std::min(found.first, index_[at]), std::max(found.second, index_[at])};
    }
    return found;
  }

  /// The key of an entry that is dropped. Its place is 0.
  template <class Key>
  Key last() const {
    return std::numeric_limits<Key>::max() >> bits_ << bits_;
  }

  template <class Key>
  bool fits(std::pair<I, I> range) const {
    return Index{range.second} - range.first < std::numeric_limits<Key>::max() >> bits_;
  }

  template <class Key>
  void sort_and_add(I least) {
    auto& room = std::get<Buffer<Key>>(keys_);
    if (!room) room = buffer<Key>(2);
    Key* const keys = room.get() + kRows * width_;
    make_keys(least, room.get());
    transpose(room.get(), keys);
    std::fill_n(keys + kRows * width_, kRows, last<Key>());
    sort(keys);
    fetch(keys);
    add_runs(keys, least);
  }

  template <class Key>
  void make_keys(I least, Key* HWY_RESTRICT keys) const {
    using Wrapping = std::make_unsigned_t<Key>;
    const T zero = dropped();
    const T* const coef = coef_;
    const I* const index = index_;
    const int* const places = places_.get();
    const int bits = bits_;
    const int entries = rows_ * width_;
    const Key none = last<Key>();
    for (int at = 0; at < entries; ++at) {
      const Wrapping key = (static_cast<Wrapping>(index[at]) - static_cast<Wrapping>(least)) << bits | places[at];
      keys[at] = coef[at] == zero ? none : static_cast<Key>(key);
    }
    std::fill(keys + entries, keys + kRows * width_, last<Key>());
  }

  template <class Key>
  void transpose(const Key* HWY_RESTRICT from, Key* HWY_RESTRICT out) const {
    const int width = width_;
    int k = 0;
#if HWY_TARGET != HWY_SCALAR
    if constexpr (sizeof(Key) == 4) {  // In squares of four.
      constexpr hn::FixedTag<Key, 4> kTag;
      constexpr hn::Repartition<Index, decltype(kTag)> kPairs;
      for (; k + 4 <= width; k += 4) {
        for (int row = 0; row < kRows; row += 4) {
          const auto at = [&](int i) { return from + (row + i) * width + k; };
          const auto a = hn::LoadU(kTag, at(0));
          const auto b = hn::LoadU(kTag, at(1));
          const auto c = hn::LoadU(kTag, at(2));
          const auto d = hn::LoadU(kTag, at(3));
          const auto front = hn::BitCast(kPairs, hn::InterleaveLower(kTag, a, b));
          const auto back = hn::BitCast(kPairs, hn::InterleaveUpper(kTag, a, b));
          const auto next_front = hn::BitCast(kPairs, hn::InterleaveLower(kTag, c, d));
          const auto next_back = hn::BitCast(kPairs, hn::InterleaveUpper(kTag, c, d));
          Key* const to = out + k * kRows + row;
          hn::StoreU(hn::BitCast(kTag, hn::InterleaveLower(kPairs, front, next_front)), kTag, to);
          hn::StoreU(hn::BitCast(kTag, hn::InterleaveUpper(kPairs, front, next_front)), kTag, to + kRows);
          hn::StoreU(hn::BitCast(kTag, hn::InterleaveLower(kPairs, back, next_back)), kTag, to + 2 * kRows);
          hn::StoreU(hn::BitCast(kTag, hn::InterleaveUpper(kPairs, back, next_back)), kTag, to + 3 * kRows);
        }
      }
    }
#endif
    for (; k < width; ++k) {
      for (int row = 0; row < kRows; ++row) out[k * kRows + row] = from[row * width + k];
    }
  }

  template <class Key>
  void sort(Key* keys) const {
    constexpr hn::CappedTag<Key, kRows> kTag;
    for (const auto [low, high] : network_) {
      for (int lane = 0; lane < kRows; lane += hn::MaxLanes(kTag)) {
        const auto a = hn::LoadU(kTag, keys + low + lane);
        const auto b = hn::LoadU(kTag, keys + high + lane);
        hn::StoreU(hn::Min(a, b), kTag, keys + low + lane);
        hn::StoreU(hn::Max(a, b), kTag, keys + high + lane);
      }
    }
  }

  /// Brings each coefficient to its key's place.
  template <class Key>
  void fetch(const Key* HWY_RESTRICT keys) {
    T* HWY_RESTRICT const sums = sums_.get();
    const int width = width_;
    const T* rows[kRows];
    for (int row = 0; row < kRows; ++row) rows[row] = coef_ + (row < rows_ ? row * width : 0);
    const Key place_bits = (Key{1} << bits_) - 1;
    for (int first = 0; first < kRows * width; first += kRows) {
#pragma GCC unroll 16
      for (int row = 0; row < kRows; ++row) sums[first + row] = rows[row][keys[first + row] & place_bits];
    }
  }

  /// Leaves each run's sum at its end, beside its index. All other indices are -1.
  template <class Key>
  void add_runs(const Key* HWY_RESTRICT keys, I least) {
    T* const sums = sums_.get();
    Entry* HWY_RESTRICT const out = entries_.get();
    const int bits = bits_;
    const int entries = kRows * width_;
    for (int at = kRows; at < entries; ++at) {
      const T joined = sums[at - kRows] + sums[at];
      sums[at] = keys[at] >> bits == keys[at - kRows] >> bits ? joined : sums[at];
    }
    // Dropped keys follow the last.
    for (int at = 0; at < entries; ++at) {
      const auto index = static_cast<I>(static_cast<std::make_unsigned_t<I>>(keys[at] >> bits) + least);
      out[at].bits = std::bit_cast<Bits>(sums[at]);
      out[at].index = keys[at] >> bits == keys[at + kRows] >> bits ? I(-1) : index;
    }
  }

  void prune() {
    constexpr T kLargest = std::numeric_limits<T>::max();
    Entry* const all = entries_.get();
    const int entries = kRows * width_;
    T bounds[kRows] = {};
    for (int first = 0; first < entries; first += kRows) {
      for (int row = 0; row < kRows; ++row) {
        const T size = std::abs(all[first + row].sum());
        bounds[row] = ((all[first + row].index >= 0) & (size <= kLargest) & (size > bounds[row])) ? size : bounds[row];
      }
    }
    for (T& bound : bounds) {
      bound = std::min(static_cast<T>(job_.pruning.atol) + static_cast<T>(job_.pruning.rtol) * bound, kLargest);
    }
    for (int first = 0; first < entries; first += kRows) {
      for (int row = 0; row < kRows; ++row)
        all[first + row].index |= std::abs(all[first + row].sum()) <= bounds[row] ? -1 : 0;
    }
  }

  /// Without a branch: every entry is written, and the next overwrites one that is not kept. Stores are the limit, so
  /// a sum and its index move as one.
  int store(Index first) {
    const int width = job_.out_width;
    const int entries = kRows * width_;
    const int stored = rows_ * width;
    const Entry* const from = entries_.get();
    Entry* const packed = packed_.get();
    std::memset(packed, 0, stored * sizeof(Entry));
    int counts[kRows] = {};
    for (int row = 0; row < rows_; ++row) {
      Entry* next = packed + row * width;
#pragma GCC unroll 4
      for (const Entry* entry = from + row; entry < from + entries; entry += kRows) {
        const bool is_kept = entry->index >= 0;
        std::memcpy(next, entry, sizeof(Entry));
        next += is_kept ? 1 : 0;
      }
      *next = {};
      counts[row] = static_cast<int>(next - packed) - row * width;
    }
    T* const sums = static_cast<T*>(job_.out_coef) + first * width;
    I* const indices = static_cast<I*>(job_.out_index) + first * width;
    for (int at = 0; at < stored; ++at) {
      sums[at] = packed[at].sum();
      indices[at] = static_cast<I>(packed[at].index);
    }
    if (job_.count != nullptr) std::copy_n(counts, rows_, job_.count + first);
    return *std::max_element(counts, counts + rows_);
  }

  const RowJob& job_;
  const Network& network_;
  int width_;
  int bits_;
  Buffer<int> places_ = buffer<int>();
  std::tuple<Buffer<std::int32_t>, Buffer<Index>> keys_;
  Buffer<T> sums_ = buffer<T>();
  Buffer<Entry> entries_ = buffer<Entry>();
  Buffer<Entry> packed_ = buffer<Entry>();

  int rows_ = 0;
  const T* coef_ = nullptr;
  const I* index_ = nullptr;
};

template <class T, class I>
void simplify_tiles(const RowJob& job, const Network& network, Index begin, Index end, RowReport& report) {
  Tile<T, I> tile(job, network);
  for (Index k = begin; k < end; ++k) {
    report.widest = std::max(report.widest, tile.simplify(k * job.every * kRows, report));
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
    all.widest = std::max(all.widest, own.widest);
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
