#include <nanobind/stl/array.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "bindings.h"
#include "headrace/period_models.h"

namespace hr::python {
namespace {

using namespace nb::literals;
using namespace period;

template <class T>
using VectorOf = nb::ndarray<const T, nb::ndim<1>, nb::c_contig, nb::device::cpu>;
using Vector = VectorOf<double>;
using Numbers = std::vector<double>;
using Maybe = std::optional<double>;
using GridParts = std::tuple<double, double, Index>;

template <class T>
std::span<const T> span(const VectorOf<T>& vector) {
  return {vector.data(), vector.size()};
}
template <class T>
std::span<const T> span(const std::optional<VectorOf<T>>& vector) {
  return vector ? span(*vector) : std::span<const T>();
}

template <class T>
nb::ndarray<nb::numpy, T> to_vector(std::vector<T> values) {
  auto* held = new std::vector<T>(std::move(values));
  return {held->data(), {held->size()}, nb::capsule(held, [](void* data) noexcept {
            delete static_cast<std::vector<T>*>(data);
          })};
}

GridParts parts_of(const Grid& grid) { return {grid.f0, grid.df, grid.n}; }
Grid grid_of(nb::handle grid) {
  return {nb::cast<double>(grid.attr("f0")), nb::cast<double>(grid.attr("df")), nb::cast<Index>(grid.attr("n"))};
}

using SeriesParts = std::tuple<Vector, Vector, std::optional<Vector>>;
Series series(const SeriesParts& parts) {
  return {span(std::get<0>(parts)), span(std::get<1>(parts)), span(std::get<2>(parts))};
}

/// Options with the arrays that they point into.
struct HeldSearch {
  SearchOptions options;
  std::vector<Vector> grids;
  std::optional<VectorOf<std::uint8_t>> mask;
};
struct HeldBoxes {
  BlsOptions options;
  std::optional<Vector> qmin, qmax;
};

const BlsOptions& options_of(const HeldBoxes& held) { return held.options; }
template <class Options>
const Options& options_of(const Options& options) {
  return options;  // NOLINT(bugprone-return-const-ref-from-parameter): Python holds it for the whole call
}

using Masks = std::pair<std::optional<VectorOf<std::uint8_t>>, std::vector<std::pair<double, double>>>;

/// Each grid is a vector, or Python's `Grid`. A variant would take a microsecond to tell.
HeldSearch search_options(const nb::list& grids, Maybe least, Maybe most, const std::optional<Numbers>& fdot,
                          const std::optional<Numbers>& t_ref, int precision, std::optional<Index> peaks,
                          Maybe separation, const std::optional<Masks>& masks, int nan_policy, int errors) {
  HeldSearch held{{.bounds = {least, most},
                   .t_ref = t_ref.value_or(Numbers()),
                   .precision = static_cast<Precision>(precision),
                   .peaks = peaks,
                   .separation = separation,
                   .nan_policy = static_cast<NanPolicy>(nan_policy),
                   .errors = static_cast<Errors>(errors)}};
  if (fdot) held.options.fdot = *fdot;
  if (masks) std::tie(held.mask, held.options.masked_intervals) = *masks;
  held.options.mask = span(held.mask);
  for (const nb::handle grid : grids) {
    const bool is_vector = PyObject_CheckBuffer(grid.ptr()) != 0;
    held.options.frequency.push_back(is_vector ? span(held.grids.emplace_back(nb::cast<Vector>(grid)))
                                               : Frequencies(grid_of(grid)));
  }
  return held;
}

void bind_options(nb::module_& module) {
  const nb::class_<HeldSearch> opaque(module, "SearchOptions");
  module.def("search_options", &search_options, "grids"_a, "minimum_frequency"_a = nb::none(),
             "maximum_frequency"_a = nb::none(), "fdot"_a = nb::none(), "t_ref"_a = nb::none(), "precision"_a = 0,
             "peaks"_a = nb::none(), "separation"_a = nb::none(), "mask"_a = nb::none(), "nan_policy"_a = 0,
             "errors"_a = 0);
  nb::class_<LombScargleOptions>(module, "LombScargleOptions")
      .def(nb::new_([](Index nterms, bool fit_mean, bool center_data, bool window, const Numbers& prior,
                       int normalization, int method) {
             return LombScargleOptions{nterms,
                                       fit_mean,
                                       center_data,
                                       window,
                                       prior,
                                       static_cast<Normalization>(normalization),
                                       static_cast<LombScargleOptions::Method>(method)};
           }),
           "nterms"_a, "fit_mean"_a, "center_data"_a, "window"_a, "amplitude_prior"_a, "normalization"_a, "method"_a);
  nb::class_<HeldBoxes>(module, "BlsOptions")
      .def(nb::new_([](int search, int objective, int sign, const std::optional<Vector>& qmin,
                       const std::optional<Vector>& qmax, Maybe dlogq, std::optional<Index> noverlap, const Numbers& q,
                       const Numbers& phi, const Numbers& duration, std::optional<Index> oversample, bool solutions) {
             return HeldBoxes{{static_cast<BlsOptions::Search>(search), static_cast<BlsOptions::Objective>(objective),
                               static_cast<BlsOptions::Sign>(sign), span(qmin), span(qmax), dlogq, noverlap, q, phi,
                               duration, oversample, solutions},
                              qmin,
                              qmax};
           }),
           "search"_a, "objective"_a, "sign"_a, "qmin"_a.none(), "qmax"_a.none(), "dlogq"_a.none(), "noverlap"_a.none(),
           "q"_a, "phi"_a, "duration"_a, "oversample"_a.none(), "solutions"_a);
  nb::class_<EntropyOptions>(module, "EntropyOptions")
      .def(nb::new_([](Index phase_bins, Index mag_bins, Index phase_overlap, Index mag_overlap, bool weighted,
                       bool widen, Maybe max_sigma, bool balanced, int statistic) {
             return EntropyOptions{phase_bins,  mag_bins, phase_overlap,
                                   mag_overlap, weighted, widen,
                                   max_sigma,   balanced, static_cast<EntropyOptions::Statistic>(statistic)};
           }),
           "phase_bins"_a, "mag_bins"_a, "phase_overlap"_a, "mag_overlap"_a, "weighted"_a, "widen"_a,
           "max_sigma"_a.none(), "balanced"_a, "statistic"_a);
  nb::class_<PdmOptions>(module, "PdmOptions")
      .def(nb::new_([](int kind, std::optional<Index> nbins, Maybe dphi, int statistic) {
             return PdmOptions{static_cast<PdmOptions::Kind>(kind), nbins, dphi,
                               static_cast<PdmOptions::Statistic>(statistic)};
           }),
           "kind"_a, "nbins"_a.none(), "dphi"_a.none(), "statistic"_a);
}

std::vector<std::pair<const char*, Array*>> named_fields(Peaks& peaks) {
  Boxes& boxes = peaks.boxes;
  return {{"frequency", &peaks.frequency},
          {"period", &peaks.period},
          {"value", &peaks.value},
          {"index", &peaks.index},
          {"significance", &peaks.significance},
          {"step", &peaks.step},
          {"q", &boxes.q},
          {"phi0", &boxes.phi0},
          {"depth", &boxes.depth},
          {"depth_err", &boxes.depth_err},
          {"duration", &boxes.duration},
          {"transit_time", &boxes.transit_time}};
}

nb::dict fields_of(Peaks peaks) {
  nb::dict fields;
  for (const auto& [name, array] : named_fields(peaks)) {
    if (*array) fields[name] = nb::cast(to_numpy(*array));
  }
  return fields;
}

/// What is left of a result once Python has its spectra.
struct Outcome {
  Peaks peaks;
  std::vector<CurveReport> curves;
  Numbers frequency;
  std::vector<std::string> warnings;

