// Attention without the softmax. Floor, in clocks of a multiprocessor for each pair: 1/16 for the exponential on the
// special-function units, and 96/2048 for each plane on the tensor cores. The two overlap, because the warpgroups
// take turns: while one multiplies, the others finish their tiles. One further thread streams the operands in.

#include "kernel/cuda/math.cuh"
#include "kernel/cuda/split_consumers.cuh"
#include "runtime/cuda/launch.cuh"

namespace hr::kernel::cuda::split {
namespace {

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
  __device__ __forceinline__ void take() const {
    asm volatile("bar.sync %0, %1;" ::"r"(1 + group), "n"(2 * kWarpgroup) : "memory");
  }
  __device__ __forceinline__ void pass() const {
    asm volatile("bar.arrive %0, %1;" ::"r"(1 + (group + 1) % Groups), "n"(2 * kWarpgroup) : "memory");
  }
};

/// Starts the product of `Steps` sixteens of terms, two to a plane. `a` and `b` describe the planes.
template <int Steps>
__device__ __forceinline__ void start_steps(const std::uint64_t* a, const std::uint64_t* b, Tile& sums) {
  const auto step = [](const std::uint64_t* planes, int s) { return planes[s / 2] + s % 2 * kSecondStep; };
  forget(sums);
  begin_products();
  multiply<false>(sums, a[0] + kLo, b[0]);
#pragma unroll
  for (int s = 1; s < Steps; ++s) multiply<true>(sums, step(a, s) + kLo, step(b, s));
#pragma unroll
  for (int s = 0; s < Steps; ++s) multiply<true>(sums, step(a, s), step(b, s) + kLo);
#pragma unroll
  for (int s = 0; s < Steps; ++s) multiply<true>(sums, step(a, s), step(b, s));
  commit_products();
}

template <int Steps, int Groups>
__device__ __forceinline__ void multiply_plane(Turn<Groups> turn, std::uint64_t a, std::uint64_t b, Tile& sums) {
  turn.take();
  start_steps<Steps>(&a, &b, sums);
  turn.pass();
  await_products(sums);
}

/// `Helped` of every 16 exponentials go to the multiply-add units.
template <Family F, int Helped>
__device__ __forceinline__ void to_values(Tile& tile) {
#pragma unroll
  for (int k = 0; k < kEntries; ++k) {
    const bool helped = (k * Helped) % 16 < Helped;
    tile[k] = helped ? fast::exp2_by_polynomial(tile[k]) : fast::distance_value<F>(tile[k]);
  }
}

template <Family F, class Consumer>
__device__ __forceinline__ void consume(const Sweep& sweep, const typename Consumer::Output& out,
                                        Shared<Consumer>& shared, int group) {
  constexpr int kGroups = Consumer::kRows / 64;
  const Schedule& schedule = sweep.schedule;
  const int planes = sweep.setting.planes();
  const bool rereads = planes > kHeldPlanes;
  const int line = 64 * group + held_line();
  const Turn<kGroups> turn{group};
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
      to_values<F, 0>(k);
      consumer.take(out, k, shared.vectors().at(vectors));
      if constexpr (Consumer::kVectorBytes > 0) shared.vectors().release_loaded(vectors++);
      const int runs = std::is_same_v<Consumer, Fold> ? sweep.runs : 1;
      if ((tile + 1) % runs == 0) consumer.end_unit(out, k, tile / runs);
    }
    consumer.end_item(out, item, line);
  }
}

