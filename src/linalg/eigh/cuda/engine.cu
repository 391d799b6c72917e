// The GPU as a backend of the algorithms that all devices share.
#include "linalg/eigh/cuda/solver.h"
#include "linalg/eigh/cuda/stages.h"
#include "linalg/eigh/engine_on.h"
#include "runtime/cuda/launch.cuh"

namespace hr::linalg::spectral {
namespace cuda {

/// A word that kernels write and the host reads.
struct Flag {
  int* word = nullptr;

  Flag() { hr::cuda::check(cudaHostAlloc(&word, sizeof(int), cudaHostAllocPortable | cudaHostAllocMapped)); }
};

class Backend {
 public:
  explicit Backend(hr::cuda::CudaExecutor& gpu) : gpu_(&gpu) {}

  Executor& executor() const { return *gpu_; }

  template <class T>
  Index solver_bytes(Index count, int n, bool jacobi, bool vectors) const {
    return cuda::solver_bytes<T>(*gpu_, count, n, jacobi, vectors);
  }
  template <class T>
  void solve(const Problem<T>& problem) {
    cuda::solve(*gpu_, problem);
  }
  template <class T>
  void multiply(const Product<T>& product) {
    cuda::multiply(gpu_->queue(), product);
  }

  template <class Task>
  struct ByMatrix {
    Task task;
    unsigned cols;

    __device__ void operator()(Index b, Index element) const {
      const auto at = static_cast<unsigned>(element);
      task(b, static_cast<int>(at / cols), static_cast<int>(at % cols));
    }
  };

  template <class Task>
  void each(Index count, Index rows, Index cols, const Task& task) {
    hr::cuda::for_each(gpu_->queue(), count, rows * cols, ByMatrix<Task>{task, static_cast<unsigned>(cols)});
  }

  bool has_faults(const ArrayView& status) {
    const std::shared_ptr<Flag> flag = hr::cuda::Shelf<Flag>::borrow(gpu_->device().index);
    int* word = flag->word;
    const std::int32_t* statuses = status.as<std::int32_t>();
    *word = 0;
    hr::cuda::for_each(gpu_->queue(), status.size(), 1, [=] __device__(Index b, Index /*col*/) {
      if (statuses[b] != 0) *word = 1;
    });
    gpu_->synchronize();
    return *word != 0;
  }

 private:
  hr::cuda::CudaExecutor* gpu_;
};

}  // namespace cuda

extern "C" Engine* headrace_cuda_eigh(Executor& device) {
  return new EngineOn(cuda::Backend(dynamic_cast<hr::cuda::CudaExecutor&>(device)));
}

}  // namespace hr::linalg::spectral
