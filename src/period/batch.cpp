#include "period/batch.h"

#include "period/share.h"
#include "runtime/checks.h"
#include "runtime/gpu.h"
#include "runtime/host_memory.h"
#include "runtime/team.h"

namespace hr::period {
namespace {

std::array<Array*, kBoxFields> fields_of(Boxes& boxes) {
  return {&boxes.q, &boxes.phi0, &boxes.depth, &boxes.depth_err, &boxes.duration, &boxes.transit_time};
}

void check_offsets(const Call& call, std::span<const Index> offsets, Index length) {
  if (offsets.front() != 0)
    call.fail("offsets[0] is {}; offsets must ascend from 0 to the length of t.", offsets.front());
  if (const auto fall = std::ranges::adjacent_find(offsets, std::greater()); fall != offsets.end()) {
    call.fail("offsets[{}] is {}, after {}; offsets must ascend from 0 to the length of t.", fall + 1 - offsets.begin(),
              fall[1], fall[0]);
  }
  if (offsets.back() != length) {
    call.fail("offsets[{}] is {}; offsets must ascend from 0 to the length of t, {}.", offsets.size() - 1,
              offsets.back(), length);
  }
}

/// Per point or frequency, so that "auto" can judge whether a GPU pays.
double operations_of(const Batch& batch) {
  constexpr double kOperationsPerStep = 12;
  Curve typical;
  typical.n = static_cast<int>(batch.offset(batch.count) / std::max<Index>(batch.count, 1));
  typical.route.spectral = batch.axes.empty() || batch.axes[0].deviation < std::abs(batch.axes[0].grid.df) * 1e-6;
  const double frequencies = batch.axes.empty() ? 12.5 * typical.n * (batch.request.boxes != nullptr ? 50 : 1)
                                                : static_cast<double>(batch.axes[0].grid.n);
  Settings settings = batch.request.settings;
  settings.pdm.harmonics = std::max(settings.pdm.harmonics, 1);
  return kOperationsPerStep * steps_for(settings, typical, batch.axes.empty() ? 0 : batch.axes[0].extents.largest) *
         frequencies * static_cast<double>(batch.count * std::ssize(batch.request.search.fdot));
}

void run(Call& call, Batch& batch) {
  Team& team = call.team();
  if (team.size() == 1 && batch.count > 0) {  // Planning takes a small search as long as its arithmetic.
    Share share(call, batch, 0, batch.count);
    call.require_memory(share.least_bytes());
    return share.run();
  }
  const std::vector<Index> starts = team.split(batch.count);
  team.require_memory([&](int worker) {
    const Index count = starts[worker + 1] - starts[worker];
    return count > 0 ? Share(team[worker], batch, starts[worker], count).least_bytes() : 0;
  });
  team.over_rows(batch.count,
                 [&](int /*worker*/, Call& own, Index first, Index count) { Share(own, batch, first, count).run(); });
}

/// The spectrum's length is that of the default grid, which only the curve itself can tell.
void find_default_grid(Call& call, Batch& batch, Periodogram& result) {
  if (batch.count != 1) call.fail("a batch that returns spectra needs one grid; give frequency, or ask for peaks.");
  batch.only_looks = true;
  run(call, batch);
  batch.only_looks = false;
  const CurveReport& report = batch.reports[0];
  if (report.status != Status::ok) return;
  const Axis& axis = batch.axes.emplace_back(call, batch.request, Sampling{report.points, report.span});
  result.frequency.assign(axis.values.begin(), axis.values.end());
}

void make_spectra(const Call& call, Batch& batch, Periodogram& result) {
  const Request& request = batch.request;
  const Index frequencies = batch.axes.empty() ? 0 : batch.axes[0].grid.n;
  if (std::ranges::any_of(batch.axes, [&](const Axis& axis) { return axis.grid.n != frequencies; })) {
    call.fail("the curves' grids in frequency have different lengths, so their spectra make no array; ask for peaks.");
  }
  const Shape shape{batch.count, std::ssize(request.search.fdot), frequencies};
  const ArrayView& out = request.search.out;
  const Device device = out ? out.device : batch.curves.y.device;
  const double bytes = static_cast<double>(shape[0]) * static_cast<double>(shape[1]) * static_cast<double>(shape[2]) *
                       static_cast<double>((out ? 0 : size_of(request.dtype())) + Index{8} * request.extras());
  const Index memory = device.is_gpu() ? gpu(device).devices().at(device.index).memory : host_memory_size();
  if (bytes > static_cast<double>(memory)) {
    const bool has_peaks = request.settings.method != Method::nufft;
    call.fail<MemoryError>("the spectra would take {:.0f} bytes ({:.3g} GB), but {} has {:.3g} GB; {}.", bytes,
                           bytes / 1e9, device.name(), static_cast<double>(memory) / 1e9,
                           has_peaks ? "pass peaks= to keep only the best frequencies" : "use a shorter grid");
  }
  if (out) {
    const auto axes_of = [](const Shape& all) {
      std::vector<Index> axes(all.begin(), all.end());
      std::erase(axes, 1);
      return axes;
    };
    if (axes_of(out.shape) != axes_of(shape) || out.dtype != request.dtype() || !out.is_contiguous()) {
      call.fail("out is {} of shape {}; it must be {}, in C order, of shape {} or that without its ones.",
                name_of(out.dtype), out.shape.text(), name_of(request.dtype()), shape.text());
    }
    for (const ArrayView& input : {batch.curves.t, batch.curves.y, batch.curves.dy}) {
      if (may_overlap(out, input)) call.fail("out shares memory with t, y or dy; give it its own.");
    }
    for (const Axis& axis : batch.axes) {
      if (may_overlap(out, ArrayView(axis.values.data(), {std::ssize(axis.values)})))
        call.fail("out shares memory with frequency; give it its own.");
    }
  }
  const auto allocate = [&](DType dtype) {
    Array array = call.result(shape, dtype, device);
    if (array.dtype != dtype) call.fail("the results need float64, which the arrays' library has turned off.");
    return array;
  };
  result.power = out ? Array(ArrayView(out.data, out.dtype, shape, device), nullptr) : allocate(request.dtype());
  const auto as_rows = [&](const Array& array) {
    return ArrayView(array.data, array.dtype, {shape[0], shape[1] * shape[2]}, device);
  };
  if (frequencies > 0) batch.spectra.push_back(as_rows(result.power));
  for (int i = 0; i < request.extras(); ++i) {
    const Array& extra = *fields_of(result.boxes)[i] = allocate(DType::float64);
    if (frequencies > 0) batch.spectra.push_back(as_rows(extra));
  }
}

void warn(const Call& call, const Batch& batch, std::vector<std::string>& warnings) {
  constexpr double kMostPhaseError = 0.01;
  const auto of = [&](auto doubt) {
    return batch.is_single() ? "" : fmt::format(" in light curve {}", doubt - batch.doubts.begin());
  };
  if (const auto doubt = std::ranges::find_if(batch.doubts, [](auto own) { return own.first > kMostPhaseError; });
      doubt != batch.doubts.end()) {
    warnings.push_back(fmt::format(
        "{}: t is float32, whose spacing{} is {:.2g} cycles at the highest frequency; keep times in float64.",
        call.name(), of(doubt), doubt->first));
  }
  if (const auto doubt = std::ranges::find_if(batch.doubts, [](auto own) { return own.second > 1; });
      doubt != batch.doubts.end()) {
    warnings.push_back(fmt::format(
        "{}: the grid is coarse: df T is {:.3g}{}, and above 1 a peak can fall between its frequencies; lower df.",
        call.name(), doubt->second, of(doubt)));
  }
}

}  // namespace

Index check_shapes(const Call& call, const Request& request, const Curves& curves) {
  const bool is_ragged = !curves.offsets.empty();
  require_floats(call, "y", curves.y, 1, is_ragged ? 1 : 2, is_ragged ? "(points,)" : "(points,) or (curves, points)");
  const Index length = curves.y.shape[curves.y.ndim() - 1];
  for (const auto& [name, array] : {std::pair("t", curves.t), std::pair("dy", curves.dy)}) {
    if (!array && name[0] == 'd') continue;
    require_floats(call, name, array, 1, 2, "(points,) or (curves, points)");
    if (array.shape != curves.y.shape && array.shape != Shape{length}) {
      call.fail("{} has shape {} and y has {}; their lengths must be equal.", name, array.shape.text(),
                curves.y.shape.text());
    }
  }
  if (request.settings.entropy.weighted && !curves.dy) call.fail("weighted=True needs the uncertainties dy.");
  if (is_ragged) check_offsets(call, curves.offsets, length);
  const Index count = is_ragged ? std::ssize(curves.offsets) - 1 : curves.y.ndim() == 2 ? curves.y.rows() : 1;
  for (const auto& [name, size] :
       {std::pair("t_ref", request.search.t_ref.size()), std::pair("frequency", request.search.frequency.size())}) {
    if (size > 1 && static_cast<Index>(size) != count)
      call.fail("{} is given for {} curves, but there are {}.", name, size, count);
  }
  return count;
}

Peaks unpack_peaks(const Request& request, const ArrayView& records,
                   const std::function<const std::vector<Index>&(Index)>& order_of) {
  const Shape shape{records.rows(), std::ssize(request.search.fdot), request.peaks()};
  const auto field = [&](int which, DType dtype, const auto& convert) {
    Array array = Array::empty(shape, dtype);
    const hr::Grid out(array.flat());
    for (Index row = 0; row < shape[0] * shape[1]; ++row) {
      const double* record = records.as<double>() + (row * request.record_fields() + which) * shape[2];
      for (Index i = 0; i < shape[2]; ++i) out.set(row * shape[2] + i, 0, convert(record[i], row / shape[1]));
    }
    return array;
  };
  const auto same = [](double value, Index /*curve*/) { return value; };
  Peaks peaks{.frequency = field(kFrequency, DType::float64, same),
              .period = field(kFrequency, DType::float64, [](double f, Index /*curve*/) { return 1 / f; }),
              .value = field(kValue, request.dtype(), same),
              .index = field(kIndex, DType::int64,
                             [&](double k, Index curve) {
                               return k < 0 || order_of(curve).empty()
                                          ? k
                                          : static_cast<double>(order_of(curve)[static_cast<Index>(k)]);
                             }),
              .significance = field(kSignificance, request.dtype(), same),
              .step = field(kStep, DType::float64, same)};
  for (int i = 0; request.has_peak_boxes() && i < kBoxFields; ++i)
    *fields_of(peaks.boxes)[i] = field(kPeakFields + i, DType::float64, same);
  return peaks;
}

Periodogram search_batch(Call& call, const Request& request, const Curves& curves) {
  const SearchOptions& search = request.search;
  Batch batch{request, curves, check_shapes(call, request, curves)};
  for (Index i = 0; i < batch.count; ++i) {
    if (const Index points = batch.offset(i + 1) - batch.offset(i); points > Settings().most_points) {
      call.fail("light curve {} has {} points; the limit is {}.", i, points, Settings().most_points);
    }
  }
  for (const Frequencies& frequencies : search.frequency) {
    batch.axes.emplace_back(
        call, request, frequencies,
        search.frequency.size() > 1 ? fmt::format("frequency[{}]", batch.axes.size()) : "frequency");
  }
  call.place({curves.t, curves.y, curves.dy, search.out}, operations_of(batch));

  Periodogram result;
  batch.records =
      Array::empty({batch.count, std::ssize(search.fdot) * request.record_fields() * request.peaks()}, DType::float64);
  batch.reports.resize(batch.count);
  batch.doubts.resize(batch.count);
  if (!search.peaks && batch.axes.empty()) find_default_grid(call, batch, result);
  if (!search.peaks) make_spectra(call, batch, result);
  run(call, batch);

  const std::vector<Index> as_given;
  result.peaks = unpack_peaks(request, batch.records, [&](Index curve) -> const std::vector<Index>& {
    return batch.axes.empty() ? as_given : batch.axes[batch.axes.size() > 1 ? curve : 0].order;
  });
  if (request.settings.method != Method::nufft) warn(call, batch, result.warnings);
  result.curves = std::move(batch.reports);
  return result;
}

}  // namespace hr::period
