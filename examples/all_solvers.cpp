// Calls each of the six solvers on a problem with a known answer. The exit status is 0 if all are right.
#include <headrace/headrace.h>

#include <cmath>
#include <iostream>
#include <numbers>
#include <random>
#include <vector>

namespace {

std::vector<double> uniform(hr::Index count, double low, double high) {
  std::mt19937 generator(0);
  std::uniform_real_distribution<double> draw(low, high);
  std::vector<double> values(count);
  for (double& value : values) value = draw(generator);
  return values;
}

// Each of these returns its error.

double fit_sine(const hr::Context& context) {
  const std::vector<double> x = uniform(2000, -3, 3);
  std::vector<double> y(2000);
  for (int i = 0; i < 2000; ++i) y[i] = std::sin(x[i]);

  hr::kernel::KernelRidge model({.kernel = hr::kernel::Gaussian(1.0), .centers = 100, .random_state = 0});
  model.fit({x.data(), {2000, 1}}, {y.data(), {2000}}, {}, context);
  const double query = 1;
  const hr::Array prediction = model.predict({&query, {1, 1}}, context);
  return std::abs(*prediction.as<double>() - std::sin(query));
}

double decompose(const hr::Context& context) {
  const double a[] = {2, 1, 1, 2, 5, 0, 0, 4};  // Two matrices of order 2.
  const hr::linalg::Eigh result = hr::linalg::eigh({a, {2, 2, 2}}, {.sort = hr::linalg::Sort::descending}, context);
  const double* w = result.w.as<double>();
  return std::abs(w[0] - 3) + std::abs(w[1] - 1) + std::abs(w[2] - 5) + std::abs(w[3] - 4);
}

double find_period(const hr::Context& context) {
  constexpr double kPeriod = 0.61;
  const std::vector<double> t = uniform(200, 0, 300);
  std::vector<double> y(200);
  for (int i = 0; i < 200; ++i) y[i] = std::sin(2 * std::numbers::pi * t[i] / kPeriod);

  const hr::period::Curves star{.t = {t.data(), {200}}, .y = {y.data(), {200}}};
  const hr::period::Periodogram top = hr::period::lomb_scargle(star, {}, {.peaks = 1}, context);
  return std::abs(*top.peaks.period.as<double>() - kPeriod);
}

double invert_moments(const hr::Context& context) {
  namespace moments = hr::moments;
  const double m[] = {2, 4, 10, 28};  // Of unit masses at 1 and 3.
  const moments::Quadrature q = moments::invert({m, {4}}, moments::Method::qmom, moments::Form::nodes, {}, {}, context);
  const double* w = q.weights.as<double>();
  const double* x = q.abscissas.as<double>();
  return std::abs(w[0] - 1) + std::abs(w[1] - 1) + std::abs(x[0] - 1) + std::abs(x[1] - 3);
}

double learn_waves(const hr::Context& context) {
  constexpr hr::Index kRuns = 300;
  constexpr hr::Index kPoints = 20;
  const auto wave = [](double speed, hr::Index point) { return std::sin(speed * static_cast<double>(point) / 5); };
  const std::vector<double> speeds = uniform(kRuns, 1, 2);
  std::vector<double> fields;
  for (const double speed : speeds) {
    for (hr::Index j = 0; j < kPoints; ++j) fields.push_back(wave(speed, j));
  }

  hr::operators::KernelOperator surrogate;
  surrogate.fit({.x = {speeds.data(), {kRuns, 1}}, .y = {fields.data(), {kRuns, kPoints}}}, {}, {}, context);
  const double query = 1.5;
  const hr::Array field = surrogate.predict({&query, {1, 1}}, context).values;
  double error = 0;
  for (hr::Index j = 0; j < kPoints; ++j) error += std::abs(field.as<double>()[j] - wave(query, j));
  return error;
}

// -u'' + u^3 = f on (0, 1), with f such that u = x (1 - x), for which the differences are exact.
double solve_equation(const hr::Context& context) {
  namespace ad = hr::ad;
  constexpr hr::Index kNodes = 99;
  constexpr double h = 1.0 / (kNodes + 1);
  std::vector<double> places(kNodes);
  for (int i = 0; i < kNodes; ++i) places[i] = (i + 1) * h;
  const ad::Dual x = ad::constant({places.data(), {kNodes}}, context);
  const ad::Dual exact = x * (1 - x);
  const ad::Dual f = 2 + power(exact, 3);

  const hr::Index step = 1;
  const auto residual = [&](const ad::Dual& u) { return -diff2(u, {&step, {1}}, h, {.fill = 0.0}) + power(u, 3) - f; };
  const std::vector<double> start(kNodes);
  const ad::NewtonResult result = ad::newton(residual, {start.data(), {kNodes}}, {}, context);
  return *max(abs(ad::constant(result.x[0], context) - exact)).value().as<double>();
}

}  // namespace

int main() {
  try {
    const hr::Context context{.memory = hr::parse_bytes("256MB")};
    int failures = 0;
    const auto check = [&](const char* solver, double error, double tolerance) {
      const bool is_right = error < tolerance;
      std::cout << solver << ": error " << error << (is_right ? "\n" : ", which is too large\n");
      if (!is_right) ++failures;
    };
    check("kernel", fit_sine(context), 1e-3);
    check("linalg", decompose(context), 1e-12);
    check("period", find_period(context), 1e-3);
    check("moments", invert_moments(context), 1e-12);
    check("operators", learn_waves(context), 1e-5);
    check("ad", solve_equation(context), 1e-8);
    return failures == 0 ? 0 : 1;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 2;
  }
}
