#include <fmt/ranges.h>

#include <algorithm>

#include "ad/dirichlet.h"

namespace hr::ad {
namespace {

enum class Kind : std::uint8_t { upwind, centered, second };

/// The weights of the nodes 1, 2, ... steps ahead. Those behind are the same for `second`, and opposite for `centered`.
/// The node's own makes the sum zero.
struct Rule {
  Kind kind;
  int order;
  std::vector<double> weights;
};

const Rule& rule_for(std::string_view name, Kind kind, std::optional<int> order) {
  static const std::vector<Rule> kRules{{Kind::upwind, 1, {1}},
                                        {Kind::upwind, 2, {2, -1.0 / 2}},
                                        {Kind::upwind, 3, {3, -3.0 / 2, 1.0 / 3}},
                                        {Kind::centered, 2, {1.0 / 2}},
                                        {Kind::centered, 4, {2.0 / 3, -1.0 / 12}},
                                        {Kind::centered, 6, {3.0 / 4, -3.0 / 20, 1.0 / 60}},
                                        {Kind::second, 2, {1}},
                                        {Kind::second, 4, {4.0 / 3, -1.0 / 12}}};
  std::vector<int> orders;
  for (const Rule& rule : kRules) {
    if (rule.kind != kind) continue;
    if (rule.order == order.value_or(rule.order)) return rule;
    orders.push_back(rule.order);
  }
  fail(name, "order is {}; it must be one of {}.", *order, fmt::format("{}", fmt::join(orders, ", ")));
}

Dual plain(const Tensor& values) { return Dual(State::constant(values)); }
Dual chosen(const Tensor& mask, const Dual& yes, const Dual& no) {
  const std::vector<State> both = aligned("boundary", {yes, no});
  return Dual(choose(mask, both[0], both[1]));
}

/// One kind of difference of one array, along any of some offsets.
class Difference {
 public:
  Difference(std::string_view name, Kind kind, const Dual& u, const std::vector<Offset>& offsets, double h,
             const DifferenceOptions& options)
      : rule_(rule_for(name, kind, options.order)),
        u_(u),
        h_(h),
        options_(options),
        at_(u.state(), options.fill, offsets, std::ssize(rule_.weights)) {
    if (!(h > 0 && std::isfinite(h))) fail(name, "h is {}; it must be positive and finite.", h);
    if (!options.boundary) return;
    if (rule_.weights.size() > 1) fail(name, "order is {}, but a boundary allows only the lowest.", rule_.order);
    if (!options.fill) fail(name, "fill is None, but a grid with a boundary cannot wrap around.");
    options.boundary->geometry().require_grid(name, u.shape(), h);
  }

  Dual operator()(const Offset& e) const {
    if (!options_.boundary) return on_whole_grid(e);
    return chosen(options_.boundary->geometry().inside(u_.state().value), inside_boundary(e), *options_.fill);
  }

 private:
  Dual on_whole_grid(const Offset& e) const {
    std::optional<Dual> sum;
    // Each neighbour meets the node before anything is added: those differences are nearly exact.
    for (Index m = 1; m <= std::ssize(rule_.weights); ++m) {
      Dual term = at_(e.times(m)) - (rule_.kind == Kind::centered ? at_(e.times(-m)) : u_);
      if (rule_.kind == Kind::second) term += at_(e.times(-m)) - u_;
      if (rule_.weights[m - 1] != 1) term *= rule_.weights[m - 1];
      sum = sum ? *sum + term : term;
    }
    return *sum / (rule_.kind == Kind::second ? h_ * h_ : h_);
  }

  struct Side {
    Dirichlet::Geometry::Cut cut;
    Dual slope;
  };

  Side side(const Offset& e) const {
    const Dirichlet::Geometry::Cut cut = options_.boundary->geometry().cut(e, u_.state().value);
    return {cut, (chosen(cut.is_whole, at_(e), plain(cut.data)) - u_) / plain(cut.length * h_)};
  }

  Dual inside_boundary(const Offset& e) const {
    const Side ahead = side(e);
    if (rule_.kind == Kind::upwind) return ahead.slope;
    const Side behind = side(e.times(-1));
    if (rule_.kind == Kind::second) {
      return (ahead.slope + behind.slope) / plain((ahead.cut.length + behind.cut.length) * (h_ / 2));
    }
    return chosen(ahead.cut.is_whole * behind.cut.is_whole, (ahead.slope - behind.slope) * 0.5, ahead.slope);
  }

