// The GPU engine: picks a route for the near centers and one for the far, and decides between evaluating K in each
// product and writing it down once for both.
#include "kernel/engine.h"

#include "kernel/cuda/route.h"

namespace hr::kernel {
namespace {

using namespace cuda;

/// Centers that share a route.
struct Group {
  std::unique_ptr<Route> route;  ///< Null if no center can belong here.
  Array Block::* rows;
  Array packed;
  Selection centers;

  Side side() const { return {packed.data, centers}; }
  Side side_of(const Block& block) const { return {(block.*rows).data, {.count = block.rows}}; }
};

class CudaEngine final : public DenseEngine {
 public:
  CudaEngine(linalg::Dense& dense, const Problem& problem)
      : dense_(dense), gpu_(dynamic_cast<hr::cuda::CudaExecutor&>(dense.device())), problem_(problem) {
    const bool distance = is_distance(problem.profile.family);
    const bool narrow = problem.precision == DType::float32;
    splits_ = distance && narrow && gpu_.is_hopper();
    // With so few features, too many of the Laplacian's pairs are close, and differences are cheap.
    const bool crowded = problem.profile.family == Family::laplacian && problem.features <= (narrow ? 4 : 2);
    if (distance) far_.route = make_difference_route(gpu_, problem);
    if (splits_ && !crowded) near_.route = make_split_route(gpu_, problem);
    if (!distance || (!narrow && !crowded)) near_.route = make_dot_route(gpu_, problem);
  }

  Index tile_rows() const override { return kTile; }
  bool has_dot_products() const override { return near_.route != nullptr; }

  double seconds_per_pair(bool stored) const override {
    constexpr double kClocksPerSecond = 1.7e9;
    const double fresh = std::min(2 * usual().sum_clocks(problem_.targets), panel_clocks(2));
    return (stored ? 2 * reading_clocks() : fresh) / (kClocksPerSecond * gpu_.queue().multiprocessors);
  }

  Index block_bytes(Index rows, bool stored) const override {
    return round_up(rows, kPadding) * bytes_per_point() + (stored ? panel_bytes(rows) : 0);
  }

  Index scratch_bytes(Index rows) const override {
    const Index m = problem_.centers;
    const Index t = problem_.targets;
    Index sums = 0;
    for (const auto& [held, streamed] : {std::pair(rows, m), std::pair(m, rows)}) {
      for (const Group* group : {&near_, &far_}) {
        if (group->route) sums = std::max(sums, group->route->scratch_bytes(held, streamed, t));
      }
      if (splits_ && (problem_.may_store || prefers_panel(2))) {
        sums = std::max(sums, stored_product_bytes(gpu_.queue(), held, streamed, t));
      }
    }
    return round_up(m, kPadding) * bytes_per_point() + sums + (prefers_panel(2) ? panel_bytes(rows) : 0) +
           rows * t * size_of(DType::float64);
  }

  void pair_up(const ArrayView& x, const ArrayView& z, const Axes& axes, bool scores, const ArrayView& out) override {
    cuda::pair_up(gpu_.queue(), problem_.profile, x, z, axes, scores, out);
  }

  void set_centers(const ArrayView& points, const Axes& axes, const CenterOrder& order) override {
    axes_ = axes;
    order_ = order.indices;
    near_.centers = {order_.as<Index>(), 0, order.near};
    far_.centers = {order_.as<Index>(), order.near, points.rows() - order.near};
    for (Group* group : {&near_, &far_}) {
      if (group->centers.count == 0) continue;
      group->packed = gpu_.allocate_bytes(group->centers.padded() * group->route->bytes_per_point());
      group->route->pack(points, axes, true, group->side());
      groups_.push_back(group);
    }
  }

  Block pack(const ArrayView& x, bool store) override {
    Block block{.rows = x.rows()};
    for (const Group* group : groups_) {
      block.*group->rows = gpu_.allocate_bytes(round_up(x.rows(), kPadding) * group->route->bytes_per_point());
      group->route->pack(x, axes_, false, group->side_of(block));
    }
    return store ? Block{.rows = x.rows(), .stored = panel_of(block)} : block;
  }

