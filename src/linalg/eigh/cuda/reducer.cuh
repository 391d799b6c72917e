// Householder reduction with the triangle held on chip, by one block or by a cluster.
//
// The lower triangle is cut into tiles of 32, and those on the diagonal are kept whole. Row i belongs to lane i % 32,
// and columns are dealt to all the warps in turn, so every thread stays busy as the matrix shrinks. The tile columns
// that retire first live in L2 or in shared memory, and the rest in registers. A smaller matrix is padded in front.
//
// Let x be the last column with its head, in row j, zeroed. The reflector is y = e_j + s x, so B y = B[:, j] + s B x:
// the product can start before the norm of x is known, and its correction is the column that the next step needs. One
// pass therefore applies the pending update and yields B x, x.Bx, x.x and B[:, j], and one exchange finishes the step.
// Floor: the pass's four multiply-adds for each element, and three barriers for each column.
#pragma once

#include "linalg/eigh/cuda/together.cuh"
#include "runtime/cuda/grid.cuh"

namespace hr::linalg::spectral::cuda {

namespace hopper = hr::cuda::hopper;

struct Placement {
  int order;
  int blocks;      ///< In a cluster.
  int warps;       ///< In a block.
  int far_tiles;   ///< Tile columns in global memory.
  int near_tiles;  ///< The next, in shared memory.
  int at_once;     ///< Blocks on a multiprocessor.

  HR_PORTABLE constexpr int threads() const { return kWarp * warps; }
  HR_PORTABLE constexpr int tiles() const { return order / kWarp; }
  /// The distance between a warp's columns.
  HR_PORTABLE constexpr int spacing() const { return blocks * warps; }
  /// A warp's columns in one tile. Its slots are its columns in all.
  HR_PORTABLE constexpr int per_tile() const { return kWarp / spacing(); }
  HR_PORTABLE constexpr int slots() const { return tiles() * per_tile(); }
  /// The place of a tile row of a slot, among a thread's elements.
  HR_PORTABLE constexpr int at(int row, int slot) const {
    const int tile = slot / per_tile();
    return per_tile() * (tile * tiles() - tile * (tile - 1) / 2) + slot % per_tile() * (tiles() - tile) + row - tile;
  }
  HR_PORTABLE constexpr int before(int tile) const { return at(tile, tile * per_tile()); }
  HR_PORTABLE constexpr int far() const { return before(far_tiles); }
  HR_PORTABLE constexpr int near() const { return before(far_tiles + near_tiles) - far(); }
};

/// One thread's share of one matrix. Everything is inlined and unrolled, so that its arrays are registers.
template <class R, int Order, int Blocks, int Warps, int FarTiles, int NearTiles, int AtOnce>
class Reducer {
 public:
  static HR_PORTABLE constexpr Placement placement() { return {Order, Blocks, Warps, FarTiles, NearTiles, AtOnce}; }
  static constexpr int kOrder = placement().order;
  static constexpr int kBlocks = placement().blocks;
  static constexpr int kWarps = placement().warps;
  static constexpr int kThreads = placement().threads();
  static constexpr int kTiles = placement().tiles();
  static constexpr int kSpacing = placement().spacing();
  static constexpr int kPerTile = placement().per_tile();
  static constexpr int kSlots = placement().slots();
  static constexpr int kFar = placement().far();
  static constexpr int kNear = placement().near();
  static_assert(kSlots <= kWarp, "a warp's column sums must fit in its lanes");

  struct alignas(2 * sizeof(R)) RowTerms {
    R w, x;
  };
  struct alignas(16) ColumnTerms {
    R w, x, old_x, with_head;
  };
  struct alignas(2 * sizeof(R)) Message {
    R product, pivot;
  };

  struct Shared {
    // The pending update is B -= old_x w' + w old_x', with w = s q. There are two copies, so that each use is one load.
    RowTerms rows[kOrder];
    ColumnTerms columns[kOrder];
    // One further row carries x.Bx through the same sums and messages as the others.
    R row_sums[kWarps][kOrder + 1], column_sums[kSpacing][kWarp + kPerTile], pivot[kOrder + 1];
    Message inbox[2][kBlocks][kOrder + 1];  // Two, as a peer may be one step ahead.
    hopper::Barrier arrived[2];
  };
  static constexpr int kSharedBytes = sizeof(Shared) + sizeof(R) * kNear * kThreads;

