#include "linalg/dense.h"

#include <cublas_v2.h>

#include "linalg/cuda/kernels.h"
#include "runtime/cuda/executor.h"

namespace hr::linalg {
namespace {

void check(cublasStatus_t status) {
  if (status == CUBLAS_STATUS_ALLOC_FAILED) hr::cuda::check(cudaErrorMemoryAllocation);
  if (status != CUBLAS_STATUS_SUCCESS)
    throw DeviceError(fmt::format("cuBLAS reports: {}", cublasGetStatusString(status)));
}

struct Handle {
  cublasHandle_t cublas = nullptr;
  Handle() { check(cublasCreate(&cublas)); }
};

cublasOperation_t transpose_if(bool condition) { return condition ? CUBLAS_OP_T : CUBLAS_OP_N; }
cublasFillMode_t lower_triangle_of(const BlasMatrix& matrix) {
  return matrix.transposed ? CUBLAS_FILL_MODE_UPPER : CUBLAS_FILL_MODE_LOWER;
}

class CudaDense final : public Dense {
 public:
  explicit CudaDense(hr::cuda::CudaExecutor& gpu) : Dense(gpu), queue_(gpu.queue()) {}

  Index workspace_bytes() const override { return Index{getenv("TUNE_WS") ? atoi(getenv("TUNE_WS")) : 256} << 10; }
  double flops_per_second() const override { return 3.5e11 * queue_.multiprocessors; }
  Index block_order() const override { return getenv("TUNE_BLOCK") ? atoi(getenv("TUNE_BLOCK")) : 1024; }
  Index leaf_order() const override { return cuda::kLeafOrder; }

  // NOLINTNEXTLINE(misc-no-recursion): once, to make `out` column-major
  void multiply(double alpha, const ArrayView& a, const ArrayView& b, double beta, const ArrayView& out) override {
    const BlasMatrix left(a);
    const BlasMatrix right(b);
    const BlasMatrix result(out);
    if (result.transposed) {
      multiply(alpha, b.transposed(), a.transposed(), beta, out.transposed());
    } else if (out.cols() == 1 && !right.transposed) {
      const ArrayView stored = left.transposed ? a.transposed() : a;
      check(cublasDgemv_64(handle(), transpose_if(left.transposed), stored.rows(), stored.cols(), &alpha, left.data,
                           left.leading, right.data, 1, &beta, result.data, 1));
    } else {
      check(cublasDgemm_64(handle(), transpose_if(left.transposed), transpose_if(right.transposed), out.rows(),
                           out.cols(), a.cols(), &alpha, left.data, left.leading, right.data, right.leading, &beta,
                           result.data, result.leading));
    }
  }

  void add_gram(double alpha, const ArrayView& a, const ArrayView& out) override {
    const BlasMatrix factor(a);
    const BlasMatrix result(out);
    const double one = 1;
    check(cublasDsyrk_64(handle(), lower_triangle_of(result), transpose_if(factor.transposed), a.rows(), a.cols(),
                         &alpha, factor.data, factor.leading, &one, result.data, result.leading));
  }

  void divide_by_transposed(const ArrayView& lower, const ArrayView& out) override {
    const BlasMatrix triangle(lower);
    const BlasMatrix result(out);
    const ArrayView stored = result.transposed ? out.transposed() : out;
    const double one = 1;
    check(cublasDtrsm_64(handle(), result.transposed ? CUBLAS_SIDE_LEFT : CUBLAS_SIDE_RIGHT,
                         lower_triangle_of(triangle), transpose_if(result.transposed == triangle.transposed),
                         CUBLAS_DIAG_NON_UNIT, stored.rows(), stored.cols(), &one, triangle.data, triangle.leading,
                         result.data, result.leading));
  }

  void factor_leaf(const ArrayView& out, Index offset, const ArrayView& failure) override {
    cuda::factor_leaf(queue_, out, offset, failure);
  }

  std::vector<double> column_dots(const ArrayView& a, const ArrayView& b) override {
    std::vector<double> dots(a.cols());
    const Array on_device = device().allocate({a.cols()});
    cuda::column_dots(queue_, a, b, on_device);
    device().copy(on_device, ArrayView(dots.data(), on_device.shape));
    return dots;
  }

 private:
  cublasHandle_t handle() {
    if (!handle_) {
      workspace_ = device().allocate_bytes(workspace_bytes());
      handle_ = hr::cuda::Shelf<Handle>::borrow(device().device().index);
      check(cublasSetStream(handle_->cublas, queue_.stream));
      check(cublasSetWorkspace(handle_->cublas, workspace_.data, workspace_.bytes()));
    }
    return handle_->cublas;
  }

  hr::cuda::Queue queue_;
  Array workspace_;
  std::shared_ptr<Handle> handle_;
};

}  // namespace

extern "C" Dense* headrace_cuda_dense(Executor& device) {
  return new CudaDense(dynamic_cast<hr::cuda::CudaExecutor&>(device));
}

}  // namespace hr::linalg
