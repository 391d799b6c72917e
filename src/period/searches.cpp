// The public searches.
#include "period/batch.h"
#include "period/scanner.h"
#include "runtime/checks.h"

namespace hr::period {
namespace {

template <class Options>
Periodogram search_with(std::string_view name, const Curves& curves, const Options& options,
                        const SearchOptions& search, const Context& context) {
  Call call(name, context);
  return search_batch(call, request_for(call, options, search), curves);
}

/// The real or the imaginary parts of a vector.
ArrayView part_of(const ArrayView& array, int part) {
  if (!is_complex(array.dtype)) return part == 0 ? array : ArrayView();
  ArrayView view = array;
  view.dtype = real_type(array.dtype);
  view.data = array.as<std::byte>() + part * size_of(view.dtype);
  view.strides[0] *= 2;
  return view;
}

}  // namespace

Periodogram lomb_scargle(const Curves& curves, const LombScargleOptions& options, const SearchOptions& search,
                         const Context& context) {
  return search_with("period.lomb_scargle", curves, options, search, context);
}

Periodogram bls(const Curves& curves, const BlsOptions& options, const SearchOptions& search, const Context& context) {
  return search_with("period.bls", curves, options, search, context);
}

Periodogram conditional_entropy(const Curves& curves, const EntropyOptions& options, const SearchOptions& search,
                                const Context& context) {
  return search_with("period.conditional_entropy", curves, options, search, context);
}

Periodogram pdm(const Curves& curves, const PdmOptions& options, const SearchOptions& search, const Context& context) {
  return search_with("period.pdm", curves, options, search, context);
}

Array nufft(const ArrayView& t, const ArrayView& c, const Grid& grid, double eps, std::optional<double> t_ref,
            const Context& context) {
  constexpr double kLeastEps = 1e-14;
  Context inner = context;
  inner.allocate = nullptr;
  Call call("period.nufft", inner);
  require_floats(call, "t", t, 1, 1, "(points,)");
  if (c.shape != t.shape)
    call.fail("t has shape {} and c has {}; their lengths must be equal.", t.shape.text(), c.shape.text());
  require_floats(call, "c", part_of(c, 0), 1, 1, "(points,)");
  if (!(eps >= kLeastEps && eps < 1)) call.fail("eps is {}; it must be from {} up to 1.", eps, kLeastEps);

  SearchOptions search{.frequency = {grid}, .precision = Precision::float64};
  if (t_ref) search.t_ref = {*t_ref};
  Request request(call, Method::nufft, search);
  request.settings.least_points = 1;
  request.eps = eps;
  const Periodogram parts = search_batch(call, request, {t, part_of(c, 0), part_of(c, 1)});
  Array result = Call(call.name(), context).result({grid.n}, DType::complex128, c.device);
  call.copy(parts.power.flat(), part_of(result, 0));
  call.copy(parts.boxes.q.flat(), part_of(result, 1));
  call.synchronize();
  return result;
}

Peaks find_peaks(std::span<const double> score, const SearchOptions& search) {
  const Context context{.devices = {Device::cpu()}};
  Call call("period.find_peaks", context);
  if (search.frequency.size() != 1 || !search.peaks || search.fdot.size() != 1)
    call.fail("give one grid, and the number of peaks.");
  SearchOptions exact = search;
  exact.precision = Precision::float64;
  const Request request(call, Method::scores, exact);
  const Axis axis(call, request, search.frequency[0], "frequency");
  if (std::ssize(score) != axis.grid.n)
    call.fail("score has {} entries and frequency has {}; their lengths must be equal.", score.size(), axis.grid.n);
  call.place({}, 0);

  std::vector<double> sorted;
  sorted.reserve(axis.order.size());
  for (const Index k : axis.order) sorted.push_back(score[k]);
  Curve curve{.f0 = axis.grid.f0,
              .df = axis.grid.df,
              .count = axis.grid.n,
              .separation = search.separation.value_or(0),
              .descending = axis.descending};
  const Job job{.settings = request.settings,
                .data = {.curves = &curve},
                .frequency = axis.values.empty() ? nullptr : axis.values.data(),
                .curves = 1,
                .width = curve.count,
                .out = const_cast<double*>(sorted.empty() ? score.data() : sorted.data())};
  const std::vector<double> intervals = merged(search.masked_intervals);
  std::vector<TileSummary> summaries(ceil_div(curve.count, kPeakTile));
  const Array records = Array::empty({1, kPeakFields * request.peaks()}, DType::float64);
  const Picking picking{.mask = axis.mask.empty() ? nullptr : axis.mask.data(),
                        .intervals = intervals.data(),
                        .interval_count = static_cast<int>(intervals.size() / 2),
                        .summaries = summaries.data(),
                        .tiles = std::ssize(summaries),
                        .peaks = request.peaks(),
                        .records = records.as<double>()};
  const std::unique_ptr<Engine> engine = make_cpu_engine(call);
  engine->summarize(job, picking, 0, picking.tiles);
  engine->pick(job, picking, false);
  return unpack_peaks(request, records, [&](Index /*curve*/) -> const std::vector<Index>& { return axis.order; });
}

}  // namespace hr::period
