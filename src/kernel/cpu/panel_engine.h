// What the CPU's engines share: panels of rows are dealt out to the threads, and each serves both products from cache.
#pragma once

#include <algorithm>

#include "kernel/cpu/panel.h"
#include "kernel/engine.h"
#include "runtime/cpu/simd.h"
#include "runtime/cpu/threads.h"

namespace hr::kernel::cpu {

/// `Base` is an `Engine`. A subclass says how panels are evaluated.
template <class T, class Base>
class PanelEngine : public Base {
 public:
  PanelEngine(CpuExecutor& device, const Problem& problem)
      : device_(device), problem_(problem), loops_(panel_loops<T>()) {}

  Index tile_rows() const override { return kPanelRows; }

  double seconds_per_pair(bool stored) const override {
    constexpr double kVectorsPerSecond = 4.5e9;
    constexpr double kCoreBytesPerSecond = 1.2e10;
    constexpr double kSocketBytesPerSecond = 8e10;
    constexpr double kProfileOperations = sizeof(T) == 4 ? 12 : 18;
    const double threads = device_.threads();
    const double operations =
        2 * static_cast<double>(problem_.targets) + (stored ? 0 : operations_per_pair() + kProfileOperations);
    const double reading = stored ? sizeof(T) / std::min(kCoreBytesPerSecond * threads, kSocketBytesPerSecond) : 0;
    return reading + operations / (kVectorsPerSecond * loops_.lanes * threads);
  }

  Index block_bytes(Index rows, bool stored) const override {
    return round_up(rows, kPanelRows) * (point_bytes() + (stored ? most_slots() * kSize : 0));
  }

  Index scratch_bytes(Index rows) const override {
    const Index t = problem_.targets;
    const Index shared = most_slots() * (point_bytes() + kWide + t * kSize);
    const Index each = most_slots() * (2 * kPanelRows * kSize + t * kWide) + kPanelRows * t * (kSize + kWide);
    return shared + std::min<Index>(device_.threads(), ceil_div(rows, kPanelRows)) * each;
  }

  void add_product(const Block& block, const ArrayView& v, const ArrayView& u) override {
    const Index t = v.cols();
    const Array packed = pack_vectors(v);
    const Array panels = per_part(block, kPanelRows * slots(), dtype_of<T>);
    const Array all_sums = per_part(block, kPanelRows * t, DType::float64);
    over_panels(block, [&](int part, Index top) {
      auto* sums = part_of<double>(all_sums, part);
      multiply(block, top, packed, t, part_of<T>(panels, part), sums);
      for (Index i = 0; i < rows_from(block, top) * t; ++i) u.as<double>()[top * t + i] += sums[i];
    });
  }

  void add_normal(const Block& block, const ArrayView& v, const ArrayView& weight, const ArrayView& u,
                  const ArrayView& out) override {
    const Index t = out.cols();
    const Array packed = v ? pack_vectors(v) : Array();
    const Array panels = per_part(block, kPanelRows * slots(), dtype_of<T>);
    const Array all_sums = per_part(block, kPanelRows * t, DType::float64);
    const Array all_factors = per_part(block, kPanelRows * t, dtype_of<T>);
    const Array totals = per_part(block, slots() * t, DType::float64);
    device_.assign(totals, just(0.0));
    over_panels(block, [&, weights = grid_or(weight, 1)](int part, Index top) {
      auto* sums = part_of<double>(all_sums, part);
      T* factors = part_of<T>(all_factors, part);
      const T* panel = multiply(block, top, packed, t, part_of<T>(panels, part), sums);
      std::fill_n(factors, kPanelRows * t, T(0));
      for (Index r = 0; r < rows_from(block, top); ++r) {
        for (Index i = r * t; i < (r + 1) * t; ++i) {
          factors[i] = static_cast<T>(weights(top + r, 0) * sums[i] + u.as<double>()[top * t + i]);
        }
      }
      const T* next = block.stored && top + kPanelRows < block.rows ? panel + kPanelRows * slots() : nullptr;
      loops_.add_column_sums(panel, strips_, factors, t, part_of<double>(totals, part), next);
    });
    over_slots(t * totals.rows(), [&](Index slot, Index center) {
      for (Index c = 0; c < t; ++c) {
        for (int part = 0; part < totals.rows(); ++part) {
          out.as<double>()[center * t + c] += part_of<double>(totals, part)[vector_index(slot, c, t)];
        }
      }
    });
  }

