#include "moments/domain.h"

#include <cmath>
#include <numeric>

#include "headrace/moments_cell.h"
#include "moments/closure.h"
#include "runtime/checks.h"

namespace hr::moments {
namespace cell {
#include "moments/flow_math-inl.h"
}  // namespace cell

namespace {

void require_inflow(const Call& call, const std::vector<double>& state, const Closure& closure) {
  if (state.empty()) return;
  if (std::ssize(state) != closure.moments) {
    call.fail("boundary has an inflow state of {} moments, but m has {}.", state.size(), closure.moments);
  }
  const auto in_range = [&](double value) {
    return std::abs(value) <= largest_of(closure.single ? DType::float32 : DType::float64);
  };
  if (!std::ranges::all_of(state, in_range) || state[0] < 0) {
    call.fail("boundary has an inflow state that is not finite, or whose mass is negative.");
  }
}

}  // namespace

Domain::Domain(const Call& call, const ArrayView& m, const GridOptions& options) : options_(options) {
  require_moments(call, m);
  const std::optional<Closure> closure = factored_closure(m.shape[0], m.dtype);
  if (!closure) call.fail("m has shape {}; its first axis must hold 3, 5, 6, 10 or 16 moments.", m.shape.text());
  m_ = Field::of_rows(m);
  closure_ = *closure;
  if (axes() < 1 || axes() > closure_.dims) {
    call.fail("m has shape {}; {} moments go with 1 to {} axes of cells, one for each direction.", m.shape.text(),
              closure_.moments, closure_.dims);
  }
  planes_ = m.shape[1];
  plane_cells_ = std::accumulate(m.shape.begin() + 2, m.shape.end(), Index{1}, std::multiplies());
  for (const auto& [name, count] :
       {std::pair("dx", std::ssize(options.dx)), {"boundary", std::ssize(options.boundary)}}) {
    if (count != 1 && count != axes())
      call.fail("{} has {} entries; give one, or one for each of the {} axes.", name, count, axes());
  }
  if (!(options.max_skewness > 0)) call.fail("max_skewness is {}; it must be positive.", options.max_skewness);
  require_not_negative(call, "min_mass", options.min_mass.value_or(0));
  closure_.max_skewness = options.max_skewness;
  for (int axis = 0; axis < axes(); ++axis) {
    require_positive(call, "dx", dx(axis));
    const Boundary& ends = boundary(axis);
    if (ends.periodic && !(ends.left.empty() && ends.right.empty()))
      call.fail("boundary is periodic and has an inflow.");
    require_inflow(call, ends.left, closure_);
    require_inflow(call, ends.right, closure_);
    rows_[axis] = rows_along(axis);
  }
}

std::vector<int> Domain::rows_along(int axis) const {
  const std::vector<Index> exponents = exponents_of(closure_);
  const auto stands_for = [&](int turned, int row) {
    for (int i = 0; i < closure_.dims; ++i) {
      if (exponents[turned * closure_.dims + i] != exponents[row * closure_.dims + axis_of_direction(i, axis)])
        return false;
    }
    return true;
  };
  std::vector<int> rows(closure_.moments);
  for (int turned = 0; turned < closure_.moments; ++turned) {
    while (!stands_for(turned, rows[turned])) ++rows[turned];
  }
  return rows;
}

void Domain::survey(Call& call, Ranks& ranks) {
  constexpr double kVacuumShare = 1e-14;
  std::vector<std::pair<int, const std::vector<double>*>> inflows;
  for (int axis = 0; axis < axes(); ++axis) {
    for (const auto* state : {&boundary(axis).left, &boundary(axis).right}) {
      if (!state->empty()) inflows.emplace_back(axis, state);
    }
  }
  double densest = 0;
  if (!options_.min_mass) {
    for (const auto& inflow : inflows) densest = std::max(densest, inflow.second->front());
    if (m_.cells() > 0)
      densest = std::max(densest, extremes_of(call, Field::of_cells(m_.first_row)).most[Extremes::kLargestFinite]);
    densest = ranks.maximum_of(densest);
  }
  closure_.min_mass = options_.min_mass.value_or(kVacuumShare * densest);
  for (const auto& inflow : inflows) {
    const int axis = inflow.first;
    const double speed = with_family(closure_, [&]<int D, int P>(Family<D, P>) {
      return cell::fastest_node<D, P, double>(inflow.second->data(), axis, {closure_.max_skewness, closure_.min_mass});
    });
    inflow_speed_[axis] = std::max(inflow_speed_[axis], speed);
  }
}

Slab Domain::slab(Index first, Index count, Index halo) const {
  if (count == planes() || count == 0) return {first, count};
  if (boundary(0).periodic) return {first, count, halo, halo};
  return {first, count, std::min(halo, first), std::min(halo, planes() - first - count)};
}

Array Domain::allocate(Executor& device, Index planes) const {
  return device.allocate({m_.rows, planes * plane_cells()}, m_.first_row.dtype);
}

void Domain::load(Call& call, const Slab& slab, const ArrayView& table) const {
  if (m_.cells() < planes() * plane_cells()) {
    if (slab.count > 0) read_cells(call, m_, first_cell(slab), planes_of(table, slab.before, slab.count));
    return;
  }
  for (Index done = 0; done < slab.planes();) {
    const Index first = (slab.first - slab.before + done + planes()) % planes();
    const Index count = std::min(slab.planes() - done, planes() - first);
    read_cells(call, m_, first * plane_cells(), planes_of(table, done, count));
    done += count;
  }
}

Sweep Domain::sweep(int axis, const Slab& slab, const Table& from, const Table& to) const {
  const Shape& shape = m_.first_row.shape;
  Sweep job{.closure = closure_, .axis = axis, .length = slab.planes(), .begin = slab.before, .count = slab.count};
  job.inner = std::accumulate(shape.begin() + axis + 1, shape.end(), Index{1}, std::multiplies());
  if (axis > 0) {
    job.length = job.count = shape[axis];
    job.begin = 0;
    job.outer = slab.count * plane_cells() / (job.length * job.inner);
  }
  job.dx = dx(axis);
  const auto start = [&](const Table& table, int row) -> void* {
    const Index element = row * table.pitch + (axis > 0 ? slab.before * plane_cells() : 0);
    return table.data == nullptr ? nullptr : static_cast<char*>(table.data) + element * size_of(m_.first_row.dtype);
  };
  const Boundary& ends = boundary(axis);
  for (int side = 0; side < 2; ++side) {
    const std::vector<double>& state = side == 0 ? ends.left : ends.right;
    job.ends[side] = ends.periodic ? End::periodic : state.empty() ? End::outflow : End::inflow;
    for (std::size_t a = 0; a < state.size(); ++a) job.inflow[side][a] = state[rows_[axis][a]];
  }
  for (int a = 0; a < closure_.moments; ++a) {
    job.from[a] = start(from, rows_[axis][a]);
    job.to[a] = start(to, rows_[axis][a]);
  }
  return job;
}

}  // namespace hr::moments
