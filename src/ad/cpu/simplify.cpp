// A tile has one row in each lane of a vector, and goes through a sorting network together. A key is the index, less
// the tile's least, above the entry's place in its row: so the sort is stable, and long rows can fetch their
// coefficients afterwards. Floor: 12 bytes for each float32 entry, where half of them remain.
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

#include "ad/cpu/squares-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hr::ad::cpu::HWY_NAMESPACE {

/// The rows of a tile. With two vectors to an exchange, reading the network costs half as much.
constexpr int kRows = 16;

/// Rows up to this width are sorted with their coefficients, in a vector for each place, by straight code.
constexpr int kWidestInRegisters = 16;

using Network = std::vector<std::array<int, 2>>;

template <int Width>
constexpr auto kNetwork = [] {
  constexpr int kCount = [] {
    int count = 0;
    over_network(Width, [&](int /*i*/, int /*j*/) { ++count; });
    return count;
  }();
  std::array<std::array<int, 2>, kCount> pairs{};
  int next = 0;
  over_network(Width, [&](int i, int j) { pairs[next++] = {i, j}; });
  return pairs;
}();

template <class Mask, class Vector>
HWY_INLINE void exchange_if(Mask swaps, Vector& a, Vector& b) {
  const Vector first = hn::IfThenElse(swaps, b, a);
  b = hn::IfThenElse(swaps, a, b);
  a = first;
}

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
    std::pair<I, I> range = bounds();
    if (range.first < 0) {
      report.has_negative = 1;
      return 0;
    }
    if (!fits<std::int32_t>(range)) range = narrow_bounds();
    if (kHasWholeWords && width_ <= kWidestInRegisters && fits<Word>(range)) {
      sort_and_add_short(range.first);
    } else if (fits<std::int32_t>(range)) {
      sort_and_add<std::int32_t>(range.first);
    } else if (fits<Index>(range)) {
      sort_and_add<Index>(range.first);
    } else {
      report.is_unsortable = 1;
      return 0;
    }
    if (job_.pruning.has_tolerance) prune();
    int counts[kRows] = {};
    with_side<Word>(width_, [&](auto tag) HWY_ATTR { pack(tag, counts); });
    store(first, counts);
    return *std::max_element(counts, counts + rows_);
  }

 private:
  /// Sums' bits and indices are kept in words of one size, so that one mask serves both.
  using Word = std::conditional_t<sizeof(T) == 8, Index, I>;
  using Bits = std::conditional_t<sizeof(T) == 8, Index, std::int32_t>;

  static constexpr bool kHasWholeWords = sizeof(T) == sizeof(Word);

  static T sum_in(Word bits) { return std::bit_cast<T>(static_cast<Bits>(bits)); }

  template <class E>
  using Buffer = hwy::AlignedFreeUniquePtr<E[]>;

  /// For so many tiles, each with room for the whole squares that reach beyond its width.
  template <class E>
  Buffer<E> buffer(int tiles = 1, E fill = 0) const {
    const int size = tiles * kRows * (width_ + kRows);
    Buffer<E> room = hwy::AllocateAligned<E>(size);
    std::fill_n(room.get(), size, fill);
    return room;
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

  /// A line for each place, with a key from each row.
  template <class Key>
  Key* keys_by_place(I least) {
    auto& room = std::get<Buffer<Key>>(keys_);
    if (!room) room = buffer<Key>(2);
    Key* const keys = room.get() + kRows * width_;
    make_keys(least, room.get());
    with_side<Key>(width_, [&](auto tag) HWY_ATTR { transpose(tag, room.get(), width_, keys, kRows, kRows, width_); });
    return keys;
  }

  void sort_and_add_short(I least) {
    if constexpr (kHasWholeWords) {
      const Word* const keys = keys_by_place<Word>(least);
      Word* const rows = in_rows_.get();  // Squares would reach beyond the caller's array.
      std::memcpy(rows, coef_, sizeof(T) * rows_ * width_);
      with_side<Word>(
          width_, [&](auto tag) HWY_ATTR { transpose(tag, rows, width_, bits_of_sums_.get(), kRows, kRows, width_); });
      if (width_ <= 4) return sort_and_add_in_registers<4>(keys, least);
      if (width_ <= 8) return sort_and_add_in_registers<8>(keys, least);
      if (width_ <= 12) return sort_and_add_in_registers<12>(keys, least);
      sort_and_add_in_registers<kWidestInRegisters>(keys, least);
    }
  }

  /// As `sort`, `fetch` and `add_runs` together, for rows that dropped entries fill up to `Width`.
  template <int Width>
  void sort_and_add_in_registers(const Word* by_place, I least) {
    constexpr hn::CappedTag<Word, kRows> kTag;
    constexpr hn::Rebind<T, decltype(kTag)> kReals;
    Word* const bits = bits_of_sums_.get();
    Word* const index = indices_.get();
    const int width = width_;
    const int shift = bits_;
    const auto none = hn::Set(kTag, last<Word>());
    for (int lane = 0; lane < kRows; lane += hn::MaxLanes(kTag)) {
      hn::Vec<decltype(kTag)> keys[Width + 1];
      hn::Vec<decltype(kTag)> values[Width];
#pragma GCC unroll 16
      for (int k = 0; k < Width; ++k) {
        keys[k] = k < width ? hn::Load(kTag, by_place + k * kRows + lane) : none;
        values[k] = hn::Load(kTag, bits + k * kRows + lane);
      }
      keys[Width] = none;
#pragma GCC unroll 64
      for (const auto& [i, j] : kNetwork<Width>) {
        const auto swaps = hn::Gt(keys[i], keys[j]);
        exchange_if(swaps, keys[i], keys[j]);
        exchange_if(swaps, values[i], values[j]);
      }
      auto sum = hn::BitCast(kReals, values[0]);
#pragma GCC unroll 16
      for (int k = 0; k < Width; ++k) {
        const auto own = hn::ShiftRightSame(keys[k], shift);
        const auto goes_on = hn::Eq(own, hn::ShiftRightSame(keys[k + 1], shift));
        hn::Store(hn::BitCast(kTag, sum), kTag, bits + k * kRows + lane);
        hn::Store(hn::IfThenElse(goes_on, hn::Set(kTag, -1), own + hn::Set(kTag, least)), kTag,
                  index + k * kRows + lane);
        const auto next = hn::BitCast(kReals, values[std::min(k + 1, Width - 1)]);
        sum = hn::IfThenElse(hn::RebindMask(kReals, goes_on), sum + next, next);
      }
    }
  }

  template <class Key>
  void sort_and_add(I least) {
    Key* const keys = keys_by_place<Key>(least);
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
    Word* HWY_RESTRICT const out_bits = bits_of_sums_.get();
    Word* HWY_RESTRICT const out_index = indices_.get();
    const int bits = bits_;
    const int entries = kRows * width_;
    for (int at = kRows; at < entries; ++at) {
      const T joined = sums[at - kRows] + sums[at];
      sums[at] = keys[at] >> bits == keys[at - kRows] >> bits ? joined : sums[at];
    }
    // Dropped keys follow the last.
    for (int at = 0; at < entries; ++at) {
      const auto index = static_cast<I>(static_cast<std::make_unsigned_t<I>>(keys[at] >> bits) + least);
      out_bits[at] = std::bit_cast<Bits>(sums[at]);
      out_index[at] = keys[at] >> bits == keys[at + kRows] >> bits ? I(-1) : index;
    }
  }

  void prune() {
    constexpr T kLargest = std::numeric_limits<T>::max();
    const Word* const bits = bits_of_sums_.get();
    Word* HWY_RESTRICT const index = indices_.get();
    const int entries = kRows * width_;
    T bounds[kRows] = {};
    for (int first = 0; first < entries; first += kRows) {
      for (int row = 0; row < kRows; ++row) {
        const T size = std::abs(sum_in(bits[first + row]));
        bounds[row] = ((index[first + row] >= 0) & (size <= kLargest) & (size > bounds[row])) ? size : bounds[row];
      }
    }
    for (T& bound : bounds) {
      bound = std::min(static_cast<T>(job_.pruning.atol) + static_cast<T>(job_.pruning.rtol) * bound, kLargest);
    }
    for (int first = 0; first < entries; first += kRows) {
      for (int row = 0; row < kRows; ++row)
        index[first + row] |= std::abs(sum_in(bits[first + row])) <= bounds[row] ? -1 : 0;
    }
  }

  /// Back into rows, a square at a time, where each vector's entries close ranks. What follows them is
  /// overwritten by the row's next entries, by its zeros, or by the next row.
  template <class Tag>
  void pack(Tag tag, int* counts) {
    constexpr int kSide = hn::MaxLanes(Tag());
    const int width = job_.out_width;
    const int pitch = round_up(width_, kSide);
    Word* const rows_of_bits = in_rows_.get();
    Word* const rows_of_indices = rows_of_bits + kRows * pitch;
    transpose(tag, bits_of_sums_.get(), kRows, rows_of_bits, pitch, width_, kRows);
    transpose(tag, indices_.get(), kRows, rows_of_indices, pitch, width_, kRows);
    Word* const bits = packed_bits_.get();
    Word* const index = packed_indices_.get();
    for (int row = 0, rows = rows_; row < rows; ++row) {
      int next = row * width;
      for (int at = row * pitch; at < (row + 1) * pitch; at += kSide) {
        const auto indices = hn::Load(tag, rows_of_indices + at);
        const auto is_kept = hn::Gt(indices, hn::Set(tag, -1));
        hn::StoreU(compress(tag, hn::Load(tag, rows_of_bits + at), is_kept), tag, bits + next);
        hn::StoreU(compress(tag, indices, is_kept), tag, index + next);
        next += static_cast<int>(hn::CountTrue(tag, is_kept));
      }
      counts[row] = next - row * width;
      // As often for each row, so that the branch is foreseen.
      for (int done = 0; done < width; done += kSide) {
        const int at = std::min(next + done, (row + 1) * width);
        hn::StoreU(hn::Zero(tag), tag, bits + at);
        hn::StoreU(hn::Zero(tag), tag, index + at);
      }
    }
  }

  void store(Index first, const int* counts) const {
    const Word* const bits = packed_bits_.get();
    const Word* const index = packed_indices_.get();
    T* const sums = static_cast<T*>(job_.out_coef) + first * job_.out_width;
    I* const indices = static_cast<I*>(job_.out_index) + first * job_.out_width;
    for (int at = 0, end = rows_ * job_.out_width; at < end; ++at) {
      sums[at] = sum_in(bits[at]);
      indices[at] = static_cast<I>(index[at]);
    }
    if (job_.count != nullptr) std::copy_n(counts, rows_, job_.count + first);
  }

  const RowJob& job_;
  const Network& network_;
  int width_;
  int bits_;
  Buffer<int> places_ = buffer<int>();
  std::tuple<Buffer<std::int32_t>, Buffer<Index>> keys_;
  Buffer<T> sums_ = buffer<T>();
  Buffer<Word> bits_of_sums_ = buffer<Word>();
  Buffer<Word> indices_ = buffer<Word>(1, -1);
  Buffer<Word> in_rows_ = buffer<Word>(2);
  Buffer<Word> packed_bits_ = buffer<Word>();
  Buffer<Word> packed_indices_ = buffer<Word>();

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
