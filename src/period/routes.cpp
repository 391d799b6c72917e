#include "period/routes.h"

#include "period/arithmetic.h"

namespace hr::period {
namespace {

double reach_of(const Curve& curve) { return std::max(std::abs(curve.tau0), std::abs(curve.tau0 + curve.span)); }

double cycles_of(const Axis& axis, const Curve& curve, double fdot) {
  const double reach = reach_of(curve);
  return axis.highest * reach + std::abs(fdot) * reach * reach / 2;
}

/// Whether the transform's even grid keeps the phases of the real one, and does not wrap too often.
bool may_transform(const Call& call, const Request& request, const Axis& axis, const Curve& curve) {
  constexpr double kMostLaps = 64;
  const Settings& settings = request.settings;
  const double rounding = 0x1p-53 * axis.highest;
  if (settings.ls.method == LombScargleOptions::Method::nufft &&
      axis.deviation > std::max(0x1p-22 / curve.span, 8 * rounding)) {
    call.fail(
        R"(method="nufft" needs an even grid, but a frequency is {:.3g} off one; use a Grid, or method="direct".)",
        axis.deviation);
  }
  const double tolerance = settings.method == Method::nufft ? request.eps / 20 - 1e-12
                           : settings.is_double             ? 1.5e-10
                                                            : 0x1p-22;
  const double laps = std::abs(curve.df) * curve.span;
  return axis.order.empty() && (axis.deviation + rounding) * curve.span <= tolerance && laps > 0 &&
         laps * settings.multiples() <= kMostLaps;
}

Route harmonic_route(const Call& call, const Request& request, const Axis& axis, const Curve& curve, double fdot,
                     bool is_quick, bool on_gpu) {
  const auto& ls = request.settings.ls;
  const bool may_narrow = !request.settings.is_double && ls.terms == 1 && curve.fits_narrow;
  // Many points in few cells would pile up float32's rounding.
  const bool narrow_tiles = may_narrow && cycles_of(axis, curve, fdot) < 0x1p27 &&
                            (curve.n <= 10'000 || std::abs(curve.df) * curve.span > 0.005);
  const double least_pairs = on_gpu && !narrow_tiles ? 2e6 : 4e4;
  const bool pays = curve.count >= 64 && curve.n >= 12 && static_cast<double>(curve.count) * curve.n >= least_pairs;
  const bool is_wanted =
      ls.method == LombScargleOptions::Method::automatic ? pays : ls.method == LombScargleOptions::Method::nufft;
  if (is_wanted && may_transform(call, request, axis, curve)) return {narrow_tiles, true};
  return {may_narrow && is_quick, false};
}

/// Whether the output's type holds a statistic that is p, or its root, times chi-square, or its root.
bool is_in_range(const Settings& settings, const Curve& curve) {
  const bool has_chi2 = settings.ls.normalization == Normalization::psd ||
                        settings.pdm.statistic == PdmOptions::Statistic::delta_chi2 ||
                        settings.box.objective == BlsOptions::Objective::likelihood;
  const double scale = has_chi2                                               ? curve.root_chi2 * curve.root_chi2
                       : settings.box.objective == BlsOptions::Objective::snr ? curve.root_chi2
                                                                              : 1;
  const double most = settings.is_double ? 1e140 : 1e30;
  return scale < most && scale > 1 / most;
}

std::string reason_for(const Request& request, const Curve& curve) {
  switch (curve.status) {
    case Status::too_few_points:
      return fmt::format("has {} usable points; this search needs at least {}.", curve.n,
                         request.settings.least_points);
    case Status::too_many_points:
      return fmt::format("has {} points; this search takes at most {}.", curve.n, request.settings.most_points);
    case Status::no_span:
      return "has all its times t equal, so their span is 0.";
    case Status::constant:
      return "has a constant y, and so no period.";
    case Status::uneven_weights:
      return "has uncertainties dy that span too many orders of magnitude for this search; drop the extreme points, or "
             "give dy a floor.";
    case Status::out_of_range:
      return fmt::format(
          "has a chi-square of {:.3g}, which puts this statistic beyond the range of {}; rescale y, give dy, or raise "
          "precision.",
          curve.root_chi2 * curve.root_chi2, name_of(request.dtype()));
    default:
      if (curve.count == 0 && request.boxes != nullptr && request.boxes->duration.empty() &&
          !request.search.bounds.minimum_frequency) {
        return fmt::format(
            "has no default grid: that starts at two orbits in its span of {:.6g}, or where a transit would hold 5 of "
            "its {} points. Give minimum_frequency, or frequency.",
            curve.span, curve.n);
      }
      return curve.count == 0
                 ? "has an empty default grid, or one that is too long; give frequency, or change minimum_frequency "
                   "and maximum_frequency."
                 : "has phases beyond the precision of float64; check the units of t, frequency and fdot, and t_ref.";
  }
}

}  // namespace

void assign_grid(const Request& request, const Axis& axis, Curve& curve) {
  curve.f0 = axis.grid.f0;
  curve.df = axis.grid.df;
  curve.count = axis.grid.n;
  curve.descending = axis.descending;
  curve.separation = request.search.separation.value_or(1 / curve.span);
  const double fdot = std::ranges::max(request.search.fdot, {}, [](double rate) { return std::abs(rate); });
  if (curve.status == Status::ok && !(curve.count > 0 && cycles_of(axis, curve, fdot) < 0x1p46))
    curve.status = Status::bad_grid;
  if (curve.status == Status::ok && !is_in_range(request.settings, curve)) curve.status = Status::out_of_range;
}

Route route_for(const Call& call, const Request& request, const Axis& axis, const Curve& curve, double fdot,
                bool on_gpu) {
  const Settings& settings = request.settings;
  const bool is_quick = !settings.is_double && fdot == 0 && cycles_of(axis, curve, 0) < kQuickCycles;
  if (settings.is_harmonic()) return harmonic_route(call, request, axis, curve, fdot, is_quick, on_gpu);
  const bool narrow = is_quick && curve.fits_narrow;
  if (settings.is_binless()) {
    const bool spectral = settings.pdm.harmonics > 0 && settings.pdm.harmonics < 4 * Index{curve.n};
    return {narrow && spectral && settings.pdm.dphi >= 0.02, spectral};
  }
  if (settings.method == Method::bls) return {narrow && settings.is_on_lattice()};
  // The Poisson probability is a small difference of terms like N ln N, and long sums over bins lose digits.
  constexpr int kMostNarrowBins = 256;
  return {narrow && settings.entropy.statistic != EntropyOptions::Statistic::log_prob &&
          std::max(settings.bins, settings.entropy.mag_bins) <=
              (settings.method == Method::entropy ? 64 : kMostNarrowBins)};
}

void refuse(const Call& call, const Request& request, const Curve& curve, std::optional<Index> number) {
  const std::string name = number ? fmt::format("light curve {}", *number) : "the light curve";
  const std::string_view flag = number ? " With errors=\"flag\" the other curves are searched." : "";
  if (curve.status != Status::not_finite && curve.status != Status::bad_error)
    call.fail("{} {}{}", name, reason_for(request, curve), flag);
  if (request.settings.method == Method::nufft)
    call.fail("{}[{}] is {}; it must be finite.", curve.bad_array == 0 ? "t" : "c", curve.bad_row, curve.bad_value);
  constexpr std::array kArrays{"t", "y", "dy"};
  call.fail("{}[{}]{} is {}; {}{}", kArrays.at(curve.bad_array), curve.bad_row, number ? " of " + name : "",
            std::isnan(curve.bad_value) ? "NaN or masked" : fmt::format("{}", curve.bad_value),
            curve.status == Status::bad_error
                ? "uncertainties must be positive. Drop the point, or pass dy=None for equal weights."
                : "values must be finite. Drop the point, or pass nan_policy=\"omit\".",
            flag);
}

}  // namespace hr::period
