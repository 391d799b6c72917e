#include "ad/offsets.h"

#include <algorithm>

#include "ad/border.h"

namespace hr::ad {

Offset Offset::times(Index factor) const {
  if (field && factor != 0) return {{}, *field * factor};
  Offset multiple{field ? Extents(field->shape[0]) : steps};
  for (Index& step : multiple.steps) step *= factor;
  return multiple;
}

Tensor Offset::spread(const Frame& grid) const {
  return field ? *field : upload(grid.place, steps).reshaped(joined({grid.ndim()}, filled(grid.ndim(), 1)));
}

Offset Offset::plus(const Offset& other, const Frame& grid) const {
  if (field || other.field) return {{}, spread(grid) + other.spread(grid)};
  Offset sum{steps};
  std::ranges::transform(steps, other.steps, sum.steps.begin(), std::plus());
  return sum;
}

Offsets Offsets::read(std::string_view name, std::string_view argument, const ArrayView& e, const Frame& grid,
                      bool uniform) {
  constexpr Index kLongest = Index{1} << 56;  // Room for the multiples that a difference takes.
  const int d = grid.ndim();
  if (e.ndim() == 0 || e.shape[0] != d || d == 0) {
    fail(name, "{} has shape {}; for a grid of shape {} it must be ({}, ...).", argument, e.shape.text(),
         grid.shape.text(), d);
  }
  const bool is_field = !uniform && e.ndim() > d && part_of(e.shape, e.ndim() - d) == grid.shape;
  const Place host{Device::cpu(), grid.place.device.is_gpu() ? grid.place.device : grid.place.home};
  const Tensor given = receive_integers(name, argument, e, is_field ? grid.place : host);
  require_within<InputError>(name, argument, given, -kLongest, kLongest);
  Offsets offsets{part_of(e.shape, 1, is_field ? e.ndim() - d : e.ndim())};
  const Tensor listed = given.reshaped(joined({d, size_of(offsets.batch)}, is_field ? grid.shape : Shape()));
  for (Index k = 0; k < listed.shape[1]; ++k) {
    const Tensor own = listed.picked(1, k);
    offsets.all.push_back(is_field ? Offset{{}, own} : Offset{download<Index>(own)});
  }
  return offsets;
}

Offsets Offsets::units(int axes) {
  Offsets offsets{{axes}, std::vector<Offset>(axes, {Extents(axes)})};
  for (int axis = 0; axis < axes; ++axis) offsets.all[axis].steps[axis] = 1;
  return offsets;
}

Neighbors::Neighbors(const State& u, std::optional<double> fill, const std::vector<Offset>& offsets, Index farthest)
    : u_(u), fill_(fill), margin_(filled(u.ndim(), 0)) {
  std::vector<std::array<Index, 2>> widths;
  for (int axis = 0; axis < u.ndim(); ++axis) {
    for (const Offset& offset : offsets) {
      for (Index m = 1; m <= farthest && !offset.field; ++m) {
        margin_[axis] = std::max(margin_[axis], std::abs(shortened(m * offset.steps[axis], axis)));
      }
    }
    widths.push_back({margin_[axis], margin_[axis]});
  }
  const std::vector<std::array<double, 2>> fills(u.ndim(), {fill.value_or(0), fill.value_or(0)});
  padded_ = margin_ == filled(u.ndim(), 0)
                ? u
                : pad(Dual(u), widths, fill ? PadMode::constant : PadMode::wrap, fills).state();
}

Index Neighbors::shortened(Index step, int axis) const {
  const Index n = u_.shape()[axis];
  if (fill_ || n == 0) return std::clamp(step, -n, n);
  const Index phase = std::abs(step) % n;
  return (step < 0 ? -1 : 1) * (2 * phase > n ? phase - n : phase);
}

Dual Neighbors::operator()(const Offset& offset) const {
  const int d = u_.ndim();
  if (!offset.field) {
    Shape corner = margin_;
    for (int axis = 0; axis < d; ++axis) corner[axis] += shortened(offset.steps[axis], axis);
    if (corner == margin_ && fill_) return Dual(u_);
    return Dual(
        padded_.viewed([corner, shape = u_.shape()](const Tensor& tensor) { return tensor.window(corner, shape); }));
  }
  const Shape strides = strides_of(u_.shape());
  Tensor places = integer(u_.value, 0);
  Tensor inside = integer(u_.value, 1);
  for (int axis = 0; axis < d; ++axis) {
    const Index n = u_.shape()[axis];
    const Tensor wanted =
        Tensor::ramp(u_.value.with(with_extent(filled(d, 1), axis, n))) + offset.field->picked(0, axis);
    const Tensor wrapped = map(Op::modulo, {wanted, integer(wanted, n)});
    places = places + wrapped * strides[axis];
    if (fill_) inside = inside * equals(wanted, wrapped);
  }
  return Dual(u_.gathered(fill_ ? choose(inside, places, integer(places, -1)) : places, fill_));
}

}  // namespace hr::ad
