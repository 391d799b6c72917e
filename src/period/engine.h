// One device's loops. They check nothing, and may return before their work is done.
#pragma once

#include <memory>

#include "period/layout.h"
#include "period/peaks.h"
#include "period/prepare.h"
#include "runtime/executor.h"

namespace hr {
class Call;
}

namespace hr::period {

/// The largest extent of a lattice in each stretch of a grid.
struct Extents {
  Index stretch = 1;
  std::vector<int> each;
  int largest = 0;
};

/// The host's copies of what a job names.
struct Mirror {
  const Curve* curves = nullptr;
  const int* order = nullptr;
  const Extents& extents;

  const Curve& longest() const { return curves[order[0]]; }
};

/// A bound on the work to come, for planning before the curves have been seen.
struct Demand {
  int points = 0;
  Index frequencies = 0;
  int extent = 0;
};

/// Roughly the work of one frequency, where folding a point is one step.
inline double steps_for(const Settings& settings, const Curve& curve, int extent) {
  const double n = curve.n;
  if (settings.is_harmonic()) return curve.route.spectral ? settings.ls.terms * (20 + n / 100) : n * settings.ls.terms;
  if (settings.is_binless() && curve.route.spectral) return n * settings.pdm.harmonics;
  if (settings.is(PdmOptions::Kind::binless_gauss)) return n * (20 + 200 * n * settings.pdm.dphi);
  if (settings.is_binless()) return 30 * n;
  if (settings.method != Method::bls) return n * settings.lists() + settings.bins * (1.0 + settings.entropy.mag_bins);
  if (settings.box.search == BlsOptions::Search::exact) return n * (20 + 2 * n);
  if (settings.box.search == BlsOptions::Search::custom)
    return 20 * (n + settings.box.widths * 1.0 * settings.box.phases);
  return (settings.box.search == BlsOptions::Search::ladder ? 20 : 1) * (n + extent * (1 + settings.box.widths / 8.0));
}

class Engine : public Interface {
 public:
  /// The least working memory with which `score` can run. It takes more where there is more.
  virtual Index least_bytes(const Settings& settings, const Demand& demand) const = 0;

  /// `curves` are the host's copies, as the caller has filled them in.
  virtual void prepare(const Settings& settings, const Prepared& data, const Source& source,
                       std::span<const Curve> curves) = 0;
  /// Fills the job's window.
  virtual void score(const Job& job, const Mirror& mirror) = 0;

  // These take the `job.curves` rows from `job.top` on.
  virtual void summarize(const Job& job, const Picking& picking, Index first_tile, Index tiles) = 0;
  virtual void pick(const Job& job, const Picking& picking, bool resumes) = 0;
};

std::unique_ptr<Engine> make_cpu_engine(Call& call);
extern "C" Engine* headrace_cuda_period(Call& call);

}  // namespace hr::period
