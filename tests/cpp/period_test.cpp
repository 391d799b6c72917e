#include <cmath>
#include <complex>
#include <numbers>

#include "devices.h"

namespace hr::test {
namespace {

constexpr double kTurn = 2 * std::numbers::pi;
constexpr double kFirstNight = 2'458'000.5;

/// Curves one after another, each a sinusoid with a dip at its own frequency.
struct Stars {
  std::vector<double> t, y, dy, frequencies;
  std::vector<Index> offsets{0};

  Stars(std::initializer_list<int> lengths) {
    std::mt19937 generator(lengths.size());
    std::uniform_real_distribution<double> draw;
    for (const int length : lengths) {
      const double f = frequencies.emplace_back(0.7 + 0.31 * static_cast<double>(offsets.size()));
      for (int j = 0; j < length; ++j) {
        const double tau = 60 * draw(generator);
        t.push_back(kFirstNight + tau);
        dy.push_back(0.02 + 0.03 * draw(generator));
        y.push_back(15 + std::sin(kTurn * f * tau) + dy.back() * (draw(generator) - 0.5));
      }
      offsets.push_back(std::ssize(t));
    }
  }

  period::Curves curves() const {
    const Shape shape{std::ssize(t)};
    return {{t.data(), shape}, {y.data(), shape}, {dy.data(), shape}, offsets};
  }

