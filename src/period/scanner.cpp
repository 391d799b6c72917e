#include "period/scanner.h"

#include <cstring>
#include <numeric>

#include "runtime/pipeline.h"

namespace hr::period {
namespace {

/// With `peaks`, no more of one spectrum than this is held at a time.
constexpr Index kLongestWindow = Index{1} << 21;
/// A window for peaks has a neighbour at each end.
constexpr Index kHalo = 2;

Index summary_bytes(Index frequencies) { return ceil_div(frequencies, kPeakTile) * Index{sizeof(TileSummary)}; }
Index slot_bytes(const Request& request) { return size_of(request.dtype()) + Index{8} * request.extras(); }

}  // namespace

std::vector<double> merged(std::vector<std::pair<double, double>> intervals) {
  std::ranges::sort(intervals);
  std::vector<double> ends;
  for (const auto& [low, high] : intervals) {
    if (ends.empty() || low > ends.back()) ends.insert(ends.end(), {low, high});
    ends.back() = std::max(ends.back(), high);
  }
  return ends;
}

/// One `run`.
struct Scanner::Pass {
  Scanner& scanner;
  Call& call;
  Executor& device;
  Engine& engine;
  const Request& request;
  std::span<const Curve> curves;
  int first;
  const Destination& destination;
  Job job;
  Picking picking;

  Index frequencies = 1;
  Index rows = 1;            ///< Of a batch.
  bool is_windowed = false;  ///< Then a batch is one row.
  Index window = 0;
  std::vector<int> order;
  Array device_order;

  bool keeps_spectrum() const { return !destination.spectra.empty(); }
  bool travels() const { return keeps_spectrum() && destination.spectra[0].device != device.device(); }

  void plan() {
    int points = 0;
    for (const Curve& curve : curves) {
      frequencies = std::max(frequencies, curve.count);
      points = std::max(points, curve.n);
    }
    const Index engine_bytes = engine.least_bytes(job.settings, {points, frequencies, scanner.axis_.extents.largest});
    call.require_memory(engine_bytes + least_bytes(request, frequencies, travels()));
    // Half of what is spare is left to the engine, for its threads.
    const Index spare = (device.available() - engine_bytes - least_bytes(request, frequencies, travels())) / 2;
    const bool on_gpu = device.device().is_gpu();
    const Index ample = !on_gpu     ? call.host().threads() * (Index{4} << 20)
                        : travels() ? Index{96} << 20
                                    : Index{512} << 20;
    const Index copies = travels() ? call.context().streams : keeps_spectrum() ? 0 : 1;
    const Index row_bytes = copies * slot_bytes(request) * frequencies + summary_bytes(frequencies) + 8;
    if (copies > 0 && (row_bytes > spare || (!keeps_spectrum() && frequencies > kLongestWindow))) {
      window = std::min(kLongestWindow / 2, (1 + spare / slot_bytes(request) / kPeakTile) * kPeakTile);
      is_windowed = true;
    } else {
      // Where no spectrum is held, a batch is still kept to what one launch can count.
      const Index most =
          std::min(spare / row_bytes, (copies > 0 ? ample : 4 * ample) / (slot_bytes(request) * frequencies));
      rows = ceil_div(std::ssize(curves), ceil_div(std::ssize(curves), std::max<Index>(most, 1)));
    }
  }

  /// Within each batch: good curves by route, longest first, and then bad ones.
  void arrange() {
    order.resize(curves.size());
    std::iota(order.begin(), order.end(), first);
    for (Index top = 0; top < std::ssize(order); top += rows) {
      std::ranges::sort(std::span(order).subspan(top, std::min(rows, std::ssize(order) - top)), {}, [&](int index) {
        const Curve& curve = curves[index - first];
        return std::tuple(curve.status != Status::ok, curve.route, -curve.n, index);
      });
    }
    copy_records(call, order.data(), Device::cpu(), device_order.as<int>(), device.device(), std::ssize(order));
  }

  void select(Index top, Index count) {
    job.top = first + static_cast<int>(top);
    job.curves = static_cast<int>(count);
    picking.records = destination.records.slice_rows(top, count).as<double>();
    picking.record_stride = destination.records.strides[0];
  }