  void matrix(const Block& block, const ArrayView& out) override {
    const Array panels = per_part(block, kPanelRows * slots(), dtype_of<T>);
    over_panels(block, [&](int part, Index top) {
      T* panel = part_of<T>(panels, part);
      evaluate(block, top, 0, strips_, panel);
      with_float(out.dtype, [&]<class U>(U) {
        unpack<U>(panel, out.slice_rows(top, kPanelRows), [](U& target, T value) { target = static_cast<U>(value); });
      });
    });
  }

  void fold(const Block& block, const ArrayView& coefficients, Index runs, const ArrayView& out) override {
    const Index size = kPanelRows * slots();
    const Array panels = per_part(block, 2 * size, dtype_of<T>);
    parallel_ranges(parts(block), out.rows() / kPanelRows, [&](int part, Index begin, Index end) {
      const FlushToZero flush;
      T* panel = part_of<T>(panels, part);
      T* sum = panel + size;
      for (Index tile = begin; tile < end; ++tile) {
        std::fill_n(sum, size, T(0));
        for (Index top = tile * runs * kPanelRows; top < (tile + 1) * runs * kPanelRows; top += kPanelRows) {
          std::array<T, kPanelRows> factors{};
          std::copy_n(coefficients.as<double>() + top, kPanelRows, factors.begin());
          over_slabs([&](Index first, Index count, Index at) {
            evaluate_from(block, top, first, panel);
            loops_.add_scaled(panel + at, count, factors.data(), sum + at);
          });
        }
        unpack<double>(sum, out.slice_rows(tile * kPanelRows, kPanelRows),
                       [](double& target, T value) { target += static_cast<double>(value); });
      }
    });
  }

 protected:
  static constexpr Index kSize = sizeof(T);
  static constexpr Index kWide = sizeof(double);

  /// Vector operations for a vector of scores.
  virtual double operations_per_pair() const = 0;
  /// Of a packed row or center.
  virtual Index point_bytes() const = 0;
  /// How many strips `evaluate` takes at once: a multiple of `slab_strips`.
  virtual Index strips_at_once() const { return slab_strips(); }
  /// Fills the strips from `first` up to `last` of the panel whose rows start at `top`.
  virtual void evaluate(const Block& block, Index top, Index first, Index last, T* panel) const = 0;

  CpuExecutor& device() const { return device_; }
  const Problem& problem() const { return problem_; }
  const PanelLoops<T>& loops() const { return loops_; }

  /// `center(slot)` is the center in each lane of each strip, or -1.
  template <class Center>
  void arrange(Index strips, const Center& center) {
    strips_ = strips;
    slots_ = device_.allocate({slots()}, DType::int64);
    in_order_ = true;
    for (Index slot = 0; slot < slots(); ++slot) {
      slots_.as<Index>()[slot] = center(slot);
      in_order_ = in_order_ && center(slot) == (slot < problem_.centers ? slot : -1);
    }
  }

  Block stored(const Block& block) {
    const Array k = device_.allocate({round_up(block.rows, kPanelRows), slots()}, dtype_of<T>);
    over_panels(block, [&](int /*part*/, Index top) { evaluate(block, top, 0, strips_, k.as<T>() + top * slots()); });
    return {.rows = block.rows, .stored = k};
  }

  template <class Task>
  void over(Index count, Index work_each, const Task& task) const {
    parallel_ranges(threads_for(device_.threads(), static_cast<double>(count * work_each)), count,
                    [&](int /*part*/, Index begin, Index end) {
                      for (Index i = begin; i < end; ++i) task(i);
                    });
  }

 private:
  Index slots() const { return strips_ * loops_.width; }
  /// Before the centers are sorted: the near and the far may each end in a partial strip.
  Index most_slots() const { return round_up(problem_.centers, loops_.width) + loops_.width; }
  Index slab_strips() const { return Index{32} * loops_.lanes / loops_.width; }

