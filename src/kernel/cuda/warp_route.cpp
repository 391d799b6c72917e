#include "kernel/cuda/route.h"
#include "kernel/cuda/warp_tiles.h"

namespace hr::kernel::cuda {
namespace {

using namespace warp_tiles;

class WarpRoute final : public Route {
 public:
  WarpRoute(hr::cuda::CudaExecutor& gpu, const Problem& problem, Method method)
      : gpu_(gpu), setting_{method, problem.profile, static_cast<int>(problem.features), {}} {}

  double evaluation_clocks() const override {
    const double d = setting_.features;
    if (setting_.method == Method::dot64) return d / 100 + 0.2;
    return setting_.method == Method::difference32 ? d / 36 + 0.1 : d / 20 + 0.2;
  }

  double sum_clocks(Index targets) const override {
    constexpr double kPerColumn = 0.025;
    return static_cast<double>(ceil_div(targets, kManyColumns)) * evaluation_clocks() +
           kPerColumn * static_cast<double>(targets);
  }

  Index bytes_per_point() const override {
    return Index{numbers_per_point(setting_.method, setting_.features)} *
           (setting_.method == Method::difference32 ? 4 : 8);
  }

  Index scratch_bytes(Index held, Index streamed, Index targets) const override {
    const Index items = Schedule::most_items(ceil_div(held, kHeldRows), ceil_div(streamed, kGroup), slots());
    return (round_up(streamed, kPadding) + items * kHeldRows) * width_for(targets) * size_of(DType::float64);
  }

  void pack(const ArrayView& points, const Axes& axes, bool /*centers*/, const Side& out) override {
    setting_.scale = axes.scale;
    pack_points(gpu_.queue(), setting_, points, axes, out);
  }

  void add_sums(const Side& held, const Side& streamed, const ArrayView& v, const ArrayView& out) override {
    const Schedule schedule = schedule_for(held, streamed.points.count);
    const Array packed = gpu_.allocate({streamed.points.padded(), width_for(v.cols())});
    const Array sums = gpu_.allocate({schedule.items(), kHeldRows, width_for(v.cols())});
    for (Index first = 0; first < v.cols(); first += kManyColumns) {
      const Partials partials{sums.as<double>(), kHeldRows, width_for(v.cols() - first)};
      sum(gpu_.queue(), setting_, held, streamed, Columns(v, first, kManyColumns), packed.data, schedule, partials);
      add_partials(gpu_.queue(), partials, schedule, nullptr, held.points, Columns(out, first, kManyColumns));
    }
  }

  void write(const Side& centers, const Side& rows, const Sink& sink) override {
    warp_tiles::write(gpu_.queue(), setting_, centers, rows, schedule_for(centers, sink.rows), sink);
  }

 private:
  static int width_for(Index targets) { return targets == 1 ? 1 : kManyColumns; }
  int slots() const { return 2 * gpu_.queue().multiprocessors; }
  Schedule schedule_for(const Side& held, Index streamed) const {
    return {ceil_div(held.points.count, kHeldRows), ceil_div(streamed, kGroup), slots()};
  }

  hr::cuda::CudaExecutor& gpu_;
  Setting setting_;
};

}  // namespace

std::unique_ptr<Route> make_dot_route(hr::cuda::CudaExecutor& gpu, const Problem& problem) {
  return std::make_unique<WarpRoute>(gpu, problem, Method::dot64);
}

std::unique_ptr<Route> make_difference_route(hr::cuda::CudaExecutor& gpu, const Problem& problem) {
  return std::make_unique<WarpRoute>(gpu, problem,
                                     problem.exact == DType::float32 ? Method::difference32 : Method::difference64);
}

}  // namespace hr::kernel::cuda
