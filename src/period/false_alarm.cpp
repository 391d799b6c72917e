// Baluev's (2008) bounds on the chance of a Lomb-Scargle peak. In logarithms: real stars lie far below 1e-308.
#include <numbers>

#include "headrace/period_models.h"
#include "period/arithmetic.h"
#include "period/request.h"

namespace hr::period {
namespace {

double log_gamma_ratio(double n) { return log_gamma(n / 2) - log_gamma((n - 1) / 2); }

/// The logarithms of the chance at one frequency, and of the expected upcrossings over the bandwidth.
std::pair<double, double> log_chances(double k, double z, Normalization normalization) {
  const double root = std::log(z) / 2;
  switch (normalization) {
    case Normalization::standard:
      return {k / 2 * std::log1p(-z), log_gamma_ratio(k + 2) + root + (k - 1) / 2 * std::log1p(-z)};
    case Normalization::model:
      return {-k / 2 * std::log1p(z), log_gamma_ratio(k) + root - k / 2 * std::log1p(z)};
    case Normalization::log:
      return {-k * z / 2, log_gamma_ratio(k) + std::log(-std::expm1(-z)) / 2 + z / 4 - z * (k - 0.5) / 2};
    default:
      return {-z, root - z};
  }
}

double log_fap(const CurveReport& curve, double z, Normalization normalization, FalseAlarm method) {
  constexpr double kNegligible = -50;
  if (curve.status != Status::ok || std::isnan(z)) return kNaN;
  if (z <= 0) return 0;
  if (z >= (normalization == Normalization::standard ? 1 : kInfinity)) return -kInfinity;
  auto [single, upcrossings] = log_chances(static_cast<double>(curve.points - 3), z, normalization);
  upcrossings += std::log(curve.largest_frequency * std::sqrt(4 * std::numbers::pi * curve.time_variance));
  if (method == FalseAlarm::single) return single;
  if (method == FalseAlarm::naive) {
    const double trials = curve.largest_frequency * curve.span;
    return single < kNegligible ? single + std::log(trials)
                                : std::log(-std::expm1(trials * std::log1p(-std::exp(single))));
  }
  const double larger = std::max(single, upcrossings);
  if (method == FalseAlarm::davies || larger < kNegligible)
    return larger + std::log1p(std::exp(std::min(single, upcrossings) - larger));
  const double expected = std::exp(upcrossings);
  return std::log(-std::expm1(-expected) + std::exp(single - expected));
}

}  // namespace

double log10_fap(const CurveReport& curve, double z, Normalization normalization, FalseAlarm method) {
  return log_fap(curve, z, normalization, method) / std::numbers::ln10;
}

double false_alarm_probability(const CurveReport& curve, double z, Normalization normalization, FalseAlarm method) {
  return std::pow(10.0, log10_fap(curve, z, normalization, method));
}

double false_alarm_level(const CurveReport& curve, double probability, Normalization normalization, FalseAlarm method) {
  if (!(probability > 0 && probability < 1)) {
    throw InputError(
        fmt::format("period.false_alarm_level: probability is {}; it must be between 0 and 1.", probability));
  }
  if (curve.status != Status::ok) return kNaN;
  const auto is_likelier = [&](double z) { return log_fap(curve, z, normalization, method) > std::log(probability); };
  double low = 0;
  double high = 1;
  while (is_likelier(high)) high *= 2;
  for (double middle = high / 2; low < middle && middle < high;
       middle = (low + high) / 2) {  // NOLINT(bugprone-float-loop-counter)
    (is_likelier(middle) ? low : high) = middle;
  }
  return high;
}

}  // namespace hr::period
