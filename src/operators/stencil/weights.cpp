// Sharing out the stencils, and keeping their weights.
#include <algorithm>
#include <numeric>

#include "operators/stencil/state.h"
#include "runtime/gpu.h"

namespace hr::operators {
namespace {

using stencil::Group;
using State = Reconstruction::State;

/// A block has a thread for each. Much beyond it, one would be slower than a core on BLAS.
constexpr int kMostValuesOnGpu = 512;

/// The points that `is_wanted` by stencil, in groups of at most `most`.
class Grouping {
 public:
  std::vector<int> members;
  std::vector<Group> groups;

  template <class Wanted>
  Grouping(const State& state, Index most, const Wanted& is_wanted) {
    for (int point = 0; point < state.count(); ++point) {
      if (is_wanted(point)) members.push_back(point);
    }
    const auto stencil_of = [&](int point) { return state.stencil_of[point]; };
    if (!std::ranges::is_sorted(members, {}, stencil_of))
      std::ranges::sort(members, {}, [&](int point) { return std::pair(stencil_of(point), point); });
    for (int k = 0; k < std::ssize(members); ++k) {
      if (groups.empty() || groups.back().stencil != stencil_of(members[k]) || groups.back().count == most) {
        groups.push_back({stencil_of(members[k]), k, 0});
      }
      ++groups.back().count;
    }
  }
};

template <class T>
ArrayView words_of(const std::vector<T>& list) {
  return {reinterpret_cast<const int*>(list.data()), {std::ssize(list) * Index{sizeof(T) / 4}}};
}

struct Findings {
  std::vector<int> ranks;  ///< Of each group.
  std::vector<int> is_sensitive;
};

/// Without `weights` it finds only the ranks.
Findings weigh(Call& call, const State& state, const Grouping& grouping, bool jacobian, const ArrayView& weights) {
  const DivergenceFree::State& field = *state.field;
  stencil::Weighing job{field.domain,
                        field.options.kernel,
                        static_cast<int>(field.options.degree),
                        state.size,
                        static_cast<int>(field.basis.size()),
                        state.is_centered_on_node,
                        jacobian};
  Findings found{std::vector<int>(grouping.groups.size()), std::vector<int>(state.count())};
  if (found.ranks.empty()) return found;
  const bool on_gpu = call.device().device().is_gpu() && job.values() <= kMostValuesOnGpu;
  Executor& device = on_gpu ? call.device() : call.host();
  enum class Way : std::uint8_t { in, out, both };
  std::vector<Array> held;
  std::vector<std::pair<ArrayView, ArrayView>> results;
  const auto there = [&](const ArrayView& array, Way way = Way::in) {
    if (array.device == device.device()) return array.data;
    if (on_gpu) call.require_memory(array.bytes());
    held.push_back(device.allocate(array.shape, array.dtype));
    if (way != Way::out) call.copy(array, held.back());
    if (way != Way::in) results.emplace_back(held.back(), array);
    return held.back().data;
  };
  job.basis = static_cast<const stencil::Polynomial*>(there(words_of(field.basis)));
  job.nodes = static_cast<const double*>(there(field.nodes));
  job.points = static_cast<const double*>(there(state.points));
  job.stencils = static_cast<const int*>(there(words_of(state.stencils)));
  job.groups = static_cast<const Group*>(there(words_of(grouping.groups)));
  job.members = static_cast<const int*>(there(words_of(grouping.members)));
  job.ranks = static_cast<int*>(there(words_of(found.ranks), Way::out));
  job.is_sensitive = static_cast<int*>(there(words_of(found.is_sensitive), Way::both));
  job.weights = weights ? static_cast<double*>(there(weights, Way::out)) : nullptr;
  (on_gpu ? stencil::make_engine(call) : stencil::make_cpu_engine(call))->weigh(job, std::ssize(found.ranks));
  for (const auto& [copy, home] : results) call.copy(copy, home);
  return found;
}

Array lasting_copy(Call& call, const std::vector<int>& list) {
  const ArrayView view = words_of(list);
  if (!call.device().device().is_gpu()) return {view, nullptr};
  Array copy = Array::empty(view.shape, view.dtype, call.device().device());
  call.copy(view, copy);
  return copy;
}

}  // namespace

std::unique_ptr<stencil::Engine> stencil::make_engine(Call& call) {
  if (!call.device().device().is_gpu()) return make_cpu_engine(call);
  return std::unique_ptr<Engine>(gpu_function<decltype(headrace_cuda_stencils)>("headrace_cuda_stencils")(call));
}

double stencil::weighing_operations(Index stencils, Index values) {
  constexpr double kSlowness = 4;  // Of a core on such small matrices.
  return values > kMostValuesOnGpu ? 0 : kSlowness * static_cast<double>(stencils) * std::pow(values, 3);
}

State::Placed State::place(Call& call, bool jacobian) {
  const Device device = call.device().device();
  const std::scoped_lock lock(mutex_);
  auto placed = std::ranges::find(placed_, device, [](const Placed& own) { return own.stencils.device; });
  if (placed == placed_.end()) {
    placed = placed_.insert(
        placed, {lasting_copy(call, stencils), lasting_copy(call, stencil_of), lasting_copy(call, node_at)});
  }
  std::optional<Array>& kept = placed->weights.at(jacobian ? 1 : 0);
  if (kept) return *placed;

  // A group's points are solved for in turn, which must not take long beside the factorisation that they share.
  const int dims = field->domain.dims;
  const Grouping grouping(*this, std::max(256, size * dims), [&](int point) { return jacobian || node_at[point] < 0; });
  const Shape shape{grouping.groups.empty() ? 0 : count(), Index{size} * dims * dims * (jacobian ? dims : 1)};
  call.require_memory(8 * shape[0] * shape[1], ", or take fewer points at a time");
  const Array weights = Array::empty(shape, DType::float64, device);
  const auto [found, is_sensitive] = weigh(call, *this, grouping, jacobian, weights);
  call.synchronize();
  if (const auto failed = std::ranges::find(found, -1); failed != found.end()) {
    call.fail<NumericalError>(
        "the stencil of points[{}] is singular to rounding; merge nodes that nearly coincide, or lower degree.",
        grouping.members[grouping.groups[failed - found.begin()].first]);
  }
  for (Index point = 0; placed_.size() == 1 && point < count(); ++point) {
    if (is_sensitive[point] != 0) sensitive.push_back(point);
  }
  kept = weights;
  return *placed;
}

ArrayView State::home() {
  const std::scoped_lock lock(mutex_);
  return !placed_.empty() && placed_.front().stencils.device.is_gpu() ? ArrayView(placed_.front().stencils)
                                                                      : ArrayView();
}

std::vector<Index> State::ranks(Call& call) const {
  const Grouping grouping(*this, count(), [](int /*point*/) { return true; });
  const std::vector<int> found = weigh(call, *this, grouping, false, {}).ranks;
  std::vector<Index> by_point(count());
  for (std::size_t k = 0; k < found.size(); ++k) {
    for (const int point : std::span(grouping.members).subspan(grouping.groups[k].first, grouping.groups[k].count))
      by_point[point] = found[k];
  }
  return by_point;
}

}  // namespace hr::operators
