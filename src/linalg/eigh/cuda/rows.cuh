// A whole solve in one kernel. A thread holds a row of the matrix in registers, then finds an eigenpair of the
// tridiagonal matrix, and then takes that vector through the reflectors.
// Floor: shared memory's broadcasts, one number for each of about 3 n^3 multiply-adds; and the secular equations.
#pragma once

#include "linalg/eigh/cuda/halver.cuh"

namespace hr::linalg::spectral::cuda {

/// One thread's share of one matrix, of an order up to N. Everything is unrolled, so that its row is in registers.
template <class T, int N>
class Row {
 public:
  using R = RealOf<T>;

  /// A matrix's threads come in groups, which sum by shuffles.
  static constexpr int kGroup = N <= 32 ? 4 : N <= 64 ? 8 : 16;
  /// The registers that a thread needs beside its row decide how many blocks share a multiprocessor.
  static constexpr int kAtOnce = std::min<int>(8, 512 / (N * sizeof(T) / 4 + (sizeof(R) == 4 ? 40 : 64)));

  static Seating seating(int n) {
    const int width = static_cast<int>(round_up(n, kGroup));
    return {width, static_cast<int>((before(n) + width) * sizeof(T)) + Halver<R, N>::bytes(width), sizeof(R)};
  }

  __device__ __forceinline__ Row(const Seating& seating, int n)
      : n_(n),
        width_(seating.width),
        own_(seating.member()),
        reflectors_(reinterpret_cast<T*>(seating.memory())),
        taus_(reflectors_ + before(n)),
        halver_(reinterpret_cast<std::byte*>(taus_ + width_), width_, n, own_),
        parts_(reinterpret_cast<R*>(halver_.scratch)),
        x_(reinterpret_cast<T*>(parts_ + 2 * kParts)),
        p_(x_ + width_) {}

  /// With `stores` false it only keeps the others company.
  __device__ __forceinline__ void solve(const Problem<T>& problem, Index b, bool stores) {
    R poison = 0;
    const Scale<R> scale = load(problem.a, b, poison);
    tridiagonalize();
    R z[N];
    R status = halver_.run(z, problem.v != nullptr);

    const R* values = halver_.spectrum.values;
    const int slot = own_ < n_ && stores ? problem.ranks.slot(rank_among(values, n_, own_)) : -1;
    if (slot >= 0) {
      const R value = scale.undo(values[own_]) + poison;
      problem.w[b * problem.ranks.count + slot] = value;
      if (is_infinite(value)) status = static_cast<R>(EighStatus::overflow);
    }
    clear_parts();
    status = total<Larger>(poison == 0 ? status : static_cast<R>(EighStatus::not_finite), 0);
    if (own_ == 0 && stores) problem.report(b, Outcome<R>(status, 0, poison), false);
    if (slot < 0 || problem.v == nullptr) return;

#pragma unroll
    for (int i = 0; i < N; ++i) row_[i] = T(z[i]);
    transform_back();
    fix_phase(row_, N);
    T* out = problem.vectors_of(b) + slot;
#pragma unroll
    for (int i = 0; i < N; ++i) {
      if (i < n_) out[i * problem.ranks.count] = row_[i] + T(poison);
    }
  }

 private:
  static constexpr int kParts = 8;
  /// Loops over a row stop at a multiple of this.
  static constexpr int kStep = sizeof(T) == 4 || kGroup == 4 ? kGroup : kGroup / 2;

  /// Reflector m, for m from 1, has m entries and is padded with zeros to whole steps.
  static HR_PORTABLE int before(int m) {
    const int steps = (m - 1) / kStep;
    return (steps + 1) * kStep * (2 * (m - 1) - steps * kStep) / 2;
  }

  /// `task(j, vectors[j]...)` for j below `count`, and on to the end of the step.
  template <class Task, class... Vectors>
  static __device__ __forceinline__ void along(int count, const Task& task, const Vectors*... vectors) {
#pragma unroll
    for (int j = 0; j < N; j += 4) {
      if (j % kStep == 0 && j >= count) break;
      [&](const Quad<Vectors>... quads) {
#pragma unroll
        for (int k = 0; k < 4; ++k) task(j + k, quads.at[k]...);
      }(Quad<Vectors>::of(vectors + j)...);
    }
  }

  /// Selected, since an index that is not known until now would evict the row from the registers.
  template <int First = 0, int Count = N>
  __device__ __forceinline__ T at(int j) const {
    if constexpr (Count == 1) {
      return row_[First];
    } else if constexpr (Count <= 8) {
      return select(j < First + Count / 2, at<First, Count / 2>(j), at<First + Count / 2, Count - Count / 2>(j));
    } else {
      if (j < First + Count / 2) return at<First, Count / 2>(j);
      return at<First + Count / 2, Count - Count / 2>(j);
    }
  }

  __device__ __forceinline__ void clear_parts() const {
    if (own_ < kParts) parts_[own_] = parts_[kParts + own_] = 0;
    __syncthreads();
  }

  /// Over the matrix's threads. It is a barrier too, and calls must take the two sides in turn.
  template <class Combine = Plus>
  __device__ __forceinline__ R total(R value, int side) const {
    R* parts = parts_ + side * kParts;
    value = over_lanes<Combine>(value, kGroup);
    if (own_ % kGroup == 0 && own_ < width_) parts[own_ / kGroup] = value;
    __syncthreads();
    const auto of_four = [](const Quad<R> quad) {
      return Combine()(Combine()(quad.at[0], quad.at[1]), Combine()(quad.at[2], quad.at[3]));
    };
    value = of_four(Quad<R>::of(parts));
    return N <= 4 * kGroup ? value : Combine()(value, of_four(Quad<R>::of(parts + 4)));
  }

