#include <cmath>

#include "devices.h"

namespace hr::test {
namespace {

using operators::Ordering;

/// The flow (sin(y + a), sin(x + b)), which has no divergence, as (runs, places, 2). Each run has an (a, b).
Array flow(const ArrayView& shifts, const ArrayView& places) {
  Array values = Array::empty({shifts.rows(), places.rows(), 2}, DType::float64);
  for (Index k = 0; k < values.size(); ++k) {
    const Index axis = k % 2;
    values.as<double>()[k] =
        std::sin(Grid(places)(k / 2 % places.rows(), 1 - axis) + Grid(shifts)(k / 2 / places.rows(), axis));
  }
  return values;
}

Array in_square(Index count, double low, double high, unsigned seed) {
  Array places = normal(count, 2, DType::float64, seed);
  for (double& x : std::span(places.as<double>(), places.size())) x = std::lerp(low, high, std::erfc(x / M_SQRT2) / 2);
  return places;
}

double largest_difference(const ArrayView& a, const ArrayView& b) {
  EXPECT_EQ(a.shape, b.shape);
  double largest = 0;
  for (Index k = 0; k < a.size(); ++k) {
    const double difference = std::abs(a.as<double>()[k] - b.as<double>()[k]);
    if (!(difference <= largest)) largest = std::isnan(difference) ? HUGE_VAL : difference;
  }
  return largest;
}

class Operators : public OnDevice {
 protected:
  const Array nodes = in_square(150, 0, 1, 1);
  const Array x = in_square(333, 0, 1, 2);
  const Array y = flow(x, nodes);
  const Array queries = in_square(21, 0.2, 0.8, 3);
};
INSTANTIATE_TEST_SUITE_P(Devices, Operators, each_device());

TEST_P(Operators, AStoredModelGivesTheFlowBetweenItsNodes) {
  operators::KernelOperator fitted;
  fitted.fit({x, y}, {}, operators::DivergenceFree(nodes), context());
  const auto model = operators::KernelOperator::from_file(fitted.to_file());
  const Array points = in_square(17, 0.1, 0.9, 4);
  const operators::Prediction found = model.predict_at(queries, points, {}, context());
  EXPECT_LT(largest_difference(found.values, flow(queries, points)), 1e-4);
  EXPECT_TRUE(found.info.unlike().empty());
}

TEST_P(Operators, OrderingsAndEvaluationsGiveOneFunction) {
  const auto predictions = [&](Ordering ordering, operators::Evaluation evaluation) {
    operators::KernelOperator model({.shape = operators::KernelShape::fixed,
                                     .density = 0.05,
                                     .nugget = 1e-6,
                                     .evaluation = evaluation,
                                     .ordering = ordering});
    return model.fit({x, y}, {}, {}, context()).predict(queries, context()).values;
  };
  const Array plain = predictions(Ordering::input, operators::Evaluation::coefficients);
  for (const Ordering ordering : {Ordering::sorted, Ordering::amd, Ordering::dissection, Ordering::automatic}) {
    for (const auto evaluation : {operators::Evaluation::coefficients, operators::Evaluation::lagrange}) {
      EXPECT_LT(largest_difference(predictions(ordering, evaluation), plain), 1e-10);
    }
  }
}

TEST_P(Operators, TheJacobianHasNoTrace) {
  const Array noise = normal(nodes.rows(), 2, DType::float64, 5);
  const Array jacobian = operators::DivergenceFree(nodes).at(queries, {}, context()).jacobian(noise, {}, context());
  for (Index point = 0; point < queries.rows(); ++point) {
    const double* const slopes = jacobian.as<double>() + 4 * point;
    EXPECT_LT(std::abs(slopes[0] + slopes[3]), 1e-9 * std::hypot(slopes[0], slopes[1], slopes[2]));
  }
}

TEST_P(Operators, BadCallsAreRefused) {
  operators::KernelOperator model;
  EXPECT_THROW(model.predict(queries, context()), InputError);
  EXPECT_THROW(model.fit({x, y.slice_rows(0, 300)}, {}, {}, context()), InputError);
  EXPECT_THROW(model.fit({x, y}, {}, {}, context(100'000)), MemoryError);
  EXPECT_FALSE(model.is_fitted());
}

}  // namespace
}  // namespace hr::test
