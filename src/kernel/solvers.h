// The fits, on checked options. `previous` is the last fit, or null. A result's `coef` is (penalties, m, t).
#pragma once

#include "kernel/normal_equations.h"
#include "kernel/training_set.h"
#include "linalg/conjugate_gradient.h"

namespace hr::kernel {

/// Solves (K'WK + penalty Kj) coef = K'WY.
Model solve_ridge(Call& call, const FitOptions& options, const TrainingSet& data, const Model* previous);

/// Throws unless `solve_ridge` would have the memory, with any one penalty. Only y's shape, type and device count.
void plan_ridge(Call& call, FitOptions options, const Rows& x, const ArrayView& y, Index targets,
                const Outline& centers);

/// Minimises the logistic loss of each column of +1 and -1 in turn.
Model solve_logistic(Call& call, const FitOptions& options, const NewtonSchedule& schedule, const TrainingSet& data,
                     const Model* previous);

/// What both have to work with.
struct Fit {
  Call& call;
  const FitOptions& options;
  const TrainingSet& data;
  NormalEquations& equations;
  Model& model;  ///< Its `coef` starts at zero.
  Array start;   ///< (penalties or one, m, t) on the host: the last fit's, if that is to be the start.

  /// Places in the path from the largest penalty down, so that each solution is a start for the next.
  std::vector<Index> order() const;
  /// Absent if there is none for that place.
  ArrayView start_for(Index place) const;
  /// Keeps the worst outcome and the largest residual.
  void record(Model::Outcome outcome, double residual) const;
  /// By the callback, on any rank.
  bool is_told_to_stop(const std::function<Array()>& coef, double residual) const;
  /// One step of `cg`; throws if the system is not positive definite.
  void step(linalg::ConjugateGradient& cg, double target) const;
};

/// Plans, chooses the centers and sigma, and hands over to `solve`.
Model run_fit(Call& call, const FitOptions& options, double least_penalty, const TrainingSet& data,
              const Model* previous, const Demands& demands, const std::function<void(const Fit&)>& solve);

/// What draws the centers.
std::uint64_t seed_for(const FitOptions& options, const Model* previous);

/// One penalty's (m, t) of coefficients that are (penalties, m, t).
ArrayView coef_at(const ArrayView& coef, Index place);

}  // namespace hr::kernel
