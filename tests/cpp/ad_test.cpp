// Sparse derivatives through the C++ interface, against derivatives worked out by hand.
#include <cmath>
#include <map>

#include "devices.h"

namespace hr::ad {
namespace {

template <Element T>
ArrayView view(const std::vector<T>& values) {
  return {values.data(), {std::ssize(values)}};
}

template <Element T = double>
std::vector<T> listed(const ArrayView& array) {
  EXPECT_EQ(array.dtype, dtype_of<T>);
  return {array.as<T>(), array.as<T>() + array.size()};
}

using Numbers = std::vector<double>;
using Places = std::vector<std::int32_t>;

class Derivatives : public test::OnDevice {
 protected:
  static Dual unknowns(const Numbers& values, int order = 1) {
    return variable(view(values), {.order = order}, context());
  }
};

TEST_P(Derivatives, SimplifySortsAndMerges) {
  const Numbers coef{1, 0, 2, -1, 3};
  const Places index{7, 4, 2, 7, 2};
  const Simplified usual = simplify(view(coef), view(index), {}, context());
  EXPECT_EQ(listed(usual.coef), (Numbers{5, 0}));
  EXPECT_EQ(listed<std::int32_t>(usual.index), (Places{2, 7}));
  EXPECT_EQ(listed(simplify(view(coef), view(index), {.atol = 0.0}, context()).coef), Numbers{5});
  EXPECT_EQ(listed(simplify(view(coef), view(index), {.drop_zeros = false}, context()).coef), (Numbers{5, 0, 0}));
}

/// The values are whole, so that their sums are exact in any order.
template <class T, class I>
void check_simplify(Index rows, Index width, const Context& context) {
  std::minstd_rand random(width);
  std::vector<T> coef(rows * width);
  std::vector<I> index(rows * width);
  std::vector<std::map<I, T>> sums(rows);
  for (Index at = 0; at < rows * width; ++at) {
    coef[at] = static_cast<T>(1 + random() % 9);
    index[at] = static_cast<I>(random() % (1 + at / width * width));
    sums[at / width][index[at]] += coef[at];
  }
  const Simplified found = simplify({coef.data(), {rows, width}}, {index.data(), {rows, width}}, {}, context);
  std::vector<T> expected_coef(found.coef.size());
  std::vector<I> expected_index(found.coef.size());
  for (Index row = 0; row < rows; ++row) {
    for (Index at = row * found.coef.cols(); const auto& sum : sums[row]) {
      std::tie(expected_index.at(at), expected_coef.at(at)) = sum;
      ++at;
    }
  }
  EXPECT_EQ(listed<T>(found.coef), expected_coef) << width;
  EXPECT_EQ(listed<I>(found.index), expected_index) << width;
}

// Vectors reach beyond a row's end, which a sanitizer watches here.
TEST_P(Derivatives, SimplifyTakesWidthsAroundItsVectors) {
  test::with_each_simd_target([] {
    for (const Index width : {1, 3, 4, 5, 8, 9, 15, 16, 17, 33}) {
      check_simplify<float, std::int32_t>(33, width, context());
      check_simplify<float, Index>(16, width, context());
      check_simplify<double, std::int32_t>(1, width, context());
    }
  });
}

TEST_P(Derivatives, OperatorsGiveTheJacobian) {
  const Dual x = unknowns({1, 2, 4});
  const Matrix j = (x[{Slice{1}}] * x[{Slice{.stop = -1}}] + 8 / x[{2}]).to_csr();
  EXPECT_EQ(j.shape(), (Shape{2, 3}));
  EXPECT_EQ(listed(j.data), (Numbers{2, 1, -0.5, 4, 1.5}));
  EXPECT_EQ(listed<std::int32_t>(j.indices), (Places{0, 1, 2, 1, 2}));
  EXPECT_EQ(listed<std::int32_t>(j.indptr), (Places{0, 3, 5}));
}

TEST_P(Derivatives, MasksChooseRowsAndAssignmentsLeaveCopies) {
  const Dual x = unknowns({-1, 4});
  Dual y = where(x > 0, sqrt(x), 0);
  const Dual earlier = y;
  y.set({x < 0}, 3 * sum(x));
  EXPECT_EQ(listed(earlier.to_dense()), (Numbers{0, 0, 0, 0.25}));
  EXPECT_EQ(listed(y.to_dense()), (Numbers{3, 3, 0, 0.25}));
}

TEST_P(Derivatives, AxesAreOneOrSeveral) {
  const Dual x = reshape(unknowns({1, 2, 3, 4, 5, 6}), {2, 1, 3});
  EXPECT_EQ(listed(sum(x, 0).value()), (Numbers{5, 7, 9}));
  EXPECT_EQ(listed(sum(x, {1, -1}).value()), (Numbers{6, 15}));
  EXPECT_EQ(listed(max(x).gradient()), (Numbers{0, 0, 0, 0, 0, 1}));
}

TEST_P(Derivatives, SecondOrder) {
  const Dual x = unknowns({3, 2}, 2);
  const Dual energy = power(x[{0}], 2) * x[{1}];
  EXPECT_EQ(listed(energy.gradient()), (Numbers{12, 9}));
  EXPECT_EQ(listed(energy.hessian().data), (Numbers{4, 6, 6}));
}

TEST_P(Derivatives, ABoundaryCutsSteps) {
  const auto each = [](double (*f)(double)) {
    return [f](const Array& points) {
      Numbers values = listed(points);
      for (double& value : values) value = f(value);
      return values;
    };
  };
  const Dirichlet segment(each([](double x) { return std::abs(x - 1) - 0.5; }), each([](double x) { return x * x; }),
                          {{0, 1, 2}});
  const Dual second = diff2(unknowns({0, 1, 4}), view(Places{1}), 1, {.boundary = segment})[{1}];
  EXPECT_NEAR(listed(second.value())[0], 2, 1e-14);
  EXPECT_NEAR(listed(second.gradient())[1], -8, 1e-14);
}

TEST_P(Derivatives, MinimizeFindsRosenbrocksValley) {
  const Numbers x0{-1.2};
  const Numbers y0{1};
  const System energy = [](const std::vector<Dual>& p) {
    return std::vector{square(1 - p[0]), 100 * square(p[1] - square(p[0]))};
  };
  const NewtonResult result = minimize(energy, {view(x0), view(y0)}, {}, context());
  for (const Array& x : result.x) EXPECT_NEAR(listed(x)[0], 1, 1e-8);
}

TEST_P(Derivatives, APlanSeesItsArgumentsAndKeepsItsPattern) {
  const Scheme upwind = [](const std::vector<Dual>& u, const std::vector<Dual>& args) {
    const Dual left = u[0][{Slice{.stop = -1}}];
    return std::vector{args[0] * where((left > 0) & !(args[1] < 0), square(left), args[1] * u[0][{Slice{1}}])};
  };
  const Numbers zeros(3);
  const Plan plan = compile(upwind, {view(zeros)}, {0.0, ArrayView(zeros.data(), {2})}, context());
  const Plan::Result result = plan({view(Numbers{3, -1, 2})}, {2.0, view(Numbers{5, 7})}, context());
  EXPECT_FALSE(plan.why_not_fused());
  EXPECT_EQ(plan.shape(), (Shape{2, 3}));
  EXPECT_EQ(listed(result.values[0]), (Numbers{18, 28}));
  EXPECT_EQ(listed(result.data), (Numbers{12, 0, 0, 14}));
  EXPECT_EQ(listed<std::int32_t>(plan.indices()), (Places{0, 1, 1, 2}));
  EXPECT_EQ(listed<std::int32_t>(plan.indptr()), (Places{0, 2, 4}));
  EXPECT_THROW(plan({view(Numbers{1, 2})}, {2.0, view(Numbers{5, 7})}, context()), InputError);
  EXPECT_THROW(plan({view(zeros)}, {2.0, 2.0}, context()), InputError);
}

TEST_P(Derivatives, WhatReadsValuesIsNotRecorded) {
  const Numbers start{1};
  const Function branching = [](const Dual& x) { return listed(x.value())[0] > 0 ? x * x - 4 : x; };
  EXPECT_THROW(compile(branching, view(start), context()), NotRecordable);
  const NewtonResult result = newton(branching, view(start), {}, context());
  EXPECT_FALSE(result.compiled());
  EXPECT_NEAR(listed(result.x[0])[0], 2, 1e-8);
  EXPECT_TRUE(newton([](const Dual& x) { return x * x - 4; }, view(start), {}, context()).compiled());
}

TEST_P(Derivatives, FailuresHaveTheirTypes) {
  const Numbers start{0};
  const Function no_root = [](const Dual& x) { return x * x + 1; };
  EXPECT_THROW(newton(no_root, view(start), {}, context()), NumericalError);
  EXPECT_EQ(newton(no_root, view(start), {.errors = Errors::flag}, context()).reason, Reason::singular);
  EXPECT_THROW(unknowns({1})[{1}], IndexError);
  EXPECT_THROW(unknowns({1, 2}) + unknowns({1, 2, 3}), InputError);

  Context impatient = context();
  impatient.canceled = [] { return true; };
  const Function endless = [](const Dual& x) { return exp(x); };
  EXPECT_THROW(
      newton(endless, view(start), {.atol = 0, .xtol = 0, .max_iter = Index{1} << 40, .shift = 1e-3}, impatient),
      Canceled);
}

INSTANTIATE_TEST_SUITE_P(Each, Derivatives, test::each_device());

}  // namespace
}  // namespace hr::ad