  /// Makes sure of the slab that starts at `first`, when slabs are taken in order.
  void evaluate_from(const Block& block, Index top, Index first, T* panel) const {
    const Index count = strips_at_once();
    if (first % count == 0) evaluate(block, top, first, std::min(first + count, strips_), panel);
  }

  Index vector_index(Index slot, Index target, Index targets) const {
    return (slot / loops_.width * targets + target) * loops_.width + slot % loops_.width;
  }
  static Index rows_from(const Block& block, Index top) { return std::min<Index>(kPanelRows, block.rows - top); }

  int parts(const Block& block) const {
    const double vectors = static_cast<double>(block.rows * slots()) * operations_per_pair() / loops_.lanes;
    return static_cast<int>(std::min<Index>(threads_for(device_.threads(), vectors), ceil_div(block.rows, kPanelRows)));
  }
  Array per_part(const Block& block, Index size, DType dtype) { return device_.allocate({parts(block), size}, dtype); }
  template <class U>
  static U* part_of(const Array& array, int part) {
    return array.as<U>() + part * array.cols();
  }

  template <class Task>
  void over_slots(Index work_each, const Task& task) const {
    over(slots(), work_each, [&](Index slot) {
      if (const Index center = slots_.as<Index>()[slot]; center >= 0) task(slot, center);
    });
  }

  template <class Task>
  void over_panels(const Block& block, const Task& task) const {
    parallel_ranges(parts(block), ceil_div(block.rows, kPanelRows), [&](int part, Index begin, Index end) {
      const FlushToZero flush;
      for (Index panel = begin; panel < end; ++panel) task(part, panel * kPanelRows);
    });
  }

  /// `task(first strip, strips, place in the panel)`. A slab is still in cache when it is used, and is as long as a
  /// float32 sum may run: 32 terms a lane.
  template <class Task>
  void over_slabs(const Task& task) const {
    const Index slab = slab_strips();
    for (Index first = 0; first < strips_; first += slab) {
      task(first, std::min(slab, strips_ - first), first * loops_.width * kPanelRows);
    }
  }

  Array pack_vectors(const ArrayView& v) {
    const Index t = v.cols();
    Array packed = device_.allocate({slots() * t}, dtype_of<T>);
    std::fill_n(packed.as<T>(), packed.size(), T(0));
    over_slots(t, [&](Index slot, Index center) {
      for (Index c = 0; c < t; ++c)
        packed.as<T>()[vector_index(slot, c, t)] = static_cast<T>(v.as<double>()[center * t + c]);
    });
    return packed;
  }

  /// sums = K v, or zero without v, for the rows from `top`. Returns their panel: stored, or evaluated in `scratch`.
  const T* multiply(const Block& block, Index top, const Array& v, Index t, T* scratch, double* sums) const {
    const T* panel = block.stored ? block.stored.as<T>() + top * slots() : scratch;
    std::fill_n(sums, kPanelRows * t, 0.0);
    over_slabs([&](Index first, Index count, Index at) {
      if (!block.stored) evaluate_from(block, top, first, scratch);
      if (v) loops_.add_row_sums(panel + at, count, v.as<T>() + first * loops_.width * t, t, sums);
    });
    return panel;
  }

  /// `write(out[row, center], value)` for each of a panel's entries.
  template <class U, class Write>
  void unpack(const T* panel, const ArrayView& out, const Write& write) const {
    const Index width = loops_.width;
    for (Index r = 0; r < out.rows(); ++r) {
      U* row = out.as<U>() + r * out.strides[0];
      for (Index first = 0; first < slots(); first += width) {
        const T* values = panel + first * kPanelRows + r * width;
        const Index* centers = slots_.as<Index>() + first;
        if (in_order_ && out.strides[1] == 1 && centers[width - 1] >= 0) {
          for (Index l = 0; l < width; ++l) write(row[first + l], values[l]);
        } else {
          for (Index l = 0; l < width && centers[l] >= 0; ++l) write(row[centers[l] * out.strides[1]], values[l]);
        }
      }
    }
  }

  CpuExecutor& device_;
  Problem problem_;
  PanelLoops<T> loops_;
  Index strips_ = 0;
  Array slots_;
  bool in_order_ = false;
};

}  // namespace hr::kernel::cpu
