// Choosing sigma, the penalty and the centers of a ridge model by gradients. docs/tuning.md defines the objectives.
#pragma once

#include "headrace/kernel_estimators.h"

namespace hr::kernel {

enum class Objective : std::uint8_t { loocv, gcv, creg, nystrom_creg, sgpr, holdout };

/// `estimated` costs about a fit, where `exact` costs 4 n m^2 flops. It serves `gcv`, `creg` and `nystrom_creg` under a
/// distance kernel, and `automatic` takes it for those when m is above 4000 and n above 10 m.
enum class Traces : std::uint8_t { automatic, exact, estimated };

struct EvaluateOptions {
  Objective objective = Objective::nystrom_creg;
  /// The share of the rows that `Objective::holdout` sets aside.
  double holdout = 0.2;
  Traces traces = Traces::automatic;
};

/// Its arrays are float64, on the host.
struct Evaluation {
  double value = 0;
  Array grad_log_sigma;  ///< Shaped as sigma; absent for a dot-product kernel.
  double grad_log_penalty = 0;
  Array grad_centers;
};

/// At the model's settings and, if it is fitted, its centers and its sigma for "auto". A classifier's y holds labels.
Evaluation evaluate(const KernelRidge& model, const Matrix& x, const ArrayView& y, const EvaluateOptions& options = {},
                    const Context& context = {});
Evaluation evaluate(const KernelRidgeClassifier& model, const Matrix& x, const ArrayView& y,
                    const EvaluateOptions& options = {}, const Context& context = {});

struct TuneOptions {
  Objective objective = Objective::nystrom_creg;
  /// What may change. A dot-product kernel has no sigma, and leaves that out.
  struct Over {
    bool sigma = true;
    bool penalty = true;
    bool centers = false;
  } over;
  /// Steps of L-BFGS.
  Index max_iter = 50;
  double holdout = 0.2;
  Traces traces = Traces::automatic;
};

struct Tuning {
  FitOptions options;  ///< The model's, with the best settings found.
  double value = 0;    ///< Of the objective there.
  Index n_iter = 0;
  /// False if `max_iter` ended the search, which deserves a warning.
  bool converged = false;
};

/// Minimises the objective, starting as `evaluate` does.
Tuning choose_settings(const KernelRidge& model, const Matrix& x, const ArrayView& y, const TuneOptions& options = {},
                       const Context& context = {});
Tuning choose_settings(const KernelRidgeClassifier& model, const Matrix& x, const ArrayView& y,
                       const TuneOptions& options = {}, const Context& context = {});

/// A copy of the model, fitted with what `choose_settings` finds.
template <class Estimator>
Estimator tune(Estimator model, const Matrix& x, const ArrayView& y, const TuneOptions& options = {},
               const Context& context = {}) {
  model.options = choose_settings(model, x, y, options, context).options;
  model.fit(x, y, {}, context);
  return model;
}

}  // namespace hr::kernel
