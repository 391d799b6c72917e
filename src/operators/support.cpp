#include "operators/support.h"

#include <algorithm>

#include "runtime/random.h"

namespace hr::operators {
namespace {

/// Of a tile's entries in a pattern's lists.
constexpr Index kListBytes = 64;

/// Squares of distances between two bounds.
struct Bracket {
  double low = 0;
  double high = 0;
};

/// The lower edge, within 1e-13, of entry `place` among the ascending squares of all ordered pairs, or zero if that
/// is below `nil`. `count(bracket, bins)` is a histogram sweep.
template <class Count>
double select_square(Index place, Bracket bracket, double nil, const Count& count) {
  constexpr double kRounding = 8 * std::numeric_limits<double>::epsilon();
  for (;;) {
    std::vector<Index> bins(kBins);
    auto seen = static_cast<Index>(count(bracket, bins));
    if (seen > place) {
      bracket = {0, bracket.low};
      continue;
    }
    int bin = 0;
    while (bin < kBins && (seen += bins[bin]) <= place) ++bin;
    const double width = (bracket.high - bracket.low) / kBins;
    const double slack = kRounding * bracket.high;
    bracket = bin == kBins
                  ? Bracket{bracket.high, 4 * bracket.high}
                  : Bracket{std::max(0.0, bracket.low + bin * width - slack), bracket.low + (bin + 1) * width + slack};
    if (bin < kBins && bracket.high <= nil) return 0;
    if (bracket.high - bracket.low <= 2e-13 * bracket.high) return bracket.low;
  }
}

/// From random pairs: bounds that nearly always hold a quantile.
Bracket guess_bracket(const Inputs& inputs, const Profile& profile, double share, double nil) {
  constexpr Index kSamples = 4096;
  std::vector<double> squares(kSamples);
  for (Index k = 0; k < kSamples; ++k) {
    squares[k] = square_between(inputs.z[random_below(1, k, inputs.count())],
                                inputs.z[random_below(2, k, inputs.count())], profile);
  }
  const auto quantile = [&](double place) {
    const auto nth = squares.begin() + std::clamp<Index>(static_cast<Index>(place), 0, kSamples - 1);
    std::ranges::nth_element(squares, nth);
    return *nth;
  };
  const double margin = 4 * std::sqrt(kSamples * share * (1 - share)) + 2;
  return {kSamples * share > margin ? quantile(kSamples * share - margin) : 0,
          std::max(1.001 * quantile(kSamples * share + margin), nil)};
}

}  // namespace

Profile profile_of(const Inputs& inputs, const Parameters& parameters) {
  constexpr double kDenseReach = 24;  // The dense kernel is below 1e-8 there.
  const auto squared = [](double value) { return std::min(value * value, 1e300); };
  if (parameters.kernel == KernelKind::matern) {
    return {.decay = squared(1 / (parameters.radius * inputs.median_distance)), .reach = squared(kDenseReach)};
  }
  Profile profile{.decay = squared(parameters.residual_ratio / inputs.delta)};
  for (int k = 0; k < inputs.n_z; ++k) profile.scales[k] = std::exp(parameters.log_scales[k]) / parameters.radius;
  return profile;
}

linalg::TilePattern envelope_of(Bench& bench, const Inputs& inputs, const Profile& profile, Index bytes_each,
                                Index beside, double reach) {
  std::vector<int> first;
  Index tiles = 0;
  for (Index top = 0; top < inputs.count(); top += kTileOrder) {
    const auto near = std::ranges::partition_point(
        inputs.z, [&](const Point& other) { return (inputs.z[top][0] - other[0]) * profile.scales[0] >= reach; });
    first.push_back(static_cast<int>((near - inputs.z.begin()) / kTileOrder));
    tiles += top / kTileOrder - first.back() + 1;
  }
  bench.call.require_memory(tiles * bytes_each + beside, ", or lower the density or the radius");
  return linalg::TilePattern::envelope(first);
}

Pairs pairs_in(Bench& bench, const linalg::TileLayout& layout, const Located& sites, const Profile& profile,
               const ArrayView& dots) {
  Pairs pairs{sites.sites(), sites.sites(), profile, layout.index};
  if (sites.rest().cols() == 0) return pairs;
  const Array rest = bench.panel(sites.count, sites.rest().cols());
  bench.device.copy(sites.rest(), rest);
  bench.tiles->add_products(layout, 1, rest, rest, 0, dots);
  pairs.dots = dots.as<double>();
  return pairs;
}

void require_room_for(Bench& bench, const Inputs& inputs, double density) {
  const double tiles = density * static_cast<double>(inputs.count() * inputs.count()) / (2 * kTileSize);
  bench.call.require_memory(linalg::TileFactor::bytes(static_cast<Index>(tiles), 0), ", or lower the density");
}

std::optional<double> radius_for(Bench& bench, const Inputs& inputs, const Point& log_scales, double density) {
  const Index count = inputs.count();
  const auto allowed = static_cast<Index>(density * static_cast<double>(count * count));
  if (allowed < count) return std::nullopt;
  Profile profile = profile_of(inputs, {.log_scales = log_scales});
  profile.decay = 0;
  double extent = 0;
  for (const Point& z : inputs.z) extent = std::max(extent, square_between(z, {}, profile));
  if (allowed == count * count) return 2.001 * std::sqrt(extent);

  // The coordinates of repeated inputs may differ by rounding.
  const double nil = 1e-26 * extent;
  const Located located = locate_training(bench, inputs, KernelKind::wendland, bench.working);
  const double square =
      select_square(count + (allowed - count) / 2 * 2, guess_bracket(inputs, profile, density, nil), nil,
                    [&](Bracket bracket, std::span<Index> bins) {
                      const linalg::TileLayout layout(
                          bench.device, bench.working,
                          envelope_of(bench, inputs, profile, kListBytes, 0, 1.001 * std::sqrt(bracket.high)));
                      const Pairs pairs{located.sites(), located.sites(), profile,     layout.index,
                                        nullptr,         nullptr,         bracket.low, bracket.high};
                      return bench.engine->sweep(Sweep::histogram, pairs, bins)[0];
                    });
  return square > 0 ? std::optional(std::sqrt(square) * (1 - 1e-12)) : std::nullopt;
}

double median_distance(Bench& bench, const Inputs& inputs) {
  const Profile profile{.decay = 1};
  const linalg::TileLayout layout(bench.device, bench.working,
                                  envelope_of(bench, inputs, profile, linalg::TileFactor::bytes(1, 0)));
  const Array dots = bench.matrix(layout.pattern.count(), kTileSize);
  const Located located = locate_training(bench, inputs, KernelKind::matern, bench.working);
  Pairs pairs = pairs_in(bench, layout, located, profile, dots);
  double mean_square = 0;
  for (const double value : inputs.singular_values)
    mean_square += 2 * value * value / static_cast<double>(inputs.count());

  const Index distinct = inputs.count() * (inputs.count() - 1) / 2;
  const auto distance = [&](Index place) {
    return std::sqrt(select_square(inputs.count() + 2 * place, {0, 2 * mean_square}, 1e-13 * mean_square,
                                   [&](Bracket bracket, std::span<Index> bins) {
                                     pairs.low = bracket.low;
                                     pairs.high = bracket.high;
                                     return bench.engine->sweep(Sweep::histogram, pairs, bins)[0];
                                   }));
  };
  return distinct % 2 == 1 ? distance(distinct / 2) : (distance(distinct / 2 - 1) + distance(distinct / 2)) / 2;
}

SoftDensity soft_density(Bench& bench, const Inputs& inputs, const Parameters& parameters) {
  constexpr double kReach = 2.2;  // A pair beyond it counts for less than 1e-17.
  const Profile profile = profile_of(inputs, parameters);
  const linalg::TileLayout layout(bench.device, bench.working,
                                  envelope_of(bench, inputs, profile, kListBytes, 0, kReach));
  const Located located = locate_training(bench, inputs, KernelKind::wendland, bench.working);
  const Sums sums = bench.engine->sweep(Sweep::soften, {located.sites(), located.sites(), profile, layout.index});
  const auto count = static_cast<double>(inputs.count());
  const double pairs = count * (count - 1);
  return {(sums[kPrincipal] - count) / pairs, {sums[0] / pairs, sums[1] / pairs, sums[2] / pairs}};
}

}  // namespace hr::operators
