#include "kernel/gram.h"

#include <algorithm>
#include <ranges>

#include "kernel/settings.h"
#include "runtime/gpu.h"
#include "runtime/plan.h"

namespace hr::kernel {
namespace {

constexpr Index kNumber = size_of(DType::float64);

Problem problem_of(const Kernel& kernel, const ArrayView& x, const ArrayView& centers, const Gram::Plan& plan) {
  constexpr Index kLongestFloat32Sum = 1024;
  const bool wide = x.cols() > kLongestFloat32Sum || plan.precision == DType::float64 || x.dtype == DType::float64 ||
                    centers.dtype == DType::float64 || Frame::needs_float64(kernel);
  return {profile_of(kernel, x.dtype),
          plan.precision,
          wide ? DType::float64 : DType::float32,
          centers.rows(),
          x.cols(),
          plan.targets,
          plan.store.value_or(plan.reused)};
}

}  // namespace

std::unique_ptr<Engine> make_engine(Call& call, linalg::Dense& dense, const Problem& problem) {
  if (!call.device().device().is_gpu()) return make_cpu_engine(call.host(), problem);
  const auto make = reinterpret_cast<decltype(&headrace_cuda_kernel_engine)>(gpu_symbol("headrace_cuda_kernel_engine"));
  return std::unique_ptr<Engine>(make(dense, problem));
}

double operations_in(Index rows, Index centers, Index features, Index targets, DType precision) {
  constexpr Index kProfile = 12;
  return static_cast<double>(rows) * static_cast<double>(centers) *
         static_cast<double>(features + kProfile + 2 * targets) * (precision == DType::float32 ? 1 : 2);
}

Gram::Gram(Call& call, linalg::Dense& dense, const Kernel& kernel, const ArrayView& x, const ArrayView& centers,
           Plan plan)
    : call_(call),
      dense_(dense),
      kernel_(kernel),
      x_(x),
      plan_(std::move(plan)),
      problem_(problem_of(kernel, x, centers, plan_)),
      pipeline_(call, call.device()),
      engine_(make_engine(call, dense, problem_)) {
  plan_.companions.push_back(x);
}

Index Gram::bytes(Index rows) const {
  const Index d = problem_.features;
  const Index point = d * size_of(problem_.exact) + Frame::bytes_per_row(kernel_, d);
  const Index per_center = point + 2 * kNumber;  // Its score and its place in the order.
  const Index per_row = pipeline_.bytes_per_row(plan_.companions) + Frame::bytes_per_row(kernel_, d) +
                        (plan_.targets + 1) * kNumber +                            // u and the weight.
                        (plan_.reused ? d * size_of(x_.dtype) + 4 * kNumber : 0);  // What `fold` picks.

  return Frame::fixed_bytes(kernel_, d) + problem_.centers * per_center + rows * per_row +
         engine_->block_bytes(rows, false) + engine_->scratch_bytes(rows);
}

Index Gram::kept_bytes(Index chunk_rows, bool stored) const {
  return rows() / chunk_rows * engine_->block_bytes(chunk_rows, stored) +
         engine_->block_bytes(rows() % chunk_rows, stored);
}

Index Gram::least_bytes() const {
  return bytes(tile_rows()) + (plan_.store.value_or(false) ? kept_bytes(tile_rows(), true) : 0);
}

double Gram::seconds(bool stored) const {
  return engine_->seconds_per_pair(stored) * static_cast<double>(rows()) * static_cast<double>(problem_.centers);
}

Index Gram::rows_within(Index allowance) const {
  // Larger chunks gain nothing, and would delay the answer to Ctrl-C.
  constexpr double kChunkSeconds = 0.05;
  constexpr Index kChunkBytes = Index{3} << 30;
  constexpr Index kLeastTiles = 64;  // Enough to share among all threads.
  const Index tile = tile_rows();
  const double timely = kChunkSeconds / seconds(false) * static_cast<double>(rows());
  const Index useful = std::max(kLeastTiles * tile, static_cast<Index>(timely));
  const Index most = std::min({round_up(rows(), tile), useful, pipeline_.preferred_rows(plan_.companions)});
  const Index room = std::min(allowance, bytes(tile) + kChunkBytes);
  return tile * largest_that_fits(1, most / tile, [&](Index tiles) { return bytes(tiles * tile) <= room; });
}

bool Gram::keep(Index allowance, bool stored) {
  for (const Index rows : {rows_within(allowance - kept_bytes(chunk_rows_, stored)), tile_rows()}) {
    if (bytes(rows) + kept_bytes(rows, stored) > allowance) continue;
    // Unless the caller insists, tiny chunks would cost more than keeping saves.
    if (rows < chunk_rows_ / 8 && !plan_.store.value_or(false)) break;
    chunk_rows_ = rows;
    stored_ = stored;
    return true;
  }
  return false;
}

void Gram::load(const ArrayView& centers, Index allowance) {
  constexpr double kClearGain = 1.3;
  Executor& device = call_.device();
  chunk_rows_ = rows_within(allowance);
  const bool worth_storing =
      plan_.reused && kClearGain * seconds(true) < seconds(false) && kept_bytes(chunk_rows_, true) <= allowance / 2;
  const bool dear_to_repack = plan_.reused && (x_.device != device.device() || Frame::whitens(kernel_));
  keeps_ = (plan_.store.value_or(worth_storing) && keep(allowance, true)) || (dear_to_repack && keep(allowance, false));

  const Frame& frame = frame_.emplace(call_, dense_, kernel_, centers);
  Array local(centers, nullptr);
  if (centers.device != device.device()) {
    local = device.allocate(centers.shape, centers.dtype);
    call_.copy(centers, local);
  }
  const Array points = frame.prepare(local);
  engine_->set_centers(points, frame.axes(), sort_centers(points));
}

CenterOrder Gram::sort_centers(const ArrayView& points) {
  const Index m = points.rows();
  if (!is_distance(kernel_.family)) return {{}, m};
  if (!engine_->has_dot_products()) return {{}, 0};
  std::vector<double> scores(m);
  const Array on_device = call_.device().allocate({m});
  engine_->pair_up(points, frame_.value().origin(), frame_.value().axes(), true, on_device);
  call_.copy(on_device, ArrayView(scores.data(), {m}));

  const double lowest = -0.5 * reach_of(kernel_.family, plan_.precision, problem_.features);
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

void Gram::pass(std::vector<ArrayView> inputs, const std::vector<ArrayView>& outputs, const Body& body) {
  const bool at_hand = !kept_.empty();
  inputs.push_back(at_hand ? ArrayView() : x_);
  pipeline_.run(rows(), chunk_rows_, inputs, outputs, [&](const Chunk& chunk) {
    if (at_hand) {
      body(kept_[chunk.first / chunk_rows_], chunk);
    } else {
      if (!checked_) call_.watch(chunk.inputs.back());
      const Block block = engine_->pack(frame_.value().prepare(chunk.inputs.back()), stored_);
      body(block, chunk);
      if (keeps_) kept_.push_back(block);
    }
    if (!stage_.empty()) call_.report(stage_, chunk.first + chunk.rows, rows());
  });
  checked_ = true;
}

void Gram::matrix(const ArrayView& out) {
  pass({}, {out}, [&](const Block& block, const Chunk& chunk) {
    engine_->matrix(block, chunk.outputs[0]);
    if (!is_distance(kernel_.family)) call_.watch(chunk.outputs[0]);
  });
}

void Gram::product(const ArrayView& v, const Grid& addend, const ArrayView& out) {
  Executor& device = call_.device();
  pass({}, {out}, [&](const Block& block, const Chunk& chunk) {
    const Array u = device.allocate({chunk.rows, v.cols()});
    device.assign(u, just(addend));
    engine_->add_product(block, v, u);
    device.copy(u, chunk.outputs[0]);
    call_.watch(chunk.outputs[0]);
  });
}

void Gram::add_product(const ArrayView& v, const ArrayView& u) {
  pass({}, {u}, [&](const Block& block, const Chunk& chunk) { engine_->add_product(block, v, chunk.outputs[0]); });
}

void Gram::add_normal(const ArrayView& v, const RowTerms& terms, const ArrayView& out) {
  Executor& device = call_.device();
  pass({terms.weight, terms.source}, {}, [&](const Block& block, const Chunk& chunk) {
    Array weight;
    if (terms.weight) {
      weight = device.allocate({chunk.rows});
      device.assign(weight, multiply_add(terms.weight_scale, chunk.inputs[0]));
    }
    const Array u = device.allocate({chunk.rows, out.cols()});
    if (terms.source && terms.offset) {
      terms.offset(chunk.inputs[1], grid_or(weight, 1), u);
    } else {
      device.assign(u, just(grid_or(chunk.inputs[1], 0)));
    }
    engine_->add_normal(block, v, weight, u, out);
  });
}

void Gram::fold(std::span<const Index> picks, std::span<const double> signs, const ArrayView& weight, Index runs,
                const ArrayView& out) {
  Executor& device = call_.device();
  call_.poll();
  const Array points = device.allocate({std::ssize(picks), x_.cols()}, x_.dtype);
  const Array coefficients = call_.widened(ArrayView(signs.data(), {std::ssize(signs)}));
  call_.take(x_, picks, points);
  if (weight) {
    const Array picked = device.allocate({std::ssize(picks)});
    call_.take(weight, picks, picked);
    device.assign(coefficients, scaled_root(coefficients, picked));
  }
  engine_->fold(engine_->pack(frame_.value().prepare(points), false), coefficients, runs, out);
}

}  // namespace hr::kernel
