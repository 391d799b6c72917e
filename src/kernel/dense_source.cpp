#include <algorithm>
#include <ranges>
#include <utility>

#include "kernel/frame.h"
#include "kernel/settings.h"
#include "kernel/source.h"
#include "runtime/gpu.h"

namespace hr::kernel {
namespace {

constexpr Index kNumber = size_of(DType::float64);

Problem with_exact_type(const SourceSetting& setting) {
  constexpr Index kLongestFloat32Sum = 1024;
  Problem problem = setting.problem;
  const bool wide = problem.features > kLongestFloat32Sum || problem.precision == DType::float64 ||
                    setting.x.dtype() == DType::float64 || setting.centers.dtype == DType::float64 ||
                    Frame::needs_float64(setting.kernel);
  problem.exact = wide ? DType::float64 : DType::float32;
  return problem;
}

class DenseSource final : public Source {
 public:
  explicit DenseSource(const SourceSetting& setting)
      : setting_(setting),
        call_(setting.call),
        kernel_(setting.kernel),
        problem_(with_exact_type(setting)),
        engine_(make_dense_engine(call_, setting.dense, problem_)) {}

  Engine& engine() override { return *engine_; }
  Feed feed() const override { return {setting_.x.data, {}}; }

  Index bytes(Index rows) const override {
    const Index d = problem_.features;
    const Index point = d * size_of(problem_.exact) + Frame::bytes_per_row(kernel_, d);
    const Index per_center = point + 2 * kNumber;  // Its score and its place in the order.
    const Index per_row = Frame::bytes_per_row(kernel_, d) + (setting_.picks ? d * size_of(setting_.x.dtype()) : 0);
    return Frame::fixed_bytes(kernel_, d) + problem_.centers * per_center + rows * per_row +
           (setting_.centers.sparse ? Rows::copy_bytes(setting_.centers) : 0);
  }

  bool is_dear_to_pack() const override {
    return setting_.x.device() != call_.device().device() || Frame::whitens(kernel_);
  }

  void load(const Rows& centers) override {
    Array local = centers.data;
    if (centers.is_sparse()) {
      local = call_.host().allocate(centers.shape(), centers.dtype());
      centers.expand(call_, local);
    }
    const Frame& frame = frame_.emplace(call_, setting_.dense, kernel_, local);
    if (local.device != call_.device().device()) {
      const Array away = std::exchange(local, call_.device().allocate(local.shape, local.dtype));
      call_.copy(away, local);
    }
    const Array points = frame.prepare(local);
    engine_->set_centers(points, frame.axes(), sort_centers(points));
  }

  Block pack(const Chunk& chunk, bool store, bool watches) override {
    if (watches) call_.watch(chunk.inputs.back());
    return engine_->pack(frame_.value().prepare(chunk.inputs.back()), store);
  }

  Block pick(const Rows& whole, std::span<const Index> picks) override {
    const Array points = call_.device().allocate({std::ssize(picks), whole.cols()}, whole.dtype());
    call_.take(whole.data, picks, points);
    return engine_->pack(frame_.value().prepare(points), false);
  }

 private:
  CenterOrder sort_centers(const ArrayView& points) {
    const Index m = points.rows();
    if (!is_distance(kernel_.family)) return {{}, m};
    if (!engine_->has_dot_products()) return {{}, 0};
    std::vector<double> scores(m);
    const Array on_device = call_.device().allocate({m});
    engine_->pair_up(points, frame_.value().origin(), frame_.value().axes(), true, on_device);
    call_.copy(on_device, ArrayView(scores.data(), {m}));

    const double lowest = -0.5 * reach_of(kernel_.family, problem_.precision, problem_.features);
    const auto is_near = [&](Index j) { return scores[j] >= lowest; };
    const auto all = std::views::iota(Index{0}, m);
    CenterOrder order{{}, static_cast<Index>(std::ranges::count_if(all, is_near))};
    if (!std::ranges::is_partitioned(all, is_near)) {
      std::vector<Index> indices(m);
      std::ranges::partition_copy(all, indices.begin(), indices.begin() + order.near, is_near);
      order.indices = call_.device().allocate({m}, DType::int64);
      call_.copy(ArrayView(indices.data(), {m}), order.indices);
    }
    return order;
  }

  SourceSetting setting_;
  Call& call_;
  const Kernel& kernel_;
  Problem problem_;
  std::optional<Frame> frame_;
  std::unique_ptr<DenseEngine> engine_;
};

}  // namespace

std::unique_ptr<DenseEngine> make_dense_engine(Call& call, linalg::Dense& dense, const Problem& problem) {
  if (!call.device().device().is_gpu()) return make_cpu_engine(call.host(), problem);
  return std::unique_ptr<DenseEngine>(
      gpu_function<decltype(headrace_cuda_kernel_engine)>("headrace_cuda_kernel_engine")(dense, problem));
}

std::unique_ptr<Source> make_dense_source(const SourceSetting& setting) {
  return std::make_unique<DenseSource>(setting);
}

}  // namespace hr::kernel