  void add_product(const Block& block, const ArrayView& v, const ArrayView& u) override {
    multiply(ready(block, 1), false, v, u);
  }

  void add_normal(const Block& block, const ArrayView& v, const ArrayView& weight, const ArrayView& u,
                  const ArrayView& out) override {
    const Block k = ready(block, v ? 2 : 1);
    if (v && weight) {
      const Array product = gpu_.zeros(u.shape);
      multiply(k, false, v, product);
      gpu_.assign(u, multiply_add(weight, product, u));
    } else if (v) {
      multiply(k, false, v, u);
    }
    multiply(k, true, u, out);
  }

  void matrix(const Block& block, const ArrayView& out) override { write(block, {out, out.rows()}); }

  void fold(const Block& block, const ArrayView& coefficients, Index runs, const ArrayView& out) override {
    write(block, {out, out.rows(), coefficients.as<double>(), runs});
  }

 private:
  const Route& usual() const { return near_.route ? *near_.route : *far_.route; }
  Index bytes_per_point() const {
    return (near_.route ? near_.route->bytes_per_point() : 0) + (far_.route ? far_.route->bytes_per_point() : 0);
  }

  // Only Hopper's fp16 kernel multiplies float32 entries accurately; elsewhere a panel is float64, for cuBLAS.
  DType panel_type() const { return splits_ ? DType::float32 : DType::float64; }
  Index panel_bytes(Index rows) const {
    return round_up(rows, kTile) * round_up(problem_.centers, kTile) * size_of(panel_type());
  }
  double reading_clocks() const {
    return splits_ ? stored_product_clocks(problem_.targets)
                   : std::max(0.6, static_cast<double>(problem_.targets) / 100);
  }
  double panel_clocks(int products) const {
    const double writing = splits_ ? 0.3 : 0.6;
    return std::max(writing, usual().evaluation_clocks()) + products * reading_clocks();
  }
  bool prefers_panel(int products) const {
    return panel_clocks(products) < products * usual().sum_clocks(problem_.targets);
  }

  void write(const Block& block, const Sink& sink) {
    for (const Group* group : groups_) group->route->write(group->side(), group->side_of(block), sink);
  }

  Array panel_of(const Block& block) {
    const Index m = problem_.centers;
    Array panel = gpu_.allocate({round_up(block.rows, kTile), round_up(m, kTile)}, panel_type());
    gpu_.assign(panel.slice_rows(block.rows, kTile), just(0.0));
    gpu_.assign(panel.slice_cols(m, kTile), just(0.0));
    matrix(block, panel.slice_rows(0, block.rows).slice_cols(0, m));
    return panel;
  }

  /// The block in the form in which so many products are fastest.
  Block ready(const Block& block, int products) {
    return block.stored || !prefers_panel(products) ? block : Block{.rows = block.rows, .stored = panel_of(block)};
  }

  /// out += K v, or K' v.
  void multiply(const Block& block, bool transposed, const ArrayView& v, const ArrayView& out) {
    if (block.stored && splits_) {
      add_stored_product(gpu_, block.stored, transposed, v, out);
    } else if (block.stored) {
      const ArrayView k = block.stored.slice_rows(0, block.rows).slice_cols(0, problem_.centers);
      dense_.multiply(1, transposed ? k.transposed() : k, v, 1, out);
    } else {
      for (const Group* group : groups_) {
        const Side rows = group->side_of(block);
        group->route->add_sums(transposed ? group->side() : rows, transposed ? rows : group->side(), v, out);
      }
    }
  }

  linalg::Dense& dense_;
  hr::cuda::CudaExecutor& gpu_;
  Problem problem_;
  bool splits_ = false;
  Group near_{.rows = &Block::near};
  Group far_{.rows = &Block::far};
  std::vector<const Group*> groups_;  // Those that have centers.
  Axes axes_;
  Array order_;
};

}  // namespace

extern "C" DenseEngine* headrace_cuda_kernel_engine(linalg::Dense& dense, const Problem& problem) {
  return new CudaEngine(dense, problem);
}

}  // namespace hr::kernel
