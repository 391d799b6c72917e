// Attention without the softmax. Floor, in clocks of a multiprocessor for each pair: 1/16 for the exponential on the
// special-function units, and 96/2048 for each plane on the tensor cores. The two overlap, because the warpgroups
// take turns: while one multiplies, the others finish their tiles. One further thread streams the operands in.
#include <cstdlib>

#include "kernel/cuda/math.cuh"
#include "kernel/cuda/sink.cuh"
#include "kernel/cuda/split_product.cuh"
#include "runtime/cuda/launch.cuh"

namespace hr::kernel::cuda::split {
namespace {

/// A thread's share of 64 held by 128 streamed points.
constexpr int kEntries = 64;
using Tile = float[kEntries];

struct Sweep {
  Setting setting;
  Side held;
  Side streamed;
  const void* vectors;  ///< What the consumer needs of each streamed tile.
  Schedule schedule;
  int runs;  ///< Tiles in a unit.
  int turns;
};

/// `task(k, factor)` for each entry, with its streamed point's number from `pack_column`.
template <class Task>
__device__ __forceinline__ void with_column(const char* column, const Task& task) {
#pragma unroll
  for (int k = 0; k < kEntries; k += 8) {
    const float4 v = reinterpret_cast<const float4*>(column)[k / 2 + threadIdx.x % 4];
    task(k, v.x), task(k + 1, v.y), task(k + 2, v.x), task(k + 3, v.y);
    task(k + 4, v.z), task(k + 5, v.w), task(k + 6, v.z), task(k + 7, v.w);
  }
}

// A consumer lives for one item. `line` is the thread's first among the block's held points.

/// K v for one column. Sixteen terms are added in float32, and the rest in float64.
struct SumOne {
  using Output = Partials;
  static constexpr int kRows = kHeldRows;
  static constexpr int kVectorBytes = kTile * sizeof(float);
  double totals[2] = {};

  __device__ SumOne(const Sweep&, const Output&, Index) {}
  __device__ __forceinline__ void take(const Output&, const Tile& k, const char* v) {
    float sums[4] = {};
    with_column(v, [&](int i, float factor) { sums[i % 4] = fmaf(k[i], factor, sums[i % 4]); });
    totals[0] += sums[0] + sums[1];
    totals[1] += sums[2] + sums[3];
  }
  __device__ __forceinline__ void end_unit(const Output&, const Tile&, int) {}
  __device__ __forceinline__ void end_item(const Output& out, int item, int line) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const double total = hr::cuda::sum_over_lanes<4>(totals[half]);
      if (threadIdx.x % 4 == 0) out(item, line + 8 * half, 0) = total;
    }
  }
};

struct SumMany {
  using Output = Partials;
  static constexpr int kRows = kHeldRows;
  static constexpr int kVectorBytes = kTile / kPlaneTerms * kManyColumns * kLineBytes;
  static constexpr int kSums = kManyColumns / 2;
  double totals[kSums] = {};

  __device__ SumMany(const Sweep&, const Output&, Index) {}
  __device__ __forceinline__ void take(const Output&, const Tile& k, const char* v) {
    float sums[kSums];
    SplitEntries<kEntries>(k).times(v, sums);
#pragma unroll
    for (int i = 0; i < kSums; ++i) totals[i] += sums[i];
  }
  __device__ __forceinline__ void end_unit(const Output&, const Tile&, int) {}
  __device__ __forceinline__ void end_item(const Output& out, int item, int line) {
#pragma unroll
    for (int i = 0; i < kSums; ++i) out(item, line + 8 * half_of(i), streamed_line(i)) = totals[i];
  }
};

struct Store {
  using Output = Sink;
  static constexpr int kRows = kHeldRows;
  static constexpr int kVectorBytes = 0;
  SinkColumn columns[2];

  __device__ Store(const Sweep& sweep, const Sink& sink, Index center)
      : columns{{sink, sweep.held.points, center}, {sink, sweep.held.points, center + 8}} {}
  __device__ __forceinline__ void take(const Sink&, const Tile&, const char*) {}
  __device__ __forceinline__ void end_unit(const Sink& sink, const Tile& k, int unit) {
#pragma unroll
    for (int i = 0; i < kEntries; ++i)
      columns[half_of(i)].put<float>(sink, Index{unit} * kTile + streamed_line(i), k[i]);
  }
  __device__ __forceinline__ void end_item(const Sink&, int, int) {}
};

/// Its running tile leaves registers for only two warpgroups.
struct Fold : Store {
  static constexpr int kRows = kFoldRows;
  static constexpr int kVectorBytes = kTile * sizeof(float);
  Tile sums = {};