  period::Series series(int curve) const {
    const auto part = [&](std::span<const double> all) {
      return all.subspan(offsets[curve], offsets[curve + 1] - offsets[curve]);
    };
    return {part(t), part(y), part(dy)};
  }
};

const period::Grid kGrid{0.5, 0.002, 1100};

class Period : public OnDevice {};
INSTANTIATE_TEST_SUITE_P(Devices, Period, each_device());

// So many points make it quicker to look sums up than to fold. A rate of change too small to matter forbids that.
TEST_P(Period, BoxesThatAreLookedUpEqualThoseThatAreFolded) {
  const Stars stars{20'000};
  const std::vector<period::Frequencies> grid{period::Grid{0.021, 0.0137, 9}};
  const period::BlsOptions durations{.search = period::BlsOptions::Search::duration, .duration = {2.3, 4.1}};
  for (const period::BlsOptions& boxes : {period::BlsOptions(), durations}) {
    const Array folded = period::bls(stars.curves(), boxes, {.frequency = grid, .fdot = {1e-30}}, context()).power;
    with_each_simd_target([&] {
      const Array found = period::bls(stars.curves(), boxes, {.frequency = grid}, context()).power;
      for (Index k = 0; k < found.size(); ++k) EXPECT_NEAR(found.as<float>()[k], folded.as<float>()[k], 1e-6);
    });
  }
}

TEST_P(Period, EverySearchFindsEveryStar) {
  using Search = period::BlsOptions::Search;
  using Kind = period::PdmOptions::Kind;
  const Stars stars{90, 1100, 203};
  for (const auto precision : {period::Precision::float32, period::Precision::float64}) {
    const period::SearchOptions search{.frequency = {kGrid}, .precision = precision, .peaks = 3};
    std::vector<period::Periodogram> results;
    results.push_back(period::lomb_scargle(stars.curves(), {}, search, context()));
    results.push_back(period::lomb_scargle(stars.curves(), {.method = period::LombScargleOptions::Method::direct},
                                           search, context()));
    results.push_back(period::bls(stars.curves(), {}, search, context()));
    results.push_back(period::bls(stars.curves(), {.search = Search::ladder}, search, context()));
    results.push_back(
        period::bls(stars.curves(), {.search = Search::duration, .duration = {0.2, 0.3}}, search, context()));
    results.push_back(period::bls(
        stars.curves(), {.search = Search::custom, .q = {0.5}, .phi = {0, 0.1, 0.2, 0.3, 0.4}}, search, context()));
    results.push_back(period::conditional_entropy(stars.curves(), {}, search, context()));
    results.push_back(
        period::conditional_entropy(stars.curves(), {.phase_overlap = 1, .weighted = true}, search, context()));
    for (const Kind kind : {Kind::binned_linterp, Kind::binned_step, Kind::binless_tophat, Kind::binless_gauss}) {
      results.push_back(period::pdm(stars.curves(), {.kind = kind}, search, context()));
    }
    for (const period::Periodogram& result : results) {
      ASSERT_FALSE(result.power);
      ASSERT_EQ(result.peaks.frequency.shape, Shape({3, 1, 3}));
      for (int curve = 0; curve < 3; ++curve) {
        EXPECT_NEAR(result.peaks.frequency.as<double>()[3 * curve], stars.frequencies[curve], 0.005)
            << &result - results.data();
      }
    }
  }
}

TEST_P(Period, PowerIsWhatTheFittedModelExplains) {
  const Stars stars{150};
  const period::Series star = stars.series(0);
  const period::LombScargleOptions options{.nterms = 3};
  const period::Periodogram result = period::lomb_scargle(
      stars.curves(), options, {.frequency = {kGrid}, .precision = period::Precision::float64}, context());
  const auto chi2 = [&](const std::vector<double>& model) {
    double sum = 0;
    for (std::size_t j = 0; j < model.size(); ++j) sum += std::pow((star.y[j] - model[j]) / star.dy[j], 2);
    return sum;
  };
  const double flat = chi2(period::fit(star, 0).predict(star.t));
  for (Index k = 0; k < kGrid.n; k += 97) {
    const period::Harmonics model = period::fit(star, kGrid.f0 + static_cast<double>(k) * kGrid.df, options);
    EXPECT_NEAR(result.power.as<double>()[k], 1 - chi2(model.predict(star.t)) / flat, 1e-9);
  }
}

TEST_P(Period, TransformEqualsItsSum) {
  const Stars stars{300};
  const period::Curves curves = stars.curves();
  const period::Grid grid{3, -0.002, 9000};
  const Array sums = period::nufft(curves.t, curves.dy, grid, 1e-9, kFirstNight, context());
  for (Index k = 0; k < grid.n; k += 501) {
    std::complex<double> expected;
    for (std::size_t j = 0; j < stars.t.size(); ++j) {
      expected +=
          std::polar(stars.dy[j], kTurn * (grid.f0 + static_cast<double>(k) * grid.df) * (stars.t[j] - kFirstNight));
    }
    EXPECT_LT(std::abs(sums.as<std::complex<double>>()[k] - expected), 1e-9);
  }
}

TEST_P(Period, ABadCurveIsNamedOrFlagged) {
  Stars stars{40, 50};
  stars.dy[47] = 0;
  period::SearchOptions search{.frequency = {kGrid}};
  try {
    period::pdm(stars.curves(), {}, search, context());
    FAIL() << "no error";
  } catch (const InputError& error) {
    EXPECT_TRUE(std::string(error.what()).starts_with("period.pdm: dy[7] of light curve 1 is 0;")) << error.what();
  }
  search.errors = Errors::flag;
  const period::Periodogram result = period::pdm(stars.curves(), {}, search, context());
  EXPECT_EQ(result.curves[0].status, period::Status::ok);
  EXPECT_EQ(result.curves[1].status, period::Status::bad_error);
  EXPECT_FALSE(std::isnan(result.power.as<float>()[kGrid.n - 1]));
  EXPECT_TRUE(std::isnan(result.power.as<float>()[kGrid.n]));
}

TEST_P(Period, ADenseTransitIsFoundRefinedAndMeasured) {
  constexpr double kPeriod = 3.3;
  std::vector<double> t;
  std::vector<double> y;
  for (int j = 0; j < 40'000; ++j) {
    t.push_back(j * 5e-4);
    y.push_back(std::fmod(t.back() + 2, kPeriod) < 0.12 ? 0.99 : 1);
  }
  const period::TransitGrid grid = period::transit_grid(t, {.bounds = {.maximum_frequency = 0.5}});
  const period::BlsOptions options{.sign = period::BlsOptions::Sign::dip, .qmin = grid.qmin, .qmax = grid.qmax};
  const Shape shape{std::ssize(t)};
  const period::Curves curve{{t.data(), shape}, {y.data(), shape}};
  const period::Periodogram top = period::bls(curve, options, {.frequency = {grid.frequency}, .peaks = 1}, context());
  const auto best = [](const Array& field) { return Grid(field.flat())(0, 0); };
  const double rough = best(top.peaks.value);
  EXPECT_NEAR(best(top.peaks.period), kPeriod, 0.01);
  const period::Peaks fine = period::refine(top, curve, options);
  EXPECT_GT(best(fine.value), std::max(rough, 0.99));
  EXPECT_EQ(best(top.peaks.value), rough);
  EXPECT_EQ(best(fine.index), best(top.peaks.index));
  const period::BoxStats stats =
      period::box_stats({t, y}, {best(fine.period), best(fine.boxes.duration), best(fine.boxes.transit_time)});
  EXPECT_NEAR(stats.depth[0], 0.01, 1e-4);
  EXPECT_EQ(stats.transit_times.size(), 6);
}

TEST(FalseAlarm, ALevelHasItsFalseAlarmProbability) {
  const Stars stars{80};
  const period::CurveReport curve =
      period::lomb_scargle(stars.curves(), {}, {}, {.devices = {Device::cpu()}}).curves[0];
  EXPECT_NEAR(period::log10_fap(curve, period::false_alarm_level(curve, 1e-3)), -3, 1e-9);
  EXPECT_NEAR(period::false_alarm_probability(curve, period::false_alarm_level(curve, 1e-3)), 1e-3, 1e-11);
}

TEST_P(Period, ABootstrapsLevelsHaveTheirShares) {
  const Stars stars{80};
  const period::Series curve{stars.t, stars.y, stars.dy};
  const period::SearchOptions search{.frequency = {period::Grid{0.5, 0.004, 200}}};
  const period::BootstrapOptions bootstrap{.n_bootstraps = 64, .random_state = 1};
  const std::vector shares{0.25, 0.75};
  // Higher is better in the first, and lower in the second.
  for (const period::AnySearch& options :
       {period::AnySearch(period::LombScargleOptions()),
        period::AnySearch(period::PdmOptions{.statistic = period::PdmOptions::Statistic::theta})}) {
    const std::vector<double> levels = period::false_alarm_level(curve, shares, options, search, bootstrap, context());
    EXPECT_EQ(levels[0] > levels[1], options.index() == 0);
    EXPECT_EQ(period::false_alarm_probability(curve, levels, options, search, bootstrap, context()), shares);
    EXPECT_THROW(period::false_alarm_probability(curve, levels, options, search, {.n_bootstraps = 0}), InputError);
  }
}

TEST(Refine, EachCurveOfABatchIsRefinedAsIfAlone) {
  const Stars stars{90, 120};
  const Context cpu{.devices = {Device::cpu()}};
  const period::SearchOptions search{.frequency = {period::Grid{1, 0.002, 200}}, .peaks = 1};
  const period::Periodogram top = period::bls(stars.curves(), {}, search, cpu);
  const period::Peaks together = period::refine(top, stars.curves());
  const period::Curves last{{&stars.t[90], {120}}, {&stars.y[90], {120}}, {&stars.dy[90], {120}}};
  const period::Peaks alone = period::refine(period::bls(last, {}, search, cpu), last);
  EXPECT_EQ(together.frequency.as<double>()[1], alone.frequency.as<double>()[0]);
  EXPECT_EQ(together.boxes.depth.as<double>()[1], alone.boxes.depth.as<double>()[0]);
  EXPECT_THROW(period::refine(top, last), InputError);
  EXPECT_THROW(period::refine(period::pdm(last, {}, search, cpu), last), InputError);
}

}  // namespace
}  // namespace hr::test
