// BLAS on one thread, and parallelism from our own tiles: the result of a tile does not depend on who computes it.
#include "linalg/dense.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "linalg/cpu/blas.h"
#include "linalg/cpu/serial.h"
#include "runtime/cpu/threads.h"

namespace hr::linalg {
namespace {

int narrow(Index extent) { return static_cast<int>(extent); }
CBLAS_TRANSPOSE transpose_if(bool condition) { return condition ? CblasTrans : CblasNoTrans; }
CBLAS_UPLO upper_if(bool condition) { return condition ? CblasUpper : CblasLower; }

template <class T>
// NOLINTNEXTLINE(misc-no-recursion): once, to make `out` column-major
void gemm(T alpha, const ArrayView& a, const ArrayView& b, T beta, const ArrayView& out) {
  const BlasMatrix<T> left(a);
  const BlasMatrix<T> right(b);
  const BlasMatrix<T> result(out);
  if (out.cols() == 1) {
    const ArrayView stored = left.transposed ? a.transposed() : a;
    // OpenBLAS multiplies even by a beta of zero here, which would keep a NaN.
    for (Index i = 0; beta == 0 && i < out.rows(); ++i) result.data[i * result.step()] = 0;
    routine_for<T>(HR_BLAS(cblas_sgemv), HR_BLAS(cblas_dgemv))(
        CblasColMajor, transpose_if(left.transposed), narrow(stored.rows()), narrow(stored.cols()), alpha, left.data,
        left.leading, right.data, right.step(), beta, result.data, result.step());
  } else if (result.transposed) {
    gemm(alpha, b.transposed(), a.transposed(), beta, out.transposed());
  } else {
    routine_for<T>(HR_BLAS(cblas_sgemm), HR_BLAS(cblas_dgemm))(
        CblasColMajor, transpose_if(left.transposed), transpose_if(right.transposed), narrow(out.rows()),
        narrow(out.cols()), narrow(a.cols()), alpha, left.data, left.leading, right.data, right.leading, beta,
        result.data, result.leading);
  }
}

template <class T>
void syrk(T alpha, const ArrayView& a, T beta, const ArrayView& out) {
  const BlasMatrix<T> factor(a);
  const BlasMatrix<T> result(out);
  routine_for<T>(HR_BLAS(cblas_ssyrk), HR_BLAS(cblas_dsyrk))(
      CblasColMajor, upper_if(result.stores_upper(Triangle::lower)), transpose_if(factor.transposed), narrow(a.rows()),
      narrow(a.cols()), alpha, factor.data, factor.leading, beta, result.data, result.leading);
}

template <class T>
void trsm(const ArrayView& a, Triangle triangle, const ArrayView& out) {
  const BlasMatrix<T> divisor(a);
  const BlasMatrix<T> result(out);
  const ArrayView stored = result.transposed ? out.transposed() : out;
  routine_for<T>(HR_BLAS(cblas_strsm), HR_BLAS(cblas_dtrsm))(
      CblasColMajor, result.transposed ? CblasLeft : CblasRight, upper_if(divisor.stores_upper(triangle)),
      transpose_if(result.transposed != divisor.transposed), CblasNonUnit, narrow(stored.rows()), narrow(stored.cols()),
      1, divisor.data, divisor.leading, result.data, result.leading);
}

class CpuDense final : public Dense {
 public:
  explicit CpuDense(Call& call) : Dense(call.host()), call_(call), threads_(call.host().threads()) {
    keep_blas_serial();
  }

  Index workspace_bytes() const override { return 0; }

  Index block_order() const override { return 256; }
  // Not 512, whose rows would all fall into the same few sets of the caches.
  Index tile_order() const override { return 480; }
  Index leaf_order() const override { return block_order(); }

