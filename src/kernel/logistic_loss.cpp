#include "kernel/logistic_loss.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "runtime/cpu/threads.h"

namespace hr::kernel {

double sigmoid(double u) {
  const double small = std::exp(-std::abs(u));
  return (u >= 0 ? 1 : small) / (1 + small);
}

double softplus(double u) { return std::max(u, 0.0) + std::log1p(std::exp(-std::abs(u))); }

LogisticLoss::LogisticLoss(Call& call, const TrainingSet& data)
    : shard_(data.shard()),
      threads_(threads_for(call.host().threads(), 16 * static_cast<double>(data.rows()))),
      labels_(own_copy(call, data.y(), DType::float64).data),
      own_weights_(own_copy(call, data.weight(), DType::float64).data),
      weight_(grid_or(own_weights_, 1)),
      weight_scale_(data.weight_scale()) {
  for (Array* array : {&values_, &changes_, &slopes_, &curvatures_})
    *array = Array::empty({data.rows()}, DType::float64);
}

template <class Term>
double LogisticLoss::mean(const Term& term) const {
  std::vector<double> sums(threads_);
  parallel_ranges(threads_, values_.rows(), [&](int part, Index begin, Index end) {
    double sum = 0;
    for (Index i = begin; i < end; ++i) sum += term(i);
    sums[part] = sum;
  });
  return shard_.ranks->sum_of(std::accumulate(sums.begin(), sums.end(), 0.0)) / static_cast<double>(shard_.total);
}

double LogisticLoss::choose_class(double label) {
  constexpr double kWidest = 36;  // Beyond this a probability rounds to one.
  label_ = label;
  const auto share = [&](double side) { return mean([&](Index i) { return sign(i) == side ? weight(i) : 0; }); };
  return std::clamp(std::log(share(1)) - std::log(share(-1)), -kWidest, kWidest);
}

double LogisticLoss::evaluate() {
  return mean([&](Index i) {
    const double against = -sign(i) * values_.as<double>()[i];
    const double wrong = sigmoid(against);
    slopes_.as<double>()[i] = -weight(i) * sign(i) * wrong;
    curvatures_.as<double>()[i] = weight(i) * wrong * sigmoid(-against);
    return weight(i) * softplus(against);
  });
}

double LogisticLoss::mean_curvature() const {
  return mean([&](Index i) { return curvatures_.as<double>()[i]; });
}

double LogisticLoss::excess(double share) const {
  return mean([&](Index i) {
    const double against = -sign(i) * values_.as<double>()[i];
    const double change = -sign(i) * share * changes_.as<double>()[i];
    const double wrong = sigmoid(against);
    const double rise =
        std::abs(change) < 1 ? std::log1p(wrong * std::expm1(change)) : softplus(against + change) - softplus(against);
    return weight(i) * (rise - wrong * change);
  });
}

double LogisticLoss::largest_change() const {
  double largest = 0;
  for (Index i = 0; i < changes_.rows(); ++i) {
    if (weight(i) > 0) largest = std::max(largest, std::abs(changes_.as<double>()[i]));
  }
  return shard_.ranks->maximum_of(largest);
}

}  // namespace hr::kernel
