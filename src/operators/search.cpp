#include "operators/search.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <utility>

#include "operators/descent.h"

namespace hr::operators {
namespace {

constexpr double kFirstNugget = 1e-6 + kLeastNugget;
constexpr double kFirstDensity = 0.25;
constexpr double kAboutAsGood = 1.01;

Freedom freedom_of(const OperatorOptions& options, const Inputs& inputs, KernelKind kernel) {
  const Freedom all = Freedom::of(inputs, kernel);
  const bool trains = options.shape != KernelShape::fixed;
  return {!options.radius && !options.density, !options.nugget, all.scales && trains && !options.log_scales,
          all.ratio && trains && !options.residual_ratio};
}

/// The search for one kernel and one mean. Every set of parameters that it scores becomes a candidate.
class Searcher {
 public:
  Searcher(Bench& bench, const Training& training, const Validation& validation, const Parameters& start,
           Selection& selection, std::exception_ptr& failure)
      : bench_(bench),
        training_(training),
        validation_(validation),
        options_(training.options),
        inputs_(training.inputs),
        start_(start),
        free_(freedom_of(options_, inputs_, start.kernel)),
        selection_(selection),
        failure_(failure) {}

  void run() {
    if (start_.kernel == KernelKind::matern) {
      refine(start_, free_.radius ? std::vector{0.5, 2.0, 8.0, 32.0} : std::vector{start_.radius}, 64);
    } else if (options_.search == Search::published) {
      run_published();
    } else {
      run_fast();
    }
  }

 private:
  static constexpr int kEvaluations = 15;

  void run_fast() {
    const auto explore = [&](const Parameters& shape) { refine(shape, radii(shape, {0.03, 0.1, 0.3, 0.9}), 256); };
    explore(start_);
    if (!free_.has_shape()) return;
    for (const Parameters& shape : trained({0.0}, Method::lbfgs, kEvaluations)) explore(shape);
    if (const std::optional<Candidate> from = best_since(first_)) {
      const std::optional<double> density =
          options_.radius ? std::nullopt : std::optional(options_.density.value_or(from->density));
      descend(*from, {false, free_.nugget, free_.scales, free_.ratio}, {}, density, Method::lbfgs, kEvaluations,
              [&](const Parameters& parameters) { return logarithm_of(score(parameters, true)); });
    }
  }

  void run_published() {
    constexpr int kShapeSteps = 60;
    constexpr int kSteps = 35;
    const bool trains = options_.shape == KernelShape::trainable || free_.has_shape();
    std::vector<Parameters> shapes =
        trains ? trained({0.0, 1.0}, Method::adam, kShapeSteps) : std::vector<Parameters>();
    if (shapes.empty() || options_.shape != KernelShape::trainable) shapes.push_back(start_);
    for (Parameters shape : shapes) {
      const std::vector<double> listed = radii(shape, {0.1, 0.25, 0.5, 0.75, 0.9});
      for (const double radius : listed) score(with(shape, radius, shape.nugget), false);
      if (listed.empty() || !(free_.radius || free_.nugget)) continue;
      const double widest = listed.back();
      for (const double radius : free_.radius ? std::vector{widest / 2, widest / 4} : listed) {
        for (const double nugget : nuggets({kFirstNugget, 1e-3 + kLeastNugget})) {
          const std::optional<Parameters> found =
              descend(with(shape, radius, nugget), {free_.radius, free_.nugget}, {widest / 8, widest}, {}, Method::adam,
                      kSteps, [&](const Parameters& parameters) { return evaluate(parameters, true); });
          if (found) score(*found, false);
        }
      }
    }
  }

  /// A grid, and then a descent from its best, with the radius down to a share of the widest.
  void refine(const Parameters& shape, const std::vector<double>& radii, double range) {
    const std::size_t first = selection_.candidates.size();
    score_grid(shape, radii);
    const std::optional<Candidate> from = sparsest_since(first);
    if (!from || !(free_.radius || free_.nugget)) return;
    descend(*from, {free_.radius, free_.nugget}, {std::min(radii.back() / range, radii.front()), radii.back()}, {},
            Method::lbfgs, kEvaluations,
            [&](const Parameters& parameters) { return logarithm_of(score(parameters, true)); });
  }

  /// From the narrowest support up. Once a wider one gains little, the nuggets that are far behind will not catch up,
  /// and the dear factorisations that remain are spared them.
  void score_grid(const Parameters& shape, const std::vector<double>& radii) {
    constexpr double kLittleGain = 0.75;
    constexpr double kFarBehind = 2;
    std::vector<double> left = nuggets({1e-11, 1e-8, 1e-5, 1e-2});
    double before = HUGE_VAL;
    for (const double radius : radii) {
      std::map<double, double> errors;
      double least = HUGE_VAL;
      for (const double nugget : left) {
        const std::optional<Score> found = score(with(shape, radius, nugget), false);
        if (found) least = std::min(least, errors[nugget] = found->value);
      }
      if (least > kLittleGain * std::exchange(before, least)) {
        std::erase_if(left, [&](double nugget) { return errors[nugget] > kFarBehind * least; });
      }
    }
  }