  void multiply(double alpha, const ArrayView& a, const ArrayView& b, double beta, const ArrayView& out) override {
    // Along the longer side, which leaves the tasks squarer.
    const bool flip = out.cols() > out.rows();
    const ArrayView left = flip ? b.transposed() : a;
    const ArrayView right = flip ? a.transposed() : b;
    const ArrayView target = flip ? out.transposed() : out;
    // Many threads would make the strips thin, and each packs all of `right`: then the columns are cut too.
    Index across = 1;
    while (threads_ % (2 * across) == 0 && target.cols() / (2 * across) >= target.rows() * across / threads_ + 32) {
      across *= 2;
    }
    const Index cols = round_up(ceil_div(target.cols(), across), 16);
    over_strips(target.slice_cols(0, cols), a.cols(), across, [&](Index first, Index rows, Index part) {
      const ArrayView tile = target.slice_rows(first, rows).slice_cols(part * cols, cols);
      if (tile.size() > 0)
        multiply_serially(alpha, left.slice_rows(first, rows), right.slice_cols(part * cols, cols), beta, tile);
    });
  }

  void square(double alpha, const ArrayView& a, double beta, const ArrayView& out) override {
    // Large tiles repack their operands less often; halve them until every thread has several.
    Index tile = 2 * block_order();
    const auto tiles = [&] { return ceil_div(out.rows(), tile) * (ceil_div(out.rows(), tile) + 1) / 2; };
    while (tile > block_order() / 2 && tiles() < Index{4} * threads_) tile /= 2;
    const Index side = ceil_div(out.rows(), tile);
    const Index below = tiles() - side;
    run(tiles(), static_cast<double>(tile * tile * a.cols()), [&](Index task) {
      // The diagonal tiles are half the work, so they come last.
      Index i = task - below;
      Index j = i;
      if (task < below) {
        for (i = 1, j = task; j >= i; ++i) j -= i;
      }
      const ArrayView target = out.slice_rows(i * tile, tile).slice_cols(j * tile, tile);
      if (i == j) {
        with_float(out.dtype, [&]<class T>(T) {
          syrk(static_cast<T>(alpha), a.slice_rows(i * tile, tile), static_cast<T>(beta), target);
        });
      } else {
        multiply_serially(alpha, a.slice_rows(i * tile, tile), a.slice_rows(j * tile, tile).transposed(), beta, target);
      }
    });
  }

  void divide(const ArrayView& a, Triangle triangle, const ArrayView& out) override {
    over_strips(out, a.rows(), 1, [&](Index first, Index rows, Index /*part*/) {
      constexpr Index kLeaf = 64;  // OpenBLAS's own substitution runs at half the speed of its products.
      with_float(out.dtype, [&]<class T>(T) {
        divide_by_halves(
            a, triangle, out.slice_rows(first, rows), kLeaf,
            [&](const ArrayView& block, const ArrayView& part) { trsm<T>(block, triangle, part); },
            [](const ArrayView& x, const ArrayView& y, const ArrayView& z) { gemm<T>(-1, x, y, 1, z); });
      });
    });
  }

  bool has_failed(const ArrayView& failure, Index /*order*/) override { return *failure.as<double>() != 0; }

  void factor_leaf(const ArrayView& out, Index offset, const ArrayView& failure) override {
    const Index order = factor_serially(out);
    if (order != 0 && *failure.as<double>() == 0) *failure.as<double>() = static_cast<double>(offset + order);
  }

  std::vector<double> column_dots(const ArrayView& a, const ArrayView& b) override {
    std::vector<double> dots(a.cols());
    const Grid left(a);
    const Grid right(b);
    constexpr Index kGroup = 8;  // Columns that share the cache lines of either order of storage.
    const int threads = threads_for(threads_, static_cast<double>(a.size()));
    parallel_for(threads, ceil_div(a.cols(), kGroup), [&, rows = a.rows()](Index group) {
      const Index first = group * kGroup;
      const Index count = std::min(kGroup, a.cols() - first);
      std::array<double, kGroup> sums{};
      for (Index i = 0; i < rows; ++i) {
        for (Index j = 0; j < count; ++j) sums[j] += left(i, first + j) * right(i, first + j);
      }
      std::copy_n(sums.begin(), count, dots.begin() + first);
    });
    return dots;
  }

 private:
  static constexpr double kMultiplyAddsPerWave = 4e9;

