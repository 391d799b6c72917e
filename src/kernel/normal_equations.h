// H = K'WK / n + penalty Kj and its preconditioner, within the budget. Ridge regression solves one system with it,
// and logistic regression one for each Newton step.
#pragma once

#include "kernel/preconditioners.h"

namespace hr::kernel {

/// What a solver brings to its plan.
struct Demands {
  Index targets = 1;
  std::vector<ArrayView> companions;  ///< Arrays like those that it will stream beside X.
  Index vectors = 0;                  ///< Of m x targets numbers, besides those of conjugate gradients.
  std::optional<Shard> shard;         ///< By default X is all the rows.
};

/// The constructor only plans: it shares out the budget, or says how much is missing. Vectors are m x targets float64
/// matrices on the device. Among ranks all its steps are collective: each has its own rows of K, and some of Kj.
class NormalEquations {
 public:
  /// `model` has its kernel, in which sigma may still be "auto", and its precision. It must outlive this.
  NormalEquations(Call& call, const FitOptions& options, const Rows& x, const Outline& centers, Model& model,
                  const Demands& demands);

  void load(const Centers& centers);
  void set_penalty(double penalty) { kj_.value().penalty = penalty; }
  linalg::Dense& dense() const { return *dense_; }

  /// out = H v under the weights of `terms`.
  void multiply(const ArrayView& v, const RowTerms& terms, const ArrayView& out);
  /// out = -(K' (weight (K v) + offset) / n + penalty Kj u), as accurately as residuals are now. v or u may be absent.
  void descend(const ArrayView& v, const RowTerms& terms, const ArrayView& u, const ArrayView& out);
  /// out = K v + addend on the host; with `for_residuals`, as accurately as those.
  void values(const ArrayView& v, double addend, bool for_residuals, const ArrayView& out);
  /// <v, Kj v> for each column.
  std::vector<double> squared_norms(const ArrayView& v);

  /// Where H is as small as the jitter, P^-1 magnifies the float32 rounding of a residual beyond any `tol`, the more
  /// so the fewer and noisier the rows. Residuals in float64 lift that floor; the steps stay in float32.
  /// False if they are in float64 already.
  bool widen_residuals();

  /// Makes the preconditioner that is due for these weights, whose mean is `typical`.
  /// If they will `last`, what does not depend on the penalty may be kept.
  void precondition(const RowTerms& weights, double typical, bool last);
  /// The same for weights of mean one that last, from what was kept if it can.
  void adjust_preconditioner(const RowTerms& weights);
  /// Steps after which a sketch would have paid for itself; infinite if there is one, or can be none.
  double patience() const;
  /// Makes all later preconditioners sketches.
  void prefer_sketch() { buckets_ = 4 * m_; }
  void apply_inverse(const ArrayView& g, const ArrayView& out) const;

 private:
  /// The least that a worker needs, in the present layout.
  Index least_bytes(int worker) const;
  void lay_out(const Outline& centers, bool resident);
  void share_out();
  void require_same_function();
  void normal(SharedGram& gram, const ArrayView& v, const RowTerms& terms, const ArrayView& u, double sign,
              const ArrayView& out);
  /// This rank's term of Kj v, until the next call.
  ArrayView times_kj(const ArrayView& v);
  /// What a sketch costs, counted in products with H.
  double price_of_sketch(Index buckets) const;
  Index first_buckets() const;
  Ranks& ranks() const { return *shard_.ranks; }

  Call& call_;
  const FitOptions& options_;
  Model& model_;
  Shard shard_;
  Index m_, t_, vectors_;
  std::unique_ptr<linalg::Dense> dense_;
  SharedGram gram_;
  std::optional<SharedGram> wide_;  // K in float64, for a float32 fit whose residual is lost in rounding.
  SharedGram* for_residuals_ = &gram_;
  std::optional<Gram> kmm_;
  std::optional<Gram> kmm_rows_;  // This rank's, if there are several.
  bool whitens_sketch_;
  bool resident_ = true;  // Whether the preconditioner's square is on the device.
  bool may_sketch_ = false;
  bool keeps_sketch_ = false;  // For the other penalties of a path.
  Index sketch_tile_bytes_;

  std::vector<Index> spare_;  // What each worker has for its Grams beyond their least.
  Index tile_allowance_ = 0;  // Of each worker, for a square on the host.
  Index block_rows_ = 0;      // Of the sketch.
  double price_of_4m_ = 0;
  Index buckets_ = 0;  // Zero for the centers' preconditioner.

  const Centers* centers_ = nullptr;
  std::optional<CenterMatrix> kj_;
  std::optional<InverseOfP> inverse_;
  Array scratch_;
};

double jitter_of(const FitOptions& options, DType data);

/// In which a fit must evaluate K.
DType precision_for(const FitOptions& options, double least_penalty, DType data, Index m);

}  // namespace hr::kernel
