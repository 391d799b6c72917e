// Steps on flat lists, written once for both processors. An engine calls `task(i)` for each i, or `task(i, j)` over a
// matrix, in any order.
#pragma once

#include <atomic>
#include <cmath>
#include <cstring>

#include "runtime/portable.h"

namespace hr::ad::task {

/// The elements that one call adds up, or walks along.
constexpr Index kBlock = 32;

HR_PORTABLE void raise_to(Index* place, Index value) {
#ifdef __CUDA_ARCH__
  if (*static_cast<volatile Index*>(place) < value) atomicMax(reinterpret_cast<long long*>(place), value);
#else
  const std::atomic_ref<Index> shared(*place);
  Index old = shared.load(std::memory_order_relaxed);
  while (old < value && !shared.compare_exchange_weak(old, value, std::memory_order_relaxed)) {
  }
#endif
}

template <class T>
struct Gather {
  const T* from;
  const Index* places;
  T fill;  ///< For a negative place.
  T* out;

  HR_PORTABLE void operator()(Index i) const { out[i] = places[i] < 0 ? fill : from[places[i]]; }
};

/// To places that differ. A negative one is skipped.
template <class T>
struct Scatter {
  const T* from;
  const Index* places;
  T* out;

  HR_PORTABLE void operator()(Index i) const {
    if (places[i] >= 0) out[places[i]] = from[i];
  }
};

/// Leaves at each place the last i that names it.
struct Claim {
  const Index* places;
  Index* out;

  HR_PORTABLE void operator()(Index i) const { raise_to(out + places[i], i); }
};

/// For each number of a block: how many of the sorted keys are less than it plus `lead`.
struct Search {
  const Index* keys;
  Index key_count;
  Index lead;
  Index count;
  Index* out;

  HR_PORTABLE void operator()(Index block) const { find(block * kBlock, 1); }

  /// For as many numbers as a block has, a stride apart.
  HR_PORTABLE void find(Index first, Index stride) const {
    Index low = 0;
    for (Index i = first; i < count && i < first + kBlock * stride; i += stride) {
      Index step = 1;  // The answer is usually near the last one.
      for (; low + step <= key_count && keys[low + step - 1] < i + lead; step *= 2) low += step;
      for (step /= 2; step > 0; step /= 2) {
        if (low + step <= key_count && keys[low + step - 1] < i + lead) low += step;
      }
      out[i] = low;
    }
  }
};

/// The place of each entry in a pattern with sorted rows, or -1.
struct Locate {
  const Index* rows;
  const Index* columns;
  const Index* starts;
  const Index* indices;
  Index* out;

  HR_PORTABLE void operator()(Index i) const {
    Index low = starts[rows[i]];
    const Index end = starts[rows[i] + 1];
    for (Index high = end; low < high;) {
      const Index middle = (low + high) / 2;
      if (indices[middle] < columns[i]) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    out[i] = low < end && indices[low] == columns[i] ? low : -1;
  }
};

/// Sum i has the elements that `order` names from `runs[i]` up to `runs[i + 1]`, and goes to its target.
template <class T>
struct Collect {
  const T* from;
  const Index* order;
  const Index* runs;
  const Index* targets;
  T* out;

  HR_PORTABLE void operator()(Index i) const {
    T sum = 0;
    for (Index k = runs[i]; k < runs[i + 1]; ++k) sum += from[order[k]];
    out[targets[i]] = sum;
  }
};

enum class Reduction : std::uint8_t { sum, largest, largest_size };

/// An element, as it enters a reduction.
template <class T>
HR_PORTABLE T entering(Reduction kind, T a) {
  return kind == Reduction::largest_size ? std::abs(a) : a;
}

/// NaN is the largest.
template <class T>
HR_PORTABLE T reduced(Reduction kind, T a, T b) {
  b = entering(kind, b);
  // NOLINTNEXTLINE(misc-redundant-expression): finds NaN
  return kind == Reduction::sum ? a + b : a > b || a != a ? a : b;
}

template <class T>
struct ReduceBlocks {
  Reduction kind;
  const T* from;
  T* out;

  HR_PORTABLE void operator()(Index block) const {
    T result = entering(kind, from[block * kBlock]);
    for (Index k = 1; k < kBlock; ++k) result = reduced(kind, result, from[block * kBlock + k]);
    out[block] = result;
  }
};

/// A short range goes from left to right. A long one climbs a pyramid, each of whose levels has the blocks of the last.
template <class T>
struct ReduceRanges {
  static constexpr int kLevels = 10;
  static constexpr Index kShort = 1024;
  static constexpr Index kShortAbove = 2 * kBlock;

  Reduction kind;
  const T* levels[kLevels];
  const Index* starts;
  T* out;