  using Store::Store;
  __device__ __forceinline__ void take(const Sink&, const Tile& k, const char* coefficients) {
    with_column(coefficients, [&](int i, float factor) { sums[i] = fmaf(k[i], factor, sums[i]); });
  }
  __device__ __forceinline__ void end_unit(const Sink& sink, const Tile&, int unit) {
#pragma unroll
    for (int i = 0; i < kEntries; ++i) {
      columns[half_of(i)].add(sink, Index{unit} * kTile + streamed_line(i), sums[i]);
      sums[i] = 0;
    }
  }
};

template <class Consumer>
struct Shared {
  using Held = Ring<kHeldPlanes, Consumer::kRows * kLineBytes>;
  using Streamed = Ring<6, kTile * kLineBytes>;
  using Vectors = Ring<4, std::max(Consumer::kVectorBytes, 16)>;

  typename Held::Buffers held_buffers;
  typename Streamed::Buffers streamed_buffers;
  typename Vectors::Buffers vector_buffers;
  typename Held::Barriers held_barriers;
  typename Streamed::Barriers streamed_barriers;
  typename Vectors::Barriers vector_barriers;

  __device__ Held held() { return {held_buffers, held_barriers}; }
  __device__ Streamed streamed() { return {streamed_buffers, streamed_barriers}; }
  __device__ Vectors vectors() { return {vector_buffers, vector_barriers}; }
};

__device__ __forceinline__ const char* lines_of(const Side& side, int plane, Index first) {
  return static_cast<const char*>(side.data) + (plane * side.points.padded() + first) * kLineBytes;
}

template <class Consumer>
__device__ __forceinline__ void produce(const Sweep& sweep, Shared<Consumer>& shared) {
  const Schedule& schedule = sweep.schedule;
  const int planes = sweep.setting.planes();
  unsigned held = 0, streamed = 0, vectors = 0;
  for (int item = blockIdx.x; item < schedule.items(); item += gridDim.x) {
    const int first = schedule.first_unit(item) * sweep.runs;
    const int end = schedule.end_unit(item) * sweep.runs;
    const Index top = Index{schedule.held_tile(item)} * Consumer::kRows;
    for (int tile = first; tile < end; ++tile) {
      for (int plane = 0; plane < planes; ++plane) {
        if (tile == first || planes > kHeldPlanes) shared.held().fill(held++, lines_of(sweep.held, plane, top));
        shared.streamed().fill(streamed++, lines_of(sweep.streamed, plane, Index{tile} * kTile));
      }
      if constexpr (Consumer::kVectorBytes > 0) {
        shared.vectors().fill(vectors++,
                              static_cast<const char*>(sweep.vectors) + Index{tile} * Consumer::kVectorBytes);
      }
    }
  }
}

/// Passes the right to issue products round the warpgroups. Left alone they can fall into step, and then all wait
/// for the tensor cores and all for the special-function units.
template <int Groups>
struct Turn {
  int group;
  int on;
  __device__ __forceinline__ void take() const {
    if (on) asm volatile("bar.sync %0, %1;" ::"r"(1 + group), "n"(2 * kWarpgroup) : "memory");
  }
  __device__ __forceinline__ void pass() const {
    if (on) asm volatile("bar.arrive %0, %1;" ::"r"(1 + (group + 1) % Groups), "n"(2 * kWarpgroup) : "memory");
  }
};

template <int Steps, int Groups>
__device__ __forceinline__ void multiply_plane(Turn<Groups> turn, std::uint64_t a, std::uint64_t b, Tile& sums) {
  forget(sums);
  turn.take();
  begin_products();
  multiply<false>(sums, a + kLo, b);
  if constexpr (Steps == 2) multiply<true>(sums, a + kLo + kSecondStep, b + kSecondStep);
  multiply<true>(sums, a, b + kLo);
  if constexpr (Steps == 2) multiply<true>(sums, a + kSecondStep, b + kLo + kSecondStep);
  multiply<true>(sums, a, b);
  if constexpr (Steps == 2) multiply<true>(sums, a + kSecondStep, b + kSecondStep);
  commit_products();
  turn.pass();
  await_products(sums);
}

/// The Laplacian's close pairs, which are rare unless there are few features, take differences of the packed z.
struct ClosePairs {
  Index line;
  float limits[2];

