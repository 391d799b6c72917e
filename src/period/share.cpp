#include "period/share.h"

#include "period/routes.h"
#include "runtime/gpu.h"
#include "runtime/plan.h"
#include "runtime/room.h"

namespace hr::period {
namespace {

std::unique_ptr<Engine> make_engine(Call& call) {
  if (!call.device().device().is_gpu()) return make_cpu_engine(call);
  return std::unique_ptr<Engine>(gpu_function<decltype(headrace_cuda_period)>("headrace_cuda_period")(call));
}

Prepared lay_out(Room& room, const Settings& settings, Index points, Index curves) {
  constexpr Index kMostLanes = 8;
  Prepared data;
  data.curves = room.take<Curve>(curves);
  data.lists = data.points = room.take<Sample<double>>(points);
  if (settings.entropy.weighted) data.lists = room.take<Sample<double>>(points * settings.lists());
  if (!settings.is_double && !settings.is_fixed()) data.floats = room.take<Sample<float>>(points * settings.lists());
  if (settings.is_fixed()) data.longs = room.take<Sample<std::uint64_t>>(points);
  if (settings.is_on_lattice()) {
    data.words = room.take<Sample<std::uint32_t>>(points);
    data.times = room.take<double>(points + kMostLanes);
    data.long_sums = room.take<Sample<std::uint64_t>>(points + curves);
    data.word_sums = room.take<Sample<std::uint32_t>>(points + curves);
    data.dial = room.take<Sample<std::uint32_t>>(2 * (points + curves));
    data.clock = room.take<int>(2 * (points + curves));
  }
  if (settings.method == Method::entropy) data.bands = room.take<Band>(curves * settings.entropy.mag_bins);
  if (settings.entropy.statistic == EntropyOptions::Statistic::log_prob)
    data.log_factorials = room.take<double>(points + curves);
  return data;
}

Index prepared_bytes(const Settings& settings, Index points, Index curves) {
  Room room;
  lay_out(room, settings, points, curves);
  return room.used();
}

}  // namespace

Share::Share(Call& call, Batch& batch, Index first, Index count)
    : call_(call),
      device_(call.device()),
      batch_(batch),
      request_(batch.request),
      first_(first),
      count_(count),
      engine_(make_engine(call)),
      pipeline_(call, call.device()),
      ragged_(3),
      by_row_(3),
      shared_(3) {
  const std::array arrays{batch.curves.t, batch.curves.y, batch.curves.dy};
  for (std::size_t i = 0; i < arrays.size(); ++i) {
    if (batch.is_ragged()) {
      ragged_[i] = arrays[i];
    } else if (arrays[i].ndim() == 2) {
      by_row_[i] = arrays[i].slice_rows(first, count);
    } else if (arrays[i]) {
      shared_[i] = arrays[i];
      if (arrays[i].device != device_.device()) fixed_bytes_ += 8 * arrays[i].size();
    }
  }

  // What a default grid needs is known only once its curve has been seen.
  Demand demand{static_cast<int>(most_points(1)), 1, 0};
  Index resident = Scanner::resident_bytes(request_, {}, device_.device());
  for (const Axis& axis : batch.axes.size() > 1 ? std::span(batch.axes).subspan(first, count) : std::span(batch.axes)) {
    demand.frequencies = std::max(demand.frequencies, axis.grid.n);
    demand.extent = std::max(demand.extent, axis.extents.largest);
    resident = std::max(resident, Scanner::resident_bytes(request_, axis, device_.device()));
  }
  if (batch.axes.empty()) demand.frequencies = autofrequency(Sampling{demand.points, 1}, {}).n + 1;
  const bool travels = !batch.spectra.empty() && batch.spectra[0].device != device_.device();
  fixed_bytes_ += resident + engine_->least_bytes(request_.settings, demand) +
                  Scanner::least_bytes(request_, demand.frequencies, travels);
}

Index Share::most_points(Index chunk_curves) const {
  Index most = 0;
  for (Index top = 0; top < count_; top += chunk_curves) {
    most = std::max(most, batch_.offset(first_ + std::min(top + chunk_curves, count_)) - batch_.offset(first_ + top));
  }
  return most;
}

Index Share::chunk_bytes(Index chunk_curves) const {
  const Index points = most_points(chunk_curves);
  return prepared_bytes(request_.settings, points, chunk_curves) +
         std::max<Index>(points, 1) * pipeline_.bytes_per_row(ragged_) +
         chunk_curves *
             (pipeline_.bytes_per_row(by_row_) + pipeline_.bytes_per_row({batch_.records}) + Index{sizeof(int)});
}

Index Share::choose_chunk() const {
  constexpr Index kMostCurves = 1 << 14;
  if (count_ == 1) return 1;
  // Small chunks fill the ring quickly, and stay in a CPU's caches; data that are on a GPU want few launches.
  const Index ample = batch_.curves.y.device.is_gpu() && device_.device().is_gpu() ? 1 << 23 : 1 << 19;
  const Index points = ample + most_points(1);
  const Index bytes = chunk_bytes(1) + (device_.available() - least_bytes()) / 3;
  const auto fits = [&](Index curves) { return most_points(curves) <= points && chunk_bytes(curves) <= bytes; };
  const Index most = largest_that_fits(1, std::min(count_, kMostCurves), fits);
  const Index even = ceil_div(count_, ceil_div(count_, most));
  return fits(even) ? even : most;
}

void Share::run() {
  const Index chunk_curves = choose_chunk();
  const Index points = most_points(chunk_curves);
  const Array arena = device_.allocate_bytes(prepared_bytes(request_.settings, points, chunk_curves));
  Room room(arena.as<std::byte>());
  const Prepared data = lay_out(room, request_.settings, points, chunk_curves);

  Source source{{0.0, 0.0, request_.settings.method == Method::nufft ? 0.0 : 1.0}, batch_.is_ragged()};
  std::vector<Array> copies;
  for (std::size_t i = 0; i < shared_.size(); ++i) {
    if (!shared_[i]) continue;
    const ArrayView local =
        shared_[i].device == device_.device() ? shared_[i] : copies.emplace_back(call_.widened(shared_[i]));
    source.arrays[i] = local.transposed();
  }
  if (batch_.axes.size() == 1) common_.emplace(call_, *engine_, request_, batch_.axes[0]);
  const Ragged ragged{ragged_, [&](Index curve) { return batch_.offset(first_ + curve); }};
  pipeline_.run(
      count_, chunk_curves, by_row_, {batch_.records.slice_rows(first_, count_)},
      [&](const Chunk& chunk) { search_chunk(chunk, data, source); }, ragged);
}

void Share::search_chunk(const Chunk& chunk, const Prepared& data, Source source) {
  const Index top = first_ + chunk.first;
  const auto count = static_cast<int>(chunk.rows);
  const std::vector<double>& t_ref = request_.search.t_ref;
  curves_.assign(count, {});
  for (int i = 0; i < count; ++i) {
    curves_[i].first = batch_.offset(top + i) - batch_.offset(top);
    curves_[i].given = static_cast<int>(batch_.offset(top + i + 1) - batch_.offset(top + i));
    if (!t_ref.empty()) curves_[i].t_ref = t_ref[t_ref.size() > 1 ? top + i : 0];
  }
  for (std::size_t i = 0; i < ragged_.size(); ++i) {
    if (ragged_[i] || by_row_[i]) source.arrays[i] = ragged_[i] ? chunk.entries[i] : chunk.inputs[i];
  }
  copy_records(call_, curves_.data(), Device::cpu(), data.curves, device_.device(), count);
  engine_->prepare(request_.settings, data, source, curves_);
  copy_records(call_, data.curves, device_.device(), curves_.data(), Device::cpu(), count);
  for (int i = 0; i < count; ++i) {
    if (curves_[i].status != Status::ok) note(top + i, curves_[i], {});
  }

  // Curves go together if their grids are one, or if none needs an array.
  const auto is_even = [](const Axis& axis) { return axis.values.empty(); };
  const bool together =
      common_ || (request_.boxes == nullptr &&
                  (batch_.axes.empty() || std::ranges::all_of(std::span(batch_.axes).subspan(top, count), is_even)));
  for (int first = 0; first < count; first += together ? count : 1)
    search_run(chunk, data, first, together ? count : 1);
}

void Share::search_run(const Chunk& chunk, const Prepared& data, int first, int count) {
  const Index top = first_ + chunk.first + first;
  const std::span<Curve> curves = std::span(curves_).subspan(first, count);
  std::vector<Axis> defaults(batch_.axes.empty() ? count : 0);
  const auto axis_of = [&](int i) -> const Axis& {
    return batch_.axes.empty() ? defaults[i] : batch_.axes[common_ ? 0 : top + i];
  };
  for (int i = 0; i < count; ++i) {
    if (batch_.axes.empty() && curves[i].status == Status::ok)
      defaults[i] = Axis(call_, request_, Sampling{curves[i].n, curves[i].span});
    assign_grid(request_, axis_of(i), curves[i]);
    note(top + i, curves[i], axis_of(i));
  }
  if (batch_.only_looks) return;

  std::optional<Scanner> own;
  Scanner& scanner = common_ ? *common_ : own.emplace(call_, *engine_, request_, axis_of(0));
  const std::vector<double>& fdots = request_.search.fdot;
  for (Index d = 0; d < std::ssize(fdots); ++d) {
    for (int i = 0; i < count; ++i) {
      if (curves[i].status != Status::ok) continue;
      curves[i].route = route_for(call_, request_, axis_of(i), curves[i], fdots[d], device_.device().is_gpu());
    }
    copy_records(call_, curves.data(), Device::cpu(), data.curves + first, device_.device(), count);
    const auto part = [&](const ArrayView& rows) {
      const Index width = rows.cols() / std::ssize(fdots);
      return rows.slice_cols(d * width, width);
    };
    Destination destination{{}, part(chunk.outputs[0].slice_rows(first, count))};
    for (const ArrayView& spectrum : batch_.spectra)
      destination.spectra.push_back(part(spectrum.slice_rows(top, count)));
    scanner.run(data, first, curves, fdots[d], destination, [&](Index done) {
      call_.report(call_.name(), top - first_ + (d * count + done) / std::ssize(fdots), count_);
    });
  }
}

void Share::note(Index number, const Curve& curve, const Axis& axis) {
  if (curve.status != Status::ok && request_.search.errors == Errors::raise) {
    refuse(call_, request_, curve, batch_.is_single() ? std::nullopt : std::optional(number));
  }
  batch_.reports[number] = {curve.status, curve.n,  curve.given - curve.n, curve.t_ref, curve.span, curve.time_variance,
                            axis.highest, axis.grid};
  if (curve.status != Status::ok) return;
  const double start = curve.t_ref + curve.tau0;
  const double spacing =
      std::ldexp(1.0, std::ilogb(std::max(std::abs(start), std::abs(start + curve.span)) + 1e-300) - 23);
  const bool is_even = axis.deviation <= std::abs(axis.grid.df) / 100;
  batch_.doubts[number] = {batch_.curves.t.dtype == DType::float32 ? spacing * axis.highest : 0,
                           is_even && axis.grid.n > 2 ? std::abs(axis.grid.df) * curve.span : 0};
}

}  // namespace hr::period
