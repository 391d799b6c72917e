#include "operators/engine.h"

#include <algorithm>
#include <numeric>

#include "linalg/cpu/serial.h"
#include "operators/cpu/pairs.h"
#include "runtime/cpu/dealing.h"
#include "runtime/cpu/threads.h"

namespace hr::operators {
namespace {

/// One `Engine::combine`. Floor: one read of C.
class Combiner {
 public:
  Combiner(Call& call, const Combination& job)
      : call_(call),
        host_(call.host()),
        job_(job),
        order_(job.queries.count),
        table_(host_.zeros({kFields, job.queries.count + cpu::kLanes})),
        sorted_{table_.as<double>(), table_.cols(), job.queries.count} {}

  void run() {
    sort_queries();
    const Array weights = weigh();
    const Array trend = host_.allocate({sorted_.count, job_.trend.terms});
    for (Index i = 0; i < sorted_.count; ++i) {
      job_.queries[kNeighbors][order_[i]] = sorted_[kNeighbors][i];
      double* const row = Rows(trend)[i];
      for (Index term = 0; term < trend.cols(); ++term) row[term] = job_.trend(order_[i], term);
    }

    // A thread takes a strip of columns down all of C.
    constexpr Index kWidest = 1024;
    const ArrayView out = job_.out();
    const Index cols = out.cols();
    const Index width = round_up(ceil_div(cols, round_up(ceil_div(cols, kWidest), host_.threads())), 8);
    const Array sums = host_.allocate({sorted_.count, cols});
    deal(call_, threads_for(host_.threads(), static_cast<double>(weights.size() * cols) / 8), ceil_div(cols, width),
         [&](int /*part*/, Index strip, const Stop& stop) {
           const ArrayView from = job_.coefficients.slice_cols(strip * width, width);
           const ArrayView to = sums.slice_cols(strip * width, width);
           for (Index i = 0; i < to.rows(); ++i) std::fill_n(Rows(to)[i], to.cols(), 0.0);
           if (trend.cols() > 0)
             linalg::multiply_serially(1, trend, from.slice_rows(job_.training.pitch, trend.cols()), 1, to);
           for (std::size_t k = 0; k < reaches_.size() && !stop(); ++k) {
             const auto& [tile, count] = reaches_[k];
             linalg::multiply_serially(1, block_of(weights, reaches_[k]).transposed(),
                                       from.slice_rows(tile.outer, kTileOrder), 1, to.slice_rows(tile.inner, count));
           }
           for (Index i = 0; i < to.rows(); ++i) {
             std::copy_n(Rows(to)[i], to.cols(), Rows(out)[order_[i]] + strip * width);
           }
         });
  }

 private:
  /// A tile of training sites, and the run of queries that may have neighbors in it.
  struct Reach {
    Pairs::Tile tile;
    Index count;
  };

  static ArrayView block_of(const ArrayView& weights, const Reach& reach) {
    return ArrayView(weights.as<double>() + reach.tile.offset, {kTileOrder, reach.tile.pitch})
        .slice_cols(0, reach.count);
  }

  void sort_queries() {
    std::iota(order_.begin(), order_.end(), 0);
    std::ranges::sort(order_, {}, [&](Index i) { return std::pair(job_.queries[0][i], i); });
    for (int field = 0; field < kFields; ++field) {
      for (Index i = 0; i < sorted_.count; ++i) sorted_[field][i] = job_.queries[field][order_[i]];
    }
  }