  HR_PORTABLE void operator()(Index i) const {
    Index begin = starts[i];
    Index end = starts[i + 1];
    T result = begin < end ? entering(kind, levels[0][begin++]) : T(0);
    int level = 0;
    for (; end - begin > (level == 0 ? kShort : kShortAbove); ++level, begin /= kBlock, end /= kBlock) {
      while (begin % kBlock != 0) result = reduced(kind, result, levels[level][begin++]);
      while (end % kBlock != 0) result = reduced(kind, result, levels[level][--end]);
    }
    for (const T* const values = levels[level]; begin < end; ++begin) result = reduced(kind, result, values[begin]);
    out[i] = result;
  }
};

/// The sums before each count of a block, given those before each block. The last block also writes the total.
struct ScanBlocks {
  const Index* counts;
  Index size;
  const Index* before;
  Index* out;

  HR_PORTABLE void operator()(Index block) const {
    Index sum = before != nullptr ? before[block] : 0;
    for (Index i = block * kBlock; i <= size && i < (block + 1) * kBlock; ++i) {
      out[i] = sum;
      if (i < size) sum += counts[i];
    }
  }
};

template <class T>
struct Cumulate {
  const T* from;
  Index length;
  T* out;

  HR_PORTABLE void operator()(Index line) const {
    T sum = T(-0.0);
    for (Index i = line * length; i < (line + 1) * length; ++i) out[i] = sum += from[i];
  }
};

/// A key whose order, as an unsigned number, is that of the values. Zeros are equal, and NaN comes last.
HR_PORTABLE std::uint64_t sort_key(double value) {
  constexpr std::uint64_t kSign = std::uint64_t{1} << 63;
  if (std::isnan(value)) return ~std::uint64_t{0};
  if (value == 0) return kSign;
  std::uint64_t bits = 0;
  memcpy(&bits, &value, sizeof bits);
  return (bits & kSign) != 0 ? ~bits : bits | kSign;
}

struct SortKeys {
  const double* values;
  Index* out;

  HR_PORTABLE void operator()(Index i) const { out[i] = static_cast<Index>(sort_key(values[i])); }
};

/// Sorts short lines of such keys by counting, for each, those that go before it.
struct RankInLines {
  const Index* keys;
  Index length;
  Index* order;

  HR_PORTABLE void operator()(Index line, Index j) const {
    const auto* const own = reinterpret_cast<const std::uint64_t*>(keys + line * length);
    Index rank = 0;
    for (Index k = 0; k < length; ++k) rank += k < j ? own[k] <= own[j] : own[k] < own[j];
    order[line * length + rank] = line * length + j;
  }
};

/// One slot of an array's rows, flattened. Without data, the coefficient is `scale`, and the index counts in steps.
struct Column {
  const void* coef;
  Index coef_step;
  double scale;
  const Index* index;
  Index first;
  Index step;

  template <class T>
  HR_PORTABLE T coef_at(Index row) const {
    return coef != nullptr ? static_cast<T>(scale) * static_cast<const T*>(coef)[row * coef_step]
                           : static_cast<T>(scale);
  }
  HR_PORTABLE Index index_at(Index row) const {
    return index != nullptr ? index[first + row * step] : first + row * step;
  }
};

template <class T>
struct CountNonzero {
  const Column* columns;
  int width;
  Index* out;

  HR_PORTABLE void operator()(Index row) const {
    Index count = 0;
    for (int k = 0; k < width; ++k) count += columns[k].template coef_at<T>(row) != 0;
    out[row] = count;
  }
};

/// Writes those coefficients, row after row.
template <class T>
struct Compact {
  const Column* columns;
  int width;
  const Index* starts;
  T* coef;
  Index* index;

  HR_PORTABLE void operator()(Index row) const { write_row(row, coef + starts[row], index + starts[row]); }

  HR_PORTABLE void write_row(Index row, T* __restrict__ values, Index* __restrict__ indices) const {
    for (int k = 0; k < width; ++k) {
      const T value = columns[k].template coef_at<T>(row);
      if (value == 0) continue;
      *values++ = value;
      *indices++ = columns[k].index_at(row);
    }
  }
};

/// Writes the columns side by side. Beside a zero, an index that was never given becomes zero.
template <class T>
struct Interleave {
  const Column* columns;
  Index width;
  Index bound;
  T* coef;
  Index* index;

  HR_PORTABLE void operator()(Index row, Index k) const {
    const T value = columns[k].template coef_at<T>(row);
    const Index own = columns[k].index_at(row);
    coef[row * width + k] = value;
    index[row * width + k] = own < 0 || own >= bound || (value == 0 && columns[k].index == nullptr) ? 0 : own;
  }
};

/// From rows of any lengths to rows of one width, which are cut or filled up with zeros.
template <class T>
struct Pack {
  const Index* starts;
  const T* from;
  Index width;
  T* out;

  HR_PORTABLE void operator()(Index row, Index k) const {
    out[row * width + k] = starts[row] + k < starts[row + 1] ? from[starts[row] + k] : T(0);
  }
};

template <class T>
struct Unpack {
  const Index* starts;
  const T* from;
  Index width;
  T* out;

  HR_PORTABLE void operator()(Index row, Index k) const {
    if (starts[row] + k < starts[row + 1]) out[starts[row] + k] = from[row * width + k];
  }
};

}  // namespace hr::ad::task
