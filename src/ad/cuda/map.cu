// Element-wise operations. Floor: one pass over each operand that has data. A thread loads several elements before it
// looks at the operation.
#include "ad/cuda/kernels.h"
#include "runtime/cuda/launch.cuh"

namespace hr::ad::cuda {
namespace {

constexpr int kThreads = 256;

/// An element's coordinates.
class Element {
 public:
  __device__ Element(const MapJob& job, Index at, bool is_short) {
#pragma unroll
    for (int axis = 0; axis < MapJob::kAxes; ++axis) {
      place_[axis] = at;
      if (axis + 1 >= job.axes) {
        at = 0;
        continue;
      }
      at = is_short ? static_cast<unsigned>(at) / static_cast<unsigned>(job.extents[axis]) : at / job.extents[axis];
      place_[axis] -= at * job.extents[axis];
    }
  }

  __device__ Index in(const MapJob& job, const MapJob::Operand& operand) const {
    Index at = operand.offset + place_[0] * operand.strides[0];
    if (job.axes > 1) at += place_[1] * operand.strides[1];
    if (job.axes > 2) at += place_[2] * operand.strides[2] + place_[3] * operand.strides[3];
    return at;
  }

 private:
  Index place_[MapJob::kAxes];
};

template <int Each>
__device__ Index element_of(int turn) {
  return (Index{blockIdx.x} * Each + turn) * kThreads + threadIdx.x;
}

template <class T, Op First, Op Last, int Each>
__global__ void __launch_bounds__(kThreads) compute(const __grid_constant__ MapJob job, Index size) {
  T in[Each][MapJob::kInputs];
  Index targets[Each];
#pragma unroll
  for (int turn = 0; turn < Each; ++turn) {
    const Element element(job, min(element_of<Each>(turn), size - 1), size >> 32 == 0);
    targets[turn] = element.in(job, job.out);
#pragma unroll
    for (int k = 0; k < MapJob::kInputs; ++k) {
      const MapJob::Operand& operand = job.in[k];
      in[turn][k] = static_cast<T>(operand.constant);
      if (k < job.inputs && (std::is_integral_v<T> || operand.data != nullptr) && element_of<Each>(turn) < size) {
        in[turn][k] = operand.at<T>(element.in(job, operand));
      }
    }
  }
  with_op<First, Last>(job.op, [&](auto kind) {
#pragma unroll
    for (T(&x)[MapJob::kInputs] : in) {
      x[0] = apply<decltype(kind)::value>(x[0], x[1], x[2], x[3], static_cast<T>(job.s), static_cast<T>(job.t));
    }
  });
#pragma unroll
  for (int turn = 0; turn < Each; ++turn) {
    if (element_of<Each>(turn) < size) static_cast<T*>(job.out.data)[targets[turn]] = in[turn][0];
  }
}

template <class From, int Each>
__global__ void __launch_bounds__(kThreads) convert(const __grid_constant__ MapJob job, Index size) {
  From values[Each];
  Index targets[Each];
#pragma unroll
  for (int turn = 0; turn < Each; ++turn) {
    const Element element(job, min(element_of<Each>(turn), size - 1), size >> 32 == 0);
    targets[turn] = element.in(job, job.out);
    values[turn] = job.in[0].at<From>(element.in(job, job.in[0]));
  }
  const auto store = [&]<class To>(To /*type*/) {
#pragma unroll
    for (int turn = 0; turn < Each; ++turn) {
      if (element_of<Each>(turn) < size) static_cast<To*>(job.out.data)[targets[turn]] = static_cast<To>(values[turn]);
    }
  };
  if (job.out.dtype == DType::float32) return store(float{});
  if (job.out.dtype == DType::float64) return store(double{});
  if (job.out.dtype == DType::int32) return store(std::int32_t{});
  if (job.out.dtype == DType::int64) return store(Index{});
  store(std::uint8_t{});
}

}  // namespace

void map(Queue queue, const MapJob& job) {
  constexpr int kEach = 4;
  const auto launch = [&](auto kernel, int each) {
    const auto blocks = static_cast<unsigned>(ceil_div(job.size(), each * kThreads));
    hr::cuda::launch(queue, kernel, {blocks, kThreads}, job, job.size());
  };
  if (job.op == Op::convert) {
    return with_element(job.in[0].dtype, [&]<class From>(From) { launch(convert<From, kEach>, kEach); });
  }
  if (job.out.dtype == DType::int64) return launch(compute<Index, Op::add, Op::modulo, 2>, 2);
  with_float(job.out.dtype, [&]<class T>(T) {
    // Apart, since the library's functions take many registers.
    if (job.op >= Op::exp) return launch(compute<T, Op::exp, Op::arctan2, 1>, 1);
    launch(compute<T, Op::add, Op::rint, kEach>, kEach);
  });
}

}  // namespace hr::ad::cuda
