#include "kernel/cuda/route.h"
#include "kernel/cuda/split.h"

namespace hr::kernel::cuda {
namespace {

using namespace split;
constexpr Index kNumber = size_of(DType::float64);

/// The packed columns of v, their factors, and the items' sums.
Index sum_bytes(Index streamed, Index items, Index tile_rows, Index width) {
  return width * (round_up(streamed, kPadding) * size_of(DType::float32) + (2 + items * tile_rows) * kNumber);
}

/// out += K v in groups of `width` columns; `sweep(packed v, partials)` multiplies one group.
template <class Sweep>
void add_by_groups(hr::cuda::CudaExecutor& gpu, const Schedule& schedule, int tile_rows, int width,
                   const Selection& held, const Selection& streamed, const ArrayView& v, const ArrayView& out,
                   const Sweep& sweep) {
  const Array packed = gpu.allocate({streamed.padded(), width}, DType::float32);
  const Array factors = width > 1 ? gpu.allocate({2, width}) : Array();
  const Array sums = gpu.allocate({schedule.items(), tile_rows, width});
  const Partials partials{sums.as<double>(), tile_rows, width};
  for (Index first = 0; first < v.cols(); first += width) {
    if (width == 1) {
      pack_column(gpu.queue(), Columns(v, first, width), streamed, packed.as<float>());
    } else {
      pack_columns(gpu.queue(), Columns(v, first, width), streamed, width, packed.data, factors.as<double>());
    }
    sweep(packed.data, partials);
    add_partials(gpu.queue(), partials, schedule, factors.as<double>(), held, Columns(out, first, width));
  }
}

class SplitRoute final : public Route {
 public:
  SplitRoute(hr::cuda::CudaExecutor& gpu, const Problem& problem)
      : gpu_(gpu), setting_{problem.profile.family, static_cast<int>(problem.features)} {}

  double evaluation_clocks() const override {
    const double special = setting_.family == Family::gaussian ? 1.0 / 16 : 2.0 / 16;
    return std::max(special, 0.065 * setting_.planes());
  }

  double sum_clocks(Index targets) const override {
    constexpr double kSecondProduct = 0.05;
    return targets == 1 ? evaluation_clocks()
                        : static_cast<double>(ceil_div(targets, kManyColumns)) * (evaluation_clocks() + kSecondProduct);
  }

  Index bytes_per_point() const override { return Index{setting_.planes()} * kLineBytes; }

  Index scratch_bytes(Index held, Index streamed, Index targets) const override {
    const Index items =
        Schedule::most_items(ceil_div(held, kHeldRows), ceil_div(streamed, kTile), slots(), least_splits());
    return sum_bytes(streamed, items, kHeldRows, width_for(targets));
  }

  void pack(const ArrayView& points, const Axes& axes, bool centers, const Side& out) override {
    pack_points(gpu_.queue(), setting_, points, axes, centers, out);
  }

  void add_sums(const Side& held, const Side& streamed, const ArrayView& v, const ArrayView& out) override {
    const Schedule schedule = schedule_for(held, kHeldRows, streamed.points.count);
    add_by_groups(gpu_, schedule, kHeldRows, width_for(v.cols()), held.points, streamed.points, v, out,
                  [&](const void* packed, const Partials& partials) {
                    sum(gpu_.queue(), setting_, held, streamed, packed, schedule, partials);
                  });
  }

  void write(const Side& centers, const Side& rows, const Sink& sink) override {
    Array packed;
    if (sink.coefficients != nullptr) {
      packed = gpu_.allocate({rows.points.padded()}, DType::float32);
      pack_column(gpu_.queue(), Columns(ArrayView(sink.coefficients, {rows.points.count}), 0, 1), rows.points,
                  packed.as<float>());
    }
    const Schedule schedule = schedule_for(centers, packed ? kFoldRows : kHeldRows, sink.rows);
    split::write(gpu_.queue(), setting_, centers, rows, packed.as<float>(), schedule, sink);
  }

 private:
  static int width_for(Index targets) { return targets == 1 ? 1 : kManyColumns; }
  int slots() const { return gpu_.queue().multiprocessors; }
  /// Held tiles that are read again must stay in L2, which they do if several blocks share each.
  int least_splits() const { return setting_.planes() > kHeldPlanes ? 8 : 1; }
  Schedule schedule_for(const Side& held, int tile_rows, Index streamed) const {
    return {ceil_div(held.points.count, tile_rows), ceil_div(streamed, kTile), slots(), least_splits()};
  }

  hr::cuda::CudaExecutor& gpu_;
  Setting setting_;
};

int stored_width(Index targets) { return targets <= kNarrowStored ? kNarrowStored : kWideStored; }

}  // namespace

std::unique_ptr<Route> make_split_route(hr::cuda::CudaExecutor& gpu, const Problem& problem) {
  return std::make_unique<SplitRoute>(gpu, problem);
}

Index stored_product_bytes(Queue queue, Index held, Index streamed, Index targets) {
  const Index items =
      Schedule::most_items(ceil_div(held, kTile), ceil_div(streamed, kStoredStep), queue.multiprocessors);
  return sum_bytes(streamed, items, kTile, stored_width(targets));
}

double stored_product_clocks(Index targets) {
  return targets <= kNarrowStored ? 0.3 : 0.4 * static_cast<double>(ceil_div(targets, kWideStored));
}

void add_stored_product(hr::cuda::CudaExecutor& gpu, const ArrayView& k, bool transposed, const ArrayView& v,
                        const ArrayView& out) {
  const Schedule schedule(ceil_div(out.rows(), kTile), ceil_div(v.rows(), kStoredStep), gpu.queue().multiprocessors);
  add_by_groups(gpu, schedule, kTile, stored_width(v.cols()), {.count = out.rows()}, {.count = v.rows()}, v, out,
                [&](const void* packed, const Partials& partials) {
                  sum_stored(gpu.queue(), k, transposed, packed, schedule, partials);
                });
}

}  // namespace hr::kernel::cuda
