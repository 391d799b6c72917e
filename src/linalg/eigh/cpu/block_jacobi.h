// Jacobi by blocks, on one core. In each round, pairs of blocks form pivots, which get one sweep each in SIMD lanes;
// their rotations then reach the rest of B and V as matrix products. Floor: 12 n^3 flops a sweep.
#pragma once

#include <algorithm>

#include "linalg/eigh/cpu/gemm.h"
#include "linalg/eigh/cpu/lanes.h"
#include "linalg/eigh/cpu/large.h"

namespace hr::linalg::spectral::cpu {

template <class T>
class BlockJacobi : public Workspace<T> {
 public:
  using R = RealOf<T>;

  BlockJacobi(Room& room, int n, bool with_vectors)
      : order_(static_cast<int>(round_up(n, kPivot))), lanes_(lanes<T>()) {
    const int stride = stride_for<T>(order_);
    const Index size = Index{stride} * order_;
    static_cast<Workspace<T>&>(*this) = {
        n, stride, order_, room.take<T>(size), room.take<R>(n), with_vectors ? room.take<T>(size) : nullptr};
    pivots_ = room.take<T>(order_ * kPivot);
    turned_ = room.take<T>(order_ * kPivot);
    columns_ = room.take<T>(order_ * kPivot);
    lane_room_ = room.take<std::byte>(lanes_.bytes(kPivot, true));
  }

  Outcome<R> solve(const Problem<T>& problem, const Stop& stop) {
    for (int j = 0; j < this->n; ++j) {
      for (int i = j + 1; i < this->n; ++i) column(this->a, i)[j] = conj(column(this->a, j)[i]);
    }
    if (this->vectors != nullptr) {
      std::fill_n(this->vectors, Index{this->stride} * order_, number<T>(0));
      for (int j = 0; j < order_; ++j) column(this->vectors, j)[j] = number<T>(1);
    }
    Outcome<R> outcome;
    double norm = 0;
    for (int sweep = 0;; ++sweep) {
      const Measure measure = this->measure();
      if (sweep == 0) norm = std::sqrt(measure.off + measure.on);
      outcome.residual = static_cast<R>(std::sqrt(measure.off) / norm);
      outcome.sweeps = static_cast<R>(sweep);
      if (!measure.pending || std::sqrt(measure.off) <= problem.tol * norm) break;
      if (sweep == problem.max_sweeps) {
        outcome.status = static_cast<R>(EighStatus::not_converged);
        break;
      }
      for (int round = 0; round < order_ / kBlock - 1; ++round) {
        if (stop()) return outcome;
        rotate(round);
      }
    }
    for (int j = 0; j < this->n; ++j) this->values[j] = real(column(this->a, j)[j]);
    return outcome;
  }

 private:
  static constexpr int kBlock = 16;
  static constexpr int kPivot = 2 * kBlock;

  struct Measure {
    double off = 0, on = 0;
    bool pending = false;
  };

  T* column(T* matrix, int j) const { return matrix + Index{j} * this->stride; }

  Measure measure() const {
    Measure sums;
    R* roots = this->values;
    for (int j = 0; j < this->n; ++j) roots[j] = sqrt(abs(real(column(this->a, j)[j])));
    for (int j = 0; j < this->n; ++j) {
      const T* b = column(this->a, j);
      sums.on += square(real(b[j]));
      for (int i = j + 1; i < this->n; ++i) {
        sums.off += 2.0 * square(b[i]);
        sums.pending |= Rotation<T>::is_needed(roots[j], roots[i], modulus(b[i]));
      }
    }
    return sums;
  }

  /// Index k of a pivot, in the whole matrix.
  static int spread(Pair blocks, int k) { return k < kBlock ? blocks.p * kBlock + k : blocks.q * kBlock + k - kBlock; }

  template <class Task>
  void over_pivots(int round, const Task& task) const {
    for (int k = 0; k < order_ / kPivot; ++k) task(pair_of(order_ / kBlock, round, k), k * kPivot * kPivot);
  }

  /// `task(element of the pivots, row, column)`.
  template <class Task>
  void over_pivot_elements(int round, const Task& task) const {
    over_pivots(round, [&](Pair blocks, int first) {
      for (int j = 0; j < kPivot; ++j) {
        for (int i = 0; i < kPivot; ++i) task(pivots_[first + j * kPivot + i], spread(blocks, i), spread(blocks, j));
      }
    });
  }

  void rotate(int round) {
    T* b = this->a;
    over_pivot_elements(round, [&](T& element, int i, int j) {
      element = i > j ? column(b, j)[i] : i < j ? conj(column(b, i)[j]) : T(real(column(b, j)[j]));
    });
    lanes_.sweep(pivots_, turned_, order_ / kPivot, kPivot, lane_room_);
    // J' B J = (B J)' J.
    turn_columns(round, b);
    take_adjoint(b);
    turn_columns(round, b);
    over_pivot_elements(round, [&](const T& element, int i, int j) { column(b, j)[i] = element; });
    if (this->vectors != nullptr) turn_columns(round, this->vectors);
  }

  void turn_columns(int round, T* matrix) {
    over_pivots(round, [&](Pair blocks, int first) {
      for (int k = 0; k < kPivot; ++k) std::copy_n(column(matrix, spread(blocks, k)), order_, columns_ + k * order_);
      for (const int half : {0, kBlock}) {
        gemm<T>(order_, kBlock, kPivot, 1, {columns_, order_}, {turned_ + first + half * kPivot, kPivot}, 1,
                column(matrix, spread(blocks, half)), this->stride);
      }
    });
  }

  void take_adjoint(T* matrix) const {
    for (int left = 0; left < order_; left += kBlock) {
      for (int top = left; top < order_; top += kBlock) {
        for (int j = left; j < left + kBlock; ++j) {
          for (int i = std::max(top, j); i < top + kBlock; ++i) {
            const T below = column(matrix, j)[i];
            column(matrix, j)[i] = conj(column(matrix, i)[j]);
            column(matrix, i)[j] = conj(below);
          }
        }
      }
    }
  }

  int order_;
  Lanes<T> lanes_;
  T* pivots_;
  T* turned_;
  T* columns_;
  void* lane_room_;
};

}  // namespace hr::linalg::spectral::cpu