  /// Of the matrix from row and column `first` on.
  __device__ __forceinline__ Reducer(const Reduced<R>& reduced, Index b, int first, R* spill)
      : shared_(*hopper::opaque(shared_memory<Shared>())),
        far_(spill + Index{blockIdx.x} * kFar * kThreads + threadIdx.x),
        near_(reinterpret_cast<R*>(&shared_ + 1) + threadIdx.x),
        a_(reduced.staged.column(b, first) + first),
        d_(reduced.staged.values + b * reduced.staged.n + first),
        e_(reduced.e + b * reduced.staged.n + first),
        taus_(reduced.taus + b * reduced.staged.n + first),
        stride_(reduced.staged.stride),
        pad_(kOrder - (reduced.staged.n - first)),
        rank_(blockIdx.x % kBlocks),
        thread_(threadIdx.x),
        lane_(thread_ % kWarp),
        warp_(thread_ / kWarp),
        first_column_(rank_ * kWarps + warp_) {}

  __device__ __forceinline__ void run() {
    for (int i = thread_; i < static_cast<int>(sizeof(Shared) / sizeof(int)); i += kThreads) {
      reinterpret_cast<int*>(&shared_)[i] = 0;
    }
    __syncthreads();
    if constexpr (kBlocks > 1) {
      if (thread_ < 2) shared_.arrived[thread_].init(1);
      hopper::sync_cluster();
    }
    load();
    steps<0>();
    if constexpr (kBlocks > 1) hopper::sync_cluster();  // No block may leave with messages in flight.
  }

 private:
  __device__ __forceinline__ R& element(int row, int slot) {
    const int k = placement().at(row, slot);
    return k < kFar ? far_[k * kThreads] : k < kFar + kNear ? near_[(k - kFar) * kThreads] : held_[k];
  }

  __device__ __forceinline__ void load() {
#pragma unroll
    for (int slot = 0; slot < kSlots; ++slot) {
#pragma unroll
      for (int row = 0; row < kTiles; ++row) {
        if (row < slot / kPerTile) continue;
        const int i = kWarp * row + lane_ - pad_;
        const int j = slot * kSpacing + first_column_ - pad_;
        const int index = row > slot / kPerTile ? j * stride_ + i : min(i, j) * stride_ + max(i, j);
        // Read-only: every element is used in the first pass, and no reflector is written before the second.
        element(row, slot) = i >= 0 && j >= 0 ? __ldg(a_ + index) : R(0);
      }
    }
  }

  /// Updates one column and adds it to the row sums. Returns this lane's part of its column sum.
  template <int Slot>
  __device__ __forceinline__ R visit() {
    constexpr int kTop = Slot / kPerTile;
    const ColumnTerms terms = shared_.columns[Slot * kSpacing + first_column_];
    R b[kTiles];
    R sum = 0;
#pragma unroll
    for (int row = kTop; row < kTiles; ++row) b[row] = element(row, Slot);  // All loads are in flight at once.
#pragma unroll
    for (int row = kTop; row < kTiles; ++row) {
      element(row, Slot) = b[row] = fma(-w_[row], terms.old_x, fma(-old_x_[row], terms.w, b[row]));
      row_sums_[row] = fma(b[row], terms.x, row_sums_[row]);
      if (row > kTop) sum = fma(b[row], x_[row], sum);  // A tile on the diagonal holds its own mirror image.
    }
    xbx_ = fma(sum, terms.x, xbx_);
    return sum;
  }

  /// Visits `Count` slots, and leaves the sum of slot k in lane k: about one shuffle for each column, not five.
  template <int Top, int First, int Count>
  __device__ __forceinline__ R visit_tree() {
    constexpr int kHalf = Count / 2;
    if constexpr (Count == 1) {
      return visit<First>();
    } else if constexpr (First + kHalf <= Top * kPerTile || First + kHalf >= kSlots) {  // One half is empty.
      const R sum = visit_tree<Top, (First + kHalf >= kSlots ? First : First + kHalf), kHalf>();
      return sum + from_lane_xor(sum, kHalf);
    } else {
      const R low = visit_tree<Top, First, kHalf>();
      const R high = visit_tree<Top, First + kHalf, kHalf>();
      const bool upper = (lane_ & kHalf) != 0;
      return (upper ? high : low) + from_lane_xor(upper ? low : high, kHalf);
    }
  }

