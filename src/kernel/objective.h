// An objective of tuning, as a function of the settings.
#pragma once

#include <cmath>

#include "headrace/kernel_tuning.h"
#include "kernel/training_set.h"

namespace hr::kernel {

/// Where an objective is evaluated.
struct Setting {
  Kernel kernel;
  double penalty = 0;
  Rows centers;
};

class ObjectiveFunction : public Interface {
 public:
  struct Plan {
    EvaluateOptions options;
    Outline centers;
    double jitter = 0;
    std::uint64_t seed = 0;  ///< Draws the rows to hold out, or the probes.
    Index least_bytes = 0;   ///< What the caller needs before the first evaluation.
  };

  /// Without `by_kernel` the result has no arrays, and the kernel and centers must be those of any earlier call.
  virtual Evaluation operator()(const Setting& setting, bool by_kernel) = 0;
};

/// What most objectives are made of, summed over the targets where they depend on those.
struct Terms {
  double fit = 0, dof = 0, gap = 0, ld = 0;
  double v = 0;  ///< n penalty.
};

/// An objective's value, and its derivatives by the terms.
struct Combination {
  double value = 0;
  Terms by;
};

/// For `creg`, `nystrom_creg` and `sgpr`, on n rows and t targets.
inline Combination combine(Objective objective, const Terms& terms, double n, double t) {
  const auto [fit, dof, gap, ld, v] = terms;
  if (objective == Objective::sgpr) {
    return {(t * (ld + n * std::log(v) + gap / v) + fit / v) / 2,
            {.fit = 0.5 / v, .gap = t / 2 / v, .ld = t / 2, .v = (t * n - (t * gap + fit) / v) / 2 / v}};
  }
  const double share = objective == Objective::nystrom_creg ? 1 / (n * v) : 0;
  return {fit + t * dof + share * gap * fit,
          {.fit = 1 + share * gap, .dof = t, .gap = share * fit, .v = -share * gap * fit / v}};
}

/// Exactly `count` of the rows, each as likely as any other.
std::vector<bool> draw_rows(Index rows, Index count, std::uint64_t seed);

/// For `gcv`, `creg` and `nystrom_creg` under a distance kernel. `options` are those of its fits.
std::unique_ptr<ObjectiveFunction> make_estimated_objective(Call& call, const TrainingSet& data,
                                                            const FitOptions& options,
                                                            const ObjectiveFunction::Plan& plan);

}  // namespace hr::kernel
