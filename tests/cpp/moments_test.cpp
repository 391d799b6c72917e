#include <cmath>

#include "devices.h"
#include "headrace/moments_cell.h"

namespace hr::test {
namespace {

using namespace moments;

class Moments : public OnDevice {};
INSTANTIATE_TEST_SUITE_P(Devices, Moments, each_device());

/// Of six random particles in each cell, by plain sums.
Array particle_moments(const Array& exponents, Index cells) {
  constexpr Index kParticles = 6;
  const Index dims = exponents.cols();
  const Array velocities = normal(cells, kParticles * dims, DType::float64, 1);
  Array m = Array::empty({exponents.rows(), cells}, DType::float64);
  for (Index k = 0; k < m.size(); ++k) {
    m.as<double>()[k] = 0;
    for (Index particle = 0; particle < kParticles; ++particle) {
      double term = 1;
      for (Index i = 0; i < dims; ++i) {
        term *= std::pow(Grid(velocities)(k % cells, particle * dims + i), Grid(exponents)(k / cells, i));
      }
      m.as<double>()[k] += term;
    }
  }
  return m;
}

TEST_P(Moments, NodesGiveTheMomentsBack) {
  constexpr Index kCells = 531;
  for (const auto& [method, nodes] : {std::pair(Method::qmom, 4), {Method::hyqmom, 3}, {Method::chyqmom, 4}}) {
    const Array exponents = indices(method, nodes);
    const Array m = particle_moments(exponents, kCells);
    const Quadrature q = invert(m, method, Form::nodes, {}, {}, context());
    const Array projected = project(q, exponents, context());
    const Array realized = realize(m, method, {}, context());
    for (Index k = 0; k < m.size(); ++k) {
      ASSERT_EQ(q.status.as<std::uint8_t>()[k % kCells], 0);
      const double tolerance = 1e-10 * (1 + std::abs(m.as<double>()[k]));
      ASSERT_NEAR(projected.as<double>()[k], m.as<double>()[k], tolerance);
      ASSERT_NEAR(realized.as<double>()[k], m.as<double>()[k], tolerance);
    }
  }
}

TEST_P(Moments, TheHeaderAloneGivesTheLibrarysNodes) {
  constexpr Index kCells = 67;
  const Array m = particle_moments(indices(Method::chyqmom, 27), kCells);
  const Quadrature q = invert(m, Method::chyqmom, Form::nodes, {}, {}, context());
  for (Index cell = 0; cell < kCells; ++cell) {
    std::array<double, 16> own{};
    for (Index a = 0; a < 16; ++a) own[a] = Grid(m)(a, cell);
    const Cell<27, double> alone = invert_cell<27>(own.data());
    ASSERT_EQ(alone.status, q.status.as<std::uint8_t>()[cell]);
    for (Index node = 0; node < 27; ++node) {
      ASSERT_NEAR(alone.weights[node], Grid(q.weights)(node, cell), 1e-10);
      ASSERT_NEAR(alone.abscissas[2][node], q.abscissas.as<double>()[(2 * 27 + node) * kCells + cell], 1e-10);
    }
  }
}

TEST_P(Moments, TheJetsKeepTheirMass) {
  constexpr Index kCells = 400;
  const std::array times{0.3};
  const Flow run = flow(crossing_jets(kCells, 3), times, {.dx = {1.0 / kCells}}, {.speed_limit = 1}, context());
  EXPECT_EQ(run.steps, 300);
  double mass = 0;
  for (Index cell = 0; cell < kCells; ++cell) mass += run.moments.as<double>()[cell];
  EXPECT_NEAR(mass, 1.5 * kCells / 8, 1e-11);
}

TEST_P(Moments, AnOscillatorComesRound) {
  const std::array m{1.0, 1.0, 0.0, 1.01, 0.0, 0.04};
  const std::array stiffness{1.0, 4.0};
  const std::array times{std::acos(-1.0)};
  const Balance balance{Method::chyqmom, "-k*x", {{"k", ArrayView(stiffness.data(), {2})}}};
  const Evolution run = evolve(balance, ArrayView(m.data(), {6}), times, {}, context());
  EXPECT_NEAR(Grid(run.final)(1, 0), -1, 1e-5);
  EXPECT_NEAR(Grid(run.final)(1, 1), 1, 1e-5);
  EXPECT_NEAR(Grid(run.final)(5, 1), 0.04, 1e-5);
  EXPECT_THROW(evolve(balance, ArrayView(m.data(), {6}), times, {.max_steps = 3}, context()), NumericalError);
  EXPECT_THROW(evolve_rhs({Method::chyqmom, "-k*x"}, ArrayView(m.data(), {6}), 0, context()), InputError);
}

}  // namespace
}  // namespace hr::test
