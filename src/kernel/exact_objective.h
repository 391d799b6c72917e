// The objectives of tuning and their gradients, in float64 on the first device.
//
// With Kj = L L' and F = K / L', the fit is ordinary ridge regression on F: for v = n penalty, A = F'F and
// B = inverse(A + v I), its coefficients are beta = B F'y. Every objective's derivative by K then has the form
//   (F Q + diag(2 q) F B + e (gamma - 2 a beta)' + (g - F gamma) beta') / L,
// where e is the residual, and g and q are the derivatives by each row's fitted value and leverage.
#pragma once

#include "kernel/objective.h"
#include "kernel/pull_back.h"

namespace hr::kernel {

class ExactObjective final : public ObjectiveFunction {
 public:
  /// Only shares out the budget, or says how much is missing. `kernel` may still have "auto" for sigma.
  ExactObjective(Call& call, const TrainingSet& data, const Kernel& kernel, const Plan& plan);

  Evaluation operator()(const Setting& setting, bool by_kernel) override;
  /// The gap alone, times `factor`.
  Evaluation gap(const Setting& setting, double factor, bool by_kernel);

 private:
  struct Slice;

  bool scores_residuals() const;
  void evaluate_kernel(const Setting& setting, const Rows& x, const ArrayView& out);
  void factor_centers(const Setting& setting);
  void over_slices(const Setting& setting, const std::function<void(Slice&)>& task);
  void accumulate(const Setting& setting);
  /// Sets B and beta, and returns log det(A + v I).
  double solve(double v);
  /// Sets the slice's e, g and q, and returns its share of the mean square that the objective scores.
  double score(Slice& slice, double factor);
  /// That mean square. Sets gamma.
  double sum_residuals(const Setting& setting, double factor);
  void differentiate(const Setting& setting, const Terms& by, double factor, Evaluation& out);
  double trace(const ArrayView& square) const;
  double inner(const ArrayView& a, const ArrayView& b) const;

  Call& call_;
  Executor& device_;
  const TrainingSet& data_;
  Objective objective_;
  double jitter_;
  Index m_, t_;
  std::unique_ptr<linalg::Dense> dense_;
  Index slice_rows_ = 0;
  Index gram_allowance_ = 0;
  bool keeps_f_ = false;
  std::vector<bool> held_;  // Empty unless rows are held out.
  Index held_rows_ = 0;

  Array l_, a_, b_, u_, s_;  // m x m
  Array c_, beta_, gamma_;   // m x t; c = F'y
  Array f_;                  // All of F, if it fits.
  double y_squares_ = 0;
  double kernel_trace_ = 0;  // The sum of k(x_i, x_i).
  bool accumulated_ = false;
};

}  // namespace hr::kernel
