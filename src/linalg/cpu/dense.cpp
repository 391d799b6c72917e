// BLAS on one thread, and parallelism from our own tiles: the result of a tile does not depend on who computes it.
#include "linalg/dense.h"

#include <cblas.h>
#include <fmt/format.h>
#include <lapacke.h>

#include <algorithm>
#include <cmath>

#include "runtime/cpu/threads.h"

#ifdef HEADRACE_SCIPY_OPENBLAS
#define HR_BLAS(name) scipy_##name
#else
#define HR_BLAS(name) name
#endif

namespace hr::linalg {
namespace {

int narrow(Index extent) { return static_cast<int>(extent); }
CBLAS_TRANSPOSE transpose_if(bool condition) { return condition ? CblasTrans : CblasNoTrans; }
CBLAS_UPLO lower_triangle_of(const BlasMatrix& matrix) { return matrix.transposed ? CblasUpper : CblasLower; }

// NOLINTNEXTLINE(misc-no-recursion): once, to make `out` column-major
void gemm(double alpha, const ArrayView& a, const ArrayView& b, double beta, const ArrayView& out) {
  const BlasMatrix left(a);
  const BlasMatrix right(b);
  const BlasMatrix result(out);
  if (result.transposed) {
    gemm(alpha, b.transposed(), a.transposed(), beta, out.transposed());
    return;
  }
  HR_BLAS(cblas_dgemm)(CblasColMajor, transpose_if(left.transposed), transpose_if(right.transposed), narrow(out.rows()),
                       narrow(out.cols()), narrow(a.cols()), alpha, left.data, left.leading, right.data, right.leading,
                       beta, result.data, result.leading);
}

void syrk(double alpha, const ArrayView& a, double beta, const ArrayView& out) {
  const BlasMatrix factor(a);
  const BlasMatrix result(out);
  HR_BLAS(cblas_dsyrk)(CblasColMajor, lower_triangle_of(result), transpose_if(factor.transposed), narrow(a.rows()),
                       narrow(a.cols()), alpha, factor.data, factor.leading, beta, result.data, result.leading);
}

void trsm(const ArrayView& lower, const ArrayView& out) {
  const BlasMatrix triangle(lower);
  const BlasMatrix result(out);
  const ArrayView stored = result.transposed ? out.transposed() : out;
  HR_BLAS(cblas_dtrsm)(CblasColMajor, result.transposed ? CblasLeft : CblasRight, lower_triangle_of(triangle),
                       transpose_if(result.transposed == triangle.transposed), CblasNonUnit, narrow(stored.rows()),
                       narrow(stored.cols()), 1, triangle.data, triangle.leading, result.data, result.leading);
}

class CpuDense final : public Dense {
 public:
  explicit CpuDense(Call& call) : Dense(call.host()), call_(call), threads_(call.host().threads()) {
#ifdef HEADRACE_SCIPY_OPENBLAS
    // On every call, because threadpoolctl finds and changes all copies of OpenBLAS in a process.
    if (scipy_openblas_get_num_threads() != 1) scipy_openblas_set_num_threads(1);
#endif
  }

  Index workspace_bytes() const override { return 0; }
  double flops_per_second() const override { return 4e10 * threads_; }
  Index block_order() const override { return 256; }
  Index leaf_order() const override { return block_order(); }

  void multiply(double alpha, const ArrayView& a, const ArrayView& b, double beta, const ArrayView& out) override {
    over_strips(out, a.cols(), [&](Index first, Index rows) {
      gemm(alpha, a.slice_rows(first, rows), b, beta, out.slice_rows(first, rows));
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
        syrk(alpha, a.slice_rows(i * tile, tile), beta, target);
      } else {
        gemm(alpha, a.slice_rows(i * tile, tile), a.slice_rows(j * tile, tile).transposed(), beta, target);
      }
    });
  }

  void divide_by_transposed(const ArrayView& lower, const ArrayView& out) override {
    over_strips(out, lower.rows(), [&](Index first, Index rows) { trsm(lower, out.slice_rows(first, rows)); });
  }

  void factor_leaf(const ArrayView& out, Index offset, const ArrayView& failure) override {
    const BlasMatrix leaf(out);
    Index order = HR_BLAS(LAPACKE_dpotrf_work)(LAPACK_COL_MAJOR, leaf.transposed ? 'U' : 'L', narrow(out.rows()),
                                               leaf.data, leaf.leading);
    // OpenBLAS takes a NaN for a positive pivot.
    if (const Index bad = first_not_finite_row(out.diagonal(), 1); order == 0 && bad < out.rows()) order = bad + 1;
    if (order != 0 && *failure.as<double>() == 0) *failure.as<double>() = static_cast<double>(offset + order);
  }

  std::vector<double> column_dots(const ArrayView& a, const ArrayView& b) override {
    std::vector<double> dots(a.cols());
    const Grid left(a);
    const Grid right(b);
    for (Index i = 0; i < a.rows(); ++i) {
      for (Index j = 0; j < a.cols(); ++j) dots[j] += left(i, j) * right(i, j);
    }
    return dots;
  }

 private:
  /// In waves of about a fifth of a second, between which Ctrl-C is heard.
  void run(Index tasks, double multiply_adds_each, const std::function<void(Index)>& task) {
    constexpr double kMultiplyAddsPerWave = 4e9;
    constexpr double kPerSimpleOperation = 4;
    const int threads = threads_for(threads_, static_cast<double>(tasks) * multiply_adds_each / kPerSimpleOperation);
    const Index wave = threads * (2 + static_cast<Index>(kMultiplyAddsPerWave / (1 + multiply_adds_each)));
    for (Index first = 0; first < tasks; first += wave) {
      call_.poll();
      parallel_for(threads, std::min(wave, tasks - first), [&](Index i) { task(first + i); });
    }
  }

  void over_strips(const ArrayView& out, Index depth, const std::function<void(Index, Index)>& task) {
    const Index rows = std::clamp<Index>(round_up(ceil_div(out.rows(), threads_), 16), 32, 2 * block_order());
    run(ceil_div(out.rows(), rows), static_cast<double>(rows * out.cols() * depth),
        [&](Index strip) { task(strip * rows, rows); });
  }

  Call& call_;
  int threads_;
};

}  // namespace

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
