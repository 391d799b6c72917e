// Deals out pieces of curves to the threads.
#include "period/engine.h"

#include "period/cpu/crew.h"
#include "period/cpu/loops.h"
#include "period/least_squares.h"
#include "period/sorted.h"
#include "runtime/cpu/dealing.h"
#include "runtime/cpu/threads.h"

namespace hr::period {
namespace cpu {
namespace {

/// A `Loop` that may take long enough to need stopping.
using Piece = void(const Job& job, int index, Index begin, Index end, std::byte* memory, const Stop& stop);

template <Loop Quick>
void whole(const Job& job, int index, Index begin, Index end, std::byte* memory, const Stop& /*stop*/) {
  Quick(job, index, begin, end, memory);
}

template <class Task>
void each_slot(const Job& job, int index, Index begin, Index end, std::byte* memory, const Stop& stop) {
  for (Index slot = begin; slot < end; ++slot) Task::run(Alone{&stop}, job, index, slot, memory);
}

/// `Quick`, and then `Task` wherever that has left a NaN.
template <Loop Quick, class Task>
void mended(const Job& job, int index, Index begin, Index end, std::byte* memory, const Stop& stop) {
  Quick(job, index, begin, end, memory);
  const auto mend = [&](const auto* out) {
    constexpr Index kGlance = 64;
    const auto* row = out + (index - job.top) * job.stride;
    for (Index low = begin; low < end; low += kGlance) {
      const Index high = std::min(low + kGlance, end);
      int doubts = 0;
      for (Index slot = low; slot < high; ++slot) doubts += std::isnan(row[slot]) ? 1 : 0;
      for (Index slot = low; doubts > 0 && slot < high; ++slot) {
        if (std::isnan(row[slot]) && !stop()) Task::run(Alone{&stop}, job, index, slot, memory);
      }
    }
  };
  job.settings.is_double ? mend(static_cast<const double*>(job.out)) : mend(static_cast<const float*>(job.out));
}

Piece* piece_for(const Settings& settings, Route route) {
  if (settings.method == Method::nufft) return route.spectral ? whole<transform_tiles> : whole<turn_wheels>;
  if (settings.method == Method::lomb_scargle) {
    return route.spectral ? mended<transform_tiles, LeastSquares> : mended<turn_wheels, LeastSquares>;
  }
  if (settings.method == Method::bls) return settings.is_on_lattice() ? whole<search_lattices> : each_slot<FreeBoxes>;
  if (settings.is_binless()) return route.spectral ? mended<turn_wheels, Binless> : each_slot<Binless>;
  return whole<turn_wheels>;
}

Index thread_bytes(const Settings& settings, const Demand& demand, bool may_transform) {
  if (settings.method == Method::scores) return 0;
  if (settings.is_on_lattice()) return round_up(lattice_bytes(demand.extent), kVectorBytes);
  Index bytes =
      kVectorBytes * std::max(wheel_cells(settings, {.narrow = true}, demand.points), wheel_cells(settings, {}, 0));
  if (settings.is_binless() || settings.method == Method::bls) bytes = std::max(bytes, Circle::bytes(demand.points));
  if (settings.is_harmonic()) bytes = std::max(bytes, LeastSquares::bytes(settings, demand.points));
  if (settings.is_harmonic() && may_transform) {
    bytes = std::max(bytes, Tiling(settings, {}, demand.points, demand.frequencies).bytes(settings));
  }
  return round_up(bytes, kVectorBytes);
}

class CpuEngine final : public Engine {
 public:
  explicit CpuEngine(Call& call) : call_(call), threads_(call.host().threads()) {}

  Index least_bytes(const Settings& settings, const Demand& demand) const override {
    return thread_bytes(settings, demand, settings.ls.method != LombScargleOptions::Method::direct);
  }

  void prepare(const Settings& settings, const Prepared& data, const Source& source,
               std::span<const Curve> curves) override {
    deal(call_, threads_, std::ssize(curves),
         [&](int /*part*/, Index index) { Preparation(Alone(), settings, data, static_cast<int>(index)).run(source); });
  }

  void score(const Job& job, const Mirror& mirror) override {
    Demand demand{mirror.longest().n, 0, mirror.extents.largest};
    std::vector<Index> starts{0};
    for (int i = 0; i < job.curves; ++i) {
      const Curve& curve = mirror.curves[job.order[i]];
      demand.frequencies = std::max(demand.frequencies, curve.count);
      const Index length = piece_length(job, curve, demand.extent);
      starts.push_back(starts.back() + ceil_div(std::max<Index>(job.slots(curve), 0) + job.first % length, length));
    }
    const Index bytes = thread_bytes(job.settings, demand, job.route.spectral);
    const Index parts = std::clamp<Index>(call_.host().available() / std::max<Index>(bytes, 1), 1,
                                          std::clamp<Index>(starts.back(), 1, threads_));
    const Array memory = call_.host().allocate_bytes(parts * bytes);
    Piece* const loop = piece_for(job.settings, job.route);
    deal(call_, static_cast<int>(parts), starts.back(), [&](int part, Index piece, const Stop& stop) {
      const Index i = std::ranges::upper_bound(starts, piece) - starts.begin() - 1;
      const Curve& curve = mirror.curves[job.order[i]];
      const Index length = piece_length(job, curve, demand.extent);
      const Index begin = (piece - starts[i]) * length - job.first % length;
      const Index end = std::min(begin + length, job.slots(curve));
      if (end > 0) loop(job, job.order[i], std::max<Index>(begin, 0), end, memory.as<std::byte>() + part * bytes, stop);
    });
  }

  void summarize(const Job& job, const Picking& picking, Index first_tile, Index tiles) override {
    const int threads = threads_for(threads_, static_cast<double>(job.curves * tiles * kPeakTile));
    parallel_ranges(threads, job.curves * tiles, [&](int /*part*/, Index begin, Index end) {
      for (Index i = begin; i < end; ++i) {
        Picker(Alone(), job, picking, job.top + static_cast<int>(i / tiles)).summarize(first_tile + i % tiles);
      }
    });
  }

  void pick(const Job& job, const Picking& picking, bool resumes) override {
    deal(call_, threads_, job.curves, [&](int /*part*/, Index row, const Stop& stop) {
      Picker(Alone{&stop}, job, picking, job.top + static_cast<int>(row)).pick(resumes);
    });
  }

 private:
  /// The frequencies that a thread takes at a time: a fraction of a millisecond's work, where that is possible.
  static Index piece_length(const Job& job, const Curve& curve, int extent) {
    constexpr double kSteps = 1 << 19;
    if (job.settings.is_harmonic() && job.route.spectral)
      return Tiling(job.settings, job.route, curve.n, curve.count).frequencies;
    const auto length = static_cast<Index>(kSteps / steps_for(job.settings, curve, extent));
    const bool has_lanes = job.settings.method != Method::bls && (job.route.spectral || !job.settings.is_binless());
    return round_up(std::max<Index>(length, 1), has_lanes ? kVectorBytes / 4 : 1);
  }

  Call& call_;
  int threads_;
};

}  // namespace
}  // namespace cpu

std::unique_ptr<Engine> make_cpu_engine(Call& call) { return std::make_unique<cpu::CpuEngine>(call); }

}  // namespace hr::period
