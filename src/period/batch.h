// A whole search: the checks of its curves, their way through the devices, and its results.
#pragma once

#include "period/request.h"

namespace hr::period {

/// Returns the number of curves.
Index check_shapes(const Call& call, const Request& request, const Curves& curves);

/// A `nufft` leaves its imaginary part in `boxes.q`.
Periodogram search_batch(Call& call, const Request& request, const Curves& curves);

/// From the host's records, of shape (curves, fdots fields peaks). `order_of(curve)` is its axis's `order`.
Peaks unpack_peaks(const Request& request, const ArrayView& records,
                   const std::function<const std::vector<Index>&(Index)>& order_of);

}  // namespace hr::period