  void aim(const std::vector<ArrayView>& arrays, Index begin, Index width) {
    job.first = begin;
    job.width = width;
    job.out = arrays[0].data;
    job.stride = arrays[0].strides[0];
    for (std::size_t i = 1; i < arrays.size(); ++i) {
      job.extras[i - 1] = arrays[i].as<double>();
      job.extra_stride = arrays[i].strides[0];
    }
  }

  void score(const Job& batch) {
    const Index top = batch.top - first;
    const auto curve_at = [&](Index i) -> const Curve& { return curves[order[top + i] - first]; };
    for (int begin = 0, end = 0; begin < batch.curves && curve_at(begin).status == Status::ok; begin = end) {
      Job part = batch;
      part.route = curve_at(begin).route;
      while (end < batch.curves && curve_at(end).status == Status::ok && curve_at(end).route == part.route) ++end;
      part.curves = end - begin;
      part.order = device_order.as<int>() + top + begin;
      engine.score(part, {curves.data() - first, order.data() + top + begin, scanner.axis_.extents});
    }
  }

  /// Scores the selected rows, and gives bad curves NaN.
  void fill(const std::vector<ArrayView>& arrays, Index begin, Index width) {
    aim(arrays, begin, width);
    score(job);
    for (int row = 0; keeps_spectrum() && row < job.curves; ++row) {
      if (curves[job.top - first + row].status == Status::ok) continue;
      for (const ArrayView& array : arrays) device.assign(array.slice_rows(row, 1), just(kNaN));
    }
  }

  void find_boxes() {
    if (!request.has_peak_boxes()) return;
    Job picked = job;
    picked.first = 0;
    picked.width = picking.peaks;
    picked.out = nullptr;
    picked.picks = picking.records + kIndex * picking.peaks;
    picked.extra_stride = picking.record_stride;
    for (int i = 0; i < kBoxFields; ++i) picked.extras[i] = picking.records + (kPeakFields + i) * picking.peaks;
    score(picked);
  }

  void run_whole(const std::function<void(Index)>& progress) {
    const Array held = keeps_spectrum() ? Array() : device.allocate({rows, frequencies}, request.dtype());
    const auto body = [&](Index top, Index count, const std::vector<ArrayView>& arrays) {
      select(top, count);
      fill(arrays, 0, frequencies);
      engine.summarize(job, picking, 0, picking.tiles);
      engine.pick(job, picking, false);
      find_boxes();
      progress(top + count);
    };
    if (travels()) {
      Pipeline(call, device).run(std::ssize(curves), rows, {}, destination.spectra, [&](const Chunk& chunk) {
        body(chunk.first, chunk.rows, chunk.outputs);
      });
      return;
    }
    for (Index top = 0; top < std::ssize(curves); top += rows) {
      std::vector<ArrayView> arrays;
      arrays.reserve(destination.spectra.size());
      for (const ArrayView& spectrum : destination.spectra) arrays.push_back(spectrum.slice_rows(top, rows));
      body(top, std::min(rows, std::ssize(curves) - top), held ? std::vector<ArrayView>{held} : arrays);
    }
  }

