// Divide and conquer on one core. Floor: the merges' products, 4/3 n^3 flops.
#pragma once

#include <algorithm>

#include "linalg/dense.h"
#include "linalg/eigh/cpu/gemm.h"
#include "linalg/eigh/cpu/lanes.h"
#include "linalg/eigh/cpu/large.h"
#include "linalg/eigh/cpu/loops.h"

namespace hr::linalg::spectral::cpu {

template <class R>
class Tridiagonal {
 public:
  /// Without vectors, only their first and last entries are followed, which is all that the values depend on.
  Tridiagonal(Room& room, int n, bool with_vectors)
      : n_(n), stride_(stride_for<R>(n)), leaf_(leaf_order(n, kLeaf)), lanes_(lanes<R>()), loops_(loops<R>()) {
    const Index padded = n + 2 * kPadding;
    for (R** vector : {&tops_, &bottoms_, &new_tops_, &new_bottoms_, &couplings_, &d_, &z_, &origins_, &mus_, &fitted_,
                       &scales_, &poles_, &weights_}) {
      *vector = room.take<R>(padded);
    }
    for (int** vector : {&order_, &groups_, &places_}) *vector = room.take<int>(n);
    sources_ = room.take<Source<R>>(n);
    targets_ = room.take<Target<R>>(n);
    for (R*& matrix : matrices_) matrix = with_vectors ? room.take<R>(Index{stride_} * n) : nullptr;
    u_ = room.take<R>(Index{stride_} * (with_vectors ? kPanel : 1));
    leaves_ = room.take<R>(2 * lanes_.count * kLeaf * kLeaf);
    statuses_ = room.take<std::int32_t>(lanes_.count);
    lane_room_ = room.take<std::byte>(lanes_.bytes(kLeaf, false));
  }

  /// Replaces d by the values, in no order.
  EighStatus solve(R* d, const R* e, const Stop& stop) {
    for (int cut = leaf_; cut < n_; cut += leaf_) {
      d[cut - 1] -= abs(e[cut - 1]);
      d[cut] -= abs(e[cut - 1]);
    }
    const EighStatus status = solve_leaves(d, e);
    for (int half = leaf_; half < n_; half *= 2) {
      for (int first = 0; first < n_; first += 2 * half) {
        const int count = std::min(2 * half, n_ - first);
        if (count > half) plan(d + first, first, half, count, e[first + half - 1]);
        multiply(first, half, count, stop);
      }
      std::swap(matrices_[0], matrices_[1]);
    }
    return status;
  }

  /// By columns, `stride_for<R>(n)` apart.
  R* vectors() const { return matrices_[0]; }
  /// As large, and free after `solve`.
  R* spare() const { return matrices_[1]; }

 private:
  static constexpr int kLeaf = 16;
  static constexpr int kPanel = 128;

  EighStatus solve_leaves(R* d, const R* e) {
    EighStatus status = EighStatus::ok;
    for (int first = 0; first < n_;) {
      const int order = std::min(leaf_, n_ - first);
      const int count = std::min(lanes_.count, (n_ - first) / order);
      const ArrayView a(leaves_, {count, order, order});
      Problem<R> leaves{count, order, Stack<R>(a), {0, order}, false, 0, 0, d + first, leaves_ + a.size(), {statuses_}};
      std::fill_n(leaves_, a.size(), R(0));
      for (int k = 0; k < count * order; ++k) {
        leaves.a.at(k / order, k % order, k % order) = d[first + k];
        if (k % order > 0) leaves.a.at(k / order, k % order, k % order - 1) = e[first + k - 1];
      }
      lanes_.solve(leaves, 0, count, lane_room_);
      for (int b = 0; b < count; ++b, first += order) {
        if (statuses_[b] != 0) status = EighStatus::not_converged;
        const R* v = leaves.vectors_of(b);
        std::copy_n(v, order, tops_ + first);
        std::copy_n(v + (order - 1) * order, order, bottoms_ + first);
        for (int k = 0; vectors() != nullptr && k < order * order; ++k) {
          *corner(0, first + k / order, first + k % order) = v[k];
        }
      }
    }
    return status;
  }

