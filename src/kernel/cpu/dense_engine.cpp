// The CPU's engine for dense points: it packs the operands of register tiles.
#include <cmath>

#include "kernel/cpu/panel_engine.h"
#include "kernel/settings.h"

namespace hr::kernel {
namespace {

using cpu::kPanelRows;
using cpu::kTileRows;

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
class CpuEngine final : public cpu::PanelEngine<T, DenseEngine> {
  using Base = cpu::PanelEngine<T, DenseEngine>;
  using Base::device, Base::problem, Base::loops, Base::over;

 public:
  CpuEngine(CpuExecutor& device, const Problem& problem) : Base(device, problem), d_(problem.features) {}

  bool has_dot_products() const override { return true; }

  void pair_up(const ArrayView& x, const ArrayView& z, const Axes& axes, bool scores, const ArrayView& out) override {
    const bool distance = is_distance(problem().profile.family);
    over(x.rows(), d_, [&, rows = Grid(x), others = Grid(z), result = Grid(out)](Index i) {
      const double score = exact_score(distance, rows, i, others, i, axes.scale, d_);
      result.set(i, 0, scores ? score : value_of(score, problem().profile));
    });
  }

  void set_centers(const ArrayView& points, const Axes& axes, const CenterOrder& order) override {
    const Index width = loops().width;
    const Index far = points.rows() - order.near;
    axes_ = axes;
    strips_ = {.profile = problem().profile,
               .features = d_,
               .near = ceil_div(order.near, width),
               .count = ceil_div(order.near, width) + ceil_div(far, width),
               .exact_is_double = problem().exact == DType::float64,
               .scale = axes.scale};
    const Index near_slots = strips_.near * width;

    // A strip's spare lanes repeat its last center, and so hold no value that the real pairs lack.
    const auto place = [&](Index slot) { return slot < near_slots ? slot : order.near + slot - near_slots; };
    const auto end = [&](Index slot) { return slot < near_slots ? order.near : points.rows(); };
    const auto center = [&](Index slot) {
      const Index at = std::min(place(slot), end(slot) - 1);
      return order.indices ? order.indices.as<Index>()[at] : at;
    };
    this->arrange(strips_.count, [&](Index slot) { return place(slot) < end(slot) ? center(slot) : -1; });
    near_ = pack_near_points(points, near_slots, width, center);
    far_ = pack_far_points(points, strips_.count * width - near_slots, width,
                           [&](Index i) { return center(near_slots + i); });
    strips_.operands = {near_.as<T>(), far_.data};
  }

  Block pack(const ArrayView& x, bool store) override {
    const Index padded = round_up(x.rows(), kPanelRows);
    const auto row = [&](Index i) { return std::min(i, x.rows() - 1); };
    const Block block{.rows = x.rows(),
                      .near = pack_near_points(x, strips_.near > 0 ? padded : 0, kTileRows, row),
                      .far = pack_far_points(x, strips_.count > strips_.near ? padded : 0, kTileRows, row)};
    return store ? this->stored(block) : block;
  }

 private:
  double operations_per_pair() const override { return static_cast<double>(d_); }
  Index point_bytes() const override { return (d_ + 1) * Base::kSize + d_ * size_of(problem().exact); }

  void evaluate(const Block& block, Index top, Index first, Index last, T* panel) const override {
    const cpu::Operands<T> rows{
        block.near.as<T>() + (block.near.size() > 0 ? top * (d_ + 1) : 0),
        block.far.as<char>() + (block.far.size() > 0 ? top * d_ * size_of(problem().exact) : 0)};
    loops().evaluate(strips_, rows, first, last, panel);
  }

  template <class Pick>
  Array pack_near_points(const ArrayView& points, Index count, Index group, const Pick& pick) {
    Array packed = device().allocate({count, d_ + 1}, dtype_of<T>);
    over(count, d_, [&, x = Grid(points)](Index i) {
      pack_near(x, pick(i), axes_, problem(), group, packed.as<T>() + i / group * group * (d_ + 1) + i % group);
    });
    return packed;
  }

  template <class Pick>
  Array pack_far_points(const ArrayView& points, Index count, Index group, const Pick& pick) {
    Array packed = device().allocate({count * d_}, problem().exact);
    over(count, d_, [&, x = Grid(points), out = Grid(packed)](Index i) {
      const Index row = pick(i);
      for (Index f = 0; f < d_; ++f) out.set((i / group * d_ + f) * group + i % group, 0, x(row, f));
    });
    return packed;
  }

  Index d_;
  cpu::Strips<T> strips_;
  Axes axes_;
  Array near_, far_;
};

}  // namespace

std::unique_ptr<DenseEngine> make_cpu_engine(CpuExecutor& device, const Problem& problem) {
  if (problem.precision == DType::float32) return std::make_unique<CpuEngine<float>>(device, problem);
  return std::make_unique<CpuEngine<double>>(device, problem);
}

}  // namespace hr::kernel