  void run_in_windows(Index top) {
    std::vector<Array> held{device.allocate({1, window + kHalo}, request.dtype())};
    for (int i = 0; i < request.extras(); ++i) held.push_back(device.allocate({1, window + kHalo}));
    const Index count = keeps_spectrum() ? frequencies : curves[top].count;
    const auto show = [&](Index begin, Index length) {
      const Index low = std::max<Index>(begin - 1, 0);
      fill({held.begin(), held.end()}, low, std::min(begin + length + 1, count) - low);
    };
    select(top, 1);
    for (Index begin = 0; begin < count; begin += window) {
      const Index length = std::min(window, count - begin);
      show(begin, length);
      engine.summarize(job, picking, begin / kPeakTile, ceil_div(length, kPeakTile));
      for (std::size_t i = 0; i < destination.spectra.size(); ++i) {
        call.copy(held[i].slice_cols(begin - job.first, length),
                  destination.spectra[i].slice_rows(top, 1).slice_cols(begin, length));
      }
    }
    const Array wanted = device.allocate({1}, DType::int64);
    picking.wanted = wanted.as<Index>();
    for (bool resumes = false;; resumes = true) {
      engine.pick(job, picking, resumes);
      Index tile = -1;
      call.copy(wanted, ArrayView(&tile, {1}));
      if (tile < 0) break;
      show(tile * kPeakTile, kPeakTile);
    }
    find_boxes();
  }
};

Scanner::Scanner(Call& call, Engine& engine, const Request& request, const Axis& axis)
    : call_(call), engine_(engine), request_(request), axis_(axis) {
  call.require_memory(resident_bytes(request, axis, call.device().device()));
  job_.settings = request.settings;
  job_.settings.numbers = upload(std::span(request.numbers));
  job_.settings.widths = upload(std::span(axis.widths));
  job_.frequency = upload(axis.values);
  if (request.settings.is_on_lattice()) job_.settings.box.widths = static_cast<int>(axis.widths.size());
  if (axis.qmin.size() == 1) job_.settings.box.qmin = axis.qmin[0];
  if (axis.qmax.size() == 1) job_.settings.box.qmax = axis.qmax[0];
  if (axis.qmin.size() > 1) job_.qmin = upload(axis.qmin);
  if (axis.qmax.size() > 1) job_.qmax = upload(axis.qmax);

  intervals_ = merged(request.search.masked_intervals);
  picking_.intervals = upload(std::span<const double>(intervals_));
  picking_.interval_count = static_cast<int>(intervals_.size() / 2);
  picking_.mask = upload(axis.mask);
  picking_.is_shuffled = axis.is_shuffled;
  picking_.peaks = request.peaks();
  picking_.fields = request.record_fields();
}

template <class T>
const T* Scanner::upload(std::span<const T> values) {
  if (values.empty()) return nullptr;
  Executor& device = call_.device();
  if (!device.device().is_gpu()) return values.data();
  const auto bytes = static_cast<Index>(values.size_bytes());
  auto* words = held_.emplace_back(device.allocate_bytes(bytes)).as<std::int32_t>();
  const auto* from = reinterpret_cast<const std::int32_t*>(values.data());
  copy_records(call_, from, Device::cpu(), words, device.device(), bytes / 4);
  if (std::int32_t rest = 0; bytes % 4 != 0) {
    std::memcpy(&rest, from + bytes / 4, bytes % 4);
    copy_records(call_, &rest, Device::cpu(), words + bytes / 4, device.device(), 1);
  }
  return reinterpret_cast<const T*>(words);
}

Index Scanner::resident_bytes(const Request& request, const Axis& axis, Device device) {
  const std::size_t doubles = request.numbers.size() + axis.values.size() + axis.qmin.size() + axis.qmax.size() +
                              2 * request.search.masked_intervals.size();
  return device.is_gpu() ? round_up(static_cast<Index>(8 * doubles + 4 * axis.widths.size() + axis.mask.size()), 4) : 0;
}

Index Scanner::least_bytes(const Request& request, Index frequencies, bool travels) {
  const bool holds = request.search.peaks || travels;
  return summary_bytes(frequencies) + (holds ? (kPeakTile + kHalo) * slot_bytes(request) : 0) + 8;
}

void Scanner::run(const Prepared& data, int first, std::span<const Curve> curves, double fdot,
                  const Destination& destination, const std::function<void(Index)>& progress) {
  Executor& device = call_.device();
  Pass pass{*this, call_, device, engine_, request_, curves, first, destination, job_, picking_};
  pass.job.data = data;
  pass.job.fdot = fdot;
  pass.device_order = device.allocate({std::ssize(curves)}, DType::int32);
  pass.plan();
  pass.arrange();
  const Array summaries = device.allocate_bytes(pass.rows * summary_bytes(pass.frequencies));
  pass.picking.summaries = summaries.as<TileSummary>();
  pass.picking.tiles = ceil_div(pass.frequencies, kPeakTile);
  if (!pass.is_windowed) {
    pass.run_whole(progress);
    return;
  }
  for (Index top = 0; top < std::ssize(curves); ++top) {
    pass.run_in_windows(top);
    progress(top + 1);
  }
}

}  // namespace hr::period