/// `consume` for few terms and one column. With so little to do for a tile, a warpgroup that waited for each product
/// would leave the special-function units idle. Here it has the next one under way.
template <Family F, int Steps, int Helped>
__device__ __forceinline__ void consume_ahead(const Sweep& sweep, const Partials& out, Shared<SumOne>& shared,
                                              int group) {
  const Schedule& schedule = sweep.schedule;
  const int line = 64 * group + held_line();
  constexpr int kPlanes = (Steps + 1) / 2;
  unsigned held = 0, use = 0;
  for (int item = blockIdx.x; item < schedule.items(); item += gridDim.x, held += kPlanes) {
    const Index point = Index{schedule.held_tile(item)} * kHeldRows + line;
    const int end = schedule.end_unit(item);
    int tile = schedule.first_unit(item);
    SumOne consumer(sweep, out, point);
    const ClosePairs close_pairs(sweep, point);
    std::uint64_t a[kPlanes];
    for (int plane = 0; plane < kPlanes; ++plane) {
      shared.held().wait(held + plane);
      a[plane] = describe(shared.held().at(held + plane) + 64 * group * kLineBytes);
    }

    const auto start = [&](unsigned next, Tile& scores) {
      std::uint64_t b[kPlanes];
      for (int plane = 0; plane < kPlanes; ++plane) {
        shared.streamed().wait(next * kPlanes + plane);
        b[plane] = describe(shared.streamed().at(next * kPlanes + plane));
      }
      start_steps<Steps>(a, b, scores);
    };
    const auto finish = [&](Tile& scores) {
      await_products(scores);
      for (int plane = 0; plane < kPlanes; ++plane) shared.streamed().release(use * kPlanes + plane);
      if constexpr (F == Family::laplacian) close_pairs.mend(sweep, tile, scores);
    };
    const auto add = [&](Tile& k) {
      shared.vectors().wait(use);
      pin(k);
      to_values<F, Helped>(k);
      consumer.take(out, k, shared.vectors().at(use));
      shared.vectors().release_loaded(use++);
      ++tile;
    };
    const auto advance = [&](Tile& ready, Tile& next) {
      start(use + 1, next);
      add(ready);
      finish(next);
    };

    Tile even, odd;
    start(use, even);
    finish(even);
    for (;;) {
      if (tile + 1 == end) {
        add(even);
        break;
      }
      advance(even, odd);
      if (tile + 1 == end) {
        add(odd);
        break;
      }
      advance(odd, even);
    }
    for (int plane = 0; plane < kPlanes; ++plane) shared.held().release(held + plane);
    consumer.end_item(out, item, line);
  }
}

template <class Consumer>
constexpr int kThreads = (Consumer::kRows / 64 + 1) * kWarpgroup;

/// `Steps` counts the sixteens of terms, or is zero for any number.
template <Family F, class Consumer, int Steps = 0, int Helped = 0>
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
    hr::cuda::hopper::keep_registers<kGroups == 3 ? 32 : 40>();
    if (threadIdx.x % kWarpgroup == 0) produce(sweep, shared);
  } else {
    hr::cuda::hopper::claim_registers<kGroups == 3 ? 160 : 232>();
    if constexpr (Steps == 0) {
      consume<F>(sweep, out, shared, group);
    } else {
      consume_ahead<F, Steps, Helped>(sweep, out, shared, group);
    }
  }
#endif
}

template <class Consumer, int Steps>
auto kernel_for(Family family) {
  if (family == Family::laplacian) return sweep_tiles<Family::laplacian, Consumer, Steps>;
  if (family == Family::matern32) return sweep_tiles<Family::matern32, Consumer, Steps>;
  if (family == Family::matern52) return sweep_tiles<Family::matern52, Consumer, Steps>;
  return sweep_tiles<Family::gaussian, Consumer, Steps>;
}

template <class Consumer>
void run(Queue queue, const Sweep& sweep, const typename Consumer::Output& out) {
  const Setting& setting = sweep.setting;
  auto kernel = kernel_for<Consumer, 0>(setting.family);
  if constexpr (std::is_same_v<Consumer, SumOne>) {
    const Index steps = ceil_div(setting.terms(), kPlaneTerms / 2);
    if (steps <= 2) kernel = kernel_for<SumOne, 2>(setting.family);
    if (steps == 3) kernel = kernel_for<SumOne, 3>(setting.family);
    if (steps == 4) kernel = kernel_for<SumOne, 4>(setting.family);
    if (steps == 1 && setting.family == Family::gaussian) kernel = sweep_tiles<Family::gaussian, SumOne, 1, 2>;
  }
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
