// Floor: d multiply-adds and about 12 other vector operations a pair, at two a clock.
#include "kernel/cpu/panel.h"

#include "runtime/cpu/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernel/cpu/panel.cpp"
#include <hwy/foreach_target.h>
// After foreach_target.h, which includes this file again for each target.
#include "runtime/cpu/pack-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hr::kernel::cpu::HWY_NAMESPACE {

using hr::HWY_NAMESPACE::Pack;

#include "kernel/kernel_math-inl.h"

constexpr int kVectors = strip_vectors(HWY_TARGET == HWY_AVX3);
template <class T>
constexpr Index kLanes = Pack<T>::kLanes;
template <class T>
constexpr Index kWidth = kVectors * kLanes<T>;
template <class T>
constexpr Index kStripSize = kPanelRows * kWidth<T>;
/// Targets that share each load of K.
constexpr int kColumns = 4;

/// A register tile's dot products over some features. `Adds` them to `out`; `Ends` with the norms, which follow.
template <bool Adds, bool Ends, class T>
HWY_INLINE void dot_run(const T* rows, const T* centers, Index features, T* out) {
  using P = Pack<T>;
  P sums[kTileRows][kVectors];
  for (Index f = 0; f < features; ++f, rows += kTileRows, centers += kWidth<T>) {
    P c[kVectors];
    for (int k = 0; k < kVectors; ++k) c[k] = P::load(centers + k * kLanes<T>);
#pragma GCC unroll 6
    for (int r = 0; r < kTileRows; ++r) {
      const P x = P::broadcast(rows[r]);
      for (int k = 0; k < kVectors; ++k) sums[r][k] = fma(x, c[k], sums[r][k]);
    }
  }
#pragma GCC unroll 6
  for (int r = 0; r < kTileRows; ++r) {
    for (int k = 0; k < kVectors; ++k) {
      T* at = out + r * kWidth<T> + k * kLanes<T>;
      P sum = sums[r][k];
      if constexpr (Adds) sum = sum + P::load(at);
      if constexpr (Ends) sum = sum + P::load(centers + k * kLanes<T>) + P::broadcast(rows[r]);
      sum.store(at);
    }
  }
}

/// Scores of a register tile by dot products, in runs short enough to stay accurate. The norms come last, so that the
/// running sums stay small.
template <class T>
HWY_INLINE void dot_tile(const T* rows, const T* centers, Index d, T* out) {
  constexpr Index kRun = 32;
  if (d <= kRun) {
    dot_run<false, true>(rows, centers, d, out);
    return;
  }
  dot_run<false, false>(rows, centers, kRun, out);
  Index f = kRun;
  for (; f + kRun < d; f += kRun) dot_run<true, false>(rows + f * kTileRows, centers + f * kWidth<T>, kRun, out);
  dot_run<true, true>(rows + f * kTileRows, centers + f * kWidth<T>, d - f, out);
}

/// Scores of a register tile by differences in E, which is T or wider.
template <class T, class E>
void difference_tile(const E* rows, const E* centers, const Grid& scale, Index d, T* out) {
  using P = Pack<E>;
  for (Index lane = 0; lane < kWidth<T>; lane += kLanes<E>) {
    P sums[kTileRows];
    for (Index f = 0; f < d; ++f) {
      const P c = P::load(centers + f * kWidth<T> + lane);
      const P factor(static_cast<const double*>(scale.data)[f * scale.col_stride]);
#pragma GCC unroll 6
      for (int r = 0; r < kTileRows; ++r) {
        const P step = (P::broadcast(rows[f * kTileRows + r]) - c) * factor;
        sums[r] = fma(step, step, sums[r]);
      }
    }
#pragma GCC unroll 6
    for (int r = 0; r < kTileRows; ++r) {
      E scores[kLanes<E>];
      max(sums[r] * P(-0.5), P(kLowestScore)).store(scores);
      for (Index l = 0; l < kLanes<E>; ++l) out[r * kWidth<T> + lane + l] = static_cast<T>(scores[l]);
    }
  }
}