  /// The shape of least J for each penalty on the density.
  std::vector<Parameters> trained(std::initializer_list<double> penalties, Method method, int evaluations) {
    std::vector<Parameters> shapes;
    const std::vector<double> first = radii(start_, {kFirstDensity}, 1);
    const std::optional<Likelihood> likelihood = attempt([&] { return Likelihood(bench_, training_, start_.mean); });
    if (first.empty() || !likelihood || !likelihood->exists()) return shapes;
    for (const double penalty : penalties) {
      const std::optional<Parameters> shape =
          descend(with(start_, first[0], start_.nugget), free_, {first[0] / 8, 4 * first[0]}, options_.density, method,
                  evaluations, [&](const Parameters& parameters) {
                    return attempt([&] { return (*likelihood)(bench_, parameters, penalty); });
                  });
      if (shape) shapes.push_back(*shape);
    }
    return shapes;
  }

  /// With `density`, the radius is not free but follows the log-scales.
  std::optional<Parameters> descend(const Parameters& from, Freedom free, Radii range, std::optional<double> density,
                                    Method method, int evaluations, const Figure& figure) {
    const Figure at_density = [&](Parameters& parameters) -> std::optional<Score> {
      const std::optional<double> radius = radius_at(parameters, *density);
      if (!radius) return std::nullopt;
      parameters.radius = *radius;
      std::optional<Score> found = figure(parameters);
      if (!found) return found;
      // The radius grows with a scale by that axis's share of the pairs at the support's edge.
      const Point edge = soft_density(bench_, inputs_, parameters).slopes;
      const double all = std::reduce(edge.begin(), edge.end());
      for (int k = 0; k < kPrincipal && all != 0; ++k) found->slopes.scales[k] += found->slopes.radius * edge[k] / all;
      return found;
    };
    return operators::descend(Space(from, free, inputs_.n_z), from, range, method, evaluations,
                              density && free.scales ? at_density : figure);
  }

  /// A failure drops only its candidate.
  template <class Work>
  auto attempt(const Work& work) -> std::optional<decltype(work())> {
    try {
      return work();
    } catch (const NumericalError&) {
      failure_ = std::current_exception();
    } catch (const BudgetError&) {
      if (!failure_) failure_ = std::current_exception();
      ++selection_.skipped;
    }
    return std::nullopt;
  }

  std::optional<Score> evaluate(const Parameters& parameters, bool with_slopes) {
    bench_.call.report("search", std::ssize(selection_.candidates), std::ssize(selection_.candidates) + 1);
    return attempt([&] { return validation_error(bench_, training_, validation_, parameters, with_slopes); });
  }

  std::optional<Score> score(const Parameters& parameters, bool with_slopes) {
    const std::optional<Score> found = evaluate(parameters, with_slopes);
    const bool is_free = free_.radius && parameters.kernel == KernelKind::wendland;
    if (found && !(is_free && found->density > options_.max_density)) {
      selection_.candidates.push_back({parameters, found->density, found->value});
    }
    return found;
  }

  static std::optional<Score> logarithm_of(std::optional<Score> score) {
    if (!score) return score;
    const double value = score->value + 1e-300;
    Slopes& slopes = score->slopes;
    for (double* slope : {&slopes.radius, &slopes.nugget, &slopes.ratio}) *slope /= value;
    for (double& slope : slopes.scales) slope /= value;
    score->value = std::log(value);
    return score;
  }

  std::optional<Candidate> best_since(std::size_t first) const {
    const std::span recent = std::span(selection_.candidates).subspan(first);
    return recent.empty() ? std::nullopt : std::optional(std::ranges::min(recent, {}, &Candidate::validation_error));
  }

  /// Of those that are about as good as the best. A descent is cheapest from there.
  std::optional<Candidate> sparsest_since(std::size_t first) const {
    const std::optional<Candidate> best = best_since(first);
    if (!best) return best;
    return std::ranges::min(std::span(selection_.candidates).subspan(first), {}, [&](const Candidate& own) {
      return std::tuple(own.validation_error > kAboutAsGood * best->validation_error, own.density,
                        own.validation_error);
    });
  }

  static Parameters with(Parameters parameters, double radius, double nugget) {
    parameters.radius = radius;
    parameters.nugget = nugget;
    return parameters;
  }

  std::vector<double> nuggets(const std::vector<double>& listed) const {
    return free_.nugget ? listed : std::vector{start_.nugget};
  }

  std::optional<double> radius_at(const Parameters& shape, double density) {
    const auto radius = attempt([&] {
      require_room_for(bench_, inputs_, density);
      return radius_for(bench_, inputs_, shape.log_scales, density);
    });
    return radius.value_or(std::nullopt);
  }