  __device__ ClosePairs(const Sweep& sweep, Index first_line) : line(first_line) {
    constexpr float kAlwaysClose = -1e-4F;  // Below this, fp16's absolute rounding of the norms would show.
    const int d = sweep.setting.features;
    const auto term = [&](Index at, int f) {
      const auto* plane = reinterpret_cast<const __half*>(lines_of(sweep.held, f / kPlaneTerms, 0));
      return __half2float(plane[piece_at(at, f % kPlaneTerms / kPieceTerms) * kPieceTerms + f % kPieceTerms]);
    };
    for (int half = 0; half < 2; ++half) {
      limits[half] = term(line + 8 * half, d) * term(line + 8 * half, d + 1) * kCloseShare<float> + kAlwaysClose;
    }
  }

  __device__ __forceinline__ void mend(const Sweep& sweep, int tile, Tile& scores) const {
    float highest[2] = {scores[0], scores[2]};
#pragma unroll
    for (int k = 0; k < kEntries; ++k) highest[half_of(k)] = fmaxf(highest[half_of(k)], scores[k]);
    if (highest[0] > limits[0] || highest[1] > limits[1]) {
      std::uint64_t close = 0;
#pragma unroll
      for (int k = 0; k < kEntries; ++k) close |= scores[k] > limits[half_of(k)] ? 1ULL << k : 0;
      for (; close != 0; close &= close - 1) {
        const int which = __ffsll(close) - 1;
        const float score =
            by_differences(sweep, line + 8 * half_of(which), Index{tile} * kTile + streamed_line(which));
#pragma unroll
        for (int k = 0; k < kEntries; ++k) scores[k] = k == which ? score : scores[k];
      }
    }
    __syncwarp();
  }

  static __device__ __forceinline__ float by_differences(const Sweep& sweep, Index held, Index streamed) {
    const int d = sweep.setting.features;
    float sum = 0;
#pragma unroll 2
    for (int piece = 0; piece * kPieceTerms < d; ++piece) {
      const Piece a = Piece::load(sweep.held.data, sweep.held.points.padded(), held, piece);
      const Piece b = Piece::load(sweep.streamed.data, sweep.streamed.points.padded(), streamed, piece);
#pragma unroll
      for (int k = 0; k < kPieceTerms; ++k) {
        const float step = piece * kPieceTerms + k < d ? a[k] - b[k] : 0;
        sum = fmaf(step, step, sum);
      }
    }
    return -0.5F * sum;
  }
};

/// `Helped` of every 16 exponentials go to the multiply-add units.
template <Family F, int Helped>
__device__ __forceinline__ void to_values(Tile& tile) {
#pragma unroll
  for (int k = 0; k < kEntries; ++k) {
    const bool helped = (k * Helped) % 16 < Helped;
    tile[k] = helped ? fast::exp2_by_polynomial(tile[k]) : fast::distance_value<F>(tile[k]);
  }
}

template <Family F, class Consumer, int Helped>
__device__ __forceinline__ void consume(const Sweep& sweep, const typename Consumer::Output& out,
                                        Shared<Consumer>& shared, int group) {
  constexpr int kGroups = Consumer::kRows / 64;
  const Schedule& schedule = sweep.schedule;
  const int planes = sweep.setting.planes();
  const bool rereads = planes > kHeldPlanes;
  const int line = 64 * group + held_line();
  const Turn<kGroups> turn{group, sweep.turns};
  if (group == kGroups - 1) turn.pass();
  unsigned held = 0, streamed = 0, vectors = 0;

  for (int item = blockIdx.x; item < schedule.items(); item += gridDim.x) {
    const Index point = Index{schedule.held_tile(item)} * Consumer::kRows + line;
    const int first = schedule.first_unit(item) * sweep.runs;
    const int end = schedule.end_unit(item) * sweep.runs;
    Consumer consumer(sweep, out, point);
    const ClosePairs close_pairs(sweep, point);

    for (int tile = first; tile < end; ++tile) {
      const bool done_with_held = rereads || tile == end - 1;
      const auto multiply_next = [&](int plane, Tile& sums) {
        if (rereads || tile == first) shared.held().wait(held + plane);
        shared.streamed().wait(streamed);
        const std::uint64_t a = describe(shared.held().at(held + plane) + 64 * group * kLineBytes);
        const std::uint64_t b = describe(shared.streamed().at(streamed));
        if (sweep.setting.terms() - plane * kPlaneTerms > kPlaneTerms / 2) {
          multiply_plane<2>(turn, a, b, sums);
        } else {
          multiply_plane<1>(turn, a, b, sums);
        }
        shared.streamed().release(streamed++);
        if (done_with_held) shared.held().release(held + plane);
      };

      // Each plane starts from zero and is added with rounding to nearest: truncation would build up over many.
      Tile k;
      multiply_next(0, k);
      for (int plane = 1; plane < planes; ++plane) {
        Tile part;
        multiply_next(plane, part);
#pragma unroll
        for (int i = 0; i < kEntries; ++i) k[i] += part[i];
      }
      if (done_with_held) held += planes;

      if constexpr (F == Family::laplacian) close_pairs.mend(sweep, tile, k);
      if constexpr (Consumer::kVectorBytes > 0) shared.vectors().wait(vectors);
      to_values<F, Helped>(k);
      consumer.take(out, k, shared.vectors().at(vectors));
      if constexpr (Consumer::kVectorBytes > 0) shared.vectors().release(vectors++);
      if (kGroups == 3 || (tile + 1) % sweep.runs == 0)
        consumer.end_unit(out, k, kGroups == 3 ? tile : tile / sweep.runs);
    }
    consumer.end_item(out, item, line);
  }
}

