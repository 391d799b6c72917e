#include "operators/orderings.h"

#include <algorithm>
#include <numeric>

#include "linalg/sparse/ordering.h"
#include "linalg/sparse/split_band.h"
#include "operators/names.h"
#include "runtime/cpu/dealing.h"

namespace hr::operators {
namespace {

using linalg::Graph;

/// The sorted runs in the user's order.
std::vector<int> as_given(const Inputs& inputs) {
  std::vector<int> order = all_rows(inputs.count());
  std::ranges::sort(order, {}, [&](int run) { return inputs.order[run]; });
  return order;
}

/// `visit(other)` for a sorted run's neighbors. Returns how many runs it looked at.
template <class Visit>
Index over_neighbors(const Inputs& inputs, const Profile& profile, Index run, const Visit& visit) {
  const Point& own = inputs.z[run];
  const auto ahead = [&](const Point& other) { return (other[0] - own[0]) * profile.scales[0]; };
  const Index first =
      std::ranges::partition_point(inputs.z, [&](const Point& z) { return ahead(z) <= -1; }) - inputs.z.begin();
  Index other = first;
  for (; other < inputs.count() && ahead(inputs.z[other]) < 1; ++other) {
    if (other != run && square_between(own, inputs.z[other], profile) < 1) visit(other);
  }
  return other - first;
}

/// The kernel's graph, and orders of elimination for it.
class Analysis {
 public:
  Analysis(Call& call, const Inputs& inputs, const Profile& profile, bool from_input)
      : call_(call),
        inputs_(inputs),
        runs_(from_input ? as_given(inputs) : all_rows(inputs.count())),
        vertices_(linalg::places_in(runs_)) {
    const auto for_each_vertex = [&](const auto& task) {
      deal(call, call.host().threads(), inputs.count(), [&](int /*part*/, Index vertex) { task(vertex); });
    };
    graph_.starts.resize(inputs.count() + 1);
    for_each_vertex([&](Index vertex) {
      int degree = 0;
      over_neighbors(inputs, profile, runs_[vertex], [&](Index /*other*/) { ++degree; });
      graph_.starts[vertex + 1] = degree;
    });
    const Index entries = std::accumulate(graph_.starts.begin(), graph_.starts.end(), Index{0});
    if (entries > kMostEntries) {
      call.fail<MemoryError>(R"(the kernel has {} entries, and its graph may have at most {}; use ordering="sorted".)",
                             entries, kMostEntries);
    }
    std::partial_sum(graph_.starts.begin(), graph_.starts.end(), graph_.starts.begin());
    graph_.neighbors.resize(entries);
    for_each_vertex([&](Index vertex) {
      int* const first = graph_.neighbors.data() + graph_.starts[vertex];
      int* end = first;
      over_neighbors(inputs, profile, runs_[vertex], [&](Index other) { *end++ = vertices_[other]; });
      if (from_input) std::sort(first, end);
    });
  }

  static constexpr Index kMostEntries = 1'000'000'000;

  std::vector<int> order_by(Ordering ordering) const {
    if (ordering == Ordering::amd) return linalg::minimum_degree_order(call_, graph_);
    if (ordering == Ordering::dissection) return linalg::dissection_order(call_, graph_);
    if (ordering == Ordering::sorted) return vertices_;
    return renamed(as_given(inputs_), vertices_);
  }
  Index entries(std::span<const int> order) const { return linalg::factor_entries(call_, graph_, order); }
  Plan plan(Ordering ordering, const std::vector<int>& order) const {
    return {ordering, ordering == Ordering::sorted ? std::vector<int>() : renamed(order, runs_),
            linalg::factor_tiles(call_, graph_, order)};
  }

 private:
  static std::vector<int> renamed(std::vector<int> list, const std::vector<int>& names) {
    for (int& entry : list) entry = names[entry];
    return list;
  }

