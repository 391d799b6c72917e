// The factored methods, all in registers. Floor: M loads and the stores, 149 and 497 bytes for a float32 cell of 9 and
// 27 nodes with its status. Results are marked as streaming.
#include "headrace/moments_cell.h"
#include "moments/cuda/kernels.h"
#include "runtime/cuda/launch.cuh"

namespace hr::moments::cuda {
namespace {

using hr::cuda::kWarp;

constexpr unsigned kThreads = 128;
constexpr int kSector = 32;

/// Eight bytes a thread: with four, a hundred rows at once get only three quarters of the bandwidth.
template <class T>
constexpr int kAbreast = 8 / sizeof(T);

/// A thread's cells, where every row of the result starts with a sector of memory.
template <class T>
struct Aligned {
  static constexpr int kAdvance = kWarp * kAbreast<T>;
  static constexpr int kLead = 0;

  Index at = (blockIdx.x * Index{kThreads} + threadIdx.x) * kAbreast<T>;

  __device__ explicit Aligned(Index /*cells*/) {}

  template <class Take>
  __device__ void load(const T* row, const Take& take) const {
    if constexpr (kAbreast<T> == 1) {
      take(0) = __ldcs(row + at);
    } else {
      const float2 pair = __ldcs(reinterpret_cast<const float2*>(row + at));
      take(0) = pair.x;
      take(1) = pair.y;
    }
  }

  template <class Out, class Value>
  __device__ void store(Out* row, const Value& value) const {
    if constexpr (kAbreast<T> == 1) {
      __stcs(row + at, value(0));
    } else {
      using Pair = std::conditional_t<sizeof(Out) == 1, uchar2, float2>;
      __stcs(reinterpret_cast<Pair*>(row + at), Pair{value(0), value(1)});
    }
  }
};

/// For rows that start anywhere. A sector that two warps each write in part costs a third of the bandwidth. So warps
/// overlap by a sector's cells, and each writes the whole sectors that it has of a row. Warps still share lines of
/// the cache, so these stores are not marked as streaming.
template <class T>
struct Overlapping {
  static constexpr int kLead = kSector / sizeof(T);
  static constexpr int kAdvance = kWarp * kAbreast<T> - kLead;

  int lane = threadIdx.x % kWarp;
  Index at = (blockIdx.x * Index{kThreads} + threadIdx.x) / kWarp * kAdvance - kLead + lane;
  bool exists[kAbreast<T>];

  __device__ explicit Overlapping(Index cells) {
    for (int c = 0; c < kAbreast<T>; ++c) exists[c] = at + c * kWarp >= 0 && at + c * kWarp < cells;
  }

  template <class Take>
  __device__ void load(const T* row, const Take& take) const {
    for (int c = 0; c < kAbreast<T>; ++c) take(c) = exists[c] ? __ldg(row + at + c * kWarp) : 0;
  }

  template <class Out, class Value>
  __device__ void store(Out* row, const Value& value) const {
    const unsigned shift = -static_cast<unsigned>(reinterpret_cast<std::uintptr_t>(row) / sizeof(Out)) % kLead;
    for (int c = 0; c < kAbreast<T>; ++c) {
      if (exists[c] && lane + c * kWarp - shift < kAdvance) row[at + c * kWarp] = value(c);
    }
  }
};

template <class T, int D, int P, class Access, bool HasNodes>
__global__ void __launch_bounds__(kThreads) invert_cells(const Inversion job, const cell::Thresholds<T> thresholds) {
  using Places = cell::Order<D, P>;
  const Access own(job.cells);
  if (own.at >= job.cells) return;
  T rule[kAbreast<T>][Places::kRule];
#pragma unroll
  for (int a = 0; a < Places::kMoments; ++a) own.load(job.m.row<T>(a), [&](int c) -> T& { return rule[c][a]; });
  if (job.product != Product::expanded) {
    unsigned char status[kAbreast<T>];
#pragma unroll
    for (int c = 0; c < kAbreast<T>; ++c) {
      const cell::Factors<T, D, P> factors(rule[c], thresholds);
      status[c] = static_cast<unsigned char>(factors.status());
      if (HasNodes || job.product == Product::factored) {
        factors.write(rule[c]);
      } else if (cell::realize_in_range(factors, rule[c], rule[c])) {
        status[c] = Status::kInvalid;
      }
      if (status[c] == Status::kInvalid && job.flag != nullptr) *job.flag = 1;
    }
    if (job.status != nullptr) own.store(job.status, [&](int c) { return status[c]; });
  }
  if constexpr (HasNodes) {
#pragma unroll
    for (int c = 0; c < kAbreast<T>; ++c) cell::complete_rule<D, P>(rule[c]);
#pragma unroll
    for (int node = 0; node < Places::kNodes; ++node) {
      own.store(job.out.row<T>(node), [&](int c) { return cell::node_weight<D, P>(rule[c], node); });
#pragma unroll
      for (int i = 0; i < D; ++i) {
        own.store(job.abscissas[i].row<T>(node), [&](int c) { return cell::node_abscissa<D, P>(rule[c], i, node); });
      }
    }
  } else if (job.out.data != nullptr) {
#pragma unroll
    for (int a = 0; a < Places::kMoments; ++a) own.store(job.out.row<T>(a), [&](int c) { return rule[c][a]; });
  }
}

template <class T, int D, int P, class Access>
void launch_cells(Queue queue, const Inversion& job) {
  const bool has_nodes = job.product == Product::nodes || job.product == Product::expanded;
  const Index blocks = ceil_div(job.cells + Access::kLead, Access::kAdvance * (kThreads / kWarp));
  hr::cuda::launch(queue, has_nodes ? invert_cells<T, D, P, Access, true> : invert_cells<T, D, P, Access, false>,
                   {static_cast<unsigned>(blocks), kThreads}, job,
                   cell::Thresholds<T>(job.closure.max_skewness, job.closure.min_mass));
}

template <class T, int D, int P>
void invert_as(Queue queue, const Inversion& job) {
  const auto is_aligned = [](const Table& table, Index bytes = kSector) {
    return reinterpret_cast<std::uintptr_t>(table.data) % bytes == 0 && table.pitch * Index{sizeof(T)} % bytes == 0;
  };
  const bool aligned = job.cells % kAbreast<T> == 0 && is_aligned(job.m, sizeof(float2)) && is_aligned(job.out) &&
                       std::ranges::all_of(job.abscissas, is_aligned) && is_aligned({job.status}, kAbreast<T>);

  (aligned ? launch_cells<T, D, P, Aligned<T>> : launch_cells<T, D, P, Overlapping<T>>)(queue, job);
}

}  // namespace

void invert_factored(Queue queue, const Inversion& job) {
  with_family(job.closure, [&]<int D, int P>(Family<D, P>) {
    (job.closure.single ? invert_as<float, D, P> : invert_as<double, D, P>)(queue, job);
  });
}

}  // namespace hr::moments::cuda
