// Subscripts, by NumPy's rules.
#include <algorithm>

#include "ad/border.h"
#include "ad/tape.h"

namespace hr::ad {
namespace {

constexpr std::string_view kName = "index";

/// The elements of an axis that a slice or an integer takes.
struct Range {
  Index first = 0;
  Index count = 0;
  Index step = 1;
};

Range range_of(const Slice& slice, Index extent) {
  if (slice.step == 0) fail(kName, "a slice has the step 0.");
  const Index step = std::clamp(slice.step, -extent - 1, extent + 1);
  const Index low = step > 0 ? 0 : -1;
  const auto bound = [&](std::optional<Index> given, Index otherwise) {
    return given ? std::clamp(*given < 0 ? *given + extent : *given, low, extent + low) : otherwise;
  };
  const Index first = bound(slice.start, step > 0 ? 0 : extent - 1);
  const Index last = bound(slice.stop, step > 0 ? extent : -1);
  return {first, std::max<Index>(0, ceil_div(step > 0 ? last - first : first - last, std::abs(step))), step};
}

int axes_taken(const Key& key) {
  if (const auto* mask = std::get_if<Mask>(&key)) return mask->numbers().ndim();
  if (const auto* array = std::get_if<ArrayView>(&key)) return array->dtype == DType::uint8 ? array->ndim() : 1;
  return std::holds_alternative<Index>(key) || std::holds_alternative<Slice>(key) ? 1 : 0;
}

/// Integers from -extent on, as places from 0.
Tensor checked_places(std::string_view name, const ArrayView& given, Index extent, const Place& place) {
  if (!is_integer(given.dtype)) {
    fail<IndexError>(name, "an array of indices is {}; it must hold integers or booleans.", name_of(given.dtype));
  }
  const Tensor places = receive(name, given, place, DType::int64);
  require_within<IndexError>(name, "indices", places, -extent, extent);
  return map(Op::modulo, {places, integer(places, extent)});
}

/// What a list of keys takes from an array: a range of each axis, and flat places to add where there are arrays.
class Selection {
 public:
  Selection(const Frame& frame, const std::vector<Key>& keys) : frame_(frame), strides_(strides_of(frame.shape)) {
    int taken = 0;
    for (const Key& key : keys) taken += axes_taken(key);
    if (taken > frame.ndim())
      fail<IndexError>(kName, "{} axes are indexed, but the array has {}.", taken, frame.ndim());
    if (std::ranges::count_if(keys, [](const Key& key) { return std::holds_alternative<Ellipsis>(key); }) > 1) {
      fail<IndexError>(kName, "there is more than one ellipsis.");
    }
    has_arrays_ = std::ranges::any_of(keys, [](const Key& key) {
      return std::holds_alternative<ArrayView>(key) || std::holds_alternative<Mask>(key);
    });
    spare_ = frame.ndim() - taken;
    for (const Key& key : keys) std::visit([&](const auto& own) { read(own); }, key);
    while (axis() < frame.ndim()) read(Slice());
  }

  bool has_arrays() const { return has_arrays_; }
  const std::vector<Range>& ranges() const { return ranges_; }

  Tensor view(Tensor tensor) const {
    for (int k = 0; const Range& range : ranges_) tensor = tensor.sliced(k++, range.first, range.count, range.step);
    Shape strides(kept_);
    for (int k = 0; k < strides.size(); ++k) strides[k] = sources_[k] < 0 ? 0 : tensor.strides[sources_[k]];
    tensor.shape = Shape(kept_);
    tensor.strides = strides;
    return tensor;
  }

  /// The flat place of each element taken.
  Tensor places() const {
    Tensor all = view(Tensor::ramp(frame_));
    if (!added_) return all;
    // The arrays' axes stand where the arrays did, if those were next to each other, and otherwise first.
    const int front = are_apart_ ? 0 : position_;
    const Shape back = part_of(all.shape, front);
    all = all.reshaped(joined(joined(part_of(all.shape, 0, front), filled(added_->ndim(), 1)), back));
    return all + added_->reshaped(joined(added_->shape, filled(back.size(), 1)));
  }

 private:
  int axis() const { return static_cast<int>(ranges_.size()); }

  void keep(Index extent, int source) {
    kept_.push_back(extent);
    sources_.push_back(source);
    has_gap_ = position_ >= 0;
  }

  void note_array() {
    if (position_ < 0) position_ = static_cast<int>(kept_.size());
    are_apart_ |= has_gap_;
  }

  void add(const Tensor& places, int axes) {
    if (added_ && !common_shape(added_->shape, places.shape)) {
      fail<IndexError>(kName, "arrays of indices have the shapes {} and {}, which do not broadcast together.",
                       added_->shape.text(), places.shape.text());
    }
    added_ = added_ ? *added_ + places : places;
    ranges_.insert(ranges_.end(), axes, {0, 1});
    note_array();
  }

