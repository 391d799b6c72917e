#include "ad/cuda/sweep.h"
#include "expr/cuda/compiler.h"
#include "runtime/cuda/pools.h"
#include "runtime/gpu.h"

namespace hr::ad {
namespace {

using hr::cuda::check;

/// A place's device is current while this lives.
class Visit {
 public:
  explicit Visit(const Place& place) : current_(place.device.index), queue_{static_cast<cudaStream_t>(place.stream)} {
    check(cudaDeviceGetAttribute(&queue_.multiprocessors, cudaDevAttrMultiProcessorCount, place.device.index));
  }
  cuda::Queue queue() const { return queue_; }

 private:
  hr::cuda::CurrentDevice current_;
  cuda::Queue queue_;
};

/// A report on the device, and the pinned memory by which it comes back.
struct Reports {
  Reports() {
    check(cudaMalloc(reinterpret_cast<void**>(&on_device), sizeof(RowReport)));
    check(cudaHostAlloc(reinterpret_cast<void**>(&on_host), sizeof(RowReport), cudaHostAllocPortable));
  }

  RowReport* on_device = nullptr;
  RowReport* on_host = nullptr;
};

/// Pinned, so that a kernel writes it where the host reads it.
struct Alarm {
  Alarm() {
    check(cudaHostAlloc(reinterpret_cast<void**>(&flag), sizeof(int), cudaHostAllocPortable | cudaHostAllocMapped));
  }

  int* flag = nullptr;
};

/// A stream whose blocks go before those of a kernel that is already running, and the event that it follows.
struct SideStream {
  SideStream() {
    int highest = 0;
    check(cudaDeviceGetStreamPriorityRange(nullptr, &highest));
    check(cudaStreamCreateWithPriority(&stream, cudaStreamNonBlocking, highest));
    check(cudaEventCreateWithFlags(&start, cudaEventDisableTiming));
  }

  cudaStream_t stream = nullptr;
  cudaEvent_t start = nullptr;
};

class GpuSweeper final : public Sweeper {
 public:
  explicit GpuSweeper(const Sweep& sweep) : sweep_(sweep), source_(sweep), kernel_(source_.text(), {}) {}

  void run(const Place& place, const SweepJob& job) const override {
    std::vector<Index> words = source_.words(sweep_, job);
    void* argument = words.data();
    kernel_.launch(Visit(place).queue(), ceil_div(sweep_.rows(), source_.threads()), source_.threads(), {&argument, 1});
  }

 private:
  const Sweep& sweep_;
  cuda::SweepSource source_;
  expr::cuda::Kernel kernel_;
};

class GpuEngine final : public Engine {
 public:
  std::shared_ptr<void> allocate(const Place& place, Index bytes) override {
    return gpu(place.device).allocate_recycled(place.device, bytes);
  }

  void transfer(const Place& place, const void* from, void* to, Index bytes) override {
    const Visit visit(place);
    if (bytes > 0) check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, visit.queue().stream));
    check(cudaStreamSynchronize(visit.queue().stream));
  }

  void wait(const Place& place, void* stream) override {
    const Visit visit(place);
    check(cudaStreamSynchronize(static_cast<cudaStream_t>(stream)));
  }

  void overlap(const Place& place, const std::function<void()>& large,
               const std::function<void(const Place&)>& small) override {
    const Visit visit(place);
    const std::shared_ptr<SideStream> side = hr::cuda::Shelf<SideStream>::borrow(place.device.index);
    check(cudaEventRecord(side->start, visit.queue().stream));
    large();
    check(cudaStreamWaitEvent(side->stream, side->start));
    Place beside = place;
    beside.stream = side->stream;
    try {
      small(beside);
    } catch (...) {
      cudaStreamSynchronize(side->stream);  // The arrays are about to be freed.
      throw;
    }
    check(cudaStreamSynchronize(side->stream));
    check(cudaStreamSynchronize(visit.queue().stream));
  }

  void map(const Place& place, const MapJob& job) override { cuda::map(Visit(place).queue(), job); }
  void run(const Place& place, const Span& span, const Task& task) override {
    cuda::run(Visit(place).queue(), span, task);
  }

  void sort(const Place& place, const Index* keys, Index count, int bits, Index* order) override {
    const Visit visit(place);
    const std::shared_ptr<void> workspace =
        ad::allocate(place, cuda::sort(visit.queue(), nullptr, keys, count, bits, order));
    cuda::sort(visit.queue(), workspace.get(), keys, count, bits, order);
  }

  std::unique_ptr<Sweeper> prepare(const Place& place, const Sweep& sweep) override {
    const Visit visit(place);
    return std::make_unique<GpuSweeper>(sweep);
  }

  std::shared_ptr<int> alarm(const Place& place) override {
    const Visit visit(place);
    const std::shared_ptr<Alarm> own = hr::cuda::Shelf<Alarm>::borrow(place.device.index);
    *own->flag = 0;
    return {own, own->flag};
  }

  int widest_row() const override { return cuda::kWidestRow; }

  RowReport simplify(const Place& place, const RowJob& job) override {
    const Visit visit(place);
    cudaStream_t stream = visit.queue().stream;
    const std::shared_ptr<Reports> reports = hr::cuda::Shelf<Reports>::borrow(place.device.index);
    const auto simplify_rows = job.width > cuda::kWidestShortRow ? cuda::simplify_long_rows : cuda::simplify_short_rows;
    for (RowJob attempt = job;; attempt.is_spread = true) {
      check(cudaMemsetAsync(reports->on_device, 0, sizeof(RowReport), stream));
      simplify_rows(visit.queue(), attempt, reports->on_device);
      check(cudaMemcpyAsync(reports->on_host, reports->on_device, sizeof(RowReport), cudaMemcpyDeviceToHost, stream));
      check(cudaStreamSynchronize(stream));
      RowReport report = *reports->on_host;
      report.is_spread = attempt.is_spread ? 1 : 0;
      if (report.is_unsortable == 0 || attempt.is_spread || job.index_type == DType::int64) return report;
    }
  }
};

}  // namespace

extern "C" Engine* headrace_cuda_ad() {
  static GpuEngine engine;
  return &engine;
}

}  // namespace hr::ad
