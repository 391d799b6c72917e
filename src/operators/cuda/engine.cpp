#include "operators/engine.h"

#include "operators/cuda/kernels.h"
#include "runtime/cuda/executor.h"

namespace hr::operators {
namespace cuda {

Pass::Pass(Index training, Index terms, Index cols, int multiprocessors)
    : reach_count(
          static_cast<int>((round_up(training, kTileOrder) + round_up(terms, kSitesOfAReach)) / kSitesOfAReach)),
      strips(static_cast<int>(ceil_div(cols, kStrip))),
      cols(cols) {
  // A block fills a multiprocessor. Its start, and the writing and reading of its sums, take as long as a few reaches.
  constexpr Index kOverhead = 6;
  const auto time_of = [&](int count) {
    return ceil_div(Index{strips} * count, multiprocessors) * (ceil_div(reach_count, count) + kOverhead);
  };
  for (int count = 2; count <= std::min(reach_count / 2, multiprocessors); ++count) {
    if (time_of(count) < time_of(splits)) splits = count;
  }
}

void Pass::lay_out(Room& room, Index most) {
  fragments = static_cast<int>(ceil_div(std::min<Index>(most, kQueries), kFragment));
  order = room.take<int>(kQueries);
  reaches = room.take<int2>(reach_count);
  weights = room.take<double>(Index{reach_count} * fragments * kFragment * kSitesOfAReach);
  touched = room.take<int2>(splits);
  partials = room.take<double>(Index{splits} * fragments * kFragment * strips * kStrip);
}

namespace {

class GpuEngine final : public Engine {
 public:
  GpuEngine(Call& call, linalg::Dense& dense)
      : call_(call), dense_(dense), gpu_(dynamic_cast<hr::cuda::CudaExecutor&>(call.device())) {}

  void each(Index rows, Index cols, const Task& task) override { cuda::each(gpu_.queue(), rows, cols, task); }

  Sums sweep(Sweep kind, const Pairs& pairs, std::span<Index> bins) override {
    constexpr Index kMostBlocks = 2048;
    call_.poll();
    const Array parts = gpu_.allocate({std::min(pairs.tiles(), kMostBlocks), kSums});
    const ArrayView tally(bins.data(), {std::ssize(bins)});
    const Array counts = gpu_.allocate(tally.shape, DType::int64);
    gpu_.copy(tally, counts);
    cuda::sweep(gpu_.queue(), kind, pairs, static_cast<int>(parts.rows()), parts.as<double>(), counts.as<Index>());
    Sums sums{};
    if (kind == Sweep::fill && !pairs.is_symmetric()) return sums;
    gpu_.copy(counts, tally);
    std::vector<double> found(parts.size());
    gpu_.copy(parts, ArrayView(found.data(), parts.shape));
    for (std::size_t k = 0; k < found.size(); ++k) sums.at(k % kSums) += found[k];
    return sums;
  }

  bool locate(const Location& job) override {
    Slices slices(job.width, job.placement.rank);
    const Array parts = slices.count > 0 ? gpu_.allocate({slices.size(job.sites.count)}) : Array();
    slices.parts = parts.as<double>();
    cuda::locate(gpu_.queue(), job, slices, gpu_.is_hopper());
    return true;
  }

  Index combine_bytes(const Extent& extent, Index queries) const override {
    Room room;
    Pass(extent.training, extent.terms, extent.cols, gpu_.queue().multiprocessors).lay_out(room, queries);
    return room.used() +
           (extent.rest > Pass::kShortRest ? 8 * extent.training * std::min<Index>(queries, Pass::kQueries) : 0);
  }

  void combine(const Combination& job) override {
    Pass pass(job.training.count, job.trend.terms, job.coefficients.cols(), gpu_.queue().multiprocessors);
    Room sizes;
    pass.lay_out(sizes, job.queries.count);
    const Array memory = gpu_.allocate_bytes(sizes.used());
    Room room(memory.data);
    pass.lay_out(room, job.queries.count);
    for (; pass.first < job.queries.count; pass.first += Pass::kQueries) {
      pass.count = static_cast<int>(std::min<Index>(Pass::kQueries, job.queries.count - pass.first));
      Array dots;
      if (job.query_rest.cols() > Pass::kShortRest) {
        dots = gpu_.allocate({job.training.count, pass.count});
        dense_.multiply(1, job.training_rest.slice_rows(0, dots.rows()),
                        job.query_rest.slice_rows(pass.first, pass.count).transposed(), 0, dots);
      }
      pass.dots = dots.as<double>();
      weigh(gpu_.queue(), job, pass, gpu_.is_hopper());
      if (pass.first + pass.count == job.queries.count) job.counted();
      multiply(gpu_.queue(), job, pass, gpu_.is_hopper());
      add_up(gpu_.queue(), pass, job.out(), gpu_.is_hopper());
    }
  }

 private:
  Call& call_;
  linalg::Dense& dense_;
  hr::cuda::CudaExecutor& gpu_;
};

}  // namespace
}  // namespace cuda

extern "C" Engine* headrace_cuda_operators(Call& call, linalg::Dense& dense) {
  return new cuda::GpuEngine(call, dense);
}

}  // namespace hr::operators
