// Batcher's merge-exchange sorting network.
#pragma once

#include "runtime/portable.h"

namespace hr::ad {

/// `exchange(i, j)`, with i < j, for the comparisons that sort `count` keys: 19 for 8, 63 for 16 and 191 for 32.
template <class Exchange>
constexpr void over_network(int count, const Exchange& exchange) {
  int top = 1;
  while (2 * top < count) top *= 2;
  for (int bit = top; bit > 0; bit /= 2) {
    for (int limit = top, wanted = 0, distance = bit; distance > 0; distance = limit - bit, limit /= 2, wanted = bit) {
      for (int i = 0; i + distance < count; ++i) {
        if ((i & bit) == wanted) exchange(i, i + distance);
      }
    }
  }
}

}  // namespace hr::ad
