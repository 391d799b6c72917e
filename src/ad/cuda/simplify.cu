// A warp takes a tile of whole rows, with up to 32 keys in each lane's registers. A key is the index, less the row's
// least, above the entry's place in the row: so an exchange is a minimum and a maximum, the sort is stable, and a
// coefficient moves once. Floor: 12 bytes for each float32 entry, where half of them remain.
// The loops over a lane's entries have no branches: inside one, the compiler works out every address afresh.
#include <bit>
#include <utility>

#include "ad/cuda/kernels.h"
#include "ad/network.h"
#include "runtime/cuda/async_copy.cuh"
#include "runtime/cuda/launch.cuh"

namespace hr::ad::cuda {
namespace {

using hr::cuda::kAllLanes;
using hr::cuda::kWarp;

constexpr int kWarps = 2;

/// Where a tile's entries lie in shared memory. If its rows would start in few banks, a gap follows every 32.
class Layout {
 public:
  __device__ explicit Layout(int width) : shift_(width % 4 == 0 ? 5 : 31) {}
  __device__ int operator()(int at) const { return at + (at >> shift_); }

 private:
  int shift_;
};

template <class T>
__device__ __forceinline__ void store_shared_if(bool wanted, T* to, T value) {
  const auto address = static_cast<unsigned>(__cvta_generic_to_shared(to));
  if constexpr (sizeof(T) == 4) {
    asm volatile("{ .reg .pred p; setp.ne.u32 p, %2, 0; @p st.shared.b32 [%0], %1; }" ::"r"(address),
                 "r"(std::bit_cast<unsigned>(value)), "r"(unsigned{wanted})
                 : "memory");
  } else {
    asm volatile("{ .reg .pred p; setp.ne.u32 p, %2, 0; @p st.shared.b64 [%0], %1; }" ::"r"(address),
                 "l"(std::bit_cast<Index>(value)), "r"(unsigned{wanted})
                 : "memory");
  }
}

template <int Count>
struct Network {
  int size = 0;
  int low[Count * 6] = {};
  int high[Count * 6] = {};

  constexpr Network() {
    over_network(Count, [&](int i, int j) {
      low[size] = i;
      high[size++] = j;
    });
  }
};

template <int Count>
constexpr Network<Count> kNetwork;

template <class Key>
__device__ __forceinline__ void exchange(Key& a, Key& b) {
  const Key least = min(a, b);
  b = max(a, b);
  a = least;
}

template <int Low, int High, class Key>
__device__ __forceinline__ void exchange_at(Key* keys) {
  exchange(keys[Low], keys[High]);
}

template <int Count, class Key, int... Steps>
__device__ __forceinline__ void sort_by_steps(Key* keys, std::integer_sequence<int, Steps...> /*steps*/) {
  (exchange_at<kNetwork<Count>.low[Steps], kNetwork<Count>.high[Steps]>(keys), ...);
}

template <int Count, class Key>
__device__ __forceinline__ void sort_in_lane(Key* keys) {
  if constexpr (Count > 1) sort_by_steps<Count>(keys, std::make_integer_sequence<int, kNetwork<Count>.size>());
}

/// For keys that rise and then fall, or are a rotation of such.
template <int Count, class Key>
__device__ __forceinline__ void sort_bitonic(Key* keys) {
  if constexpr (Count % 2 == 1) {
    sort_in_lane<Count>(keys);
  } else {
#pragma unroll
    for (int k = 0; k < Count / 2; ++k) exchange(keys[k], keys[k + Count / 2]);
    sort_bitonic<Count / 2>(keys);
    sort_bitonic<Count / 2>(keys + Count / 2);
  }
}

/// Bitonic merges of the sorted keys of `lanes` neighbouring lanes.
template <class Key, int Each>
__device__ __forceinline__ void merge_lanes(Key (&keys)[Each], int lanes) {
  const int lane = threadIdx.x % kWarp;
  for (int half = 1; half < lanes; half *= 2) {
    const auto meet = [&](Key own, Key other, int bit) {
      return (lane & bit) == 0 ? min(own, other) : max(own, other);
    };
#pragma unroll
    for (int k = 0; k < Each / 2; ++k) {
      const Key first = __shfl_xor_sync(kAllLanes, keys[Each - 1 - k], 2 * half - 1);
      const Key last = __shfl_xor_sync(kAllLanes, keys[k], 2 * half - 1);
      keys[k] = meet(keys[k], first, half);
      keys[Each - 1 - k] = meet(keys[Each - 1 - k], last, half);
    }
    for (int bit = half / 2; bit > 0; bit /= 2) {
#pragma unroll
      for (Key& key : keys) key = meet(key, __shfl_xor_sync(kAllLanes, key, bit), bit);
    }
    sort_bitonic<Each>(keys);
  }
}

/// `Each` entries in each lane; with `Shares`, a row is spread over several lanes.
template <class T, class I, class Key, int Each, bool Shares>
class Tile {
 public:
  static constexpr int kRoom = (kWarp + 1) * Each;
  struct Memory {
    T coef[kRoom];
    I index[kRoom];
  };

