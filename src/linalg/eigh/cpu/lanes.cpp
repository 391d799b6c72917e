// A matrix in each lane. Floor: the chain of roots and divisions in QL, about n^2 links of 70 clocks, and beside it
// 4 n^3 operations on the vectors.
#include "linalg/eigh/cpu/lanes.h"

#include <algorithm>
#include <array>

#include "runtime/cpu/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "linalg/eigh/cpu/lanes.cpp"
#include <hwy/foreach_target.h>
// After foreach_target.h, which includes this file again for each target.
#include "linalg/eigh/cpu/numbers-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hr::linalg::spectral::cpu::HWY_NAMESPACE {
namespace {

namespace simd = hr::HWY_NAMESPACE;

/// Matrices of the scalar type T, one in each lane.
template <class T, class P = simd::Pack<RealOf<T>>>
struct Group {
  using R = RealOf<T>;
  using Wide = std::conditional_t<kIsComplex<T>, simd::Complex<P>, P>;
  static constexpr int kLanes = P::kLanes;
  // Vectors may be read and written as their numbers.
  using Number [[gnu::may_alias]] = R;

  simd::Small<Wide, simd::Alone> small;
  simd::Square<Wide> spare;

  /// An odd stride keeps a row's entries in different sets of the cache.
  HWY_INLINE Group(int n, void* room, bool two_matrices) {
    auto* matrix = static_cast<Wide*>(room);
    const int size = n * (n | 1);
    auto* d = reinterpret_cast<P*>(matrix + (two_matrices ? 2 : 1) * size);
    small = {{}, n, {matrix, n | 1}, d, d + n};
    spare = {two_matrices ? matrix + size : nullptr, n | 1};
  }

  static HWY_INLINE R lane_of(const P& pack, int lane) { return reinterpret_cast<const Number*>(&pack)[lane]; }

  static HWY_INLINE T get(const Wide& wide, int lane) {
    const auto* numbers = reinterpret_cast<const Number*>(&wide);
    if constexpr (kIsComplex<T>) {
      return T(numbers[lane], numbers[kLanes + lane]);
    } else {
      return numbers[lane];
    }
  }

  static HWY_INLINE void put(Wide& wide, int lane, T value) {
    auto* numbers = reinterpret_cast<Number*>(&wide);
    numbers[lane] = real(value);
    if constexpr (kIsComplex<T>) numbers[kLanes + lane] = value.im;
  }

  /// Idle lanes repeat the last matrix.
  HWY_INLINE void load(const Stack<T> a, Index first, int count) const {
    const auto [n, matrix] = std::pair(small.n, small.a);
    for (int i = 0; i < n; ++i) {
      for (int j = 0; j <= i; ++j) {
        for (int lane = 0; lane < kLanes; ++lane) put(matrix(i, j), lane, a(first + std::min(lane, count - 1), i, j));
      }
    }
  }

