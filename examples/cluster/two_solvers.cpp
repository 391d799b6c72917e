// A fit and a flow that ranks share:  mpirun -n 3 two_solvers
#include <headrace/kernel_estimators.h>
#include <headrace/moments_flow.h>
#include <headrace/mpi.h>

#include <cmath>
#include <cstdio>
#include <vector>

namespace {

constexpr hr::Index kRows = 3000;
constexpr hr::Index kCells = 400;

/// Where this rank's share of `count` things starts, and its size.
std::pair<hr::Index, hr::Index> share_of(hr::Index count, const hr::Communicator& comm) {
  const hr::Index first = count * comm.rank / comm.size;
  return {first, count * (comm.rank + 1) / comm.size - first};
}

double fitted_sine_at_one(const hr::Communicator& comm) {
  const auto [first, rows] = share_of(kRows, comm);
  std::vector<double> x(rows);
  std::vector<double> y(rows);
  for (hr::Index i = 0; i < rows; ++i) y[i] = std::sin(x[i] = 3.0 * static_cast<double>(first + i) / kRows);
  hr::kernel::KernelRidge model;
  model.options.penalty = 1e-10;
  model.options.centers = hr::Index{50};
  model.options.tol = 1e-6;
  model.options.random_state = 0;
  model.options.comm = comm;
  model.fit(hr::ArrayView(x.data(), {rows, 1}), hr::ArrayView(y.data(), {rows}));
  const double one = 1;
  return *model.predict(hr::ArrayView(&one, {1, 1})).as<double>();
}

double mass_after_flow(const hr::Communicator& comm) {
  const auto [first, cells] = share_of(kCells, comm);
  const hr::Array jets = hr::moments::crossing_jets(kCells, 1);
  const std::vector times{0.5};
  const hr::moments::Flow run =
      hr::moments::flow(jets.slice_cols(first, cells), times, {.dx = {1.0 / kCells}}, {.speed_limit = 1, .comm = comm});
  double mass = 0;
  for (hr::Index i = 0; i < cells; ++i) mass += run.moments.as<double>()[i];
  comm.sum({&mass, 1});
  return mass;
}

}  // namespace

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  const hr::Communicator comm = hr::from_mpi(MPI_COMM_WORLD);
  const double sine = fitted_sine_at_one(comm);
  const double mass = mass_after_flow(comm);
  if (comm.rank == 0) std::printf("%d ranks: sin(1) is about %.4f, and the mass is %.9f\n", comm.size, sine, mass);
  MPI_Finalize();
}