  Array weigh() {
    const std::span<const double> z(sorted_[0], sorted_.count);
    const double scale = job_.profile.scales[0];
    Index size = 0;
    for (Index top = 0; top < job_.training.count; top += kTileOrder) {
      const double least = job_.training[0][top];
      const double most = job_.training[0][std::min(top + kTileOrder, job_.training.count) - 1];
      const auto first = std::ranges::partition_point(z, [&](double own) { return (least - own) * scale >= 1; });
      const auto end = std::ranges::partition_point(z, [&](double own) { return (own - most) * scale < 1; });
      if (first == end) continue;
      reaches_.push_back({{top, first - z.begin(), size, round_up(end - first, cpu::kLanes), 1}, end - first});
      size += kTileOrder * reaches_.back().tile.pitch;
    }

    const bool has_rest = job_.query_rest.cols() > 0;
    const Array rest = host_.allocate(job_.query_rest.shape);
    if (has_rest) host_.take(job_.query_rest, ArrayView(order_.data(), {sorted_.count}), rest);
    Array weights = has_rest ? host_.zeros({size}) : host_.allocate({size});
    const Pairs pairs{
        job_.training, sorted_, job_.profile, {}, weights.as<double>(), has_rest ? weights.as<double>() : nullptr};
    deal(call_, threads_for(host_.threads(), static_cast<double>(size * (64 + rest.cols())) / 8), std::ssize(reaches_),
         [&](int /*part*/, Index k) {
           const auto& [tile, count] = reaches_[k];
           if (has_rest) {
             linalg::multiply_serially(1, job_.training_rest.slice_rows(tile.outer, kTileOrder),
                                       rest.slice_rows(tile.inner, count).transposed(), 0,
                                       block_of(weights, reaches_[k]));
           }
           Sums unused{};
           cpu::visit(Sweep::fill, pairs, tile, tile.pitch, unused, {});
         });
    return weights;
  }

  Call& call_;
  CpuExecutor& host_;
  const Combination& job_;
  std::vector<Index> order_;
  Array table_;
  Sites sorted_;
  std::vector<Reach> reaches_;
};

class CpuEngine final : public Engine {
 public:
  explicit CpuEngine(Call& call) : call_(call), threads_(call.host().threads()) {}

  void each(Index rows, Index cols, const Task& task) override {
    call_.poll();
    const auto* summary = std::get_if<task::Summarize>(&task);
    const double steps =
        static_cast<double>(rows * cols) * (summary != nullptr ? static_cast<double>(summary->slab) : 1);
    parallel_ranges(threads_for(threads_, steps), rows, [&](int /*part*/, Index begin, Index end) {
      std::visit(
          [&](const auto own) {
            for (Index i = begin; i < end; ++i) {
              for (Index j = 0; j < cols; ++j) own(i, j);
            }
          },
          task);
    });
  }

  Sums sweep(Sweep kind, const Pairs& pairs, std::span<Index> bins) override {
    constexpr Index kGroup = 16;
    std::vector<Sums> parts(ceil_div(pairs.tiles(), kGroup));
    const int threads = static_cast<int>(std::min<Index>(threads_, std::ssize(parts)));
    std::vector<std::vector<Index>> tallies(threads, std::vector<Index>(bins.size()));
    deal(call_, threads, std::ssize(parts), [&](int part, Index group) {
      Sums own{};
      for (Index k = group * kGroup; k < std::min((group + 1) * kGroup, pairs.tiles()); ++k) {
        cpu::visit(kind, pairs, pairs.tile(k), kTileOrder, own, tallies[part]);
      }
      parts[group] = own;
    });
    for (const std::vector<Index>& tally : tallies) std::ranges::transform(bins, tally, bins.begin(), std::plus());
    Sums sums{};
    for (const Sums& part : parts) std::ranges::transform(sums, part, sums.begin(), std::plus());
    return sums;
  }

  bool locate(const Location& /*job*/) override { return false; }

  Index combine_bytes(const Extent& extent, Index queries) const override {
    const Index each = round_up(extent.training, kTileOrder) + extent.terms + extent.rest + extent.cols + kFields;
    return 8 * each * (queries + cpu::kLanes);
  }
  void combine(const Combination& job) override { Combiner(call_, job).run(); }

 private:
  Call& call_;
  int threads_;
};

}  // namespace

std::unique_ptr<Engine> make_cpu_engine(Call& call) { return std::make_unique<CpuEngine>(call); }

}  // namespace hr::operators