  /// Over the tiles from `Top` on. Returns x.x, which every warp can form from its own rows.
  template <int Top>
  __device__ __forceinline__ R pass(int j) {
    R xx = xbx_ = 0;
#pragma unroll
    for (int row = Top; row < kTiles; ++row) {
      const RowTerms terms = shared_.rows[kWarp * row + lane_];
      old_x_[row] = x_[row];
      w_[row] = terms.w;
      x_[row] = terms.x;
      row_sums_[row] = 0;
      xx = fma(terms.x, terms.x, xx);
    }
    xx = over_lanes(xx);
    const R column_sum = visit_tree<Top, 0, kWarp>();
    shared_.column_sums[first_column_][lane_] = kSlots == kWarp || lane_ < kSlots ? column_sum : R(0);
#pragma unroll
    for (int row = Top; row < kTiles; ++row) {
      shared_.row_sums[warp_][kWarp * row + lane_] = row_sums_[row];
      xbx_ = fma(row_sums_[row], x_[row], xbx_);
    }
    xbx_ = over_lanes(xbx_);
    if (lane_ == 0) shared_.row_sums[warp_][kOrder] = xbx_;
    // Last, because a branch any earlier stops the compiler from overlapping shuffles with arithmetic.
    if (j % kSpacing == first_column_) {
#pragma unroll
      for (int row = Top; row < kTiles; ++row) {
        R b = 0;
#pragma unroll
        for (int k = 0; k < kPerTile; ++k) {  // Selected, since an index not known until now would evict the registers.
          const R candidate = element(row, Top * kPerTile + k);
          b = k == j % kWarp / kSpacing ? candidate : b;
        }
        shared_.pivot[kWarp * row + lane_] = b;
      }
    }
    return xx;
  }

  /// Adds up this block's part of each row from `first_row` on, and sends it to every block.
  template <int Rounds>
  __device__ __forceinline__ void send(int side, int first_row, bool has_pivot) {
    if (first_row > kOrder) return;
    Message messages[Rounds];
#pragma unroll
    for (int round = 0; round < Rounds; ++round) {  // Clamped and not branched, so that the rounds overlap.
      const unsigned i = min(first_row + round * kThreads, kOrder);
      R sums[2] = {shared_.column_sums[i % kSpacing][i / kSpacing], 0};  // Zero for another block's column.
#pragma unroll
      for (int from = 0; from < kWarps; ++from) sums[from % 2] += shared_.row_sums[from][i];
      messages[round] = {sums[0] + sums[1], has_pivot ? shared_.pivot[i] : R(0)};
    }
#pragma unroll
    for (int round = 0; round < Rounds; ++round) {
      if (first_row + round * kThreads > kOrder) continue;
      Message& place = shared_.inbox[side][rank_][first_row + round * kThreads];
      place = messages[round];
      if constexpr (kBlocks > 1) {
#pragma unroll
        for (int k = 1; k < kBlocks; ++k) {
          hopper::send(rank_ ^ k, &place, messages[round].product, messages[round].pivot, shared_.arrived[side]);
        }
      }
    }
  }

  /// Adds in the order of the ranks, so that all blocks get the same bits.
  __device__ __forceinline__ Message receive(int side, int i) const {
    Message total = shared_.inbox[side][0][i];
#pragma unroll
    for (int k = 1; k < kBlocks; ++k) {
      const Message message = shared_.inbox[side][k][i];
      total = {total.product + message.product, total.pivot + message.pivot};
    }
    return total;
  }

