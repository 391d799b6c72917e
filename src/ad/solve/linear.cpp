#include "ad/solve/linear.h"

#include <random>

#include "ad/border.h"
#include "ad/solve/direct.h"
#include "ad/solve/krylov.h"

namespace hr::ad {
namespace {

/// The axes that have more than one node.
Shape long_axes(const Shape& shape) {
  Extents kept = extents_of(shape);
  std::erase(kept, 1);
  return Shape(kept);
}

}  // namespace

// Along one axis a factorisation has no fill to speak of, and so too in a small or narrow grid.
bool LinearSolver::suits_multigrid(const Shape& grid) {
  return long_axes(grid).size() <= task::kGridAxes &&
         std::ranges::count_if(grid, [](Index extent) { return extent >= Multigrid::kLeastHalved; }) >= 2;
}

LinearSolver::LinearSolver(Call& call, Solver wanted, const std::optional<Shape>& grid, double rtol)
    : call_(call), wanted_(wanted), rtol_(rtol) {
  const Shape axes = long_axes(grid.value_or(Shape()));
  if (wanted == Solver::multigrid && (!grid || axes.size() > task::kGridAxes)) {
    call.fail(R"(solver is "multigrid", which needs one unknown and one equation at each node of a grid of up to )"
              R"(three axes; use "auto".)");
  }
  if (wanted == Solver::multigrid || (wanted == Solver::automatic && suits_multigrid(axes))) grid_ = axes;
  last_used_ = grid_ ? Solver::multigrid : Solver::direct;
}

LinearSolver::~LinearSolver() = default;

Solution LinearSolver::solve(const LinearSystem& system, bool proves_regular) {
  constexpr int kMostFailures = 2;  // After which multigrid is not tried again.
  Entries rows = system.matrix();
  if (std::optional<Solution> refusal = refuse_empty_row(system, rows)) return *refusal;
  if (system.b.size() == 0) return {Outcome::solved, system.b};
  if (grid_ && failures_ < kMostFailures) {
    last_used_ = Solver::multigrid;
    Solution solution = by_multigrid(std::move(rows), system, proves_regular);
    if (solution.outcome != Outcome::stalled || wanted_ == Solver::multigrid) return solution;
    ++failures_;
  }
  rows = {};
  last_used_ = Solver::direct;
  if (!factors_) factors_ = std::make_unique<Factors>(call_);
  return factors_->solve(system);
}

Solution LinearSolver::by_multigrid(Entries rows, const LinearSystem& system, bool proves_regular) {
  const Place place = working_place(call_, call_.device());
  std::optional<GridOperator> matrix = GridOperator::of(call_, rows.at(place), *grid_);
  if (!matrix) matrix = GridOperator::of(call_, rows.without_zeros().at(place), *grid_);
  rows = {};
  if (!matrix) {
    return {Outcome::stalled,
            {},
            fmt::format("multigrid takes stencils of up to {} offsets, none longer than {} nodes",
                        GridOperator::kMostOffsets, task::OffsetCode::kReach)};
  }
  if (system.is_hessian && !matrix->has_positive_diagonal()) return {Outcome::indefinite};
  const Multigrid cycle(*matrix);
  const auto iterate = [&](const Tensor& b, double rtol) {
    return (system.is_hessian ? conjugate_gradients : bicgstab)(call_, *matrix, cycle, b.at(place), rtol);
  };
  if (proves_regular) {  // Hardly any vector lies in the range of a singular matrix.
    constexpr double kProbeTolerance = 1e-7;
    const Solution probe = iterate(upload(place, probe_vector(system.b.size())), kProbeTolerance);
    if (probe.outcome != Outcome::solved) return probe;
  }
  Solution solution = iterate(system.b, rtol_);
  if (solution.outcome == Outcome::solved) {  // Out of the working memory.
    const Tensor kept = Tensor::empty(system.b);
    write(kept, solution.d);
    solution.d = kept;
  }
  return solution;
}

bool has_empty_row(const Entries& matrix) { return largest_of(equals(row_sizes(matrix), 0)) != 0; }

std::optional<Solution> refuse_empty_row(const LinearSystem& system, const Entries& matrix) {
  if (!has_empty_row(matrix)) return std::nullopt;
  return Solution{system.is_hessian ? Outcome::indefinite : Outcome::singular,
                  {},
                  fmt::format("its row {} is empty", least_of(nonzero(equals(row_sizes(matrix), 0))))};
}

std::vector<double> probe_vector(Index size) {
  std::minstd_rand random;
  std::vector<double> values(size);
  for (double& value : values) value = 2 * static_cast<double>(random()) / std::minstd_rand::max() - 1;
  return values;
}

}  // namespace hr::ad
