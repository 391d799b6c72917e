// Models of one curve at one period, on the host.
#include <Eigen/Eigenvalues>
#include <algorithm>

#include "headrace/period_models.h"
#include "period/arithmetic.h"
#include "period/request.h"
#include "runtime/checks.h"

namespace hr::period {
namespace {

const Context kOnHost{.devices = {}};

void check_transit(const Call& call, const Transit& transit) {
  require_positive(call, "period", transit.period);
  require_positive(call, "duration", transit.duration);
  if (transit.duration >= transit.period)
    call.fail("duration is {}; it must be below the period, {}.", transit.duration, transit.period);
  require_finite(call, "transit_time", transit.transit_time);
}

double error_of(const Series& curve, std::size_t j) { return curve.dy.empty() ? 1 : curve.dy[j]; }

/// The sine and cosine of each harmonic in turn.
Eigen::VectorXd columns_at(const Harmonics& model, Index terms, double t) {
  const double tau = t - model.t_ref;
  const double turn = turn_of(model.frequency, tau) + turn_of(model.fdot * tau * tau / 2);
  Eigen::VectorXd columns(2 * terms);
  for (Index h = 1; h <= terms; ++h) sincos_turn(static_cast<double>(h) * turn, columns(2 * h - 2), columns(2 * h - 1));
  return columns;
}

bool is_within(double t, double period, double duration, double center) {
  const double gap = t - center;
  return std::abs(gap - period * std::nearbyint(gap / period)) < duration / 2;
}
bool is_in_transit(double t, const Transit& transit) {
  return is_within(t, transit.period, transit.duration, transit.transit_time);
}

/// A weighted mean, about the first value and in units of the least uncertainty, so that nothing cancels or overflows.
struct Level {
  double offset = 0;
  double error = kInfinity;

  template <class Member>
  Level(const Series& curve, const Member& is_member) {
    for (std::size_t j = 0; j < curve.t.size(); ++j)
      error = is_member(curve.t[j]) ? std::min(error, error_of(curve, j)) : error;
    if (is_empty()) return;
    double total = 0;
    for (std::size_t j = 0; j < curve.t.size(); ++j) {
      const double weight = is_member(curve.t[j]) ? std::pow(error / error_of(curve, j), 2) : 0;
      total += weight;
      offset += weight * (curve.y[j] - curve.y[0]);
    }
    offset /= total;
    error /= std::sqrt(total);
  }