  __device__ Tile(const RowJob& job, int lane_bits, Index tile, Memory& memory)
      : job_(job),
        memory_(memory),
        lanes_(Shares ? 1 << lane_bits : 1),
        bits_(kOwnBits + (Shares ? lane_bits : 0)),
        row_(Shares ? lane_ >> lane_bits : lane_),
        first_(tile * (kWarp >> (bits_ - kOwnBits))),
        rows_(static_cast<int>(min(job.rows - first_, Index{kWarp >> (bits_ - kOwnBits)}))) {}

  __device__ bool is_wanted() const {
    return job_.only_above < 0 || __any_sync(kAllLanes, row_ < rows_ && job_.count[first_ + row_] > job_.only_above);
  }

  __device__ void load() {
    const T* const coef = static_cast<const T*>(job_.coef) + first_ * job_.width + lane_;
    const I* const index = static_cast<const I*>(job_.index) + first_ * job_.width + lane_;
    const int left = rows_ * job_.width - lane_;
#pragma unroll
    for (int k = 0; k < Each; ++k) {
      hr::cuda::copy_one_async(memory_.coef + lane_ + k * in_(kWarp), coef + k * kWarp, k * kWarp < left);
      hr::cuda::copy_one_async(memory_.index + lane_ + k * in_(kWarp), index + k * kWarp, k * kWarp < left);
    }
    hr::cuda::close_copies();
    hr::cuda::await_copies<0>();
    __syncwarp();
  }

  __device__ void sort(RowReport* report) {
    const T dropped = job_.pruning.drop_zeros ? T(0) : T(NAN);
    const int width = row_ < rows_ ? job_.width : 0;
    I any = 0;
    least_ = kLast;
#pragma unroll
    for (int k = 0; k < Each; ++k) {
      const int at = in_(row_ * job_.width + part() + k * lanes_);
      const I index = memory_.index[at];
      const T coef = memory_.coef[at];
      const bool is_in_row = k * lanes_ < width - part();
      any |= is_in_row ? index : 0;
      keys_[k] = is_in_row & (coef != dropped) ? static_cast<Key>(index) : kLast;
      least_ = min(least_, keys_[k]);
    }
    least_ = over_row(least_, [](Key a, Key b) { return min(a, b); });
    std::make_signed_t<Key> most = -1;
#pragma unroll
    for (int k = 0; k < Each; ++k) {
      most = max(most, static_cast<std::make_signed_t<Key>>(keys_[k]));
      keys_[k] = keys_[k] == kLast ? kLast : (keys_[k] - least_) * (Key{1} << bits_) + (part() + k * lanes_);
    }
    const Key spread = most < 0 ? 0 : most - least_;
    if (any < 0) report->has_negative = 1;
    // The top bit stays free, to tell entries from `kLast`.
    if (spread >> (8 * sizeof(Key) - 1 - bits_) != 0) report->is_unsortable = 1;
    sort_in_lane<Each>(keys_);
    if constexpr (Shares) merge_lanes(keys_, lanes_);
  }