  void read(Index place) {
    const Index extent = frame_.shape[axis()];
    if (place < -extent || place >= extent) {
      fail<IndexError>(kName, "{} is out of range for axis {}, which has {} elements.", place, axis(), extent);
    }
    ranges_.push_back({place < 0 ? place + extent : place, 1});
    if (has_arrays_) note_array();
  }

  void read(const Slice& slice) {
    ranges_.push_back(range_of(slice, frame_.shape[axis()]));
    keep(ranges_.back().count, axis() - 1);
  }

  void read(NewAxis /*key*/) { keep(1, -1); }

  void read(Ellipsis /*key*/) {
    has_gap_ = position_ >= 0;
    for (int k = 0; k < spare_; ++k) read(Slice());
  }

  void read(const Mask& mask) { read(mask.value()); }

  void read(const ArrayView& array) {
    if (array.dtype != DType::uint8) {
      return add(checked_places(kName, array, frame_.shape[axis()], frame_.place) * strides_[axis()], 1);
    }
    if (const Shape covered = part_of(frame_.shape, axis(), axis() + array.ndim()); covered != array.shape) {
      fail<IndexError>(kName, "a mask has shape {}, but the axes that it covers have {}.", array.shape.text(),
                       covered.text());
    }
    const Index stride = array.ndim() > 0 ? strides_[axis() + array.ndim() - 1] : 0;
    add(nonzero(receive_mask(kName, array, frame_.place, DType::float32)) * stride, array.ndim());
  }

  Frame frame_;
  Shape strides_;
  int spare_ = 0;
  std::vector<Range> ranges_;
  Extents kept_;
  std::vector<int> sources_;  // The axis behind each that is kept, or -1 for a new one.

  bool has_arrays_ = false;
  std::optional<Tensor> added_;
  int position_ = -1;
  bool has_gap_ = false;
  bool are_apart_ = false;
};

}  // namespace

Dual Dual::operator[](const std::vector<Key>& keys) const {
  const Selection selection(state_->value, keys);
  if (selection.has_arrays()) return Dual(state_->gathered(selection.places()));
  return Dual(state_->viewed([selection](const Tensor& tensor) { return selection.view(tensor); }));
}

void Dual::set(const std::vector<Key>& keys, const Dual& values) {
  const Dual nothing(state_->with(scalar(state_->value, 0)));
  State given = aligned(kName, {nothing, values})[1].as_type(dtype());
  State own = order() > 0 ? state() : state_->plain_at(given.value.place);
  own.n_vars = given.n_vars;
  own.order = given.order;

  const Selection selection(own.value, keys);
  const Tensor places = selection.places();
  while (given.ndim() > places.ndim() && given.shape()[0] == 1) given = given.reshaped(part_of(given.shape(), 1));
  if (!broadcasts_to(given.shape(), places.shape)) {
    fail(kName, "values of shape {} cannot be assigned to elements of shape {}.", values.shape().text(),
         places.shape.text());
  }
  given = given.broadcast(places.shape);
  const std::vector<Range>& ranges = selection.ranges();
  if (places.size() == 0) {
    *this = Dual(std::move(own));
  } else if (selection.has_arrays() ||
             std::ranges::any_of(ranges, [](const Range& range) { return range.step != 1; })) {
    const Tensor sources = last_claims(places, shape());
    *this = Dual(choose(sources < 0, own, given.gathered(sources, 0.0)));
  } else {  // A box, whose ramps survive.
    Shape corner = shape();
    Shape box = shape();
    for (int axis = 0; axis < ndim(); ++axis) {
      corner[axis] = ranges[axis].first;
      box[axis] = ranges[axis].count;
    }
    *this = Dual(own.overlaid(corner, given.reshaped(box)));
  }
}

Dual take_along_axis(const Dual& x, const ArrayView& indices, int axis) {
  constexpr std::string_view kOwn = "take_along_axis";
  axis = checked_axis(kOwn, axis, x.ndim());
  const Tensor all = Tensor::ramp(x.state().value);
  const Tensor firsts = all.sliced(axis, 0, 1);
  if (indices.ndim() != x.ndim() || !common_shape(firsts.shape, indices.shape)) {
    fail(kOwn, "indices has shape {}; off axis {} it must match {}.", indices.shape.text(), axis, x.shape().text());
  }
  return Dual(
      x.state().gathered(firsts + checked_places(kOwn, indices, x.shape()[axis], all.place) * all.strides[axis]));
}

}  // namespace hr::ad
