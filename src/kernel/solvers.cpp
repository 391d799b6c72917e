#include "kernel/solvers.h"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <random>

#include "kernel/diagnosis.h"
#include "runtime/host_memory.h"

namespace hr::kernel {
namespace {

bool same_bytes(const Array& a, const Array& b) {
  return a.shape == b.shape && a.dtype == b.dtype && (a.size() == 0 || std::memcmp(a.data, b.data, a.bytes()) == 0);
}

/// The last fit's coefficients if they belong to these centers, else absent.
Array warm_start(const FitOptions& options, const Model* previous, const Matrix& centers, Index targets) {
  if (!options.warm_start || previous == nullptr || previous->targets() != targets) return {};
  const Matrix& old = previous->centers;
  if (!same_bytes(old.data, centers.data) || !same_bytes(old.indices, centers.indices) ||
      !same_bytes(old.indptr, centers.indptr)) {
    return {};
  }
  const Shape shape{previous->coef.size() / centers.rows() / targets, centers.rows(), targets};
  return {ArrayView(previous->coef.as<double>(), shape), nullptr};
}

}  // namespace

std::uint64_t seed_for(const FitOptions& options, const Model* previous) {
  if (options.random_state) return *options.random_state;
  return options.warm_start && previous != nullptr ? previous->seed : std::random_device()();
}

ArrayView coef_at(const ArrayView& coef, Index place) {
  return {coef.as<double>() + place * coef.strides[0], {coef.shape[1], coef.shape[2]}};
}

std::vector<Index> Fit::order() const {
  std::vector<Index> places(options.penalty.values.size());
  std::iota(places.begin(), places.end(), 0);
  std::ranges::sort(places, std::greater(),
                    [&](Index place) { return std::pair(options.penalty.values[place], -place); });
  return places;
}

ArrayView Fit::start_for(Index place) const {
  if (!start) return {};
  if (start.shape[0] == model.coef.shape[0]) return coef_at(start, place);
  return place == order().front() ? coef_at(start, 0) : ArrayView();
}

void Fit::record(Model::Outcome outcome, double residual) const {
  model.outcome = std::max(model.outcome, outcome);
  model.residual = std::max(model.residual, residual);
}

bool Fit::is_told_to_stop(const std::function<Array()>& coef, double residual) const {
  return data.ranks().any(options.callback && options.callback(model.n_iter, coef(), residual));
}

void Fit::step(linalg::ConjugateGradient& cg, double target) const {
  if (cg.step(target)) return;
  call.check_watched();
  call.fail<NumericalError>(
      "the system is not positive definite: <p, H p> <= 0 at step {}. Use a positive definite kernel (the sigmoid is "
      "not one), or raise penalty or jitter.",
      model.n_iter + 1);
}

Model run_fit(Call& call, const FitOptions& options, double least_penalty, const TrainingSet& data,
              const Model* previous, const Demands& demands, const std::function<void(const Fit&)>& solve) {
  const Rows& x = data.x();
  Model model;
  model.kernel = options.kernel;
  Ranks& ranks = data.ranks();
  model.seed = ranks.joined(std::vector{seed_for(options, previous)}).front();
  model.intercept = data.intercept();
  const CenterChoice choice(call, options, data, model.seed);
  const Index m = choice.outline().rows;
  model.precision = precision_for(options, least_penalty, x.dtype(), m);
  // A first plan, so that too small a budget is refused before any work.
  static_cast<void>(NormalEquations(call, options, x, choice.outline(), model, demands));

  const Centers centers = choice.fetch();
  model.centers = centers.points;
  if (!centers.rows.empty()) {
    model.center_rows = Array::empty({m}, DType::int64);
    std::ranges::copy(centers.rows, model.center_rows.as<Index>());
  }
  resolve_sigma(call, centers.points, model.kernel);
  ranks.agree(model.kernel.sigma.values);
  model.coef = zeros_on_host({std::ssize(options.penalty.values), m, data.targets()});
  const ArrayView all = model.coef.flat();

  run_explained(call, model.kernel, x, "centers", centers.points, [&] {
    NormalEquations equations(call, options, x, choice.outline(), model, demands);
    equations.load(centers);
    const Array start = warm_start(options, previous, centers.points, data.targets());
    if (data.shard().is_shared()) ranks.require_same({{"warm_start, or the last fit", bytes_of(start)}});
    solve({call, options, data, equations, model, start});
    ranks.agree(call, all);
    if (first_not_finite_row(all, 1) < all.rows()) call.fail("the coefficients overflow float64; scale y down.");
  });
  return model;
}

}  // namespace hr::kernel
