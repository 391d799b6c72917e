// A fitted operator on one device.
#pragma once

#include <mutex>

#include "operators/system.h"
#include "runtime/fork_safe_mutex.h"

namespace hr::operators {

/// Nothing in it changes once it is shared, but for what `system` makes on first use.
struct Model {
  OperatorOptions options;  ///< Of the fit.
  Summary summary;
  std::optional<DivergenceFree> field;
  Inputs inputs;
  /// A panel: C, with B in its spare rows; or, for Lagrange evaluation, Y. Its columns are coordinates in
  /// `output_basis`, if there is one.
  Array outputs;
  Array output_basis;
  Located sites;

  Device device() const { return outputs.device; }
  bool keeps_factor() const { return options.evaluation == Evaluation::lagrange; }
  Index terms() const { return terms_of(inputs, options, summary.mean); }
  /// The rows that `outputs` needs after the runs'.
  Index spare_rows() const { return keeps_factor() ? 0 : terms(); }

  /// Copies what the summary says of the inputs.
  void summarize_inputs();
  /// Goes from Y in `outputs`, which lasts, to a model that is ready.
  void solve(Bench& bench, Rule rule, Trials* trials = nullptr);
  /// The one that it keeps, or else one in the working memory.
  std::shared_ptr<const System> system(Bench& bench) const;

  /// Its arrays by the names that they have in a file, without padding.
  std::map<std::string, ArrayView> arrays() const;
  /// A model that is like this one but for its arrays, which are copied to the device from those given.
  std::shared_ptr<Model> with_arrays(Bench& bench, const std::map<std::string, ArrayView>& arrays) const;

 private:
  struct Kept {
    ForkSafeMutex mutex;
    std::shared_ptr<const System> system;
  };
  std::unique_ptr<Kept> kept_ = std::make_unique<Kept>();
};

/// Host copies of `Model::arrays`.
std::map<std::string, Array> arrays_on_host(const Model& model);

struct KernelOperator::Fitted {
  std::shared_ptr<const Model> home;
  ForkSafeMutex mutex;
  std::vector<std::shared_ptr<const Model>> copies;
};

/// One call on a fitted estimator.
class Session {
 public:
  Session(const KernelOperator& estimator, std::string_view name, const Context& context);

  Call call;
  /// Wherever it lies.
  const Model& home() const { return *fitted_->home; }
  static const Model& home_of(const KernelOperator& estimator, std::string_view name);
  static void install(KernelOperator& estimator, std::shared_ptr<const Model> model);

  /// Chooses the device, and brings the model there.
  void place(const ArrayView& first, const ArrayView& second, const ArrayView& third, double operations);
  Bench& bench() { return *bench_; }
  const Model& model() const { return *model_; }

 private:
  std::shared_ptr<KernelOperator::Fitted> fitted_;
  std::optional<Bench> bench_;
  std::shared_ptr<const Model> model_;
};

/// Of one run's velocities at the nodes.
Shape shape_of_values(const DivergenceFree& field);

}  // namespace hr::operators