  const Rule& rule_;
  const Dual& u_;
  double h_;
  const DifferenceOptions& options_;
  Neighbors at_;
};

/// (batch..., *grid), from `layer(k)` for each offset.
template <class Layer>
Dual stacked(const Dual& u, const Shape& batch, const Layer& layer) {
  const Shape shape = joined(batch, u.shape());
  if (size_of(batch) == 0) return full_like(u, 0.0, shape);
  if (batch.size() == 0) return layer(0);
  std::vector<Dual> layers;
  layers.reserve(size_of(batch));
  for (Index k = 0; k < size_of(batch); ++k) layers.push_back(layer(k));
  return reshape(stack(layers), shape);
}

Dual along(std::string_view name, Kind kind, const Dual& u, const Offsets& offsets, double h,
           const DifferenceOptions& options) {
  const Difference difference(name, kind, u, offsets.all, h, options);
  return stacked(u, offsets.batch, [&](Index k) { return difference(offsets.all[k]); });
}

Dual along(std::string_view name, Kind kind, const Dual& u, const ArrayView& e, double h,
           const DifferenceOptions& options) {
  return along(name, kind, u, Offsets::read(name, "e", e, u.state().value, options.uniform), h, options);
}

/// e' (Hess u) f for each pair. Along one axis, that is the plain second difference.
Dual across(std::string_view name, const Dual& u, const Offsets& e, const Offsets& f, double h,
            const DifferenceOptions& options, bool has_diagonal) {
  const Frame& grid = u.state().value;
  const Shape batch = common_shape(name, e.batch, f.batch);
  const auto numbers = [&](const Offsets& own) {
    return download<Index>(Tensor::ramp({.shape = own.batch}).broadcast(batch));
  };
  const Extents left = numbers(e);
  const Extents right = numbers(f);
  std::vector<Offset> offsets;
  for (std::size_t k = 0; k < left.size(); ++k) {
    const Offset& a = e.all[left[k]];
    const Offset& b = f.all[right[k]];
    offsets.push_back(has_diagonal && left[k] == right[k] ? a : a.plus(b, grid));
    offsets.push_back(a.plus(b.times(-1), grid));
  }
  const Difference second(name, Kind::second, u, offsets, h, options);
  return stacked(u, batch, [&](Index k) {
    const Dual first = second(offsets[2 * k]);
    return has_diagonal && left[k] == right[k] ? first : (first - second(offsets[2 * k + 1])) * 0.25;
  });
}

}  // namespace

Dual shift(const Dual& u, const ArrayView& e, const DifferenceOptions& options) {
  if (options.order || options.boundary) fail("shift", "it takes no order and no boundary.");
  const Offsets offsets = Offsets::read("shift", "e", e, u.state().value, options.uniform);
  const Neighbors at(u.state(), options.fill, offsets.all, 1);
  return stacked(u, offsets.batch, [&](Index k) { return at(offsets.all[k]); });
}

Dual diff_upwind(const Dual& u, const ArrayView& e, double h, const DifferenceOptions& options) {
  return along("diff_upwind", Kind::upwind, u, e, h, options);
}

Dual diff_centered(const Dual& u, const ArrayView& e, double h, const DifferenceOptions& options) {
  return along("diff_centered", Kind::centered, u, e, h, options);
}

Dual diff2(const Dual& u, const ArrayView& e, double h, const DifferenceOptions& options) {
  return along("diff2", Kind::second, u, e, h, options);
}

Dual diff_cross(const Dual& u, const ArrayView& e, const ArrayView& f, double h, const DifferenceOptions& options) {
  const auto read = [&](std::string_view argument, const ArrayView& given) {
    return Offsets::read("diff_cross", argument, given, u.state().value, options.uniform);
  };
  return across("diff_cross", u, read("e", e), read("f", f), h, options, false);
}

Dual gradient(const Dual& u, double h, const DifferenceOptions& options) {
  return along("gradient", Kind::centered, u, Offsets::units(u.ndim()), h, options);
}

Dual hessian(const Dual& u, double h, const DifferenceOptions& options) {
  const Offsets cols = Offsets::units(u.ndim());
  return across("hessian", u, {{u.ndim(), 1}, cols.all}, cols, h, options, true);
}

}  // namespace hr::ad