  Call& call_;
  const Inputs& inputs_;
  std::vector<int> runs_;      // The sorted run at each vertex.
  std::vector<int> vertices_;  // And the other way.
  Graph graph_;
};

Index bytes_of(const linalg::TilePattern& pattern) {
  return linalg::TileFactor::bytes(pattern.count(), pattern.index().side);
}

/// Dissection pays when the sorted order takes longer than finding it would, or does not fit.
Plan quickest(Bench& bench, const Inputs& inputs, const Profile& profile, Index columns) {
  constexpr Index kSamples = 32;
  constexpr double kSecondsForALook = 4e-9;
  constexpr double kSecondsForAnEntry = 2e-7;
  double looks = 0;
  double entries = 0;
  const double each = static_cast<double>(inputs.count()) / kSamples;
  for (Index k = 0; k < kSamples; ++k) {
    const Index run = (2 * k + 1) * inputs.count() / (2 * kSamples);
    looks +=
        each * static_cast<double>(over_neighbors(inputs, profile, run, [&](Index /*other*/) { entries += each; }));
  }
  const auto seconds_of = [&](const linalg::TilePattern& pattern) {
    if (bytes_of(pattern) > bench.device.available()) return HUGE_VAL;
    return (pattern.factor_flops() + 2 * pattern.sweep_flops() * static_cast<double>(columns)) /
           bench.device.flops_per_second();
  };
  Plan sorted{.pattern = envelope_of(bench, inputs, profile, 64)};
  const double analysis_seconds = looks * kSecondsForALook / bench.call.host().threads() + entries * kSecondsForAnEntry;
  // Dissection cannot gain much on a pattern that is mostly full already.
  if (seconds_of(sorted.pattern) < 2 * analysis_seconds || looks < 4 * entries || 2 * entries > Analysis::kMostEntries)
    return sorted;
  const Analysis analysis(bench.call, inputs, profile, false);
  Plan dissected = analysis.plan(Ordering::dissection, analysis.order_by(Ordering::dissection));
  const auto cost_of = [&](const Plan& plan) { return std::pair(seconds_of(plan.pattern), plan.pattern.count()); };
  return cost_of(dissected) < cost_of(sorted) ? dissected : sorted;
}

Plan fewest(const Analysis& analysis, Trials& trials) {
  Ordering best = Ordering::sorted;
  std::vector<int> best_order;
  for (const Ordering ordering : {Ordering::sorted, Ordering::amd, Ordering::dissection}) {
    std::vector<int> order = analysis.order_by(ordering);
    const Index entries = trials[name_of(ordering)] = analysis.entries(order);
    if (!best_order.empty() && entries >= trials[name_of(best)]) continue;
    best = ordering;
    best_order = std::move(order);
  }
  return analysis.plan(best, best_order);
}

/// The sorted plan as a split band, if that is quicker and leaves room for the reordered right-hand sides.
void split(Bench& bench, Index runs, const Rule& rule, Plan& plan) {
  const int depth = linalg::quickest_split(plan.pattern, rule.columns);
  if (depth == 0) return;
  linalg::SplitBand band = linalg::split_band(plan.pattern, depth);
  // A gradient holds the tiles twice, and four panels. At most half the budget goes to this, so that a model that is
  // factored again, with other memory in use, is split in the same way.
  const Index needed = 2 * bytes_of(band.pattern) + 4 * linalg::panel_bytes(runs, rule.columns);
  if (needed > bench.device.budget() / 2 || needed + rule.beside > bench.device.available()) return;
  plan.pattern = std::move(band.pattern);
  plan.order.resize(runs);
  for (Index k = 0; k < runs; ++k) {
    plan.order[k] = band.order[k / kTileOrder] * kTileOrder + static_cast<int>(k % kTileOrder);
  }
}

}  // namespace

Plan plan_for(Bench& bench, const Inputs& inputs, const Parameters& parameters, const Rule& rule, Trials* trials) {
  const Profile profile = profile_of(inputs, parameters);
  const Ordering ordering = rule.ordering;
  const bool may_choose = ordering == Ordering::band || ordering == Ordering::automatic;
  Trials unasked;
  Plan plan;
  // A full matrix has no better order, and along one coordinate the sorted one has no fill.
  if (ordering == Ordering::sorted || parameters.kernel == KernelKind::matern || (may_choose && inputs.n_z == 1)) {
    plan.pattern = envelope_of(bench, inputs, profile, linalg::TileFactor::bytes(1, 0),
                               rule.beside + linalg::TileFactor::bytes(0, ceil_div(inputs.count(), kTileOrder)));
  } else if (ordering == Ordering::automatic) {
    plan = quickest(bench, inputs, profile, rule.columns);
  } else if (const Analysis analysis(bench.call, inputs, profile, rule.from_input);
             ordering == Ordering::fewest || may_choose) {
    plan = fewest(analysis, trials != nullptr ? *trials : unasked);
  } else {
    plan = analysis.plan(ordering, analysis.order_by(ordering));
  }
  if (rule.splits && plan.order.empty() && bench.device.device().is_gpu()) split(bench, inputs.count(), rule, plan);
  bench.call.require_memory(bytes_of(plan.pattern) + rule.beside, ", or lower the density or the radius");
  return plan;
}

Index count_factor(Call& call, const Inputs& inputs, const Summary& summary, const Rule& rule) {
  const bool has_no_fill =
      summary.kernel_nnz == summary.n_runs * summary.n_runs || (rule.ordering == Ordering::sorted && inputs.n_z == 1);
  if (has_no_fill) return (summary.kernel_nnz + summary.n_runs) / 2;
  const Analysis analysis(call, inputs, profile_of(inputs, summary), rule.from_input);
  return analysis.entries(analysis.order_by(rule.ordering));
}

}  // namespace hr::operators
