// A fused pass over tiles of rows, whose registers stay in the first cache.
// Floor: a read of each array, and a write of the values and derivatives.
#include <algorithm>
#include <atomic>

#include "ad/cpu/loops.h"
#include "ad/sweep.h"
#include "runtime/cpu/simd.h"
#include "runtime/cpu/threads.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ad/cpu/sweep.cpp"
#include <hwy/foreach_target.h>
// After foreach_target.h, which includes this file again for each target.
#include "runtime/cpu/pack-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hr::ad::cpu::HWY_NAMESPACE {

using hr::HWY_NAMESPACE::Pack;

/// Rows of a tile that are neighbours along the last axis.
struct Line {
  Shape first;
  int lane = 0;
  int length = 0;

  Index start(const Access& access) const {
    Index place = access.offset;
    for (int axis = 0; axis < first.size(); ++axis) place += first[axis] * access.strides[axis];
    return place;
  }
  Index step(const Access& access) const { return access.strides[first.size() - 1]; }
};

template <class From, class To>
HWY_INLINE void copy_line(const From* from, Index step, To* out, Index out_step, int count) {
  int i = 0;
  if constexpr (std::is_same_v<From, To>) {
    constexpr int kLanes = Pack<To>::kLanes;
    if (step == 1 && out_step == 1) {
#pragma GCC unroll 4
      for (; i + kLanes <= count; i += kLanes) Pack<To>::load(from + i).store(out + i);
    }
  }
  for (; i < count; ++i) out[i * out_step] = static_cast<To>(from[i * step]);
}

template <class T>
class Tile {
 public:
  Tile(const Sweep& sweep, const SweepJob& job, const std::vector<double>& invariants)
      : sweep_(sweep), job_(job), width_(width_for(sweep)), memory_((sweep.program.registers() + 1) * width_) {
    void* start = memory_.data();
    std::size_t room = memory_.size() * sizeof(T);
    registers_ = static_cast<T*>(std::align(sizeof(Pack<T>), 1, start, room));
    for (std::size_t k = 0; k < invariants.size(); ++k) {
      std::fill_n(in_register(sweep.program.invariants()[k]), width_, static_cast<T>(invariants[k]));
    }
    for (int k = 1; k <= sweep.width; ++k) derivatives_.push_back(in_register(sweep.program.output(k)));
  }

  /// Says whether all derivatives were finite.
  bool run(Index begin, Index end) {
    bool is_finite = true;
    for (Index first = begin; first < end; first += width_) {
      const auto count = static_cast<int>(std::min<Index>(width_, end - first));
      find_lines(first, count);
      for (const Line& line : lines_) {
        for (const Sweep::Load& load : sweep_.loads) {
          load.dtype == DType::float32 ? read<float>(load, line) : read<double>(load, line);
        }
      }
      sweep_.program.run(1, registers_, width_);
      for (const Line& line : lines_) {
        sweep_.value.dtype == DType::float32 ? write_values<float>(line) : write_values<double>(line);
        if (!job_.with_derivatives) continue;
        sweep_.first.dtype == DType::float32 ? write_rows<float>(line) : write_rows<double>(line);
      }
      if (job_.with_derivatives) is_finite &= are_finite(count);
    }
    return is_finite;
  }

 private:
  static int width_for(const Sweep& sweep) {
    constexpr int kCacheBytes = 32 << 10;
    constexpr int kStep = 256 / sizeof(T);  // Four of the longest vectors.
    const int fitting = kCacheBytes / static_cast<int>(sizeof(T)) / std::max(sweep.program.registers(), 1);
    return std::clamp(fitting / kStep, 2, 8) * kStep;
  }

  T* in_register(int number) const { return registers_ + static_cast<Index>(number) * width_; }
  template <class Element>
  Element* array(int number) const {
    return static_cast<Element*>(job_.arrays[number]);
  }

