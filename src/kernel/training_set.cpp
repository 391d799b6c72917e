#include "kernel/training_set.h"

#include <cmath>
#include <limits>

#include "runtime/checks.h"

namespace hr::kernel {

void require_weights(Call& call, const ArrayView& weight) {
  if (!weight) return;
  require_finite(call, "sample_weight", weight);
  read_on_host(call, {weight}, [&](const Chunk& chunk) {
    const Grid values(chunk.inputs[0]);
    for (Index i = 0; i < chunk.rows; ++i) {
      if (values(i, 0) >= 0) continue;
      call.fail("sample_weight[{}] is {}; weights must not be negative.", chunk.first + i, values(i, 0));
    }
  });
}

TrainingSet::TrainingSet(Call& call, const Matrix& x, const ArrayView& y, const ArrayView& weight,
                         std::vector<double> classes, bool fit_intercept, const std::optional<Shard>& shard)
    : x_(call, "X", x),
      y_(y),
      weight_(weight),
      view_{.classes = std::move(classes)},
      shard_(shard.value_or(Shard::whole(x.rows()))),
      weighted_(shard_) {
  // Once a sum has spread a NaN, no rank could tell whose it was.
  if (shard_.is_shared()) require_finite(call, "X", x_);
  require_finite(call, "y", y);
  require_weights(call, weight);
  if (weight) survey_weights(call);
  survey_targets(call, fit_intercept);
}

void TrainingSet::center(Executor& device, const ArrayView& y, const ArrayView& out) const {
  const Array labels = classes().empty() ? Array() : device.row(classes());
  device.assign(out, labels ? match(y, labels) : just(y));
  device.assign(out, scaled_difference(1.0, out, device.row(intercept())));
}

void TrainingSet::survey_weights(Call& call) {
  double sum = 0;
  Index positive = 0;
  read_on_host(call, {weight_}, [&](const Chunk& chunk) {
    const Grid values(chunk.inputs[0]);
    for (Index i = 0; i < chunk.rows; ++i) {
      sum += values(i, 0);
      positive += values(i, 0) > 0 ? 1 : 0;
    }
  });
  weighted_ = Shard::among(ranks(), positive);
  sum = ranks().sum_of(sum);
  if (weighted_.total == 0) call.fail("every sample_weight is zero; at least one weight must be positive.");
  weight_scale_ = static_cast<double>(shard_.total) / sum;
  if (!std::isnormal(weight_scale_)) call.fail("sample_weight sums to {}; scale the weights towards one.", sum);
}

template <class Visit>
void TrainingSet::visit_targets(Call& call, const Visit& visit) const {
  const Index t = targets();
  const double to_share = weight_scale_ / static_cast<double>(shard_.total);
  read_on_host(call, {y_, weight_}, [&](const Chunk& chunk) {
    const Formula target =
        classes().empty() ? just(chunk.inputs[0]) : match(chunk.inputs[0], ArrayView(classes().data(), {1, t}));
    const Grid weight = grid_or(chunk.inputs[1], 1);
    for (Index i = 0; i < chunk.rows; ++i) {
      const double share = weight(i, 0) * to_share;
      for (Index j = 0; j < t && share > 0; ++j) visit(j, target(i, j), share);
    }
  });
}

void TrainingSet::survey_targets(Call& call, bool fit_intercept) {
  const Index t = targets();
  std::vector<double> mean(t);
  std::vector<double> minus_low(t, std::numeric_limits<double>::lowest());
  std::vector<double> high(t, std::numeric_limits<double>::lowest());
  visit_targets(call, [&](Index j, double value, double share) {
    mean[j] += share * value;
    minus_low[j] = std::max(minus_low[j], -value);
    high[j] = std::max(high[j], value);
  });
  ranks().sum(mean);
  ranks().maximum(minus_low);
  ranks().maximum(high);
  for (Index j = 0; j < t; ++j) {
    constexpr int kWidestExponent = 1000;
    view_.intercept.push_back(fit_intercept ? std::clamp(mean[j], -minus_low[j], high[j]) : 0);
    const double largest = std::max(high[j] - intercept()[j], intercept()[j] + minus_low[j]);
    units_.push_back(largest > 0 ? std::exp2(std::clamp(std::ilogb(largest), -kWidestExponent, kWidestExponent)) : 1);
    view_.scale.push_back(1 / units_.back());
  }
  mean_squares_.resize(t);
  visit_targets(call, [&](Index j, double value, double share) {
    const double scaled = (value - intercept()[j]) / units_[j];
    mean_squares_[j] += share * scaled * scaled;
  });
  ranks().sum(mean_squares_);
}

}  // namespace hr::kernel