  /// Leaves running sums, and marks those that end a run.
  __device__ void add_runs() {
#pragma unroll
    for (int k = 0; k < Each; ++k) {
      const int place = static_cast<int>(keys_[k]) & ((1 << bits_) - 1);
      sums_[k] = memory_.coef[in_(row_ * job_.width + min(place, job_.width - 1))];
      keys_[k] = static_cast<Key>(static_cast<std::make_signed_t<Key>>(keys_[k]) >> bits_);
    }
    Key after = kLast;
    if constexpr (Shares) {
      after = __shfl_down_sync(kAllLanes, keys_[0], 1);
      if (part() == lanes_ - 1) after = kLast;
      sums_[0] = carried() + sums_[0];
    }
#pragma unroll
    for (int k = 0; k < Each; ++k) {
      if (k > 0 && keys_[k] == keys_[k - 1]) sums_[k] = sums_[k - 1] + sums_[k];
      if (keys_[k] != (k + 1 < Each ? keys_[(k + 1) % Each] : after)) kept_ |= 1U << k;
    }
  }

  __device__ void prune() {
    constexpr T kLargest = std::numeric_limits<T>::max();
    T largest = 0;
#pragma unroll
    for (int k = 0; k < Each; ++k) {
      if ((kept_ >> k & 1) != 0 && abs(sums_[k]) <= kLargest) largest = max(largest, abs(sums_[k]));
    }
    largest = over_row(largest, [](T a, T b) { return max(a, b); });
    const T bound = min(static_cast<T>(job_.pruning.atol) + static_cast<T>(job_.pruning.rtol) * largest, kLargest);
#pragma unroll
    for (int k = 0; k < Each; ++k) {
      if (abs(sums_[k]) <= bound) kept_ &= ~(1U << k);
    }
  }

  /// Returns the largest count.
  __device__ int store() {
    int count = __popc(kept_);
    int before = 0;
    for (int bit = 1; bit < lanes_; bit *= 2) {
      const int other = __shfl_xor_sync(kAllLanes, count, bit);
      if ((lane_ & bit) != 0) before += other;
      count += other;
    }
    if (job_.count != nullptr && row_ < rows_ && part() == 0) job_.count[first_ + row_] = count;

    const int left = rows_ * job_.out_width - lane_;
    __syncwarp();
    over_stored(left, [&](int /*at*/, int own) {
      memory_.coef[own] = 0;
      memory_.index[own] = 0;
    });
    __syncwarp();
    int next = row_ * job_.out_width + before;
    if (count > job_.out_width) kept_ = 0;
#pragma unroll
    for (int k = 0; k < Each; ++k) {
      const bool is_kept = (kept_ >> k & 1) != 0;
      store_shared_if(is_kept, memory_.coef + out_(next), sums_[k]);
      store_shared_if(is_kept, memory_.index + out_(next), static_cast<I>(keys_[k] + least_));
      next += is_kept ? 1 : 0;
    }
    __syncwarp();
    T* const coef = static_cast<T*>(job_.out_coef) + first_ * job_.out_width + lane_;
    I* const index = static_cast<I*>(job_.out_index) + first_ * job_.out_width + lane_;
    over_stored(left, [&](int at, int own) {
      coef[at] = memory_.coef[own];
      index[at] = memory_.index[own];
    });
    return __reduce_max_sync(kAllLanes, count);
  }

 private:
  static constexpr Key kLast = ~Key{0};
  static constexpr int kOwnBits = std::bit_width(unsigned{Each - 1});

  __device__ static bool is_entry(Key key) { return static_cast<std::make_signed_t<Key>>(key) >= 0; }
  /// This lane's number among those of its row.
  __device__ int part() const { return lane_ & (lanes_ - 1); }

  template <class V, class Combine>
  __device__ V over_row(V value, const Combine& combine) const {
    for (int bit = 1; bit < lanes_; bit *= 2) value = combine(value, __shfl_xor_sync(kAllLanes, value, bit));
    return value;
  }

  template <class Visit>
  __device__ void over_stored(int left, const Visit& visit) const {
#pragma unroll 2
    for (int at = 0, own = lane_; at < left; at += kWarp, own += out_(kWarp)) visit(at, own);
  }