  void find_lines(Index row, int count) {
    const Shape& extents = sweep_.extents;
    const int last = extents.size() - 1;
    Shape node = extents;
    for (int axis = last; axis >= 0; row /= extents[axis--]) node[axis] = row % extents[axis];
    lines_.clear();
    for (int lane = 0; lane < count; lane += lines_.back().length) {
      lines_.push_back({node, lane, static_cast<int>(std::min<Index>(count - lane, extents[last] - node[last]))});
      node[last] = 0;
      for (int axis = last - 1; axis >= 0 && ++node[axis] == extents[axis]; --axis) node[axis] = 0;
    }
  }

  template <class From>
  HWY_INLINE void read(const Sweep::Load& load, const Line& line) const {
    T* const out = in_register(load.variable) + line.lane;
    if (load.table == Access::kNone) {
      return copy_line(array<From>(load.array) + line.start(load), line.step(load), out, 1, line.length);
    }
    const Index* const places = array<Index>(load.table) + line.start(load);
    const From* const from = load.array == Access::kNone ? nullptr : array<From>(load.array);
    for (int i = 0; i < line.length; ++i) {
      out[i] = places[i] < 0 ? T(0) : from == nullptr ? T(1) : static_cast<T>(from[places[i]]);
    }
  }

  template <class To>
  void write_values(const Line& line) const {
    const Access& to = sweep_.value;
    const T* const values = in_register(sweep_.program.output(0)) + line.lane;
    To* const out = array<To>(to.array);
    if (to.table == Access::kNone) return copy_line(values, 1, out + line.start(to), line.step(to), line.length);
    const Index* const places = array<Index>(to.table) + line.start(to);
    for (int i = 0; i < line.length; ++i) out[places[i]] = static_cast<To>(values[i]);
  }

  template <class To>
  void write_rows(const Line& line) const {
    const Access& starts = sweep_.starts;
    const Index none = 0;
    const Index* const more = starts.array == Access::kNone ? &none : array<Index>(starts.array) + line.start(starts);
    const Index more_step = starts.array == Access::kNone ? 0 : line.step(starts);
    To* const out = array<To>(sweep_.first.array) + line.start(sweep_.first);
    const Index step = line.step(sweep_.first);
    const T* const* const from = derivatives_.data();
    const int width = sweep_.width;
    for (int i = 0; i < line.length; ++i) {
      To* const row = out + i * step + more[i * more_step];
      for (int k = 0; k < width; ++k) row[k] = static_cast<To>(from[k][line.lane + i]);
    }
  }

  bool are_finite(int count) const {
    using V = Pack<T>;
    V sum;
    T rest = 0;
    for (const T* values : derivatives_) {
      V own;
      int i = 0;
      for (; i + V::kLanes <= count; i += V::kLanes) own = fma(V::load(values + i), V(), own);
      for (; i < count; ++i) rest += values[i] * 0;
      sum = sum + own;
    }
    return sum.sum() + rest == 0;
  }

  const Sweep& sweep_;
  const SweepJob& job_;
  int width_;
  std::vector<T> memory_;
  T* registers_ = nullptr;
  std::vector<const T*> derivatives_;
  std::vector<Line> lines_;
};

bool sweep_rows(const Sweep& sweep, const SweepJob& job, const std::vector<double>& invariants, Index begin,
                Index end) {
  if (sweep.dtype == DType::float32) return Tile<float>(sweep, job, invariants).run(begin, end);
  return Tile<double>(sweep, job, invariants).run(begin, end);
}

}  // namespace hr::ad::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hr::ad::cpu {

HWY_EXPORT(sweep_rows);

void sweep(const Sweep& sweep, const SweepJob& job, int threads) {
  const std::vector<double> invariants = sweep.invariants(job.numbers);
  const int parts =
      threads_for(threads, static_cast<double>(sweep.rows()) * (sweep.program.steps() + sweep.width + 1) / 4);
  parallel_ranges(parts, sweep.rows(), [&](int /*part*/, Index begin, Index end) {
    if (!HWY_DYNAMIC_DISPATCH(sweep_rows)(sweep, job, invariants, begin, end)) std::atomic_ref(*job.alarm).store(1);
  });
}

}  // namespace hr::ad::cpu
#endif
