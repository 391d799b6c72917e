// The factored methods, all in registers. Floor: M loads and the stores, 149 and 497 bytes for a float32 cell of 9 and
// 27 nodes with its status. Nothing is read twice, so all accesses are marked as streaming.
#include <cstdlib>

#include "headrace/moments_cell.h"
#include "moments/cuda/kernels.h"
#include "runtime/cuda/launch.cuh"

namespace hr::moments::cuda {
namespace {

template <class T, int W>
struct alignas(W * sizeof(T)) Abreast {
  T of[W];
};

template <int Bytes>
using Word = std::conditional_t<
    Bytes == 1, char,
    std::conditional_t<Bytes == 2, short,
                       std::conditional_t<Bytes == 4, int, std::conditional_t<Bytes == 8, int2, int4>>>>;

template <int W, class T>
__device__ __forceinline__ Abreast<T, W> load(const T* from) {
  return scalars::bits_as<Abreast<T, W>>(__ldcs(reinterpret_cast<const Word<W * sizeof(T)>*>(from)));
}

template <int W, class T, class Value>
__device__ __forceinline__ void store(T* out, const Value& value) {
  Abreast<T, W> values;
#pragma unroll
  for (int c = 0; c < W; ++c) values.of[c] = value(c);
  __stcs(reinterpret_cast<Word<sizeof values>*>(out), scalars::bits_as<Word<sizeof values>>(values));
}

/// A thread takes W neighboring cells.
template <class T, int D, int P, int W, bool HasNodes>
__global__ void invert_cells(const Inversion job, const cell::Thresholds<T> thresholds, Index first, Index end) {
  using Places = cell::Order<D, P>;
  const Index at = first + (blockIdx.x * Index{blockDim.x} + threadIdx.x) * W;
  if (at >= end) return;
  T rule[W][Places::kRule];
#pragma unroll
  for (int a = 0; a < Places::kMoments; ++a) {
    const Abreast<T, W> m = load<W>(job.m.row<T>(a) + at);
#pragma unroll
    for (int c = 0; c < W; ++c) rule[c][a] = m.of[c];
  }
  if (job.product != Product::expanded) {
    unsigned char status[W];
#pragma unroll
    for (int c = 0; c < W; ++c) {
      const cell::Factors<T, D, P> factors(rule[c], thresholds);
      status[c] = static_cast<unsigned char>(factors.status());
      if (HasNodes || job.product == Product::factored) {
        factors.write(rule[c]);
      } else if (cell::realize_in_range(factors, rule[c], rule[c])) {
        status[c] = Status::kInvalid;
      }
      if (status[c] == Status::kInvalid && job.flag != nullptr) *job.flag = 1;
    }
    if (job.status != nullptr) store<W>(job.status + at, [&](int c) { return status[c]; });
  }
  if constexpr (HasNodes) {
#pragma unroll
    for (int c = 0; c < W; ++c) cell::complete_rule<D, P>(rule[c]);
#pragma unroll
    for (int node = 0; node < Places::kNodes; ++node) {
      store<W>(job.out.row<T>(node) + at, [&](int c) { return cell::node_weight<D, P>(rule[c], node); });
#pragma unroll
      for (int i = 0; i < D; ++i) {
        store<W>(job.abscissas[i].row<T>(node) + at,
                 [&](int c) { return cell::node_abscissa<D, P>(rule[c], i, node); });
      }
    }
  } else if (job.out.data != nullptr) {
#pragma unroll
    for (int a = 0; a < Places::kMoments; ++a) store<W>(job.out.row<T>(a) + at, [&](int c) { return rule[c][a]; });
  }
}

template <class T, int D, int P, int W>
void launch_range(Queue queue, const Inversion& job, Index first, Index end) {
  const char* text = std::getenv("HR_THREADS");
  const unsigned kThreads = text != nullptr ? std::atoi(text) : 256;
  if (first == end) return;
  const bool has_nodes = job.product == Product::nodes || job.product == Product::expanded;
  hr::cuda::launch(queue, has_nodes ? invert_cells<T, D, P, W, true> : invert_cells<T, D, P, W, false>,
                   {static_cast<unsigned>(ceil_div(end - first, W * kThreads)), kThreads}, job,
                   cell::Thresholds<T>(job.closure.max_skewness, job.closure.min_mass), first, end);
}

template <class T, int W>
bool is_aligned(const Inversion& job) {
  const auto aligned = [](const Table& table) {
    return reinterpret_cast<std::uintptr_t>(table.data) % (W * sizeof(T)) == 0 && table.pitch % W == 0;
  };
  return aligned(job.m) && aligned(job.out) && std::ranges::all_of(job.abscissas, aligned) &&
         reinterpret_cast<std::uintptr_t>(job.status) % W == 0;
}

template <class T, int D, int P>
void launch_all(Queue queue, const Inversion& job) {
  const char* text = std::getenv("HR_WIDTH");
  const int width = text != nullptr ? std::atoi(text) : 1;
  Index wide = 0;
  if (width == 2 && is_aligned<T, 2>(job)) launch_range<T, D, P, 2>(queue, job, 0, wide = job.cells / 2 * 2);
  if constexpr (sizeof(T) == 4) {
    if (width == 4 && is_aligned<T, 4>(job)) launch_range<T, D, P, 4>(queue, job, 0, wide = job.cells / 4 * 4);
  }
  launch_range<T, D, P, 1>(queue, job, wide, job.cells);
}

}  // namespace

void invert_factored(Queue queue, const Inversion& job) {
  with_family(job.closure, [&]<int D, int P>(Family<D, P>) {
    (job.closure.single ? launch_all<float, D, P> : launch_all<double, D, P>)(queue, job);
  });
}

}  // namespace hr::moments::cuda