template <class Consumer>
constexpr int kThreads = (Consumer::kRows / 64 + 1) * kWarpgroup;

template <Family F, class Consumer, int Helped = 0>
__global__ void __launch_bounds__(kThreads<Consumer>, 1)
    sweep_tiles(const __grid_constant__ Sweep sweep, const __grid_constant__ typename Consumer::Output out) {
#if HR_HOPPER_CODE
  constexpr int kGroups = Consumer::kRows / 64;
  extern __shared__ __align__(1024) char memory[];
  auto& shared = *reinterpret_cast<Shared<Consumer>*>(memory);
  if (threadIdx.x == 0) {
    shared.held().init(4 * kGroups);
    shared.streamed().init(4 * kGroups);
    shared.vectors().init(4 * kGroups);
  }
  __syncthreads();
  // From one lane, so that the compiler knows it to be uniform and keeps the descriptors in uniform registers.
  const int group = __shfl_sync(hr::cuda::kAllLanes, threadIdx.x / kWarpgroup, 0);
  if (group == kGroups) {
    asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(kGroups == 3 ? 32 : 40));
    if (threadIdx.x % kWarpgroup == 0) produce(sweep, shared);
  } else {
    asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(kGroups == 3 ? 160 : 232));
    consume<F, Consumer, Helped>(sweep, out, shared, group);
  }
#endif
}

int tune(const char* name, int otherwise) { return getenv(name) ? atoi(getenv(name)) : otherwise; }

template <class Consumer>
void run(Queue queue, Sweep sweep, const typename Consumer::Output& out) {
  sweep.turns = tune("TUNE_TURNS", 1);
  auto kernel = sweep_tiles<Family::gaussian, Consumer>;
  if constexpr (std::is_same_v<Consumer, SumOne>) {
    const int helped = tune("TUNE_HELP", 0);
    if (helped == 2) kernel = sweep_tiles<Family::gaussian, Consumer, 2>;
    if (helped == 3) kernel = sweep_tiles<Family::gaussian, Consumer, 3>;
    if (helped == 4) kernel = sweep_tiles<Family::gaussian, Consumer, 4>;
    if (helped == 5) kernel = sweep_tiles<Family::gaussian, Consumer, 5>;
  }
  if (sweep.setting.family == Family::laplacian) kernel = sweep_tiles<Family::laplacian, Consumer>;
  if (sweep.setting.family == Family::matern32) kernel = sweep_tiles<Family::matern32, Consumer>;
  if (sweep.setting.family == Family::matern52) kernel = sweep_tiles<Family::matern52, Consumer>;
  const auto blocks = static_cast<unsigned>(std::min(sweep.schedule.items(), queue.multiprocessors));
  hr::cuda::launch(queue, kernel, {blocks, kThreads<Consumer>, sizeof(Shared<Consumer>)}, sweep, out);
}

}  // namespace

void sum(Queue queue, const Setting& setting, const Side& held, const Side& streamed, const void* v,
         const Schedule& schedule, const Partials& out) {
  (out.width == 1 ? run<SumOne> : run<SumMany>)(queue, {setting, held, streamed, v, schedule, 1}, out);
}

void write(Queue queue, const Setting& setting, const Side& centers, const Side& rows, const float* coefficients,
           const Schedule& schedule, const Sink& sink) {
  const Sweep sweep{setting, centers, rows, coefficients, schedule, static_cast<int>(sink.runs)};
  (coefficients == nullptr ? run<Store> : run<Fold>)(queue, sweep, sink);
}

}  // namespace hr::kernel::cuda::split
