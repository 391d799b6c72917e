// Which kernels a job takes.
#include "period/cuda/stages.h"
#include "runtime/call.h"

namespace hr::period {
namespace cuda {
namespace {

class GpuEngine final : public Engine {
 public:
  explicit GpuEngine(Call& call) : call_(call), gpu_(dynamic_cast<Gpu&>(call.device())) {}

  Index least_bytes(const Settings& settings, const Demand& demand) const override {
    if (settings.is_on_lattice()) return lattice_bytes(demand.extent);
    // A short curve whose weights turn out to need float64 asks for the passes' memory then.
    const bool may_fuse = !settings.is_double && settings.ls.terms == 1 && demand.points <= kMostFusedPoints;
    const bool has_passes =
        settings.is_harmonic() && settings.ls.method != LombScargleOptions::Method::direct && !may_fuse;
    return std::max({wheel_bytes(settings, demand.points), crew_bytes(settings, demand.points),
                     has_passes ? passes_bytes(settings) : 0});
  }

  void prepare(const Settings& settings, const Prepared& data, const Source& source,
               std::span<const Curve> curves) override {
    cuda::prepare(gpu_, settings, data, source, curves);
  }

  /// In waves of a fraction of a second, between which Ctrl-C is heard.
  void score(const Job& job, const Mirror& mirror) override {
    constexpr Index kLeastWidth = 1024;
    const int extent = mirror.extents.largest;
    double steps = 0;
    for (int i = 0; i < job.curves; ++i) steps += steps_for(job.settings, mirror.curves[mirror.order[i]], extent);
    if (!job.route.narrow) steps *= 4;
    const Index least =
        job.settings.is_harmonic() && job.route.spectral ? job.width : std::max<Index>(1, kLeastWidth / job.curves);
    const Index width = job.picks != nullptr
                            ? job.width
                            : std::max(least, static_cast<Index>(kWave / steps) / kLeastWidth * kLeastWidth);
    for (Index done = 0; done < job.width; done += width) {
      if (queued_ > kWave / 2) {
        call_.synchronize();
        queued_ = 0;
      }
      call_.poll();
      const Job wave = job.window(done, std::min(width, job.width - done));
      launch(wave, mirror);
      queued_ += steps * static_cast<double>(wave.width);
    }
  }

  void summarize(const Job& job, const Picking& picking, Index first_tile, Index tiles) override {
    cuda::summarize(gpu_, job, picking, first_tile, tiles);
  }
  void pick(const Job& job, const Picking& picking, bool resumes) override { cuda::pick(gpu_, job, picking, resumes); }

 private:
  static constexpr double kWave = 2e11;

  void launch(const Job& job, const Mirror& mirror) {
    const Settings& settings = job.settings;
    if (settings.is_on_lattice()) {
      search_lattices(gpu_, job, mirror);
    } else if (settings.method == Method::bls || (settings.is_binless() && !job.route.spectral)) {
      run_crews(gpu_, job, mirror, false);
      return;
    } else if (settings.is_harmonic() && job.route.spectral) {
      by_runs(job, mirror, is_fused, [&](const Job& part, const Mirror& own) {
        if (!is_fused(own.longest())) call_.require_memory(passes_bytes(settings));
        (is_fused(own.longest()) ? transform_fused : transform_in_passes)(gpu_, part);
      });
    } else {
      turn_wheels(gpu_, job, mirror);
    }
    if (settings.method == Method::lomb_scargle || settings.is_binless()) mend(job, mirror);
  }

  /// Doubts are few as a rule, but a window that is full of them could take hours. So the host waits beside such a
  /// kernel, to call it off at Ctrl-C.
  void mend(const Job& job, const Mirror& mirror) {
    constexpr double kStepsOfAPoint = 30;
    const double points = static_cast<double>(job.curves * job.width) * mirror.longest().n;
    if (kStepsOfAPoint * points * job.settings.ls.terms < kWave) return run_crews(gpu_, job, mirror, true);
    const Array flag = gpu_.link()->allocate_pinned({1}, DType::int32);
    volatile int& called_off = *flag.as<int>() = 0;
    try {
      run_crews(gpu_, job, mirror, true, flag.as<int>());
      while (cudaStreamQuery(gpu_.queue().stream) == cudaErrorNotReady) call_.poll();
      gpu_.synchronize();
    } catch (...) {
      called_off = 1;
      gpu_.link()->drain();
      throw;
    }
    queued_ = 0;
  }

  Call& call_;
  Gpu& gpu_;
  double queued_ = 0;
};

}  // namespace
}  // namespace cuda

extern "C" Engine* headrace_cuda_period(Call& call) { return new cuda::GpuEngine(call); }

}  // namespace hr::period
