#include "runtime/cuda/executor.h"

#include <fmt/format.h>

#include <cstdlib>
#include <limits>

#include "headrace/error.h"
#include "runtime/cuda/elementwise.h"
#include "runtime/host_memory.h"
#include "runtime/ledger.h"

namespace hr::cuda {

namespace {

bool is_being_captured(cudaStream_t stream) {
  cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
  check(cudaStreamIsCapturing(stream, &status));
  return status != cudaStreamCaptureStatusNone;
}

/// Trying would destroy the caller's graph.
void refuse_if(bool is_captured) {
  if (is_captured) {
    throw InputError(
        "a CUDA graph is being captured, but this call must wait for the GPU; make it outside the capture.");
  }
}

}  // namespace

struct CudaExecutor::Lanes {
  cudaStream_t upload = nullptr;
  cudaStream_t download = nullptr;
  cudaStream_t compute = nullptr;  // For a worker that is not on the caller's stream.
  std::array<std::array<cudaEvent_t, kMaxSlots>, 3> marks{};

  Lanes() {
    for (cudaStream_t* stream : {&upload, &download, &compute}) {
      check(cudaStreamCreateWithFlags(stream, cudaStreamNonBlocking));
    }
    for (auto& lane : marks) {
      for (cudaEvent_t& event : lane) check(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
    }
  }

  cudaEvent_t mark(Lane lane, int slot) const { return marks.at(static_cast<std::size_t>(lane)).at(slot); }
};

CudaExecutor::CudaExecutor(Card& card, PinnedPool& pinned, const Context& context, const Seat& seat, Executor& host)
    : Executor(card.info.device, context.memory.value_or(card.info.memory / 2) / seat.sharers),
      card_(card),
      pinned_(pinned),
      host_(host),
      context_(context),
      current_(card.info.device.index),
      lanes_(Shelf<Lanes>::borrow(card.info.device.index)),
      queue_{seat.leads ? static_cast<cudaStream_t>(context.stream) : lanes_->compute, card.multiprocessors},
      captured_(is_being_captured(queue_.stream)) {
  if (!card.has_code) card.has_code = has_kernels();
  if (!card.has_code) {
    throw DeviceError(
        fmt::format("this build has no code for the {} (sm_{}); it needs sm_80 or later, and a build "
                    "whose HEADRACE_CUDA_ARCHITECTURES covers the card.",
                    card.info.name, card.info.capability));
  }
}

CudaExecutor::~CudaExecutor() {
  if (captured_) return;
  if (!left_running_) cudaStreamSynchronize(queue_.stream);
  card_.pool.trim(std::min(budget(), card_.kept_bytes()));
  pinned_.trim(std::min(budget(), kKeptPinnedBytes));
}

bool CudaExecutor::is_hopper() const {
#ifdef HEADRACE_HOPPER
  constexpr int kHopper = 90;
  const char* portable = std::getenv("HEADRACE_CUDA_PORTABLE");  // NOLINT(concurrency-mt-unsafe): only read
  return card_.info.capability == kHopper && (portable == nullptr || std::string_view(portable) != "1");
#else
  return false;
#endif
}

std::shared_ptr<void> CudaExecutor::acquire(Index bytes) {
  if (!captured_ || !context_.allocate_captured) return card_.pool.acquire(bytes, queue_.stream);
  // The caller's library knows how long its graph lives.
  const auto block =
      std::make_shared<Array>(context_.allocate_captured({ceil_div(bytes, 4)}, DType::float32, device()));
  return {block, block->data};
}

void CudaExecutor::assign(const ArrayView& out, const Formula& formula) {
  const bool flip = out.is_column_major();
  cuda::assign(queue_, flip ? out.transposed() : out, flip ? formula.transposed() : formula);
}

void CudaExecutor::assign_lower(const ArrayView& out, const Formula& formula) {
  cuda::assign_lower(queue_, out, formula);
}

void CudaExecutor::take(const ArrayView& from, const ArrayView& indices, const ArrayView& out) {
  cuda::take(queue_, from, indices, out);
}

void CudaExecutor::mirror(const ArrayView& square) { cuda::mirror(queue_, square); }

void CudaExecutor::flag_not_finite(const ArrayView& values, Part part, Index* flag) {
  cuda::flag_not_finite(queue_, values, part, flag);
}

IndexFaults CudaExecutor::survey_indices(const ArrayView& indptr, const ArrayView& indices, Index width) {
  const Array answer = allocate_pinned({2}, DType::int64);
  auto* faults = new (answer.data) IndexFaults;
  cuda::survey_indices(queue_, indptr, indices, width, faults);
  synchronize();
  return *faults;
}

void CudaExecutor::synchronize() {
  refuse_if(captured_);
  check(cudaStreamSynchronize(queue_.stream));
}

// NOLINTNEXTLINE(misc-no-recursion): once, to make `out` row-major
void CudaExecutor::copy(const ArrayView& from, const ArrayView& out) {
  if (out.size() == 0) return;
  if (out.is_column_major()) {
    copy(from.transposed(), out.transposed());
  } else if (from.dtype == out.dtype && from.is_contiguous() && out.is_contiguous()) {
    transfer(Lane::compute, from, out);
    // CUDA has already copied pageable memory aside when it returns, but reads pinned memory later.
    if (!out.device.is_gpu() || (!from.device.is_gpu() && is_pinned(from))) synchronize();
  } else if (from.device == out.device) {
    assign(out, just(from));
  } else {
    copy_through_pinned(from, out);
  }
}

// Kernels address pinned memory directly, so each side converts its own layout and the device needs no buffer.
void CudaExecutor::copy_through_pinned(const ArrayView& from, const ArrayView& out) {
  constexpr Index kPieceBytes = Index{8} << 20;
  const Index row_bytes = out.cols() * size_of(out.dtype);
  const Index rows = std::clamp<Index>(std::min(kPieceBytes, budget() / 8) / row_bytes, 1, out.rows());
  const Array pinned = allocate_pinned({rows, out.cols()}, out.dtype);
  for (Index first = 0; first < out.rows(); first += rows) {
    const ArrayView source = from.slice_rows(first, rows);
    const ArrayView target = out.slice_rows(first, rows);
    const ArrayView piece = pinned.slice_rows(0, target.rows());
    if (out.device.is_gpu()) {
      host_.copy(source, piece);
      assign(target, just(piece));
      synchronize();
    } else {
      assign(piece, just(source));
      synchronize();
      host_.copy(piece, target);
    }
  }
}

Array CudaExecutor::allocate_pinned(const Shape& shape, DType dtype) {
  refuse_if(captured_);
  const Index bytes = checked_bytes(shape, dtype);
  const std::shared_ptr<void> memory = pinned_.acquire(bytes);
  count_memory(Device::cpu(), bytes);
  const auto release = [bytes, memory](void* /*data*/) { count_memory(Device::cpu(), -bytes); };
  return {ArrayView(memory.get(), dtype, shape), std::shared_ptr<void>(memory.get(), release)};
}

bool CudaExecutor::is_pinned(const ArrayView& host) {
  const auto pinned_at = [](const char* byte) {
    cudaPointerAttributes attributes{};
    check(cudaPointerGetAttributes(&attributes, byte));
    return attributes.type == cudaMemoryTypeHost;
  };
  Index last = 0;
  for (int axis = 0; axis < host.ndim(); ++axis) last += (host.shape[axis] - 1) * host.strides[axis];
  return pinned_at(host.as<char>()) && pinned_at(host.as<char>() + (last + 1) * size_of(host.dtype) - 1);
}

cudaStream_t CudaExecutor::stream_of(Lane lane) const {
  if (lane == Lane::compute) return queue_.stream;
  return lane == Lane::upload ? lanes_->upload : lanes_->download;
}

void CudaExecutor::transfer(Lane lane, const ArrayView& from, const ArrayView& out) {
  const auto pitch = [](const ArrayView& array) { return array.strides[1] * size_of(array.dtype); };
  const auto has_gaps = [](const ArrayView& array) {
    return array.ndim() == 2 && !array.is_contiguous() && !array.transposed().is_contiguous();
  };
  if (!has_gaps(from) && !has_gaps(out)) {
    check(cudaMemcpyAsync(out.data, from.data, out.bytes(), cudaMemcpyDefault, stream_of(lane)));
    return;
  }
  const Index column = out.rows() * size_of(out.dtype);
  if (std::max(pitch(from), pitch(out)) <= std::numeric_limits<int>::max()) {  // The copy engine's limit.
    check(cudaMemcpy2DAsync(out.data, pitch(out), from.data, pitch(from), column, out.cols(), cudaMemcpyDefault,
                            stream_of(lane)));
    return;
  }
  for (Index j = 0; j < out.cols(); ++j) {
    check(cudaMemcpyAsync(out.slice_cols(j, 1).data, from.slice_cols(j, 1).data, column, cudaMemcpyDefault,
                          stream_of(lane)));
  }
}

void CudaExecutor::mark(Lane lane, int slot) { check(cudaEventRecord(lanes_->mark(lane, slot), stream_of(lane))); }

void CudaExecutor::follow(Lane follower, Lane leader, int slot) {
  check(cudaStreamWaitEvent(stream_of(follower), lanes_->mark(leader, slot)));
}

void CudaExecutor::wait(Lane lane, int slot) {
  refuse_if(captured_);
  check(cudaEventSynchronize(lanes_->mark(lane, slot)));
}

void CudaExecutor::drain() noexcept {
  if (captured_) return;
  for (const Lane lane : {Lane::upload, Lane::compute, Lane::download}) cudaStreamSynchronize(stream_of(lane));
}

}  // namespace hr::cuda
