// The factored methods, all in registers. Floor: M loads and the stores, 149 and 497 bytes for a float32 cell of 9 and
// 27 nodes with its status. Nothing is read twice, so all accesses are marked as streaming.
#include <cstdlib>

#include "headrace/moments_cell.h"
#include "moments/cuda/kernels.h"
#include "runtime/cuda/launch.cuh"

namespace hr::moments::cuda {
namespace {

using hr::cuda::kWarp;

constexpr unsigned kThreads = 128;

/// Eight bytes a thread: with four, a hundred rows at once get only three quarters of the bandwidth.
template <class T>
constexpr int kAbreast = 8 / sizeof(T);

/// A thread's cells: a pair if all rows are aligned for that, and otherwise cells that are a warp apart.
template <class T, bool Paired>
struct Access {
  Index at;
  Index end;
  int mode;

  __device__ Access(Index cells, int mode) : end(cells), mode(mode) {
    const Index thread = blockIdx.x * Index{kThreads} + threadIdx.x;
    at = thread * kAbreast<T> - (Paired ? 0 : threadIdx.x % kWarp * (kAbreast<T> - 1));
  }

  template <class Take>
  __device__ void load(const T* row, const Take& take) const {
    if constexpr (Paired) {
      const float2 pair = __ldcs(reinterpret_cast<const float2*>(row + at));
      take(0) = pair.x;
      take(1) = pair.y;
    } else {
      for (int c = 0; c < kAbreast<T>; ++c) take(c) = c == 0 || at + c * kWarp < end ? __ldcs(row + at + c * kWarp) : 0;
    }
  }

  template <class Out, class Value>
  __device__ void store(Out* row, const Value& value) const {
    if constexpr (Paired) {
      using Pair = std::conditional_t<sizeof(Out) == 1, uchar2, float2>;
      __stcs(reinterpret_cast<Pair*>(row + at), Pair{value(0), value(1)});
    } else {
      for (int c = 0; c < kAbreast<T>; ++c) {
        if (c == 0 || at + c * kWarp < end) {
          if (mode == 0) __stcs(row + at + c * kWarp, value(c)); else row[at + c * kWarp] = value(c);
        }
      }
    }
  }
};

template <class T, int D, int P, bool Paired, bool HasNodes>
__global__ void __launch_bounds__(kThreads) invert_cells(const Inversion job, const cell::Thresholds<T> thresholds, int mode) {
  using Places = cell::Order<D, P>;
  const Access<T, Paired> own(job.cells, mode);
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

template <class T, int D, int P, bool Paired>
void launch_cells(Queue queue, const Inversion& job) {
  const bool has_nodes = job.product == Product::nodes || job.product == Product::expanded;
  hr::cuda::launch(queue, has_nodes ? invert_cells<T, D, P, Paired, true> : invert_cells<T, D, P, Paired, false>,
                   {static_cast<unsigned>(ceil_div(job.cells, kAbreast<T> * kThreads)), kThreads}, job,
                   cell::Thresholds<T>(job.closure.max_skewness, job.closure.min_mass), std::getenv("HR_WB") ? 1 : 0);
}

bool allows_pairs(const Inversion& job) {
  const auto is_aligned = [](const Table& table) {
    return reinterpret_cast<std::uintptr_t>(table.data) % sizeof(float2) == 0 && table.pitch % 2 == 0;
  };
  return !std::getenv("HR_APART") && job.cells % 2 == 0 && is_aligned(job.m) && is_aligned(job.out) && std::ranges::all_of(job.abscissas, is_aligned) &&
         reinterpret_cast<std::uintptr_t>(job.status) % 2 == 0;
}

}  // namespace

void invert_factored(Queue queue, const Inversion& job) {
  with_family(job.closure, [&]<int D, int P>(Family<D, P>) {
    if (!job.closure.single) return launch_cells<double, D, P, false>(queue, job);
    (allows_pairs(job) ? launch_cells<float, D, P, true> : launch_cells<float, D, P, false>)(queue, job);
  });
}

}  // namespace hr::moments::cuda