  /// In waves of about a fifth of a second, between which Ctrl-C is heard.
  void run(Index tasks, double multiply_adds_each, FunctionRef<void(Index)> task) {
    constexpr double kPerSimpleOperation = 8;
    const int threads = threads_for(threads_, static_cast<double>(tasks) * multiply_adds_each / kPerSimpleOperation);
    const Index wave = threads * (2 + static_cast<Index>(kMultiplyAddsPerWave / (1 + multiply_adds_each)));
    for (Index first = 0; first < tasks; first += wave) {
      call_.poll();
      parallel_for(threads, std::min(wave, tasks - first), [&](Index i) { task(first + i); });
    }
  }

  /// `task(first, rows, part)` for strips of `out`, and for each of `parts` such matrices side by side.
  void over_strips(const ArrayView& out, Index depth, Index parts, FunctionRef<void(Index, Index, Index)> task) {
    // Each strip packs the other operand again, so they are as high as a wave allows. All threads get as many.
    const auto timely = static_cast<Index>(kMultiplyAddsPerWave / static_cast<double>(1 + out.cols() * depth));
    const Index highest = std::clamp(timely, 2 * block_order(), 8 * block_order());
    const Index strips = round_up(1 + out.rows() / highest, threads_ / parts);
    const Index rows = std::max<Index>(round_up(ceil_div(out.rows(), strips), 16), 32);
    run(ceil_div(out.rows(), rows) * parts, static_cast<double>(rows * out.cols() * depth),
        [&](Index tile) { task(tile / parts * rows, rows, tile % parts); });
  }

  Call& call_;
  int threads_;
};

}  // namespace

void multiply_serially(double alpha, const ArrayView& a, const ArrayView& b, double beta, const ArrayView& out) {
  with_float(out.dtype, [&]<class T>(T) { gemm(static_cast<T>(alpha), a, b, static_cast<T>(beta), out); });
}

void divide_serially(const ArrayView& a, Triangle triangle, const ArrayView& out) {
  with_float(out.dtype, [&]<class T>(T) { trsm<T>(a, triangle, out); });
}

Index factor_serially(const ArrayView& out) {
  Index order = 0;
  with_float(out.dtype, [&]<class T>(T) {
    const BlasMatrix<T> leaf(out);
    order = routine_for<T>(HR_BLAS(LAPACKE_spotrf_work), HR_BLAS(LAPACKE_dpotrf_work))(
        LAPACK_COL_MAJOR, leaf.transposed ? 'U' : 'L', narrow(out.rows()), leaf.data, leaf.leading);
  });
  // OpenBLAS takes a NaN for a positive pivot.
  const Index bad = first_not_finite_row(out.diagonal(), 1);
  return bad < (order == 0 ? out.rows() : order) ? bad + 1 : order;
}

void orthogonalize_serially(const ArrayView& columns, const ArrayView& r) {
  keep_blas_serial();
  const BlasMatrix<double> q(columns);
  const int rows = narrow(columns.rows());
  const int count = narrow(columns.cols());
  std::vector<double> scalars(count);
  HR_BLAS(LAPACKE_dgeqrf)(LAPACK_COL_MAJOR, rows, count, q.data, q.leading, scalars.data());
  for (Index i = 0; i < count; ++i) {
    for (Index j = 0; j < count; ++j) Grid(r).set(i, j, i <= j ? q.data[j * q.leading + i] : 0);
  }
  HR_BLAS(LAPACKE_dorgqr)(LAPACK_COL_MAJOR, rows, count, count, q.data, q.leading, scalars.data());
}

std::unique_ptr<Dense> make_cpu_dense(Call& call) { return std::make_unique<CpuDense>(call); }

std::string blas_description() {
#ifdef HEADRACE_SCIPY_OPENBLAS
  const std::string_view config = scipy_openblas_get_config();  // "OpenBLAS 0.3.30 DYNAMIC_ARCH ..."
  return fmt::format("{}, {} kernel", config.substr(0, config.find(' ', config.find(' ') + 1)),
                     scipy_openblas_get_corename());
#else
  return "the system's CBLAS and LAPACKE";
#endif
}

}  // namespace hr::linalg
