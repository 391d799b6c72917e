// The direct method on one core: reduce to a tridiagonal T, solve that, and apply the reflectors to its vectors.
#pragma once

#include "linalg/eigh/cpu/tridiagonal.h"

namespace hr::linalg::spectral::cpu {

template <class T>
class Direct : public Workspace<T> {
 public:
  using R = RealOf<T>;

  Direct(Room& room, int n, bool with_vectors) : tridiagonal_(room, n, with_vectors) {
    const int stride = stride_for<T>(n);
    const int columns = static_cast<int>(round_up(n, 4));
    static_cast<Workspace<T>&>(*this) = {n, stride, columns, room.take<T>(Index{stride} * columns), room.take<R>(n)};
    if (kIsComplex<T> && with_vectors) this->vectors = room.take<T>(Index{stride} * n);
    e_ = room.take<R>(n);
    for (T** vector : {&taus_, &zeros_, &p_, &q_}) *vector = room.take<T>(stride);
    // A real matrix leaves the merges a second one, which has room for the products.
    products_ = kIsComplex<T> ? room.take<T>(Index{kBlock} * 2 * n) : nullptr;
    gram_ = room.take<T>(kBlock * kBlock);
    triangle_ = room.take<T>(kBlock * kBlock);
  }

  Outcome<R> solve(const Problem<T>& problem, const Stop& stop) {
    reduce(stop);
    if (stop()) return Outcome<R>();
    const EighStatus status = tridiagonal_.solve(this->values, e_, stop);
    if (problem.v != nullptr) {
      keep_wanted(problem.ranks);
      transform_back(problem.ranks.count, stop);
    }
    return Outcome<R>(static_cast<R>(status));
  }

 private:
  static constexpr int kBlock = 32;

  T* column(int j) const { return this->a + Index{j} * this->stride; }

  /// Leaves reflector k in column k, whole.
  void reduce(const Stop& stop) {
    if constexpr (kIsComplex<T>) {
      reduce_by_lapack();
    } else {
      std::fill_n(zeros_, this->stride, R(0));
      std::fill_n(q_, this->stride, R(0));
      for (int k = 0; k < this->n && (k % kBlock != 0 || !stop()); ++k) reduce_column(k);
    }
  }

  /// Each pass over the triangle applies the last step's update, and makes this step's product.
  void reduce_column(int k) {
    const int n = this->n;
    const auto dot = routine_for<R>(HR_BLAS(cblas_sdot), HR_BLAS(cblas_ddot));
    R* x = column(k);
    R* y = k > 0 ? column(k - 1) : zeros_;
    const R y_k = y[k];
    const R q_k = q_[k];
    for (int i = k; i < n; ++i) x[i] -= y[i] * q_k + q_[i] * y_k;
    this->values[k] = std::exchange(x[k], 0);
    if (k == n - 1) return;
    const Reflector<R> h(x[k + 1], dot(n - k - 2, x + k + 2, 1, x + k + 2, 1));
    e_[k] = h.beta;
    taus_[k] = h.tau;
    x[k + 1] = 1;
    for (int i = k + 2; i < n; ++i) x[i] *= h.scale;

    // With their heads at zero, the pass leaves this column and those before it as they are.
    y[k] = q_[k] = 0;
    loops<R>().update_and_multiply(this->a, this->stride, k + 1, n, y, q_, x, p_);
    y[k] = y_k;
    const R half = -h.tau * h.tau / 2 * dot(n - k - 1, x + k + 1, 1, p_ + k + 1, 1);
    for (int i = k + 1; i < n; ++i) q_[i] = h.tau * p_[i] + half * x[i];
  }

  void reduce_by_lapack() {
    const int n = this->n;
    using Lapack = std::conditional_t<sizeof(R) == 4, lapack_complex_float, lapack_complex_double>;
    const auto cast = [](T* numbers) { return reinterpret_cast<Lapack*>(numbers); };
    routine_for<R>(HR_BLAS(LAPACKE_chetrd_work), HR_BLAS(LAPACKE_zhetrd_work))(
        LAPACK_COL_MAJOR, 'L', n, cast(this->a), this->stride, this->values, e_, cast(taus_), cast(products_),
        kBlock * n);
    for (int k = 0; k < n - 1; ++k) {
      column(k)[k] = number<T>(0);
      column(k)[k + 1] = number<T>(1);
    }
  }

  /// Moves the wanted pairs to the front of `values` and `vectors`.
  void keep_wanted(const Ranks& ranks) {
    const int n = this->n;
    const auto vector = [&](int j) { return tridiagonal_.vectors() + Index{j} * this->stride; };
    this->only_wanted = true;
    if (ranks.count < n) {
      std::copy_n(this->values, n, e_);
      for (int j = 0, kept = 0; j < n; ++j) {
        if (ranks.slot(rank_of(j, n, [&](int i) { return e_[i]; })) < 0) continue;
        std::swap(this->values[kept], this->values[j]);
        if (kept < j) std::copy_n(vector(j), n, vector(kept));
        ++kept;
      }
    }
    if constexpr (kIsComplex<T>) {
      for (int j = 0; j < ranks.count; ++j) {
        std::transform(vector(j), vector(j) + n, this->vectors + Index{j} * this->stride, [](R x) { return T(x); });
      }
    } else {
      this->vectors = tridiagonal_.vectors();
      products_ = tridiagonal_.spare();
    }
  }

  /// A block of reflectors is I - Y S Y', with S upper triangular. The last block goes first.
  void transform_back(int count, const Stop& stop) {
    const int n = this->n;
    for (int first = (n - 2) / kBlock * kBlock; first >= 0 && !stop(); first -= kBlock) {
      const int width = std::min(kBlock, n - 1 - first);
      const int rows = n - first;
      const Factor<T> y{column(first) + first, this->stride};
      const Factor<T> y_adjoint{y.data, y.stride, true};
      gemm<T>(width, width, rows, 1, y_adjoint, y, 0, gram_, kBlock);
      for (int j = 0; j < width; ++j) {
        T* s = triangle_ + j * kBlock;
        std::fill_n(s, kBlock, number<T>(0));
        for (int l = 0; l < j; ++l) {
          const T factor = -(taus_[first + j] * gram_[j * kBlock + l]);
          for (int i = 0; i <= l; ++i) s[i] = s[i] + triangle_[l * kBlock + i] * factor;
        }
        s[j] = taus_[first + j];
      }
      T* z = this->vectors + first;
      T* weighted = products_ + kBlock * n;
      gemm<T>(width, count, rows, 1, y_adjoint, {z, this->stride}, 0, products_, kBlock);
      gemm<T>(width, count, width, 1, {triangle_, kBlock}, {products_, kBlock}, 0, weighted, kBlock);
      gemm<T>(rows, count, width, -1, y, {weighted, kBlock}, 1, z, this->stride);
    }
  }

  Tridiagonal<R> tridiagonal_;
  R* e_;
  T *taus_, *zeros_, *p_, *q_, *products_, *gram_, *triangle_;
};

}  // namespace hr::linalg::spectral::cpu