  /// The sum so far of a run that began in an earlier lane; or minus zero, whose addition changes no bit. To keep the
  /// order of additions, a run that fills whole lanes passes through them one by one.
  __device__ T carried() const {
    const Key earlier = __shfl_up_sync(kAllLanes, keys_[Each - 1], 1);
    const bool continues = part() > 0 && earlier == keys_[0] && is_entry(earlier);
    const bool passes = continues && keys_[0] == keys_[Each - 1];
    T carry = T(-0.0);
    for (unsigned waiting = __ballot_sync(kAllLanes, passes);; waiting &= waiting << 1) {
      T sum = carry + sums_[0];
#pragma unroll
      for (int k = 1; k < Each; ++k) sum = keys_[k] == keys_[k - 1] ? sum + sums_[k] : sums_[k];
      sum = __shfl_up_sync(kAllLanes, sum, 1);
      carry = continues ? sum : T(-0.0);
      if (waiting == 0) return carry;
    }
  }

  const RowJob& job_;
  Memory& memory_;
  Layout in_{job_.width};
  Layout out_{job_.out_width};
  int lane_ = threadIdx.x % kWarp;
  int lanes_;
  int bits_;
  int row_;
  Index first_;
  int rows_;

  Key least_;
  Key keys_[Each];
  T sums_[Each];
  unsigned kept_ = 0;
};

template <class Rows>
__global__ void __launch_bounds__(kWarps* kWarp)
    simplify_tiles(const __grid_constant__ RowJob job, int lane_bits, Index tiles, RowReport* report) {
  __shared__ typename Rows::Memory memory[kWarps];
  const Index turn = Index{blockIdx.x} * kWarps + threadIdx.x / kWarp;
  if (turn >= tiles) return;
  const int so_far = __ldca(&report->widest);  // An old value only costs an atomic operation.
  Rows tile(job, lane_bits, turn * job.every, memory[threadIdx.x / kWarp]);
  if (!tile.is_wanted()) return;
  tile.load();
  tile.sort(report);
  tile.add_runs();
  if (job.pruning.has_tolerance) tile.prune();
  const int count = tile.store();
  if (count > so_far && threadIdx.x % kWarp == 0) atomicMax(&report->widest, count);
}

template <class T, class I, class Key, int Each, bool Shares>
void launch_tiles(Queue queue, const RowJob& job, RowReport* report) {
  const int lane_bits = std::bit_width(static_cast<unsigned>((job.width - 1) / Each));
  const Index tiles = ceil_div(job.rows, Index{kWarp >> lane_bits} * job.every);
  hr::cuda::launch(queue, simplify_tiles<Tile<T, I, Key, Each, Shares>>,
                   {static_cast<unsigned>(ceil_div(tiles, kWarps)), kWarps * kWarp}, job, lane_bits, tiles, report);
}

template <class T, class I, class Key>
void simplify_as(Queue queue, const RowJob& job, RowReport* report) {
  // Short indices that are spread far are rare, and so have only the kernel that takes any width.
  if constexpr (sizeof(I) == sizeof(Key)) {
    if (job.width <= 8) return launch_tiles<T, I, Key, 8, false>(queue, job, report);
    if (job.width > 12 && job.width <= 16) return launch_tiles<T, I, Key, 16, false>(queue, job, report);
    if (job.width > 24 && job.width <= 32) return launch_tiles<T, I, Key, 32, false>(queue, job, report);
    // Lanes come in powers of two, so three sizes of lane keep the padding below a third.
    const auto room = [&](unsigned each) {
      const unsigned lanes = std::bit_ceil((job.width + each - 1) / each);
      return lanes <= kWarp ? lanes * each : 32 * kWarp;
    };
    const unsigned least = std::min({room(12), room(16), room(20)});
    if (least < 32 * kWarp) {
      const auto launch = least == room(12)   ? launch_tiles<T, I, Key, 12, true>
                          : least == room(16) ? launch_tiles<T, I, Key, 16, true>
                                              : launch_tiles<T, I, Key, 20, true>;
      return launch(queue, job, report);
    }
  }
  launch_tiles<T, I, Key, 32, true>(queue, job, report);
}

}  // namespace

void simplify_short_rows(Queue queue, const RowJob& job, RowReport* report) {
  with_float(job.dtype, [&]<class T>(T) {
    using Long = unsigned long long;
    if (job.index_type == DType::int64) return simplify_as<T, Index, Long>(queue, job, report);
    if (job.is_spread) return simplify_as<T, std::int32_t, Long>(queue, job, report);
    simplify_as<T, std::int32_t, unsigned>(queue, job, report);
  });
}

}  // namespace hr::ad::cuda