  template <class Field>
  auto column(const Field& field) const {
    std::vector<decltype(field(CurveReport()))> values;
    values.reserve(curves.size());
    for (const CurveReport& curve : curves) values.push_back(field(curve));
    return to_vector(std::move(values));
  }

  /// `values` has as many entries for each curve, in turn.
  auto for_each(decltype(log10_fap)* function, const Vector& values, int normalization, int method) const {
    Numbers results(values.size());
    for (std::size_t i = 0; i < results.size(); ++i) {
      results[i] = function(curves.at(i * curves.size() / results.size()), values(i),
                            static_cast<Normalization>(normalization), static_cast<FalseAlarm>(method));
    }
    return to_vector(std::move(results));
  }
};

void bind_outcome(nb::module_& module) {
  using ReportParts = std::tuple<int, Index, Index, double, double, double, double>;
  constexpr auto kOwned = nb::rv_policy::automatic;
  nb::class_<Outcome>(module, "SearchOutcome")
      .def_ro("warnings", &Outcome::warnings)
      // Python pickles the peaks and the grid itself.
      .def("__getstate__",
           [](const Outcome& outcome) {
             std::vector<ReportParts> parts;
             parts.reserve(outcome.curves.size());
             for (const auto& [status, points, dropped, t_ref, span, variance, largest, grid] : outcome.curves) {
               parts.emplace_back(static_cast<int>(status), points, dropped, t_ref, span, variance, largest);
             }
             return std::tuple(parts);
           })
      .def("__setstate__",
           [](Outcome& outcome, const std::tuple<std::vector<ReportParts>>& state) {
             new (&outcome) Outcome();
             for (const auto& [status, points, dropped, t_ref, span, variance, largest] : std::get<0>(state)) {
               outcome.curves.push_back({static_cast<Status>(status), points, dropped, t_ref, span, variance, largest});
             }
           })
      .def("peaks", [](const Outcome& outcome) { return fields_of(outcome.peaks); })
      .def(
          "default_frequencies", [](const Outcome& outcome) { return to_vector(outcome.frequency); }, kOwned)
      .def("grid", [](const Outcome& outcome) { return parts_of(outcome.curves.at(0).grid); })
      .def(
          "status",
          [](const Outcome& outcome) {
            return outcome.column([](const CurveReport& curve) { return static_cast<std::int32_t>(curve.status); });
          },
          kOwned)
      .def(
          "n_dropped",
          [](const Outcome& outcome) {
            return outcome.column([](const CurveReport& curve) { return curve.n_dropped; });
          },
          kOwned)
      .def(
          "t_ref",
          [](const Outcome& outcome) { return outcome.column([](const CurveReport& curve) { return curve.t_ref; }); },
          kOwned)
      .def(
          "log10_fap",
          [](const Outcome& outcome, const Vector& z, int normalization, int method) {
            return outcome.for_each(log10_fap, z, normalization, method);
          },
          kOwned)
      .def(
          "false_alarm_level",
          [](const Outcome& outcome, const Vector& probability, int normalization, int method) {
            return outcome.for_each(false_alarm_level, probability, normalization, method);
          },
          kOwned);
}

// Spectra are made by the context's allocator, where Python already holds them: the power, and then the boxes' fields.
template <class Options, auto Search>
void bind_search(nb::module_& module, const char* name) {
  module.def(
      name,
      [](const AnyArray& t, const AnyArray& y, const OptionalArray& dy, const OptionalArray& out,
         const std::optional<VectorOf<Index>>& offsets, const Options& options, const HeldSearch& held,
         const Context& context) {
        SearchOptions search = held.options;
        search.out = view(out);
        Periodogram result = Search({view(t), view(y), view(dy), span(offsets)}, options_of(options), search, context);
        return Outcome{std::move(result.peaks), std::move(result.curves), std::move(result.frequency),
                       std::move(result.warnings)};
      },
      "t"_a, "y"_a, "dy"_a.none(), "out"_a.none(), "offsets"_a.none(), "options"_a, "search"_a, "context"_a,
      WithoutGil());
  module.def(
      "bootstrap_false_alarms",
      [](const SeriesParts& curve, const Vector& values, bool finds_levels, const Options& options,
         const HeldSearch& held, Index n_bootstraps, std::optional<std::uint64_t> random_state,
         const Context& context) {
        const BootstrapOptions bootstrap{n_bootstraps, random_state};
        return finds_levels ? false_alarm_level(series(curve), span(values), options_of(options), held.options,
                                                bootstrap, context)
                            : false_alarm_probability(series(curve), span(values), options_of(options), held.options,
                                                      bootstrap, context);
      },
      "curve"_a, "values"_a, "finds_levels"_a, "options"_a, "search"_a, "n_bootstraps"_a, "random_state"_a.none(),
      "context"_a, WithoutGil());
}

void bind_grids(nb::module_& module) {
  module.def(
      "autofrequency",
      [](const Vector& t, double samples_per_peak, double nyquist_factor, Maybe least, Maybe most) {
        return parts_of(autofrequency(span(t), {samples_per_peak, nyquist_factor, {least, most}}));
      },
      "t"_a, "samples_per_peak"_a, "nyquist_factor"_a, "least"_a.none(), "most"_a.none());
  module.def(
      "autoperiod",
      [](const Vector& t, const Vector& duration, double frequency_factor, Index minimum_n_transit, Maybe least,
         Maybe most) {
        return parts_of(autoperiod(span(t), span(duration), {frequency_factor, minimum_n_transit, least, most}));
      },
      "t"_a, "duration"_a, "frequency_factor"_a, "minimum_n_transit"_a, "minimum_period"_a.none(),
      "maximum_period"_a.none());
  module.def(
      "transit_grid",
      [](const Vector& t, double rho, double samples_per_peak, double qmin_fac, double qmax_fac, double min_obs,
         Maybe least, Maybe most) {
        TransitGrid grid = transit_grid(span(t), {rho, samples_per_peak, qmin_fac, qmax_fac, min_obs, {least, most}});
        return std::tuple(to_vector(std::move(grid.frequency)), to_vector(std::move(grid.qmin)),
                          to_vector(std::move(grid.qmax)));
      },
      "t"_a, "rho"_a, "samples_per_peak"_a, "qmin_fac"_a, "qmax_fac"_a, "min_obs"_a, "least"_a.none(), "most"_a.none());
}

void bind_models(nb::module_& module) {
  using TransitParts = std::tuple<double, double, double>;
  module.def("fold", [](const Vector& t, double period, double t0) { return to_vector(fold(span(t), period, t0)); });
  module.def("fit_harmonics",
             [](const SeriesParts& curve, double frequency, const LombScargleOptions& options, double t_ref,
                double fdot) { return to_vector(fit(series(curve), frequency, options, t_ref, fdot).coefficients); });
  module.def("predict_harmonics",
             [](double frequency, double fdot, double t_ref, const Numbers& coefficients, const Vector& t) {
               return to_vector(Harmonics{frequency, fdot, t_ref, coefficients}.predict(span(t)));
             });
  module.def("box_stats", [](const SeriesParts& curve, const TransitParts& transit) {
    BoxStats stats = box_stats(series(curve), std::make_from_tuple<Transit>(transit));
    return std::tuple(to_vector(std::move(stats.transit_times)), to_vector(std::move(stats.per_transit_count)),
                      to_vector(std::move(stats.per_transit_log_likelihood)),
                      std::array{stats.depth, stats.depth_phased, stats.depth_half, stats.depth_odd, stats.depth_even},
                      stats.harmonic_amplitude, stats.harmonic_delta_log_likelihood);
  });
  module.def("transit_mask", [](const Vector& t, const TransitParts& transit) {
    return to_vector(transit_mask(span(t), std::make_from_tuple<Transit>(transit)));
  });
  module.def("box_model", [](const SeriesParts& curve, const TransitParts& transit, const Vector& at) {
    return to_vector(box_model(series(curve), std::make_from_tuple<Transit>(transit), span(at)));
  });
  // Python holds the peaks, even of a result that was pickled.
  module.def(
      "refine",
      [](const AnyArray& t, const AnyArray& y, const OptionalArray& dy, const std::optional<VectorOf<Index>>& offsets,
         const std::map<std::string, AnyArray>& fields, const Outcome& outcome, const HeldBoxes& boxes,
         const HeldSearch& held, const Context& context) {
        Periodogram top{.curves = outcome.curves};
        for (const auto& [name, array] : named_fields(top.peaks)) *array = Array(view(fields.at(name)), nullptr);
        return Outcome{refine(top, {view(t), view(y), view(dy), span(offsets)}, boxes.options, held.options, context),
                       outcome.curves};
      },
      "t"_a, "y"_a, "dy"_a.none(), "offsets"_a.none(), "fields"_a, "outcome"_a, "options"_a, "search"_a, "context"_a,
      WithoutGil());
}

}  // namespace

void bind_period(nb::module_& module) {
  bind_options(module);
  bind_outcome(module);
  bind_search<LombScargleOptions, lomb_scargle>(module, "lomb_scargle");
  bind_search<HeldBoxes, bls>(module, "bls");
  bind_search<EntropyOptions, conditional_entropy>(module, "conditional_entropy");
  bind_search<PdmOptions, pdm>(module, "pdm");
  module.def(
      "nufft",
      [](const AnyArray& t, const AnyArray& c, nb::handle grid, double eps, Maybe t_ref, const Context& context) {
        const Grid frequencies = grid_of(grid);
        const GilRelease release;
        nufft(view(t), view(c), frequencies, eps, t_ref, context);
      },
      "t"_a, "c"_a, "grid"_a, "eps"_a, "t_ref"_a.none(), "context"_a);
  module.def("find_peaks", [](const Vector& score, const HeldSearch& held) {
    return Outcome{find_peaks(span(score), held.options), {{.t_ref = std::numeric_limits<double>::quiet_NaN()}}};
  });
  bind_grids(module);
  bind_models(module);
}

}  // namespace hr::python
