#include "period/request.h"

#include <algorithm>
#include <numbers>

#include "headrace/period_models.h"
#include "period/arithmetic.h"
#include "period/layout.h"
#include "period/peaks.h"
#include "runtime/checks.h"

namespace hr::period {
namespace {

constexpr Index kMostPeaks = 10'000;
constexpr Index kMostBins = 1'000'000;
/// The exact search takes N^2 steps a frequency, which a GPU cannot interrupt.
constexpr int kMostExactPoints = 30'000;

int in_range(const Call& call, std::string_view name, Index value, Index least, Index most) {
  require_within(call, name, value, least, most);
  return static_cast<int>(value);
}

void refuse_if(const Call& call, bool is_given, std::string_view name, std::string_view where) {
  if (is_given) call.fail("{} does not apply {}; leave it out.", name, where);
}

void set_custom_boxes(const Call& call, const BlsOptions& options, Request& request) {
  if (options.q.empty() || options.phi.empty()) call.fail("search=\"custom\" needs the lists q and phi.");
  require_all_finite(call, "phi", options.phi);
  for (std::size_t i = 0; i < options.q.size(); ++i) {
    if (!(options.q[i] > 0 && options.q[i] < 1)) call.fail("q[{}] is {}; it must be between 0 and 1.", i, options.q[i]);
  }
  request.settings.box.widths = in_range(call, "the length of q", std::ssize(options.q), 1, kMostBins);
  request.settings.box.phases = in_range(call, "the length of phi", std::ssize(options.phi), 1, kMostBins);
  request.numbers = options.q;
  for (const double phi : options.phi) request.numbers.push_back(phase_of(phi));
}

}  // namespace

void check_series(const Call& call, const Series& curve) {
  if (curve.y.size() != curve.t.size() || (!curve.dy.empty() && curve.dy.size() != curve.t.size())) {
    call.fail("t has {} entries, y {} and dy {}; their lengths must be equal.", curve.t.size(), curve.y.size(),
              curve.dy.size());
  }
  if (curve.t.empty()) call.fail("t is empty; the curve needs points.");
  require_all_finite(call, "t", curve.t);
  require_all_finite(call, "y", curve.y);
  require_all_positive(call, "dy", curve.dy);
}

void require_bounds(const Call& call, const Bounds& bounds) {
  const double least = bounds.minimum_frequency.value_or(0);
  require_not_negative(call, "minimum_frequency", least);
  if (bounds.maximum_frequency) require_positive(call, "maximum_frequency", *bounds.maximum_frequency);
  if (least > bounds.maximum_frequency.value_or(least)) {
    call.fail("minimum_frequency is {}, above maximum_frequency, {}; the grid would be empty.", least,
              *bounds.maximum_frequency);
  }
}

Request::Request(const Call& call, Method method, const SearchOptions& search) : search(search) {
  settings.method = method;
  settings.is_double = search.precision == Precision::float64;
  settings.omits = search.nan_policy == NanPolicy::omit;
  if (search.peaks) in_range(call, "peaks", *search.peaks, 1, kMostPeaks);
  refuse_if(call, search.separation && !search.peaks, "separation", "without peaks");
  refuse_if(call, search.out && search.peaks, "out", "with peaks, since no spectrum is kept");
  if (!(search.separation.value_or(0) >= 0))
    call.fail("separation is {}; it must not be negative.", *search.separation);
  if (search.fdot.empty()) call.fail("fdot is empty; give a number, or at least one.");
  require_all_finite(call, "fdot", search.fdot);
  require_all_finite(call, "t_ref", search.t_ref);
  require_bounds(call, search.bounds);
  refuse_if(call, search.bounds.minimum_frequency && !search.frequency.empty(), "minimum_frequency", "to a given grid");
  refuse_if(call, search.bounds.maximum_frequency && !search.frequency.empty(), "maximum_frequency", "to a given grid");
  for (const auto& [low, high] : search.masked_intervals) {
    if (!(low <= high)) call.fail("mask has the interval ({}, {}); give its lower end first.", low, high);
  }
  if (!search.mask.empty() && search.frequency.empty())
    call.fail("a mask of booleans needs a grid; give frequency, or intervals.");
}

int Request::record_fields() const { return int{kPeakFields} + (has_peak_boxes() ? int{kBoxFields} : 0); }

Request request_for(const Call& call, const LombScargleOptions& options, const SearchOptions& search) {
  Request request(call, Method::lomb_scargle, search);
  auto& ls = request.settings.ls;
  ls.terms = in_range(call, "nterms", options.nterms, 1, LombScargleOptions::kMostTerms);
  ls.window = options.window;
  ls.fit_mean = options.fit_mean && !options.window;
  ls.centers = (options.fit_mean || options.center_data) && !options.window;
  ls.normalization = options.normalization;
  ls.method = options.method;
  request.settings.least_points = 2 * ls.terms + 2;

  const std::vector<double>& prior = options.amplitude_prior;
  if (prior.size() > 1 && std::ssize(prior) != ls.terms) {
    call.fail("amplitude_prior has {} entries; give one, or one for each of the {} terms.", prior.size(), ls.terms);
  }
  for (int h = 0; h < ls.terms && !prior.empty(); ++h) {
    const double scale = prior[prior.size() > 1 ? h : 0];
    if (!(scale > 0)) call.fail("amplitude_prior is {}; it must be positive.", scale);
    request.numbers.push_back(std::min(1 / scale / scale, 1e15));
  }
  return request;
}

Request request_for(const Call& call, const BlsOptions& options, const SearchOptions& search) {
  using enum BlsOptions::Search;
  Request request(call, Method::bls, search);
  request.boxes = &options;
  auto& box = request.settings.box;
  box.search = options.search;
  box.objective = options.objective;
  box.sign = options.sign;

  constexpr std::array kNames{"binned", "ladder", "custom", "exact", "duration"};
  const std::string where = fmt::format("to search=\"{}\"", kNames.at(static_cast<std::size_t>(options.search)));
  const bool has_steps = options.search == binned || options.search == ladder;
  refuse_if(call, !options.qmin.empty() && !has_steps && options.search != exact, "qmin", where);
  refuse_if(call, !options.qmax.empty() && !has_steps && options.search != exact, "qmax", where);
  refuse_if(call, options.dlogq && !has_steps, "dlogq", where);
  refuse_if(call, options.noverlap && !has_steps, "noverlap", where);
  refuse_if(call, !options.q.empty() && options.search != custom, "q", where);
  refuse_if(call, !options.phi.empty() && options.search != custom, "phi", where);
  refuse_if(call, !options.duration.empty() && options.search != duration, "duration", where);
  refuse_if(call, options.oversample && options.search != duration, "oversample", where);
  if (search.frequency.empty() && std::max(options.qmin.size(), options.qmax.size()) > 1) {
    call.fail("qmin or qmax has a value for each frequency, but there is no grid; give frequency.");
  }

  box.dlogq = options.dlogq.value_or(options.search == ladder ? 0.2 : 0.3);
  require_finite(call, "dlogq", box.dlogq);
  box.noverlap = in_range(call, "noverlap", options.noverlap.value_or(options.search == ladder ? 3 : 2), 1, kMostBins);
  if (options.search == custom) set_custom_boxes(call, options, request);
  if (options.search == exact) request.settings.most_points = kMostExactPoints;
  if (options.search == duration) {
    if (options.duration.empty()) call.fail("search=\"duration\" needs duration.");
    require_all_positive(call, "duration", options.duration);
    box.cell = std::ranges::min(options.duration) /
               in_range(call, "oversample", options.oversample.value_or(10), 1, kMostBins);
  }
  return request;
}

Request request_for(const Call& call, const EntropyOptions& options, const SearchOptions& search) {
  Request request(call, Method::entropy, search);
  Settings& settings = request.settings;
  settings.lower_is_better = true;
  settings.bins = in_range(call, "phase_bins", options.phase_bins, 2, kMostBins);
  settings.entropy = {
      .mag_bins = in_range(call, "mag_bins", options.mag_bins, 2, kMostBins),
      .phase_overlap = in_range(call, "phase_overlap", options.phase_overlap, 0, options.phase_bins - 1),
      .mag_overlap = in_range(call, "mag_overlap", options.mag_overlap, 0, options.mag_bins - 1),
      .weighted = options.weighted,
      .widen = options.widen,
      .balanced = options.balanced,
      .max_sigma = options.max_sigma.value_or(3),
      .statistic = options.statistic};
  refuse_if(call, options.widen && !options.weighted, "widen", "without weighted=True");
  refuse_if(call, options.max_sigma && !options.weighted, "max_sigma", "without weighted=True");
  refuse_if(call, options.balanced && options.weighted, "balanced", "with weighted=True");
  refuse_if(call, options.balanced && options.mag_overlap > 0, "mag_overlap", "with balanced=True");
  refuse_if(call, options.weighted && options.statistic == EntropyOptions::Statistic::log_prob,
            "statistic=\"log_prob\"", "with weighted=True");
  require_positive(call, "max_sigma", settings.entropy.max_sigma);
  if (options.balanced) settings.least_points = std::max(settings.least_points, settings.entropy.mag_bins);
  settings.most_points /= settings.lists();
  return request;
}

Request request_for(const Call& call, const PdmOptions& options, const SearchOptions& search) {
  Request request(call, Method::pdm, search);
  Settings& settings = request.settings;
  settings.pdm = {options.kind, options.statistic, options.dphi.value_or(0.05)};
  settings.lower_is_better = options.statistic == PdmOptions::Statistic::theta;
  if (!settings.is_binless()) {
    refuse_if(call, options.dphi.has_value(), "dphi", "to a binned kind");
    settings.bins = in_range(call, "nbins", options.nbins.value_or(10), 2, kMostBins);
    return request;
  }
  refuse_if(call, options.nbins.has_value(), "nbins", "to a binless kind");
  refuse_if(call, options.statistic != PdmOptions::Statistic::power, "statistic", "to a binless kind");
  const double dphi = settings.pdm.dphi;
  if (!(dphi > 0 && dphi <= 0.5)) call.fail("dphi is {}; it must be above 0 and at most 0.5.", dphi);

  // The series is the wrapped Gaussian's, which a wide one does not match. Its tail is erfc(3.97) or erfc(5.3).
  constexpr double kMostHarmonics = 192;
  const double rate = std::numbers::sqrt2 * std::numbers::pi * dphi;
  const double harmonics = std::ceil((settings.is_double ? 5.3 : 3.97) / rate);
  if (options.kind == PdmOptions::Kind::binless_gauss && harmonics <= kMostHarmonics &&
      dphi <= (settings.is_double ? 0.07 : 0.1)) {
    settings.pdm.harmonics = static_cast<int>(round_up(static_cast<Index>(harmonics), kSeriesBlock));
    for (int h = 1; h <= settings.pdm.harmonics; ++h) request.numbers.push_back(2 * std::exp(-(rate * h) * (rate * h)));
  }
  return request;
}

}  // namespace hr::period
