// What a device's solvers and products are given.
#pragma once

#include "linalg/eigh/scalars.h"

namespace hr::linalg::spectral {

/// Matrices with any strides. Reading may conjugate them.
template <class T>
struct Stack {
  T* data = nullptr;
  Index stride = 0, row_stride = 0, col_stride = 0;
  bool conjugated = false;

  Stack() = default;
  /// Of an array with three axes, or an absent one.
  explicit Stack(const ArrayView& view)
      : data(view.as<T>()), stride(view.strides[0]), row_stride(view.strides[1]), col_stride(view.strides[2]) {}

  HR_PORTABLE T& at(Index b, Index i, Index j) const { return data[b * stride + i * row_stride + j * col_stride]; }
  HR_PORTABLE T operator()(Index b, Index i, Index j) const {
    // By parts: a caller's complex array need be aligned only as its parts are.
    const auto* parts = reinterpret_cast<const RealOf<T>*>(&at(b, i, j));
    if constexpr (kIsComplex<T>) {
      return T(parts[0], conjugated ? -parts[1] : parts[1]);
    } else {
      return *parts;
    }
  }
  /// Of the Hermitian matrix that the lower triangle stands for.
  HR_PORTABLE T hermitian(Index b, Index i, Index j) const {
    if (i == j) return T(real((*this)(b, i, i)));
    return i > j ? (*this)(b, i, j) : conj((*this)(b, j, i));
  }

  Stack adjoint() const {
    Stack other = *this;
    other.row_stride = col_stride;
    other.col_stride = row_stride;
    other.conjugated = !conjugated;
    return other;
  }
};

/// Which of the ascending ranks are wanted, and in what order.
struct Ranks {
  int first = 0;
  int count = 0;
  bool descending = false;

  /// Where a rank goes, or -1.
  HR_PORTABLE int slot(int rank) const {
    if (rank < first || rank >= first + count) return -1;
    return descending ? first + count - 1 - rank : rank - first;
  }
  HR_PORTABLE int rank(int slot) const { return descending ? first + count - 1 - slot : first + slot; }
};

/// The report's arrays, of which all but `status` may be null.
template <class R>
struct Record {
  std::int32_t* status = nullptr;
  std::int32_t* sweeps = nullptr;
  R* residual = nullptr;
  std::int32_t* method = nullptr;

  HR_PORTABLE bool has_failed(Index b) const { return status[b] > static_cast<int>(EighStatus::not_converged); }
  /// A matrix keeps its first failure.
  HR_PORTABLE void fail(Index b, EighStatus why) const {
    if (!has_failed(b)) status[b] = static_cast<int>(why);
  }
};

template <class T>
struct Problem {
  using R = RealOf<T>;

  Index count = 0;
  int n = 0;
  Stack<T> a;  ///< The lower triangles.
  Ranks ranks;
  bool jacobi = false;
  R tol = 0;
  int max_sweeps = 0;
  R* w = nullptr;  ///< (count, ranks.count).
  T* v = nullptr;  ///< (count, n, ranks.count), or null.
  Record<R> record;

  HR_PORTABLE T* vectors_of(Index b) const { return v + b * n * ranks.count; }

  /// `overflows` says whether a wanted value is infinite.
  HR_PORTABLE void report(Index b, const Outcome<R>& outcome, bool overflows) const {
    record.status[b] = overflows ? static_cast<int>(EighStatus::overflow) : static_cast<int>(outcome.status);
    if (record.sweeps == nullptr) return;
    record.sweeps[b] = static_cast<int>(outcome.sweeps);
    record.residual[b] = outcome.residual;
    record.method[b] = static_cast<int>(jacobi ? EighMethod::jacobi : EighMethod::direct);
  }
};

/// out = a b, for square matrices. All are in C order, but one factor may be the adjoint of such.
template <class T>
struct Product {
  Index count = 0;
  int n = 0;
  Stack<T> a, b, out;
  const std::int32_t* wanted = nullptr;  ///< If present, the matrices where it is zero are left alone.
};

template <class R>
HR_PORTABLE bool is_infinite(R x) {
  return R(Format<R>::kLargest) < abs(x);
}

template <class R>
HR_PORTABLE constexpr R not_a_number() {
  return std::numeric_limits<R>::quiet_NaN();
}

/// The ascending rank of `value(j)` among `count`; equal values keep their order.
template <class Value>
HR_PORTABLE int rank_of(int j, int count, const Value& value) {
  const auto own = value(j);
  int rank = 0;
  for (int i = 0; i < count; ++i) rank += value(i) < own || (i < j && !(own < value(i))) ? 1 : 0;
  return rank;
}

}  // namespace hr::linalg::spectral