/// Replaces the scores of the Laplacian's close pairs in a register tile.
template <class T>
HWY_INLINE void mend_close_pairs(const T* rows, const T* centers, Index d, T* scores) {
  using P = Pack<T>;
  for (int r = 0; r < kTileRows; ++r, scores += kWidth<T>) {
    const P limit = P::broadcast(rows[d * kTileRows + r] * kCloseShare<T>);
    P highest = P::load(scores);
    for (int k = 1; k < kVectors; ++k) highest = max(highest, P::load(scores + k * kLanes<T>));
    if (!P::any(limit < highest)) continue;
    P sums[kVectors];
    for (Index f = 0; f < d; ++f) {
      for (int k = 0; k < kVectors; ++k) {
        const P step = P::broadcast(rows[f * kTileRows + r]) - P::load(centers + f * kWidth<T> + k * kLanes<T>);
        sums[k] = fma(step, step, sums[k]);
      }
    }
    for (int k = 0; k < kVectors; ++k) {
      const P score = P::load(scores + k * kLanes<T>);
      select(limit < score, sums[k] * P(-0.5), score).store(scores + k * kLanes<T>);
    }
  }
}

template <Family F, class T>
void to_values(const Profile profile, T* strip) {
  // Two steps at once: one chain of dependent operations would leave the vector units waiting.
#pragma GCC unroll 2
  for (T* at = strip; at < strip + kStripSize<T>; at += kLanes<T>) {
    if constexpr (is_distance(F)) {
      distance_value<F>(Pack<T>::load(at)).store(at);
    } else {
      dot_value(Pack<T>::load(at), profile).store(at);
    }
  }
}

template <class T, class E>
void far_scores(const Strips<T>& centers, const void* rows, Index far_strip, T* out) {
  const Index d = centers.features;
  const E* strip = static_cast<const E*>(centers.operands.far) + far_strip * d * kWidth<T>;
  for (Index r = 0; r < kPanelRows; r += kTileRows) {
    difference_tile(static_cast<const E*>(rows) + r * d, strip, centers.scale, d, out + r * kWidth<T>);
  }
}

template <class T>
void near_scores(const Strips<T>& centers, const T* rows, Index near_strip, T* out) {
  const Index d = centers.features;
  const T* strip = centers.operands.near + near_strip * (d + 1) * kWidth<T>;
  for (Index r = 0; r < kPanelRows; r += kTileRows) dot_tile(rows + r * (d + 1), strip, d, out + r * kWidth<T>);
  if (centers.profile.family != Family::laplacian) return;
  for (Index r = 0; r < kPanelRows; r += kTileRows) mend_close_pairs(rows + r * (d + 1), strip, d, out + r * kWidth<T>);
}

template <class T>
void to_any_values(const Profile& profile, T* strip) {
  constexpr std::array kToValues{to_values<Family::gaussian, T>, to_values<Family::laplacian, T>,
                                 to_values<Family::matern32, T>, to_values<Family::matern52, T>,
                                 to_values<Family::linear, T>};
  kToValues.at(static_cast<std::size_t>(std::min(profile.family, Family::linear)))(profile, strip);
}

template <class T>
void evaluate(const Strips<T>& centers, Operands<T> rows, Index first, Index last, T* panel) {
  for (Index strip = first; strip < last; ++strip) {
    T* out = panel + strip * kStripSize<T>;
    if (strip < centers.near) {
      near_scores(centers, rows.near, strip, out);
    } else if (centers.exact_is_double) {
      far_scores<T, double>(centers, rows.far, strip - centers.near, out);
    } else {
      far_scores<T, T>(centers, rows.far, strip - centers.near, out);
    }
    to_any_values(centers.profile, out);
  }
}

template <int C, class T>
void row_sums(const T* panel, Index strips, const T* v, Index targets, double* sums) {
  using P = Pack<T>;
  P partial[kPanelRows][C];
  for (Index strip = 0; strip < strips; ++strip, v += targets * kWidth<T>) {
    P factors[C][kVectors];
#pragma GCC unroll 16
    for (int i = 0; i < C * kVectors; ++i) factors[i / kVectors][i % kVectors] = P::load(v + i * kLanes<T>);
    for (int r = 0; r < kPanelRows; ++r, panel += kWidth<T>) {
      P values[kVectors];
      for (int k = 0; k < kVectors; ++k) values[k] = P::load(panel + k * kLanes<T>);
#pragma GCC unroll 4
      for (int c = 0; c < C; ++c) {
        P sum = partial[r][c];
        for (int k = 0; k < kVectors; ++k) sum = fma(values[k], factors[c][k], sum);
        partial[r][c] = sum;
      }
    }
  }
  for (int r = 0; r < kPanelRows; ++r) {
    for (int c = 0; c < C; ++c) sums[r * targets + c] += static_cast<double>(partial[r][c].sum());
  }
}

