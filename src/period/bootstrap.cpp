// False alarms of any search, from the best peaks of resampled curves.
#include <algorithm>
#include <random>

#include "headrace/period_models.h"
#include "period/batch.h"
#include "runtime/checks.h"
#include "runtime/random.h"

namespace hr::period {
namespace {

/// (y, dy) pairs drawn with replacement, as matrices with a row for each trial from `first` on.
std::pair<Array, Array> resample(const Series& curve, Index first, Index trials, std::uint64_t seed) {
  const Index n = std::ssize(curve.t);
  std::pair draws{Array::empty({trials, n}, DType::float64),
                  curve.dy.empty() ? Array() : Array::empty({trials, n}, DType::float64)};
  for (Index i = 0; i < trials * n; ++i) {
    const Index j = random_below(seed, first * n + i, n);
    draws.first.as<double>()[i] = curve.y[j];
    if (draws.second) draws.second.as<double>()[i] = curve.dy[j];
  }
  return draws;
}

/// Each drawn curve's best value times `sign`, so that higher is better, ascending.
struct Scores {
  double sign = 1;
  std::vector<double> sorted;
};

Scores draw_scores(std::string_view name, const Series& curve, const AnySearch& options, SearchOptions search,
                   const BootstrapOptions& bootstrap, const Context& context) {
  constexpr Index kPointsAtOnce = Index{1} << 22;
  search.peaks = 1;
  search.errors = Errors::flag;  // A draw that happens to be constant has no peak.
  search.out = {};
  const Call checks(name, context);
  require_at_least(checks, "n_bootstraps", bootstrap.n_bootstraps, 1);
  check_series(checks, curve);
  const Request request = std::visit([&](const auto& own) { return request_for(checks, own, search); }, options);
  const std::uint64_t seed = random_bits(bootstrap.random_state ? *bootstrap.random_state : std::random_device()(), 0);
  const ArrayView t(curve.t.data(), {std::ssize(curve.t)});
  const Index step = std::max<Index>(1, kPointsAtOnce / t.size());
  const Index rates = std::ssize(search.fdot);

  Scores scores{request.settings.lower_is_better ? -1.0 : 1.0};
  for (Index first = 0; first < bootstrap.n_bootstraps; first += step) {
    const auto [y, dy] = resample(curve, first, std::min(step, bootstrap.n_bootstraps - first), seed);
    Call call(name, context);
    const Peaks peaks = search_batch(call, request, {t, y, dy}).peaks;
    const hr::Grid values(peaks.value.flat());
    for (Index trial = 0; trial < y.rows(); ++trial) {
      double best = -kInfinity;
      for (Index rate = 0; rate < rates; ++rate) best = std::fmax(best, scores.sign * values(trial * rates + rate, 0));
      scores.sorted.push_back(best);
    }
  }
  std::ranges::sort(scores.sorted);
  return scores;
}

}  // namespace

std::vector<double> false_alarm_probability(const Series& curve, std::span<const double> z, const AnySearch& options,
                                            const SearchOptions& search, const BootstrapOptions& bootstrap,
                                            const Context& context) {
  const auto [sign, scores] = draw_scores("period.false_alarm_probability", curve, options, search, bootstrap, context);
  std::vector<double> shares;
  shares.reserve(z.size());
  for (const double value : z) {
    const auto worse = static_cast<double>(std::ranges::lower_bound(scores, sign * value) - scores.begin());
    shares.push_back(std::isnan(value) ? kNaN : 1 - worse / static_cast<double>(scores.size()));
  }
  return shares;
}

std::vector<double> false_alarm_level(const Series& curve, std::span<const double> probability,
                                      const AnySearch& options, const SearchOptions& search,
                                      const BootstrapOptions& bootstrap, const Context& context) {
  constexpr std::string_view kName = "period.false_alarm_level";
  for (const double chance : probability) {
    if (!(chance > 0 && chance < 1))
      Call(kName, context).fail("probability is {}; it must be between 0 and 1.", chance);
  }
  const auto [sign, scores] = draw_scores(kName, curve, options, search, bootstrap, context);
  const auto count = static_cast<double>(scores.size());
  std::vector<double> levels;
  levels.reserve(probability.size());
  for (const double chance : probability)
    levels.push_back(sign * scores[static_cast<std::size_t>(std::min((1 - chance) * count, count - 1))]);
  return levels;
}

}  // namespace hr::period
