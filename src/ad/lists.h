// Gathers, sums and sorts of tensors taken as flat lists. Places are int64. No result depends on the threads.
#pragma once

#include "ad/tensor.h"

namespace hr::ad {

using task::Reduction;

/// Shaped as `places`, of which a negative one gives `fill`.
Tensor gather(const Tensor& from, const Tensor& places, double fill = 0);
/// Into a dense array. The places differ, and negative ones are skipped.
void scatter(const Tensor& from, const Tensor& places, const Tensor& out);
/// For each element of an array of this shape, the last element of `places` that names it, or -1.
Tensor last_claims(const Tensor& places, const Shape& shape);

/// The sums before each count, and then the total.
Tensor scan(const Tensor& counts);
/// Where each of the groups 0, 1, ... starts among sorted labels, and then their number.
Tensor starts_of(const Tensor& labels, Index groups);
/// The reverse: the label of each of `count` elements.
Tensor labels_of(const Tensor& starts, Index count);
/// The differences between neighbouring starts.
Tensor lengths_of(const Tensor& starts);
/// The places of the ones among zeros.
Tensor nonzero(const Tensor& mask);

/// For each range between neighbouring starts; 0 for an empty one. Up to 1024 elements are taken from left to right.
Tensor reduce(Reduction kind, const Tensor& values, const Tensor& starts);
/// Along the last axis, which goes.
Tensor reduce(Reduction kind, const Tensor& values);
/// The running sums along the last axis.
Tensor cumulate(const Tensor& values);

// Of all elements. They wait for the answer, which is 0 if there are none.
Index last_of(const Tensor& integers);
Index least_of(const Tensor& integers);
Index greatest_of(const Tensor& integers);
double sum_of(const Tensor& values);
/// NaN if there is one.
double largest_of(const Tensor& values);
double largest_size(const Tensor& values);

/// The stable order of keys from 0 to `largest`.
Tensor order_of(const Tensor& keys, Index largest);
/// The flat places that sort each line along the last axis: stably, and with NaN last.
Tensor order_in_lines(const Tensor& values);

/// Calls `use` with a number of the tensor's type: a float, or int64.
template <class Use>
void with_number(const Frame& frame, const Use& use) {
  if (frame.dtype == DType::int64) return use(Index{});
  with_float(frame.dtype, use);
}

}  // namespace hr::ad
