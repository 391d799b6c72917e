// DivergenceFree: the nodes, and the choice of each point's stencil.
#include <algorithm>
#include <numeric>
#include <utility>

#include "operators/stencil/state.h"
#include "runtime/checks.h"
#include "runtime/cpu/dealing.h"
#include "runtime/cpu/threads.h"

namespace hr::operators {
namespace {

using stencil::Polynomial;

constexpr Index kMostPlaces = Index{1} << 30;
/// Of the nodes in a stencil. Its system then has 6000 unknowns, and takes seconds.
constexpr Index kMostSize = 2000;

/// In the order of their degrees: f e_k less what cancels its divergence, and f e_d for each f free of the last axis.
std::vector<Polynomial> polynomials_of(int dims, int degree) {
  std::vector<Polynomial> basis;
  for (int total = 0; total <= degree; ++total) {
    for (int last = 0; last <= total; ++last) {
      for (int middle = 0; middle <= (dims == 3 ? total - last : 0); ++middle) {
        for (int axis = 0; axis < (last == 0 ? dims : dims - 1); ++axis) {
          Polynomial& polynomial = basis.emplace_back(Polynomial{static_cast<std::int8_t>(axis), {}});
          polynomial.powers[0] = static_cast<std::int8_t>(total - last - middle);
          polynomial.powers[1] = static_cast<std::int8_t>(middle);
          polynomial.powers[dims - 1] = static_cast<std::int8_t>(last);
        }
      }
    }
  }
  return basis;
}

/// A float64 copy on the host.
Array read_places(Call& call, std::string_view name, const ArrayView& places) {
  if (places.rows() > kMostPlaces) call.fail("{} has {} rows; the limit is {}.", name, places.rows(), kMostPlaces);
  Array copy = Array::empty(places.shape, DType::float64);
  call.copy(places, copy);
  require_finite(call, name, copy);
  for (Index k = 0; k < copy.size(); ++k) {
    if (const double x = copy.as<double>()[k]; std::abs(x) > 1e100) {
      call.fail("{}[{}, {}] is {}; coordinates must be within 1e100.", name, k / copy.cols(), k % copy.cols(), x);
    }
  }
  return copy;
}

void check_options(const Call& call, const FieldOptions& options, Index dims) {
  require_within(call, "degree", options.degree, 1, stencil::kMostDegree);
  require_within(call, "stencil_size", options.stencil_size.value_or(2), 2, kMostSize);
  if (!options.period.empty() && std::ssize(options.period) != dims) {
    call.fail("period has {} entries, but the nodes have {} axes; give a length or None for each.",
              options.period.size(), dims);
  }
  for (std::size_t k = 0; k < options.period.size(); ++k) {
    if (options.period[k]) require_positive(call, fmt::format("period[{}]", k), *options.period[k]);
  }
  std::vector<std::pair<double, Index>> times;
  for (const double time : options.times) {
    if (!std::isfinite(time)) refuse_not_finite(call, fmt::format("times[{}]", times.size()), time);
    times.emplace_back(time, std::ssize(times));
  }
  std::ranges::sort(times);
  if (const auto twice = std::ranges::adjacent_find(times, {}, &std::pair<double, Index>::first);
      twice != times.end()) {
    call.fail("times[{}] repeats times[{}], {}; each snapshot needs its own time.", twice[1].second, twice->second,
              twice->first);
  }
}

/// Chooses the stencils of a reconstruction whose points are set.
class Chooser {
 public:
  Chooser(Call& call, Reconstruction::State& state)
      : call_(call), state_(state), field_(*state.field), neighbors_(*field_.neighbors), dims_(field_.domain.dims) {
    state.stencil_of.resize(state.count());
    state.node_at.assign(state.count(), -1);
    std::iota(state.stencil_of.begin(), state.stencil_of.end(), 0);
  }

  void around_points() {
    find_stencils(state_.count(), [&](Index k) { return point(k); });
    for (Index k = 0; k < state_.count(); ++k) note_node(k, state_.stencils[k * state_.size]);
  }

  /// With `is_global` all have the first node's.
  void around_nodes(bool is_global) {
    in_parallel(state_.count(), [&](Index k) {
      neighbors_.find(point(k), {&state_.stencil_of[k], 1});
      note_node(k, state_.stencil_of[k]);
    });
    std::vector<int> centers;
    std::vector<int> stencil_at(field_.nodes.rows(), -1);
    for (int& entry : state_.stencil_of) {
      const int center = is_global ? 0 : entry;
      if (stencil_at[center] < 0) {
        stencil_at[center] = static_cast<int>(centers.size());
        centers.push_back(center);
      }
      entry = stencil_at[center];
    }
    find_stencils(std::ssize(centers), [&](Index k) { return node(centers[k]); });
    state_.is_centered_on_node = true;
    state_.is_global = is_global;
  }

  void as_given(const ArrayView& indices) {
    if (!is_integer(indices.dtype) || indices.ndim() != 2 || indices.rows() != state_.count() || indices.cols() < 2 ||
        indices.cols() > kMostSize) {
      call_.fail(
          "indices is {} of shape {}; it must be integers, with a row of 2 to {} nodes for each of the {} points.",
          name_of(indices.dtype), indices.shape.text(), kMostSize, state_.count());
    }
    const Array given = Array::empty(indices.shape, DType::int64);
    call_.copy(indices, given);
    state_.size = static_cast<int>(indices.cols());
    std::vector<Index> seen_at(field_.nodes.rows(), -1);
    for (Index at = 0; at < given.size(); ++at) {
      const Index k = at / state_.size;
      const Index index = given.as<Index>()[at];
      if (index < 0 || index >= field_.nodes.rows()) {
        call_.fail("indices[{}, {}] is {}; it must be from 0 to {}.", k, at % state_.size, index,
                   field_.nodes.rows() - 1);
      }
      if (std::exchange(seen_at[neighbors_.name_of(static_cast<int>(index))], k) == k) {
        call_.fail(
            "indices[{}, {}] is {}, which coincides with an earlier node of that row; a stencil's nodes must be "
            "distinct.",
            k, at % state_.size, index);
      }
      state_.stencils.push_back(static_cast<int>(index));
      note_node(k, state_.stencils.back());
    }
  }