  /// Finishes reflector j - 1 and prepares column j. The first step has x = 0, and only fetches its column.
  template <int Top>
  __device__ __forceinline__ void step(int j) {
    constexpr int kRows = kOrder - kWarp * Top;
    constexpr int kRounds = (kRows + kThreads - 1) / kThreads;
    const int k = j - pad_;
    const int side = k % 2;
    const int first_row = kWarp * Top + thread_;
    const bool has_pivot = j % kSpacing / kWarps == rank_;
    const R alpha = shared_.columns[j].with_head;
    const R xx = pass<Top>(j);
    __syncthreads();
    send<kRows / kThreads + 1>(side, first_row, has_pivot);
    if constexpr (kBlocks > 1) {
      if (thread_ == kThreads - 1)
        hopper::expect_bytes(shared_.arrived[side], (kBlocks - 1) * (kRows + 1) * sizeof(Message));
    }

    // While the messages travel, form the reflector and write it out.
    const Reflector<R> h(alpha, xx);
    const R s = h.scale;
    R x[kRounds];
#pragma unroll
    for (int round = 0; round < kRounds; ++round) {
      const int i = first_row + round * kThreads;
      x[round] = i < kOrder ? shared_.rows[i].x : R(0);
      if (has_pivot && k > 0 && i > j && i < kOrder) a_[(k - 1) * stride_ + i - pad_] = s * x[round];
    }
    if (has_pivot && k > 0 && thread_ == kThreads - 1) e_[k - 1] = h.beta, taus_[k - 1] = h.tau;
    __syncthreads();
    if constexpr (kBlocks > 1) shared_.arrived[side].wait(k / 2 % 2);

    // q = tau B y - half y, and then the updated column j, which is the next x.
    if (first_row < kOrder) {
      Message sums[kRounds];
#pragma unroll
      for (int round = 0; round < kRounds; ++round)
        sums[round] = receive(side, min(first_row + round * kThreads, kOrder));
      const Message head = receive(side, j);
      const R yby = fma(s, fma(s, receive(side, kOrder).product, 2 * head.product), head.pivot);
      const R half = h.tau * h.tau / 2 * yby;
      const R q_head = h.tau * fma(s, head.product, head.pivot) - half;
#pragma unroll
      for (int round = 0; round < kRounds; ++round) {
        const int i = first_row + round * kThreads;
        const R y = s * x[round];
        const R q = h.tau * fma(s, sums[round].product, sums[round].pivot) - half * y;
        const R next = sums[round].pivot - y * q_head - q;
        const RowTerms terms{i > j ? s * q : R(0), i > j + 1 ? next : R(0)};
        if (i < kOrder) shared_.rows[i] = terms, shared_.columns[i] = {terms.w, terms.x, x[round], next};
      }
      if (has_pivot && thread_ == 0) d_[k] = head.pivot - 2 * q_head;
    }
    __syncthreads();
  }

  /// Registers need fixed indices, so each tile column has its own copy of the loop.
  template <int Top>
  __device__ __forceinline__ void steps() {
#pragma unroll 1
    for (int j = max(pad_, kWarp * Top); j < kWarp * (Top + 1); ++j) step<Top>(j);
    if constexpr (Top + 1 < kTiles) steps<Top + 1>();
  }

  Shared& shared_;
  R *far_, *near_;  // This thread's elements outside its registers, a block's threads apart.
  R *a_, *d_, *e_, *taus_;
  int stride_, pad_, rank_, thread_, lane_, warp_, first_column_;
  R held_[placement().before(kTiles)];
  R old_x_[kTiles], w_[kTiles], x_[kTiles] = {}, row_sums_[kTiles], xbx_;
};

template <class R, class Plan>
__global__ void __launch_bounds__(Plan::kThreads, Plan::placement().at_once)
    reduce(const Reduced<R> reduced, int first, R* spill) {
  if constexpr (Plan::kBlocks == 1 || HR_HOPPER_CODE) {
    const Index b = blockIdx.x / Plan::kBlocks;
    if (!reduced.staged.notes[b].trivial) Plan(reduced, b, first, spill).run();
  }
}

/// The first of `Plans` that holds the order does the work.
template <class R, class... Plans>
struct Reducers {
  static Index spill(int order) {
    Index elements = 0;
    ((order <= Plans::kOrder && (elements = Index{Plans::kFar} * Plans::kThreads * Plans::kBlocks, true)) || ...);
    return elements;
  }

  static void run(Queue queue, const Reduced<R>& reduced, int first, R* spill) {
    ((reduced.staged.n - first <= Plans::kOrder && (run_as<Plans>(queue, reduced, first, spill), true)) || ...);
  }

  template <class Plan>
  static void run_as(Queue queue, const Reduced<R>& reduced, int first, R* spill) {
    const hr::cuda::Geometry geometry{blocks(reduced.staged.count * Plan::kBlocks), Plan::kThreads, Plan::kSharedBytes};
    if constexpr (Plan::kBlocks > 1) {
      hopper::launch_clusters(queue, reduce<R, Plan>, geometry, Plan::kBlocks, reduced, first, spill);
    } else {
      launch(queue, reduce<R, Plan>, geometry, reduced, first, spill);
    }
  }
};

}  // namespace hr::linalg::spectral::cuda