  /// Scales and mirrors the triangle. One that is not finite becomes zero, and makes `poison` NaN.
  __device__ __forceinline__ Scale<R> load(const Stack<T>& a, Index b, R& poison) {
    // Threads read along the axis that is closer in memory, and meet in a triangle that is packed by rows.
    const bool by_rows = abs(a.col_stride) <= abs(a.row_stride);
    T* triangle = reflectors_;
#pragma unroll 8
    for (int line = 0; line < n_; ++line) {
      const int i = by_rows ? line : own_;
      const int j = by_rows ? own_ : line;
      if (j <= i && i < n_) triangle[i * (i + 1) / 2 + j] = a(b, i, j);
    }
    clear_parts();
    R largest = 0;
#pragma unroll
    for (int j = 0; j < N; ++j) {
      const int place = j < own_ ? own_ * (own_ + 1) / 2 + j : j * (j + 1) / 2 + own_;
      const T element = j < n_ && own_ < n_ ? triangle[place] : number<T>(0);
      row_[j] = j < own_ ? element : j == own_ ? T(real(element)) : conj(element);
      largest = max(largest, larger_part(row_[j]));
      poison = add_poison(row_[j], poison);
    }
    poison = total(poison, 0);
    largest = total<Larger>(largest, 1);
    const Scale<R> scale(poison == 0 ? largest : R(1));
#pragma unroll
    for (T& element : row_) element = poison == 0 ? scale.apply(element) : number<T>(0);
    return scale;
  }

  /// From the last column, so that what is left always starts at the row's first register. Reflector m has its head in
  /// row m - 1, and the product B y is B's column there plus a multiple of B x.
  __device__ __forceinline__ void tridiagonalize() {
    const Spectrum<R>& out = halver_.spectrum;
    T x = at(n_ - 1);
#pragma unroll 1
    for (int m = n_ - 1; m > 0; --m) {
      const T tail = own_ < m - 1 ? x : number<T>(0);
      if (own_ < width_) x_[own_] = tail;
      if (own_ == m - 1) taus_[0] = x;  // There is no reflector 0.
      if (own_ == m) out.values[m] = real(x);
      const R sigma = total(square(tail), 0);

      const Reflector<T> h(taus_[0], sigma);
      const T y = own_ == m - 1 ? number<T>(1) : h.scale * tail;
      T* ys = reflectors_ + before(m);
      T p = number<T>(0);
      if (own_ < m) {
        T sums[2] = {};
        along(m - 1, [&](int j, T x_j) { sums[j % 2] = fma(row_[j], x_j, sums[j % 2]); }, x_);
        x = at(m - 1);
        p = h.tau * fma(h.scale, sums[0] + sums[1], x);
      }
      if (own_ < (m + kStep - 1) / kStep * kStep) ys[own_] = y, p_[own_] = p;
      if (own_ == 0) out.e[m - 1] = h.beta, taus_[m] = h.tau;
      const R yp = total(real(conj(h.tau * y) * p), 1);

      // B -= y q' + q y', where q = p - yp y / 2. Both of its corrections go to this row's factor.
      if (own_ < m) {
        const T w = fma(yp, y, -p);
        const auto updated = [&](T element, T p_j, T y_j) { return fma(w, conj(y_j), fma(-y, conj(p_j), element)); };
        x = updated(x, p_[m - 1], number<T>(1));
        along(m - 1, [&](int j, T p_j, T y_j) { row_[j] = updated(row_[j], p_j, y_j); }, p_, ys);
      }
    }
    if (own_ == 0) out.values[0] = real(x);
    __syncthreads();
  }

  __device__ __forceinline__ void transform_back() {
#pragma unroll 1
    for (int m = 1; m < n_; ++m) {
      const T* ys = reflectors_ + before(m);
      T sums[2] = {};
      along(m, [&](int i, T y) { sums[i % 2] = fma(conj(y), row_[i], sums[i % 2]); }, ys);
      const T factor = -(taus_[m] * (sums[0] + sums[1]));
      along(m, [&](int i, T y) { row_[i] = fma(y, factor, row_[i]); }, ys);
    }
  }

  int n_, width_, own_;
  T *reflectors_, *taus_;
  Halver<R, N> halver_;
  R* parts_;
  T *x_, *p_;
  T row_[N];
};

template <class T, int N>
__global__ void __launch_bounds__(kMostSeats, Row<T, N>::kAtOnce)
    solve_by_rows(const Problem<T> problem, const Seating seating) {
  const Index b = seating.item();
  Row<T, N>(seating, problem.n).solve(problem, std::min(b, problem.count - 1), b < problem.count);
}

/// The first of the orders that holds the matrix does the work.
template <class T, int N, int... Larger>
void solve_in_rows_of(Queue queue, const Problem<T>& problem) {
  if constexpr (sizeof...(Larger) > 0) {
    if (problem.n > N) return solve_in_rows_of<T, Larger...>(queue, problem);
  } else {
    static_assert(N == kRowOrder<T>);
  }
  const Seating seating = Row<T, N>::seating(problem.n);
  launch(queue, solve_by_rows<T, N>, seating.geometry(problem.count), problem, seating);
}

}  // namespace hr::linalg::spectral::cuda