  bool is_empty() const { return error == kInfinity; }
};

std::array<double, 2> depth_of(const Level& inside, const Level& outside) {
  if (inside.is_empty() || outside.is_empty()) return {0, kInfinity};
  return {outside.offset - inside.offset, std::hypot(inside.error, outside.error)};
}

/// What point j's log-likelihood gains from one model to another.
double gain_of(const Series& curve, std::size_t j, double from, double to) {
  return (to - from) / error_of(curve, j) * ((curve.y[j] - from) + (curve.y[j] - to)) / error_of(curve, j) / 2;
}

/// Inside and outside. An empty side takes the other's level.
std::array<double, 2> levels_of(const Series& curve, const Transit& transit) {
  const Level in(curve, [&](double t) { return is_in_transit(t, transit); });
  const Level out(curve, [&](double t) { return !is_in_transit(t, transit); });
  return {curve.y[0] + (in.is_empty() ? out : in).offset, curve.y[0] + (out.is_empty() ? in : out).offset};
}

void count_transits(const Call& call, const Series& curve, const Transit& transit, BoxStats& stats) {
  constexpr double kMostTransits = 1e8;
  const auto epoch_of = [&](double t) { return std::nearbyint((t - transit.transit_time) / transit.period); };
  double first = kInfinity;
  double last = -kInfinity;
  for (const double t : curve.t) {
    if (is_in_transit(t, transit)) first = std::min(first, epoch_of(t)), last = std::max(last, epoch_of(t));
  }
  if (first > last) return;
  if (last - first >= kMostTransits)
    call.fail("the curve spans {:.3g} periods, and the limit is {:.0f}; check the units of period.", last - first,
              kMostTransits);
  const auto count = static_cast<std::size_t>(last - first + 1);
  for (std::size_t i = 0; i < count; ++i)
    stats.transit_times.push_back(transit.period * (first + static_cast<double>(i)) + transit.transit_time);
  stats.per_transit_count.resize(count);
  stats.per_transit_log_likelihood.resize(count);
  const auto [inside, outside] = levels_of(curve, transit);
  for (std::size_t j = 0; j < curve.t.size(); ++j) {
    if (!is_in_transit(curve.t[j], transit)) continue;
    const auto i = static_cast<std::size_t>(epoch_of(curve.t[j]) - first);
    ++stats.per_transit_count[i];
    stats.per_transit_log_likelihood[i] += gain_of(curve, j, outside, inside);
  }
}

}  // namespace

std::vector<double> fold(std::span<const double> t, double period, double t0) {
  const Call call("period.fold", kOnHost);
  require_positive(call, "period", period);
  require_finite(call, "t0", t0);
  std::vector<double> phases;
  phases.reserve(t.size());
  for (const double time : t)
    phases.push_back(std::isfinite(time) ? phase_of(std::fmod(time - t0, period) / period) : kNaN);
  return phases;
}

std::vector<double> Harmonics::predict(std::span<const double> t) const {
  const Index terms = std::ssize(coefficients) / 2;
  const Eigen::Map<const Eigen::VectorXd> amplitudes(coefficients.data() + 1, 2 * terms);
  std::vector<double> values;
  values.reserve(t.size());
  for (const double time : t) values.push_back(coefficients.at(0) + amplitudes.dot(columns_at(*this, terms, time)));
  return values;
}

Harmonics fit(const Series& curve, double frequency, const LombScargleOptions& options, std::optional<double> t_ref,
              double fdot) {
  constexpr double kLeastEigenvalue = 1e-12;
  const Call call("period.fit", kOnHost);
  SearchOptions search{.fdot = {fdot}};
  if (t_ref) search.t_ref = {*t_ref};
  const Request request = request_for(call, options, search);
  const auto& ls = request.settings.ls;
  check_series(call, curve);
  require_not_negative(call, "the frequency", frequency);

  Harmonics model{frequency, fdot, t_ref.value_or(std::ranges::min(curve.t))};
  const double least_dy = curve.dy.empty() ? 1 : std::ranges::min(curve.dy);
  Eigen::VectorXd w(curve.t.size());
  Eigen::VectorXd d(w.size());
  Eigen::MatrixXd x(2 * ls.terms, w.size());
  for (Index j = 0; j < w.size(); ++j) {
    w(j) = curve.dy.empty() ? 1 : std::pow(least_dy / curve.dy[j], 2);
    d(j) = ls.window ? 1 : curve.y[j];
    x.col(j) = columns_at(model, ls.terms, curve.t[j]);
  }
  w /= w.sum();
  double mean = 0;
  for (int pass = 0; ls.centers && pass < 2; ++pass) {
    const double rest = w.dot(d);
    d.array() -= rest;
    mean += rest;
  }
  const Eigen::VectorXd column_means = x * w * (ls.fit_mean ? 1 : 0);
  x.colwise() -= column_means;
  Eigen::MatrixXd a = (x * w.asDiagonal()).eval().lazyProduct(x.transpose());
  for (Index i = 0; i < a.rows() && !request.numbers.empty(); ++i) a(i, i) += request.numbers[i / 2];
  const Eigen::SelfAdjointEigenSolver<Eigen::MatrixXd> eigen(a);
  Eigen::VectorXd along = eigen.eigenvectors().transpose() * (x * w.cwiseProduct(d));
  for (Index i = 0; i < a.rows(); ++i)
    along(i) = eigen.eigenvalues()(i) > kLeastEigenvalue ? along(i) / eigen.eigenvalues()(i) : 0;
  const Eigen::VectorXd amplitudes = eigen.eigenvectors() * along;
  model.coefficients = {mean - column_means.dot(amplitudes)};
  model.coefficients.insert(model.coefficients.end(), amplitudes.begin(), amplitudes.end());
  return model;
}

BoxStats box_stats(const Series& curve, const Transit& transit) {
  const Call call("period.box_stats", kOnHost);
  check_series(call, curve);
  check_transit(call, transit);
  // The points within half a duration of every `periods` periods, `shift` periods after the transits.
  const auto every = [&](double periods, double shift) {
    return [=](double t) {
      return is_within(t - transit.transit_time, periods * transit.period, transit.duration, shift * transit.period);
    };
  };
  const Level outside(curve, std::not_fn(every(1, 0)));
  BoxStats stats{.depth = depth_of({curve, every(1, 0)}, outside),
                 .depth_phased = depth_of({curve, every(1, 0.5)},
                                          {curve, [&](double t) { return !every(1, 0)(t) && !every(1, 0.5)(t); }}),
                 .depth_half = depth_of({curve, every(0.5, 0)}, {curve, std::not_fn(every(0.5, 0))}),
                 .depth_odd = depth_of({curve, every(2, 1)}, outside),
                 .depth_even = depth_of({curve, every(2, 0)}, outside)};
  count_transits(call, curve, transit, stats);

  const Harmonics sinusoid = fit(curve, 1 / transit.period);
  stats.harmonic_amplitude = std::hypot(sinusoid.coefficients[1], sinusoid.coefficients[2]);
  const std::vector<double> smooth = sinusoid.predict(curve.t);
  const std::vector<double> box = box_model(curve, transit, curve.t);
  for (std::size_t j = 0; j < curve.t.size(); ++j) {
    stats.harmonic_delta_log_likelihood += gain_of(curve, j, box[j], smooth[j]);
  }
  return stats;
}

std::vector<std::uint8_t> transit_mask(std::span<const double> t, const Transit& transit) {
  check_transit(Call("period.transit_mask", kOnHost), transit);
  std::vector<std::uint8_t> mask;
  mask.reserve(t.size());
  for (const double time : t) mask.push_back(is_in_transit(time, transit) ? 1 : 0);
  return mask;
}

std::vector<double> box_model(const Series& curve, const Transit& transit, std::span<const double> at) {
  const Call call("period.box_model", kOnHost);
  check_series(call, curve);
  check_transit(call, transit);
  const auto [inside, outside] = levels_of(curve, transit);
  std::vector<double> values;
  values.reserve(at.size());
  for (const double t : at) values.push_back(!std::isfinite(t) ? kNaN : is_in_transit(t, transit) ? inside : outside);
  return values;
}

}  // namespace hr::period
