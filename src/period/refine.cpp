// Polishing the peaks of box least squares, by custom searches on grids that close in on each.
#include "headrace/period_models.h"
#include "period/batch.h"

namespace hr::period {
namespace {

/// One of the `Peaks` of `bls`.
struct BoxPeak {
  double frequency = 0, step = 0, value = 0;
  double q = 0, phi0 = 0, depth = 0, depth_err = 0, duration = 0, transit_time = 0;
};

/// `middle` and so many steps to each side of it, as far as `reach`.
std::vector<double> around(double middle, double reach, int steps) {
  std::vector<double> values;
  for (int i = reach > 0 ? -steps : steps; i <= steps; ++i) values.push_back(middle + reach * i / steps);
  return values;
}

BoxPeak refine_peak(const Series& curve, const BoxPeak& peak, double t_ref, double fdot, const BlsOptions& options,
                    const Context& host) {
  constexpr int kMostRounds = 50;
  constexpr double kShrinking = 5;
  constexpr double kLeastGain = 1e-5;
  if (std::isnan(peak.q)) return peak;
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

/// One curve of a batch in float64, without the rows that a search omits.
struct KeptRows {
  std::vector<double> t, y, dy;

  KeptRows(const Curves& curves, Index curve) {
    const auto read = [&](const ArrayView& array, Index j) {
      return array.ndim() == 2 ? hr::Grid(array)(curve, j) : grid_or(array, 1)(j, 0);
    };
    const bool is_ragged = !curves.offsets.empty();
    const Index end = is_ragged ? curves.offsets[curve + 1] : curves.y.shape[curves.y.ndim() - 1];
    for (Index j = is_ragged ? curves.offsets[curve] : 0; j < end; ++j) {
      const double time = read(curves.t, j);
      const double value = read(curves.y, j);
      const double error = read(curves.dy, j);
      if (!std::isfinite(time) || !std::isfinite(value) || !std::isfinite(error)) continue;
      t.push_back(time);
      y.push_back(value);
      if (curves.dy) dy.push_back(error);
    }
  }
};

}  // namespace

Peaks refine(const Periodogram& top, const Curves& curves, const BlsOptions& options, const SearchOptions& search,
             const Context& context) {
  Context host = context;
  host.devices = {Device::cpu()};
  host.progress = nullptr;
  host.allocate = nullptr;
  const Call call("period.refine", host);
  if (!top.peaks.boxes.q) call.fail("top must be the Peaks of bls.");
  const Shape& shape = top.peaks.frequency.shape;
  const SearchOptions plain;
  const Index count = check_shapes(call, Request(call, Method::bls, plain), curves);
  if (count != shape[0]) call.fail("top is of {} curves, but {} are given.", shape[0], count);
  if (std::ssize(search.fdot) != shape[1])
    call.fail("top is of {} rates, but fdot has {}.", shape[1], search.fdot.size());
  if (curves.t.device.is_gpu() || curves.y.device.is_gpu() || curves.dy.device.is_gpu())
    call.fail("the curves are on a GPU; copy them to the host.");

  Peaks peaks = top.peaks;
  Boxes& boxes = peaks.boxes;
  const std::array<std::pair<Array*, double BoxPeak::*>, 9> fields{{{&peaks.frequency, &BoxPeak::frequency},
                                                                    {&peaks.step, &BoxPeak::step},
                                                                    {&peaks.value, &BoxPeak::value},
                                                                    {&boxes.q, &BoxPeak::q},
                                                                    {&boxes.phi0, &BoxPeak::phi0},
                                                                    {&boxes.depth, &BoxPeak::depth},
                                                                    {&boxes.depth_err, &BoxPeak::depth_err},
                                                                    {&boxes.duration, &BoxPeak::duration},
                                                                    {&boxes.transit_time, &BoxPeak::transit_time}}};
  const auto make_own = [](Array& array) {
    const Array copy = Array::empty(array.shape, array.dtype);
    std::copy_n(array.as<std::byte>(), array.size() * size_of(array.dtype), copy.as<std::byte>());
    array = copy;
  };
  for (const auto& [array, member] : fields) make_own(*array);
  for (Array* array : {&peaks.period, &peaks.index, &peaks.significance}) make_own(*array);

  for (Index curve = 0, at = 0; curve < count; ++curve) {
    const KeptRows rows(curves, curve);
    for (Index k = 0; k < shape[1] * shape[2]; ++k, ++at) {
      if (peaks.index.as<Index>()[at] < 0) continue;
      BoxPeak peak;
      for (const auto& [array, member] : fields) peak.*member = hr::Grid(array->flat())(at, 0);
      peak = refine_peak({rows.t, rows.y, rows.dy}, peak, top.curves.at(curve).t_ref, search.fdot[k / shape[2]],
                         options, host);
      for (const auto& [array, member] : fields) hr::Grid(array->flat()).set(at, 0, peak.*member);
      peaks.period.as<double>()[at] = 1 / peak.frequency;
    }
  }
  return peaks;
}

}  // namespace hr::period
