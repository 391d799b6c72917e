// Polishing a peak of box least squares, by custom searches on grids that close in on it.
#include "headrace/period_models.h"
#include "period/batch.h"

namespace hr::period {
namespace {

/// `middle` and so many steps to each side of it, as far as `reach`.
std::vector<double> around(double middle, double reach, int steps) {
  std::vector<double> values;
  for (int i = reach > 0 ? -steps : steps; i <= steps; ++i) values.push_back(middle + reach * i / steps);
  return values;
}

}  // namespace

BoxPeak refine(const Series& curve, const BoxPeak& peak, double t_ref, double fdot, const BlsOptions& options,
               const Context& context) {
  constexpr int kMostRounds = 50;
  constexpr double kShrinking = 5;
  constexpr double kLeastGain = 1e-5;
  if (std::isnan(peak.q)) return peak;
  Context host = context;
  host.devices = {Device::cpu()};
  host.progress = nullptr;
  host.allocate = nullptr;
  const auto view = [](std::span<const double> values) { return ArrayView(values.data(), {std::ssize(values)}); };

  // The best box within so many of the first round's ranges.
  const auto best_near = [&](const BoxPeak& center, double scale, BlsOptions::Objective objective) {
    BlsOptions boxes{.search = BlsOptions::Search::custom,
                     .objective = objective,
                     .sign = options.sign,
                     .phi = around(center.phi0, scale * peak.q, 10)};
    for (const double exponent : around(0, scale, 5)) boxes.q.push_back(center.q * std::pow(1.5, exponent));
    std::erase_if(boxes.q, [](double q) { return q >= 1; });
    std::vector<double> frequency = around(center.frequency, scale * 2 * peak.step, 25);
    std::erase_if(frequency, [](double f) { return f <= 0; });
    SearchOptions search{.frequency = {frequency},
                         .fdot = {fdot},
                         .t_ref = {t_ref},
                         .precision = Precision::float64,
                         .peaks = 1,
                         .nan_policy = NanPolicy::omit,
                         .errors = Errors::flag};
    const auto run = [&] {
      Call call("period.refine", host);
      return search_batch(call, request_for(call, boxes, search),
                          {view(curve.t), view(curve.y), curve.dy.empty() ? ArrayView() : view(curve.dy)});
    };
    Periodogram result = run();
    if (result.curves[0].status != Status::ok) {
      // Weights that are too uneven for float64's tolerance may have been searched to float32's.
      search.precision = Precision::float32;
      search.errors = Errors::raise;
      result = run();
    }
    const Peaks& top = result.peaks;
    const auto only = [](const Array& array) { return hr::Grid(array.flat())(0, 0); };
    return BoxPeak{only(top.frequency),
                   peak.step,
                   only(top.value),
                   only(top.boxes.q),
                   only(top.boxes.phi0),
                   only(top.boxes.depth),
                   only(top.boxes.depth_err),
                   only(top.boxes.duration),
                   only(top.boxes.transit_time)};
  };

  // In proportion to p.
  const auto fit_of = [](const BoxPeak& box) { return std::pow(box.depth / box.depth_err, 2); };
  BoxPeak best = peak;
  bool has_moved = false;
  double scale = 1;
  for (int round = 0; round < kMostRounds; ++round, scale /= kShrinking) {
    const BoxPeak found = best_near(best, scale, BlsOptions::Objective::power);
    const double gain = fit_of(found) / fit_of(best) - 1;
    if (gain > 0) best = found, has_moved = true;
    if (!(gain >= kLeastGain)) break;
  }
  if (!has_moved) return peak;
  best = best_near(best, 0, options.objective);
  // A search in float32 may have rounded the same box's value up.
  if (options.objective != BlsOptions::Objective::likelihood) best.value = std::max(best.value, peak.value);
  return best;
}

}  // namespace hr::period