  R* corner(int side, int row, int col) const { return matrices_[side] + Index{col} * stride_ + row; }

  /// Makes the records of U, and replaces the values.
  void plan(R* values, int first, int half, int count, R coupling) {
    const R rho = 2 * abs(coupling);
    for (int i = 0; i < count; ++i) {
      couplings_[i] = kRootHalf<R> * (i < half ? bottoms_[first + i] : signed_like(tops_[first + i], coupling));
    }
    sort_places(values, count, order_);
    for (int rank = 0; rank < count; ++rank) {
      d_[rank] = values[order_[rank]];
      z_[rank] = couplings_[order_[rank]];
    }
    const Deflation<R> deflation{d_, z_, groups_, places_, values, targets_};
    const int kept = deflation.run(count, rho);
    loops_.solve({kept, rho, d_, z_, origins_, mus_, fitted_, scales_});
    for (int j = 0; j < kept; ++j) {
      targets_[places_[j]] = {origins_[j], mus_[j], scales_[j], 0};
      values[places_[j]] = origins_[j] + mus_[j];
    }
    for (int rank = 0; rank < count; ++rank) {
      const int i = order_[rank];
      sources_[i] = deflation.source(rank, couplings_[i], fitted_);
      poles_[i] = sources_[i].pole;
      weights_[i] = sources_[i].weight;
    }
    std::fill_n(poles_ + count, kPadding, kNoPole<R>);
    std::fill_n(weights_ + count, kPadding, R(0));
  }

  /// The vectors times U, a panel of its columns at a time. A part without a partner is copied.
  void multiply(int first, int half, int count, const Stop& stop) {
    if (count <= half) {
      for (int j = first; vectors() != nullptr && j < first + count; ++j) {
        std::copy_n(corner(0, first, j), count, corner(1, first, j));
      }
      return;
    }
    for (int left = 0; left < count && !stop(); left += kPanel) {
      const int width = std::min(kPanel, count - left);
      for (int j = left; j < left + width; ++j) make_column(first, half, count, j, vectors() != nullptr ? j - left : 0);
      if (vectors() == nullptr) continue;
      for (const auto& [top, rows] : {std::pair(0, half), std::pair(half, count - half)}) {
        gemm<R>(rows, width, rows, 1, {corner(0, first + top, first + top), stride_}, {u_ + top, stride_}, 0,
                corner(1, first + top, first + left), stride_);
      }
    }
    std::copy_n(new_tops_, count, tops_ + first);
    std::copy_n(new_bottoms_, count, bottoms_ + first);
  }

  void make_column(int first, int half, int count, int j, int place) {
    R* u = u_ + Index{place} * stride_;
    const Target<R>& target = targets_[j];
    if (target.scale != 0) {
      loops_.root_vector(poles_, weights_, count, {target.origin, target.mu}, target.scale, u);
    } else {
      std::fill_n(u, count, R(0));
      for (int rank = static_cast<int>(target.first); rank <= j; ++rank) {
        u[order_[rank]] = entry(sources_[order_[rank]], target, static_cast<R>(j));
      }
    }
    const auto dot = routine_for<R>(HR_BLAS(cblas_sdot), HR_BLAS(cblas_ddot));
    new_tops_[j] = dot(half, tops_ + first, 1, u, 1);
    new_bottoms_[j] = dot(count - half, bottoms_ + first + half, 1, u + half, 1);
  }

  int n_, stride_, leaf_;
  Lanes<R> lanes_;
  Loops<R> loops_;
  R *tops_, *bottoms_, *new_tops_, *new_bottoms_;  // The vectors' first and last entries.
  R *couplings_, *d_, *z_, *origins_, *mus_, *fitted_, *scales_, *poles_, *weights_;
  int *order_, *groups_, *places_;
  Source<R>* sources_;
  Target<R>* targets_;
  std::array<R*, 2> matrices_;
  R *u_, *leaves_;
  std::int32_t* statuses_;
  void* lane_room_;
};

}  // namespace hr::linalg::spectral::cpu