  /// Ascending. With the radius or the density given, there is only that.
  std::vector<double> radii(const Parameters& shape, std::vector<double> densities, std::optional<double> most = {}) {
    if (options_.radius) return {*options_.radius};
    for (double& density : densities)
      density = options_.density.value_or(std::min(density, most.value_or(options_.max_density)));
    densities.erase(std::ranges::unique(densities).begin(), densities.end());
    std::vector<double> found;
    for (const double density : densities) {
      if (const std::optional<double> radius = radius_at(shape, density)) found.push_back(*radius);
    }
    return found;
  }

  Bench& bench_;
  const Training& training_;
  const Validation& validation_;
  const OperatorOptions& options_;
  const Inputs& inputs_;
  Parameters start_;
  Freedom free_;
  Selection& selection_;
  std::exception_ptr& failure_;
  std::size_t first_ = selection_.candidates.size();
};

/// The sparsest of those that are good enough, and of these the best.
Candidate winner_of(const Call& call, const OperatorOptions& options, const std::vector<Candidate>& candidates,
                    Index runs) {
  const double least = std::ranges::min(candidates, {}, &Candidate::validation_error).validation_error;
  const bool compresses = options.policy == Policy::compression;
  const auto will_do = [&](double error) {
    return compresses ? error < (1 - 1e-6) * *options.target_error
                      : error <= (options.search == Search::fast ? kAboutAsGood : 1) * least;
  };
  if (!will_do(least)) {
    call.fail<NumericalError>(
        R"(no candidate is below target_error, {:.3g}: the best has {:.3g}. Raise it, or use policy="accuracy".)",
        *options.target_error, least);
  }
  // Where the mean alone is exact, errors tell no radius from another, and the least would leave gaps between the runs.
  constexpr double kRounding = 1e-14;
  constexpr double kNeighborsWithoutGaps = 40;
  return std::ranges::min(candidates, {}, [&](const Candidate& candidate) {
    if (least < kRounding && !compresses && options.search == Search::fast) {
      const double neighbors = candidate.density * static_cast<double>(runs);
      return std::tuple(candidate.validation_error >= kRounding, std::abs(std::log(neighbors / kNeighborsWithoutGaps)),
                        candidate.validation_error);
    }
    return std::tuple(!will_do(candidate.validation_error), candidate.density, candidate.validation_error);
  });
}

}  // namespace

bool has_choice(const OperatorOptions& options, const Inputs& inputs) {
  const Freedom free = freedom_of(options, inputs, options.kernel);
  return options.kernel == KernelKind::automatic || options.mean == Mean::automatic || free.radius || free.nugget ||
         free.has_shape();
}

Parameters given_parameters(Bench& bench, const OperatorOptions& options, const Inputs& inputs, KernelKind kernel,
                            Mean mean) {
  Parameters parameters{kernel, mean, options.radius.value_or(1), options.nugget.value_or(kFirstNugget)};
  if (kernel == KernelKind::matern) return parameters;
  if (options.log_scales) std::ranges::copy(*options.log_scales, parameters.log_scales.begin());
  parameters.residual_ratio = options.residual_ratio.value_or(1);
  if (!options.density) return parameters;
  require_room_for(bench, inputs, *options.density);
  const std::optional<double> radius = radius_for(bench, inputs, parameters.log_scales, *options.density);
  if (!radius) {
    bench.call.fail(
        "density is {}, which no radius gives for the {} runs that are not held out: the diagonal and the repeated "
        "inputs alone take more. Raise it.",
        *options.density, inputs.count());
  }
  parameters.radius = *radius;
  return parameters;
}

Selection select(Bench& bench, const Training& training, const Validation& validation) {
  const OperatorOptions& options = training.options;
  Selection selection;
  std::exception_ptr failure;
  for (const KernelKind kernel : {KernelKind::wendland, KernelKind::matern}) {
    for (const Mean mean : {Mean::affine, Mean::none}) {
      if (options.kernel != KernelKind::automatic && options.kernel != kernel) continue;
      if (options.mean != Mean::automatic && options.mean != mean) continue;
      if (kernel == KernelKind::matern && training.inputs.median_distance == 0) continue;
      Searcher(bench, training, validation, given_parameters(bench, options, training.inputs, kernel, mean), selection,
               failure)
          .run();
    }
  }
  if (selection.candidates.empty()) {
    if (failure) std::rethrow_exception(failure);
    bench.call.fail(
        "no radius keeps to max_density, {}: the diagonal and the repeated inputs alone take more. Raise it, or give "
        "radius.",
        options.max_density);
  }
  bench.call.report("search", std::ssize(selection.candidates), std::ssize(selection.candidates));
  selection.winner = winner_of(bench.call, options, selection.candidates, training.inputs.count());
  return selection;
}

}  // namespace hr::operators