  HWY_INLINE void store(const Problem<T>& problem, Index b, int lane, const simd::Outcome<P>& outcome) const {
    const auto [n, matrix, ranks] = std::tuple(small.n, small.a, problem.ranks);
    R* w = problem.w + b * ranks.count;
    T* v = problem.v != nullptr ? problem.vectors_of(b) : nullptr;
    bool overflows = false;
    for (int j = 0; j < n; ++j) {
      const int slot = ranks.slot(static_cast<int>(lane_of(small.e[j], lane)));
      if (slot < 0) continue;
      w[slot] = lane_of(small.d[j], lane);
      overflows |= is_infinite(w[slot]);
      for (int i = 0; v != nullptr && i < n; ++i) v[i * ranks.count + slot] = get(matrix(i, j), lane);
    }
    problem.report(
        b, Outcome<R>(lane_of(outcome.status, lane), lane_of(outcome.sweeps, lane), lane_of(outcome.residual, lane)),
        overflows);
  }
};

/// `Order`, unless it is zero, lets the compiler unroll the direct method.
template <class T, class P, int Order = 0>
HWY_NOINLINE void solve_in(const Problem<T>& problem, Index first, Index end, void* room) {
  using G = Group<T, P>;
  const int n = Order > 0 ? Order : problem.n;
  alignas(64) std::byte on_stack[sizeof(typename G::Wide) * 2 * kStackOrder * (kStackOrder + 2)];
  const bool vectors = problem.v != nullptr;
  G group(n, n <= kStackOrder ? on_stack : room, problem.jacobi && vectors);
  for (; first < end; first += G::kLanes) {
    const int count = static_cast<int>(std::min<Index>(G::kLanes, end - first));
    group.load(problem.a, first, count);
    auto small = group.small;  // A copy that no store can alias.
    const auto outcome = Order == 0 && problem.jacobi
                             ? small.solve_by_jacobi(group.spare, P::broadcast(problem.tol), problem.max_sweeps)
                             : small.solve_directly(vectors);
    for (int lane = 0; lane < count; ++lane) group.store(problem, first + lane, lane, outcome);
  }
}

template <class T>
void solve(const Problem<T>& problem, Index first, Index end, void* room) {
  using R = RealOf<T>;
  if constexpr (!kIsComplex<T>) {
    // Tiny real matrices have too little other work to fill the waits of QL's chain.
    using Twin = simd::Twin<R>;
    constexpr std::array kUnrolled{solve_in<T, Twin, 1>, solve_in<T, Twin, 2>, solve_in<T, Twin, 3>,
                                   solve_in<T, Twin, 4>};
    if (problem.n <= kStackOrder) {
      const bool unrolls = !problem.jacobi && problem.n <= std::ssize(kUnrolled);
      (unrolls ? kUnrolled.at(problem.n - 1) : solve_in<T, Twin>)(problem, first, end, room);
      return;
    }
  }
  solve_in<T, simd::Pack<R>>(problem, first, end, room);
}

template <class T>
void sweep(T* pivots, T* turned, int matrices, int n, void* room) {
  using G = Group<T>;
  G group(n, room, true);
  for (int first = 0; first < matrices; first += G::kLanes) {
    const int count = std::min(G::kLanes, matrices - first);
    const auto each = [&](const auto& task) {
      for (int j = 0; j < n; ++j) {
        for (int i = 0; i < n; ++i) {
          for (int lane = 0; lane < count; ++lane) task(i, j, lane, ((first + lane) * n + j) * n + i);
        }
      }
    };
    auto small = group.small;
    small.clear(small.a);
    small.clear(group.spare);
    each([&](int i, int j, int lane, int at) { G::put(group.small.a(i, j), lane, pivots[at]); });
    small.rotate_all(group.spare, simd::Pack<RealOf<T>>(0.0) < simd::Pack<RealOf<T>>(1.0));
    each([&](int i, int j, int lane, int at) {
      pivots[at] = G::get(group.small.a(i, j), lane);
      turned[at] = G::get(group.spare(i, j), lane);
    });
  }
}

template <class T>
Lanes<T> lanes_for() {
  return {Group<T>::kLanes, solve<T>, sweep<T>};
}

using AllLanes = std::tuple<Lanes<float>, Lanes<double>, Lanes<Complex<float>>, Lanes<Complex<double>>>;

AllLanes all_lanes() {
  return {lanes_for<float>(), lanes_for<double>(), lanes_for<Complex<float>>(), lanes_for<Complex<double>>()};
}

}  // namespace
}  // namespace hr::linalg::spectral::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hr::linalg::spectral::cpu {

HWY_EXPORT(all_lanes);

template <class T>
Lanes<T> lanes() {
  return std::get<Lanes<T>>(HWY_DYNAMIC_DISPATCH(all_lanes)());
}

template Lanes<float> lanes();
template Lanes<double> lanes();
template Lanes<Complex<float>> lanes();
template Lanes<Complex<double>> lanes();

}  // namespace hr::linalg::spectral::cpu
#endif