 private:
  const double* point(Index k) const { return state_.points.as<double>() + k * dims_; }
  const double* node(Index k) const { return field_.nodes.as<double>() + k * dims_; }

  void note_node(Index k, int candidate) {
    if (std::sqrt(field_.domain.square_between(node(candidate), point(k))) <= field_.domain.coincident)
      state_.node_at[k] = candidate;
  }

  void in_parallel(Index count, const std::function<void(Index)>& task) {
    constexpr double kStepsOfASearch = 1000;
    deal(call_, threads_for(call_.host().threads(), kStepsOfASearch * static_cast<double>(count)), count,
         [&](int /*part*/, Index k) { task(k); });
  }

  template <class Place>
  void find_stencils(Index count, const Place& place) {
    state_.size = field_.size;
    state_.stencils.resize(count * state_.size);
    in_parallel(count, [&](Index k) {
      neighbors_.find(place(k), std::span(state_.stencils).subspan(k * state_.size, state_.size));
    });
  }

  Call& call_;
  Reconstruction::State& state_;
  const DivergenceFree::State& field_;
  const stencil::Neighbors& neighbors_;
  Index dims_;
};

}  // namespace

DivergenceFree::DivergenceFree(const ArrayView& nodes, const FieldOptions& options, const Context& context) {
  Call call("DivergenceFree", context);
  require_floats(call, "nodes", nodes, 2, 2, "(nodes, 2) or (nodes, 3)");
  const auto dims = static_cast<int>(nodes.cols());
  if (nodes.cols() != 2 && nodes.cols() != 3)
    call.fail("nodes has shape {}; it must be (nodes, 2) or (nodes, 3).", nodes.shape.text());
  if (nodes.rows() < 2) call.fail("nodes has {} rows; a field needs at least 2 distinct nodes.", nodes.rows());
  check_options(call, options, dims);
  call.place({nodes}, 0);

  auto state = std::make_shared<State>();
  state->options = options;
  state->nodes = read_places(call, "nodes", nodes);
  state->given = nodes.dtype == DType::float64 ? state->nodes : Array::empty(nodes.shape, nodes.dtype);
  if (nodes.dtype != DType::float64) call.copy(state->nodes, state->given);
  double largest = 0;
  for (const double x : std::span(state->nodes.as<double>(), nodes.size())) largest = std::max(largest, std::abs(x));
  if (largest > 0 && largest < 1e-100)
    call.fail("the largest coordinate in nodes is {}; it must be at least 1e-100.", largest);
  // A node and its periodic twin differ by the rounding of the type that they came in.
  const double rounding = nodes.dtype == DType::float32 && !options.period.empty() ? 0x1p-22 : 32 * 0x1p-52;
  state->domain = {.dims = dims, .coincident = rounding * std::max(largest, 1e-100)};
  for (std::size_t k = 0; k < options.period.size(); ++k) state->domain.period[k] = options.period[k].value_or(0);
  state->basis = polynomials_of(dims, static_cast<int>(options.degree));
  const Index size =
      options.stencil_size.value_or(std::min(nodes.rows(), 2 * ceil_div(std::ssize(state->basis), dims) + 1));
  state->size = static_cast<int>(size);
  if (const Index distinct = state->neighbors.emplace(call, state->nodes, state->domain).distinct(); distinct < size) {
    call.fail("nodes has {} distinct nodes, but a stencil needs {}; give more, or a smaller stencil_size.", distinct,
              size);
  }
  state_ = std::move(state);
}

Reconstruction DivergenceFree::at(const ArrayView& points, const ArrayView& indices, const Context& context) const {
  Call call("DivergenceFree.at", context);
  const int dims = state_->domain.dims;
  require_floats(call, "points", points, 2, 2, fmt::format("(points, {})", dims));
  if (points.cols() != dims) call.fail("points has shape {}, but the nodes have {} axes.", points.shape.text(), dims);
  const Index size = indices ? indices.cols() : state_->size;
  const bool shares = !indices && state_->options.center == Center::nearest;
  call.place({points, indices},
             stencil::weighing_operations(shares ? std::min(points.rows(), state_->nodes.rows()) : points.rows(),
                                          size * dims));
  call.require_memory(8 * points.rows() * size * dims * dims, ", or take fewer points at a time");

  auto state = std::make_shared<Reconstruction::State>();
  state->field = state_;
  state->points = read_places(call, "points", points);
  Chooser chooser(call, *state);
  const bool is_periodic = std::ranges::max(state_->domain.period) > 0;
  const bool is_global = !is_periodic && state_->size == state_->nodes.rows();
  if (indices) {
    chooser.as_given(indices);
  } else if (shares || is_global) {
    chooser.around_nodes(is_global);
  } else {
    chooser.around_points();
  }
  state->place(call, false);
  return Reconstruction(state);
}

const FieldOptions& DivergenceFree::options() const { return state_->options; }
Array DivergenceFree::nodes() const { return state_->given; }

}  // namespace hr::operators
