#pragma once

#include "headrace/array.h"

namespace hr {

/// The largest count in [least, most] for which `fits` holds, or `least`. What fits must also fit when smaller.
template <class Fits>
Index largest_that_fits(Index least, Index most, const Fits& fits) {
  if (most <= least) return least;
  if (fits(most)) return most;
  while (most - least > 1) {
    const Index middle = least + (most - least) / 2;
    (fits(middle) ? least : most) = middle;
  }
  return least;
}

}  // namespace hr
