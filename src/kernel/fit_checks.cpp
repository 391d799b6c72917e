#include "kernel/fit_checks.h"

#include <cmath>
#include <utility>

#include "kernel/centers.h"
#include "kernel/settings.h"
#include "runtime/checks.h"

namespace hr::kernel {
namespace {

void require_valid_options(const Call& call, const FitOptions& options) {
  const std::vector<double>& penalties = options.penalty.values;
  if (penalties.empty()) call.fail("penalty is an empty list; give at least one.");
  for (std::size_t k = 0; k < penalties.size(); ++k) {
    require_positive(call, options.penalty.is_path ? fmt::format("penalty[{}]", k) : "penalty", penalties[k]);
  }
  require_not_negative(call, "jitter", options.jitter.value_or(0));
  if (!(options.tol >= 0 && options.tol < 1)) call.fail("tol is {}; it must be at least 0 and below 1.", options.tol);
  require_at_least(call, "max_iter", options.max_iter, 1);
}

void require_same_fit(Ranks& ranks, const FitOptions& options, const Matrix& x, const ArrayView& y,
                      const ArrayView& weight) {
  if (ranks.size() == 1) return;
  const Kernel& kernel = options.kernel;
  const Index* count = std::get_if<Index>(&options.centers);
  ranks.require_same(
      {{"the columns, precision or sparseness of X", text_of(x.cols(), name_of(x.dtype()), x.is_sparse())},
       {"the columns of y", text_of(y.ndim(), y.cols())},
       {"having a sample_weight", text_of(static_cast<bool>(weight))},
       {"kernel",
        text_of(static_cast<int>(kernel.family), kernel.sigma.values, kernel.gamma, kernel.beta, kernel.degree)},
       {"penalty", text_of(options.penalty.values, options.penalty.is_path)},
       {"centers", text_of(options.centers.index(), count != nullptr ? *count : 0, given_centers(options).ndim())},
       {"jitter", text_of(options.jitter.value_or(-1))},
       {"tol or max_iter", text_of(options.tol, options.max_iter)},
       {"preconditioner", text_of(static_cast<int>(options.preconditioner))},
       {"fit_intercept", text_of(options.fit_intercept)},
       {"random_state", text_of(options.random_state.has_value(), options.random_state.value_or(0))}});
}

/// Each label's total sample weight.
std::map<Index, double> tally(Call& call, Ranks& ranks, const ArrayView& labels, const ArrayView& weight) {
  constexpr Index kExactInFloat64 = Index{1} << 53;
  std::map<Index, double> totals;
  read_on_host(call, {labels, weight}, [&](const Chunk& chunk) {
    const Grid weights = grid_or(chunk.inputs[1], 1);
    for (Index i = 0; i < chunk.rows; ++i) {
      const Index label = chunk.inputs[0].as<Index>()[i * chunk.inputs[0].strides[0]];
      if (label > kExactInFloat64 || label < -kExactInFloat64) {
        call.fail("y[{}] is {}; labels must lie within 2^53 of zero.", chunk.first + i, label);
      }
      totals[label] += weights(i, 0);
    }
  });
  struct Total {
    Index label;
    double weight;
  };
  std::vector<Total> own;
  own.reserve(totals.size());
  for (const auto& [label, total] : std::exchange(totals, {})) own.push_back({label, total});
  for (const Total& part : ranks.joined(own)) totals[part.label] += part.weight;
  return totals;
}

/// The sample weights times their classes' weights, on the host.
Array weigh_classes(Call& call, const std::map<Index, double>& factors, const ArrayView& labels,
                    const ArrayView& weight) {
  Array product = Array::empty(labels.shape, DType::float64);
  read_on_host(call, {labels, weight}, [&](const Chunk& chunk) {
    const Grid label(chunk.inputs[0]);
    const Grid weights = grid_or(chunk.inputs[1], 1);
    for (Index i = 0; i < chunk.rows; ++i) {
      const auto factor = factors.find(static_cast<Index>(label(i, 0)));
      product.as<double>()[chunk.first + i] = weights(i, 0) * (factor != factors.end() ? factor->second : 1);
    }
  });
  return product;
}

}  // namespace

Shard begin_fit(Call& call, const FitOptions& options, const Matrix& x, const ArrayView& y, const ArrayView& weight,
                Ranks& ranks) {
  constexpr double kTypicalPasses = 15;
  require_points(call, "X", x);
  const Shard shard = Shard::among(ranks, x.rows());
  if (shard.total == 0)
    call.fail("X has no rows: 0 sample(s) (shape={}) while a minimum of 1 is required.", x.shape().text());
  require_same_rows(call, "y", y, "X", x);
  if (y.cols() == 0) call.fail("y has no columns; give at least one target.");
  if (weight) require_floats(call, "sample_weight", weight, 1, 1, "(n,)");
  require_same_rows(call, "sample_weight", weight, "X", x);
  require_valid(call, options.kernel, x, true);
  require_valid_options(call, options);
  require_same_fit(ranks, options, x, y, weight);
  const Index m = count_centers(call, options, x, shard.total);
  ranks.place(call, {x.data, y, weight, given_centers(options)},
              kTypicalPasses * operations_in(x, m, y.cols()) + std::pow(m, 3));
  return shard;
}

void require_labels(const Call& call, const ArrayView& labels) {
  if (labels.ndim() != 1 || labels.dtype != DType::int64) {
    call.fail("y is {} of shape {}; labels must be a vector of int64.", name_of(labels.dtype), labels.shape.text());
  }
}

Labels::Labels(Call& call, const Classifier& classifier, const ArrayView& labels, const ArrayView& sample_weight,
               Ranks& ranks) {
  require_weights(call, sample_weight);
  const std::map<Index, double> totals = tally(call, ranks, labels, sample_weight);
  if (totals.size() < 2) call.fail("y has only one class; a classifier needs at least two.");
  constexpr std::size_t kMostClasses = 32768;
  if (totals.size() > kMostClasses) {
    call.fail("y has {} classes; the limit is {}. If it is a quantity, fit a regression.", totals.size(), kMostClasses);
  }

  const bool balanced = std::holds_alternative<Classifier::Balanced>(classifier.class_weight);
  auto factors = balanced ? std::map<Index, double>() : std::get<std::map<Index, double>>(classifier.class_weight);
  for (const auto& [label, total] : totals) {
    classes.push_back(label);
    if (balanced && total > 0) factors[label] = 1 / total;
  }
  for (const auto& [label, factor] : factors) {
    if (!totals.contains(label)) call.fail("class_weight names the label {}, which y lacks.", label);
    require_not_negative(call, fmt::format("class_weight[{}]", label), factor);
  }
  ranks.require_same({{"class_weight", fmt::format("{}", factors)}});
  weight = factors.empty() ? Array(sample_weight, nullptr) : weigh_classes(call, factors, labels, sample_weight);
}

}  // namespace hr::kernel