template <class T>
void add_row_sums(const T* panel, Index strips, const T* v, Index targets, double* sums) {
  Index c = 0;
  for (; c + kColumns <= targets; c += kColumns)
    row_sums<kColumns>(panel, strips, v + c * kWidth<T>, targets, sums + c);
  for (; c < targets; ++c) row_sums<1>(panel, strips, v + c * kWidth<T>, targets, sums + c);
}

template <int C, class T>
HWY_INLINE void column_sums(const T* strip, const T* u, Index targets, double* totals, const T* next) {
  using P = Pack<T>;
  constexpr int kWays = C == 1 ? 2 : 1;  // Separate sums of even and odd rows hide the latency of a single target.
  constexpr Index kLine = 64 / sizeof(T);
  P sums[kWays][C][kVectors];
  for (Index top = 0; top < kPanelRows; top += kWays) {
#pragma GCC unroll 2
    for (int way = 0; way < kWays; ++way) {
      const Index r = top + way;
      for (Index at = 0; next != nullptr && at < kWidth<T>; at += kLine)
        __builtin_prefetch(next + r * kWidth<T> + at, 0, 1);
#pragma GCC unroll 4
      for (int c = 0; c < C; ++c) {
        const P factor = P::broadcast(u[r * targets + c]);
        for (int k = 0; k < kVectors; ++k) {
          sums[way][c][k] = fma(P::load(strip + r * kWidth<T> + k * kLanes<T>), factor, sums[way][c][k]);
        }
      }
    }
  }
  T flat[C * kWidth<T>];
#pragma GCC unroll 16
  for (int i = 0; i < C * kVectors; ++i) {
    const P first = sums[0][i / kVectors][i % kVectors];
    (kWays == 1 ? first : first + sums[kWays - 1][i / kVectors][i % kVectors]).store(flat + i * kLanes<T>);
  }
  for (Index i = 0; i < C * kWidth<T>; ++i) totals[i] += static_cast<double>(flat[i]);
}

template <class T>
void add_column_sums(const T* panel, Index strips, const T* u, Index targets, double* totals, const T* next) {
  for (Index strip = 0; strip < strips; ++strip, totals += targets * kWidth<T>) {
    const T* values = panel + strip * kStripSize<T>;
    const T* ahead = next != nullptr ? next + strip * kStripSize<T> : nullptr;
    Index c = 0;
    for (; c + kColumns <= targets; c += kColumns) {
      column_sums<kColumns>(values, u + c, targets, totals + c * kWidth<T>, c == 0 ? ahead : nullptr);
    }
    for (; c < targets; ++c) column_sums<1>(values, u + c, targets, totals + c * kWidth<T>, c == 0 ? ahead : nullptr);
  }
}

template <class T>
void add_scaled(const T* panel, Index strips, const T* factors, T* out) {
  using P = Pack<T>;
  for (Index strip = 0; strip < strips; ++strip) {
    for (int r = 0; r < kPanelRows; ++r) {
      for (int k = 0; k < kVectors; ++k, panel += kLanes<T>, out += kLanes<T>) {
        fma(P::load(panel), P::broadcast(factors[r]), P::load(out)).store(out);
      }
    }
  }
}

template <class T>
PanelLoops<T> loops() {
  return {kLanes<T>, kWidth<T>, evaluate<T>, to_any_values<T>, add_row_sums<T>, add_column_sums<T>, add_scaled<T>};
}
PanelLoops<float> float_loops() { return loops<float>(); }
PanelLoops<double> double_loops() { return loops<double>(); }

}  // namespace hr::kernel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hr::kernel::cpu {

HWY_EXPORT(float_loops);
HWY_EXPORT(double_loops);

template <>
PanelLoops<float> panel_loops() {
  return HWY_DYNAMIC_DISPATCH(float_loops)();
}

template <>
PanelLoops<double> panel_loops() {
  return HWY_DYNAMIC_DISPATCH(double_loops)();
}

}  // namespace hr::kernel::cpu
#endif
