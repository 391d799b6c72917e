// The derivatives of an array. Most lie in *slots*: an array of coefficients beside an array of indices, both shaped
// as the values. A slice or shift of the unknowns has a ramp for its indices, so a scheme's equal slots are known to be
// equal and merge at once, and a stencil is never sorted. What slots cannot hold, such as a sum, lies in `Entries`.
#pragma once

#include <functional>

#include "ad/entries.h"

namespace hr::ad {

/// An array times a number that has yet to be applied. That is of moderate size, so it changes no zero and no overflow.
struct Scaled {
  Tensor values;
  double scale = 1;

  Scaled(const Tensor& values, double scale = 1);  // NOLINT(google-explicit-constructor): a tensor is its own multiple
  Tensor applied() const { return scale == 1 ? values : values * scale; }
  bool is_number() const { return values.is_constant(1); }
};

/// Beside a zero coefficient, the index may be anything.
struct Slot {
  Scaled coef;
  Tensor index;
};

using View = std::function<Tensor(const Tensor&)>;

struct Rows : Frame {
  /// Each costs a pass in every operation. This is room for the pairs of a nine-point stencil.
  static constexpr Index kMostSlots = 96;

  std::vector<Slot> slots;
  std::optional<Entries> rest;
  /// How many of those entries there were, or would have been, after their last merge.
  Index settled = 0;
  /// What `packed` gives at least.
  Index least_width = 0;

  Rows() = default;
  explicit Rows(const Frame& frame) : Frame(frame) {}
  /// Both keep the entries as they are.
  Rows(const Frame& frame, const Entries& entries);
  Rows(const Frame& frame, const Block& block);

  bool is_empty() const { return slots.empty() && !rest; }

  /// For a rearrangement of each element, which `view` does to any tensor.
  Rows viewed(const Shape& to, const View& view) const;
  /// Rows where the mask is zero may lose their entries, so that one long row is not copied for nothing.
  Rows broadcast(const Shape& to, const Tensor* mask = nullptr) const;
  Rows padded(const Shape& corner, const Shape& to) const;
  /// With `has_gaps`, a negative place gives an empty row.
  Rows gathered(const Tensor& places, bool has_gaps) const;
  Rows as_type(DType to) const;

  /// Without the zeros in slots, and unmerged.
  Entries entries() const;
  /// In the order of storage. `bound` is above every index.
  Block packed(Index bound) const;
  Entries merged(const Pruning& pruning, Index bound) const;
};

/// f a + g b, where a zero coefficient stays zero. The rows have one shape, to which the factors broadcast.
Rows combine(const Scaled& f, const Rows& a, const Scaled& g, const Rows& b);
inline Rows scaled(const Scaled& f, const Rows& a) { return combine(f, a, f, Rows(static_cast<const Frame&>(a))); }
inline Rows operator+(const Rows& a, const Rows& b) { return combine(scalar(a, 1), a, scalar(a, 1), b); }
Rows choose(const Tensor& mask, const Rows& yes, const Rows& no);
Rows concatenated(const std::vector<Rows>& parts, int axis);
/// a b', and with `mirrored` b a' too.
Rows outer(const Rows& a, const Rows& b, bool mirrored);

/// Moves slots that are too many into the entries, and merges those once they have grown enough to repay it.
Rows tidied(Rows rows);

}  // namespace hr::ad
