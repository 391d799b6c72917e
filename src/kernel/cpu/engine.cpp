// The CPU engine: packs the operands, and deals panels of rows out to the threads.
#include "kernel/engine.h"

#include <algorithm>
#include <cmath>

#include "kernel/cpu/panel.h"
#include "runtime/cpu/simd.h"
#include "runtime/cpu/threads.h"

namespace hr::kernel {
namespace {

using cpu::kPanelRows;
using cpu::kTileRows;

namespace scalar {
using std::abs, std::exp2, std::fma, std::pow, std::sqrt, std::tanh;  // NOLINT(misc-unused-using-decls)
#define HR_MATH inline
#include "kernel/kernel_math-inl.h"
}  // namespace scalar

/// Point i's near operand, at a stride. The norm is that of the rounded z, so that a point is at no distance from
/// itself.
template <class T>
void pack_near(const Grid& x, Index i, const Axes& axes, const Problem& problem, Index stride, T* out) {
  const Index d = problem.features;
  double score = 0;
  for (Index f = 0; f < d; ++f) {
    const auto z = static_cast<T>(axes(x, i, f));
    out[f * stride] = z;
    score -= 0.5 * static_cast<double>(z) * static_cast<double>(z);
  }
  if (!is_distance(problem.profile.family)) {
    score = 0;
  } else if (!(score > kLowestScore)) {
    for (Index f = 0; f < d; ++f) out[f * stride] = 0;
    score = kLowestScore;
  }
  out[d * stride] = static_cast<T>(score);
}

template <class T>
class CpuEngine final : public Engine {
 public:
  CpuEngine(CpuExecutor& device, const Problem& problem)
      : device_(device), problem_(problem), d_(problem.features), loops_(cpu::panel_loops<T>()) {}

  Index tile_rows() const override { return kPanelRows; }

  bool has_dot_products() const override { return true; }

