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

/// One handle for the caller's stream, and one for an urgent stream beside it.
struct Handles {
  std::array<cublasHandle_t, 2> cublas{};
  cudaStream_t urgent = nullptr;
  cudaEvent_t event = nullptr;

  Handles() {
    int highest = 0;
    for (cublasHandle_t& handle : cublas) check(cublasCreate(&handle));
    hr::cuda::check(cudaDeviceGetStreamPriorityRange(nullptr, &highest));
    hr::cuda::check(cudaStreamCreateWithPriority(&urgent, cudaStreamNonBlocking, highest));
    hr::cuda::check(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
  }

  void order(cudaStream_t first, cudaStream_t then) const {
    hr::cuda::check(cudaEventRecord(event, first));
    hr::cuda::check(cudaStreamWaitEvent(then, event));
  }
};

cublasOperation_t transpose_if(bool condition) { return condition ? CUBLAS_OP_T : CUBLAS_OP_N; }
cublasFillMode_t upper_if(bool condition) { return condition ? CUBLAS_FILL_MODE_UPPER : CUBLAS_FILL_MODE_LOWER; }

class CudaDense final : public Dense {
 public:
  CudaDense(Call& call, hr::cuda::CudaExecutor& gpu) : Dense(gpu), call_(call), queue_(gpu.queue()) {}

  // More makes no difference to float64 products of these shapes.
  Index workspace_bytes() const override { return Index{256} << 10; }

  Index block_order() const override { return 1024; }
  Index tile_order() const override { return 2 * block_order(); }
  Index leaf_order() const override { return cuda::kLeafOrder; }

  void overlap(const std::function<void()>& urgent, const std::function<void()>& bulk) override {
    const Handles& both = handles();
    cudaStream_t usual = queue_.stream;
    both.order(usual, both.urgent);
    bulk();  // Its few launches go first, so that the device is busy while the host issues the others.
    queue_.stream = both.urgent;
    try {
      urgent();
    } catch (...) {
      cudaStreamSynchronize(both.urgent);  // Its arrays are about to be freed in the order of the other stream.
      queue_.stream = usual;
      throw;
    }
    queue_.stream = usual;
    both.order(both.urgent, usual);
  }

  void multiply(double alpha, const ArrayView& a, const ArrayView& b, double beta, const ArrayView& out) override {
    with_float(out.dtype, [&]<class T>(T) { gemm(static_cast<T>(alpha), a, b, static_cast<T>(beta), out); });
  }

  void square(double alpha, const ArrayView& a, double beta, const ArrayView& out) override {
    with_float(out.dtype, [&]<class T>(T) {
      const BlasMatrix<T> factor(a);
      const BlasMatrix<T> result(out);
      const std::array scalars{static_cast<T>(alpha), static_cast<T>(beta)};
      check(routine_for<T>(cublasSsyrk_64, cublasDsyrk_64)(
          handle(), upper_if(result.stores_upper(Triangle::lower)), transpose_if(factor.transposed), a.rows(), a.cols(),
          &scalars.front(), factor.data, factor.leading, &scalars.back(), result.data, result.leading));
    });
  }

  void divide(const ArrayView& a, Triangle triangle, const ArrayView& out) override {
    // cuBLAS's own substitution is a long chain of slow steps, which look-ahead cannot hide.
    divide_by_halves(
        a, triangle, out, cuda::kSubstitutionOrder,
        [&](const ArrayView& block, const ArrayView& part) {
          cuda::substitute(queue_, block, triangle == Triangle::upper, part);
        },
        [&](const ArrayView& x, const ArrayView& y, const ArrayView& z) { multiply(-1, x, y, 1, z); });
  }

  bool has_failed(const ArrayView& failure, Index order) override {
    constexpr Index kLongStep = 30000;  // About 20 ms, beside which the wait costs nothing.
    if (order < kLongStep) return false;
    double minor = 0;
    device().copy(failure, ArrayView(&minor, {1}));
    call_.poll();
    return minor != 0;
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
  template <class T>
  // NOLINTNEXTLINE(misc-no-recursion): once, to make `out` column-major
  void gemm(T alpha, const ArrayView& a, const ArrayView& b, T beta, const ArrayView& out) {
    const BlasMatrix<T> left(a);
    const BlasMatrix<T> right(b);
    const BlasMatrix<T> result(out);
    if (out.cols() == 1) {
      const ArrayView stored = left.transposed ? a.transposed() : a;
      check(routine_for<T>(cublasSgemv_64, cublasDgemv_64)(handle(), transpose_if(left.transposed), stored.rows(),
                                                           stored.cols(), &alpha, left.data, left.leading, right.data,
                                                           right.step(), &beta, result.data, result.step()));
    } else if (result.transposed) {
      gemm(alpha, b.transposed(), a.transposed(), beta, out.transposed());
    } else {
      check(routine_for<T>(cublasSgemm_64, cublasDgemm_64)(
          handle(), transpose_if(left.transposed), transpose_if(right.transposed), out.rows(), out.cols(), a.cols(),
          &alpha, left.data, left.leading, right.data, right.leading, &beta, result.data, result.leading));
    }
  }

  const Handles& handles() {
    if (!handles_) {
      workspace_ = device().allocate({2, workspace_bytes() / 2 / size_of(DType::float64)});
      handles_ = hr::cuda::Shelf<Handles>::borrow(device().device().index);
      for (const int i : {0, 1}) {
        const ArrayView half = workspace_.slice_rows(i, 1);
        check(cublasSetStream(handles_->cublas.at(i), i == 0 ? queue_.stream : handles_->urgent));
        check(cublasSetWorkspace(handles_->cublas.at(i), half.data, half.bytes()));
      }
    }
    return *handles_;
  }

  cublasHandle_t handle() { return handles().cublas.at(queue_.stream == handles().urgent ? 1 : 0); }

  Call& call_;
  hr::cuda::Queue queue_;
  Array workspace_;
  std::shared_ptr<Handles> handles_;
};

}  // namespace

extern "C" Dense* headrace_cuda_dense(Call& call, Executor& device) {
  return new CudaDense(call, dynamic_cast<hr::cuda::CudaExecutor&>(device));
}

}  // namespace hr::linalg
