#include "ad/dirichlet.h"

#include <algorithm>
#include <numeric>

#include "runtime/host_memory.h"

namespace hr::ad {
namespace {

constexpr std::string_view kName = "Dirichlet";
constexpr double kHair = 1e-8;
/// Steps may differ by the rounding of coordinates in float32.
constexpr double kEqualSteps = 1e-3;

}  // namespace

Dirichlet::Dirichlet(Function level, Function g, std::vector<std::vector<double>> axes)
    : geometry_(std::make_shared<Geometry>(std::move(level), std::move(g), std::move(axes))) {}

Array Dirichlet::inside() const {
  Array mask = Array::empty(geometry_->shape(), DType::uint8);
  std::ranges::copy(geometry_->inside(), mask.as<std::uint8_t>());
  return mask;
}

Dirichlet::Geometry::Geometry(Function level, Function g, std::vector<std::vector<double>> axes)
    : level_(std::move(level)), g_(std::move(g)), axes_(std::move(axes)) {
  if (!level_ || !g_) fail(kName, "level and g must both be functions.");
  if (axes_.empty()) fail(kName, "axes is empty; it must hold the coordinates along each axis.");
  Extents extents;
  for (const std::vector<double>& axis : axes_) {
    const Index n = std::ssize(axis);
    if (n < 2) fail(kName, "axes[{}] has {} coordinates; it needs at least 2.", extents.size(), n);
    if (extents.empty()) spacing_ = (axis.back() - axis.front()) / static_cast<double>(n - 1);
    for (Index k = 1; k < n; ++k) {
      if (spacing_ > 0 && std::abs(axis[k] - axis[k - 1] - spacing_) <= kEqualSteps * spacing_) continue;
      fail(kName, "axes[{}] has a step of {} to element {}; all steps must be equal and positive.", extents.size(),
           axis[k] - axis[k - 1], k);
    }
    extents.push_back(n);
  }
  shape_ = Shape(extents);
  Extents nodes(checked_bytes(shape_, DType::uint8));
  std::iota(nodes.begin(), nodes.end(), 0);
  inside_ = are_inside(moved(nodes, Extents(axes_.size() * nodes.size()), std::vector<double>(nodes.size())));
}

void Dirichlet::Geometry::require_grid(std::string_view name, const Shape& shape, double h) const {
  if (shape != shape_) fail(name, "u has shape {}, but the boundary's grid has {}.", shape.text(), shape_.text());
  if (std::abs(h - spacing_) > kEqualSteps * spacing_)
    fail(name, "h is {}, but the boundary's grid has {}.", h, spacing_);
}

std::vector<double> Dirichlet::Geometry::evaluate(const Function& function, std::string_view name,
                                                  const Points& points) const {
  const Index d = shape_.size();
  const Index count = std::ssize(points) / d;
  if (count == 0) return {};
  const Array given = Array::empty({d, count}, DType::float64);
  std::ranges::copy(points, given.as<double>());
  std::vector<double> values = function(given);
  if (std::ssize(values) != count) fail(kName, "{} gave {} values for {} points.", name, values.size(), count);
  return values;
}

std::vector<std::uint8_t> Dirichlet::Geometry::are_inside(const Points& points) const {
  const std::size_t count = points.size() / axes_.size();
  std::vector<std::uint8_t> inside(count, 1);
  const auto require_inside = [&](const Points& probes) {
    const std::vector<double> levels = evaluate(level_, "level", probes);
    for (std::size_t i = 0; i < count; ++i) inside[i] &= levels[i] < 0 ? 1 : 0;
  };
  require_inside(points);
  for (std::size_t axis = 0; axis < axes_.size(); ++axis) {
    for (const double side : {-kHair, kHair}) {
      Points probes = points;
      for (std::size_t i = 0; i < count; ++i) probes[axis * count + i] += side * spacing_;
      require_inside(probes);
    }
  }
  return inside;
}

Dirichlet::Geometry::Points Dirichlet::Geometry::moved(const Extents& nodes, const Extents& steps,
                                                       const std::vector<double>& shares) const {
  const Shape strides = strides_of(shape_);
  const Index size = size_of(shape_);
  Points points;
  points.reserve(axes_.size() * nodes.size());
  for (int axis = 0; axis < shape_.size(); ++axis) {
    for (std::size_t i = 0; i < nodes.size(); ++i) {
      const auto step = static_cast<double>(steps[axis * size + nodes[i]]);
      points.push_back(axes_[axis][nodes[i] / strides[axis] % shape_[axis]] + shares[i] * spacing_ * step);
    }
  }
  return points;
}

// A march along the step brackets the first crossing, and bisection takes it to the last bit.
std::vector<double> Dirichlet::Geometry::first_crossings(const Extents& nodes, const Extents& steps) const {
  constexpr int kMarches = 16;
  constexpr int kBisections = 54;
  std::vector<double> low(nodes.size(), 0);
  std::vector<double> high(nodes.size(), 1);
  std::vector<double> probes(nodes.size());
  for (int turn = 1; turn < kMarches + kBisections; ++turn) {
    for (std::size_t i = 0; i < nodes.size(); ++i) {
      probes[i] = turn < kMarches ? std::min(double(turn) / kMarches, high[i]) : (low[i] + high[i]) / 2;
    }
    const std::vector<double> levels = evaluate(level_, "level", moved(nodes, steps, probes));
    for (std::size_t i = 0; i < nodes.size(); ++i) (levels[i] < 0 ? low : high)[i] = probes[i];
  }
  return high;
}

Dirichlet::Geometry::Cut Dirichlet::Geometry::find_cut(const Extents& steps, const Frame& grid) const {
  const Shape strides = strides_of(shape_);
  const Index size = size_of(shape_);
  Extents cut;
  Extents off_grid;
  for (Index node = 0; node < size; ++node) {
    Index other = node;
    bool is_on_grid = true;
    for (int axis = 0; axis < shape_.size() && inside_[node] != 0 && is_on_grid; ++axis) {
      const Index step = steps[axis * size + node];
      const Index place = node / strides[axis] % shape_[axis] + step;
      is_on_grid = place >= 0 && place < shape_[axis];
      if (is_on_grid) other += step * strides[axis];
    }
    if (inside_[node] != 0 && !(is_on_grid && inside_[other] != 0)) (is_on_grid ? cut : off_grid).push_back(node);
  }
  // A step that leaves the grid but not the domain is whole, and meets the fill.
  const std::vector<std::uint8_t> stays = are_inside(moved(off_grid, steps, std::vector<double>(off_grid.size(), 1)));
  for (std::size_t i = 0; i < off_grid.size(); ++i) {
    if (stays[i] == 0) cut.push_back(off_grid[i]);
  }
  const std::vector<double> shares = first_crossings(cut, steps);
  const Tensor places = upload(grid.place, cut);
  const auto on_grid = [&](const std::vector<double>& values, double elsewhere) {
    Tensor all = Tensor::full(grid, elsewhere).dense();
    scatter(upload(grid.place, values).as_type(grid.dtype), places, all);
    return all;
  };
  return {on_grid(std::vector<double>(cut.size()), 1), on_grid(shares, 1),
          on_grid(evaluate(g_, "g", moved(cut, steps, shares)), 0)};
}

Tensor Dirichlet::Geometry::inside(const Frame& grid) {
  const std::scoped_lock lock(mutex_);
  Tensor& mask = known_[{{}, grid.dtype, grid.place.device.name()}].is_whole;
  if (!mask.memory) mask = upload(grid.place, inside_).as_type(grid.dtype).reshaped(shape_);
  return mask.at(grid.place);
}

Dirichlet::Geometry::Cut Dirichlet::Geometry::cut(const Offset& offset, const Frame& grid) {
  const auto find = [&] {
    return find_cut(download<Index>(offset.spread(grid).broadcast(joined({shape_.size()}, shape_))), grid);
  };
  if (offset.field) return find();
  // No lock is held while the caller's functions run: they may need one of their own.
  const std::tuple key(offset.steps, grid.dtype, grid.place.device.name());
  std::unique_lock lock(mutex_);
  if (!known_.contains(key)) {
    lock.unlock();
    const Cut found = find();
    lock.lock();
    known_.emplace(key, found);
  }
  const Cut& known = known_.at(key);
  return {known.is_whole.at(grid.place), known.length.at(grid.place), known.data.at(grid.place)};
}

}  // namespace hr::ad