  double seconds_per_pair(bool stored) const override {
    constexpr double kVectorsPerSecond = 4.5e9;
    constexpr double kCoreBytesPerSecond = 1.2e10;
    constexpr double kSocketBytesPerSecond = 8e10;
    constexpr Index kProfileOperations = sizeof(T) == 4 ? 12 : 18;
    const double threads = device_.threads();
    const auto operations = static_cast<double>(2 * problem_.targets + (stored ? 0 : d_ + kProfileOperations));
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

  void pair_up(const ArrayView& x, const ArrayView& z, const Axes& axes, bool scores, const ArrayView& out) override {
    const bool distance = is_distance(problem_.profile.family);
    over(x.rows(), d_, [&, rows = Grid(x), others = Grid(z), result = Grid(out)](Index i) {
      const double score = exact_score(distance, rows, i, others, i, axes.scale, d_);
      result.set(i, 0, scores ? score : scalar::any_value(score, problem_.profile));
    });
  }

  void set_centers(const ArrayView& points, const Axes& axes, const CenterOrder& order) override {
    const Index width = loops_.width;
    const Index far = points.rows() - order.near;
    axes_ = axes;
    strips_ = {.profile = problem_.profile,
               .features = d_,
               .near = ceil_div(order.near, width),
               .count = ceil_div(order.near, width) + ceil_div(far, width),
               .exact_is_double = problem_.exact == DType::float64,
               .scale = axes.scale};
    const Index near_slots = strips_.near * width;
    in_order_ = !order.indices && far == 0;

    // A strip's spare lanes repeat its last center, and so hold no value that the real pairs lack.
    slots_ = device_.allocate({slots()}, DType::int64);
    const auto place = [&](Index slot) { return slot < near_slots ? slot : order.near + slot - near_slots; };
    const auto end = [&](Index slot) { return slot < near_slots ? order.near : points.rows(); };
    const auto center = [&](Index slot) {
      const Index at = std::min(place(slot), end(slot) - 1);
      return order.indices ? order.indices.as<Index>()[at] : at;
    };
    for (Index slot = 0; slot < slots(); ++slot) slots_.as<Index>()[slot] = place(slot) < end(slot) ? center(slot) : -1;
    near_ = pack_near_points(points, near_slots, width, center);
    far_ = pack_far_points(points, slots() - near_slots, width, [&](Index i) { return center(near_slots + i); });
    strips_.operands = {near_.as<T>(), far_.data};
  }

  Block pack(const ArrayView& x, bool store) override {
    const Index padded = round_up(x.rows(), kPanelRows);
    const auto row = [&](Index i) { return std::min(i, x.rows() - 1); };
    Block block{x.rows(),
                pack_near_points(x, strips_.near > 0 ? padded : 0, kTileRows, row),
                pack_far_points(x, strips_.count > strips_.near ? padded : 0, kTileRows, row),
                {}};
    if (!store) return block;
    const Array stored = device_.allocate({padded, slots()}, dtype_of<T>);
    over_panels(block, [&](int /*part*/, Index top) {
      evaluate(block, top, 0, strips_.count, stored.as<T>() + top * slots());
    });
    return {x.rows(), {}, {}, stored};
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
      loops_.add_column_sums(panel, strips_.count, factors, t, part_of<double>(totals, part), next);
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
      evaluate(block, top, 0, strips_.count, panel);
      unpack<T>(panel, out.slice_rows(top, kPanelRows), [](T& target, T value) { target = value; });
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
            evaluate(block, top, first, first + count, panel);
            loops_.add_scaled(panel + at, count, factors.data(), sum + at);
          });
        }
        unpack<double>(sum, out.slice_rows(tile * kPanelRows, kPanelRows),
                       [](double& target, T value) { target += static_cast<double>(value); });
      }
    });
  }

 private:
  static constexpr Index kSize = sizeof(T);
  static constexpr Index kWide = sizeof(double);

  Index slots() const { return strips_.count * loops_.width; }
  /// Before the centers are sorted: the near and the far may each end in a partial strip.
  Index most_slots() const { return round_up(problem_.centers, loops_.width) + loops_.width; }
  Index point_bytes() const { return (d_ + 1) * kSize + d_ * size_of(problem_.exact); }
  Index vector_index(Index slot, Index target, Index targets) const {
    return (slot / loops_.width * targets + target) * loops_.width + slot % loops_.width;
  }
  static Index rows_from(const Block& block, Index top) { return std::min<Index>(kPanelRows, block.rows - top); }

  int parts(const Block& block) const {
    const double vectors = static_cast<double>(block.rows * slots()) * static_cast<double>(d_) / loops_.lanes;
    return static_cast<int>(std::min<Index>(threads_for(device_.threads(), vectors), ceil_div(block.rows, kPanelRows)));
  }
  Array per_part(const Block& block, Index size, DType dtype) { return device_.allocate({parts(block), size}, dtype); }
  template <class U>
  static U* part_of(const Array& array, int part) {
    return array.as<U>() + part * array.cols();
  }

  template <class Task>
  void over(Index count, Index work_each, const Task& task) const {
    parallel_ranges(threads_for(device_.threads(), static_cast<double>(count * work_each)), count,
                    [&](int /*part*/, Index begin, Index end) {
                      for (Index i = begin; i < end; ++i) task(i);
                    });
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
    const Index slab = Index{32} * loops_.lanes / loops_.width;
    for (Index first = 0; first < strips_.count; first += slab) {
      task(first, std::min(slab, strips_.count - first), first * loops_.width * kPanelRows);
    }
  }

  template <class Pick>
  Array pack_near_points(const ArrayView& points, Index count, Index group, const Pick& pick) {
    Array packed = device_.allocate({count, d_ + 1}, dtype_of<T>);
    over(count, d_, [&, x = Grid(points)](Index i) {
      pack_near(x, pick(i), axes_, problem_, group, packed.as<T>() + i / group * group * (d_ + 1) + i % group);
    });
    return packed;
  }

  template <class Pick>
  Array pack_far_points(const ArrayView& points, Index count, Index group, const Pick& pick) {
    Array packed = device_.allocate({count * d_}, problem_.exact);
    over(count, d_, [&, x = Grid(points), out = Grid(packed)](Index i) {
      const Index row = pick(i);
      for (Index f = 0; f < d_; ++f) out.set((i / group * d_ + f) * group + i % group, 0, x(row, f));
    });
    return packed;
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

  void evaluate(const Block& block, Index top, Index first, Index last, T* panel) const {
    const cpu::Operands<T> rows{block.near.as<T>() + (block.near.size() > 0 ? top * (d_ + 1) : 0),
                                block.far.as<char>() + (block.far.size() > 0 ? top * d_ * size_of(problem_.exact) : 0)};
    loops_.evaluate(strips_, rows, first, last, panel);
  }

  /// sums = K v, or zero without v, for the rows from `top`. Returns their panel: stored, or evaluated in `scratch`.
  const T* multiply(const Block& block, Index top, const Array& v, Index t, T* scratch, double* sums) const {
    const T* panel = block.stored ? block.stored.as<T>() + top * slots() : scratch;
    std::fill_n(sums, kPanelRows * t, 0.0);
    over_slabs([&](Index first, Index count, Index at) {
      if (!block.stored) evaluate(block, top, first, first + count, scratch);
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
  Index d_;
  cpu::PanelLoops<T> loops_;
  cpu::Strips<T> strips_;
  Axes axes_;
  Array near_, far_;
  Array slots_;  // The center in each lane of each strip, or -1.
  bool in_order_ = false;
};

}  // namespace

std::unique_ptr<Engine> make_cpu_engine(CpuExecutor& device, const Problem& problem) {
  if (problem.precision == DType::float32) return std::make_unique<CpuEngine<float>>(device, problem);
  return std::make_unique<CpuEngine<double>>(device, problem);
}

}  // namespace hr::kernel
