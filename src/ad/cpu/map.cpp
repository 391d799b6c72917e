// Element-wise operations over tiles. What is not contiguous is first gathered into the first cache.
#include <algorithm>

#include "ad/cpu/loops.h"
#include "runtime/cpu/simd.h"
#include "runtime/cpu/threads.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ad/cpu/map.cpp"
#include <hwy/foreach_target.h>
// After foreach_target.h, which includes this file again for each target.
#include "expr/cpu/library-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hr::ad::cpu::HWY_NAMESPACE {

constexpr int kTile = 512;

template <class T>
using Loop = void (*)(const T* const* in, T s, T t, T* out, int count);

template <Op Kind, class T>
void simple_loop(const T* const* in, T s, T t, T* out, int count) {
  const T* const a = in[0];
  const T* const b = in[1];
  const T* const c = in[2];
  const T* const d = in[3];
  // `out` may be an input, but never a shifted one.
#pragma omp simd
  for (int i = 0; i < count; ++i) out[i] = apply<Kind>(a[i], b[i], c[i], d[i], s, t);
}

template <Op Kind, class T>
void library_loop(const T* const* in, T /*s*/, T /*t*/, T* out, int count) {
  expr::HWY_NAMESPACE::call_library<Kind>(in[0], in[1], out, count);
}

template <class T, Op Kind>
constexpr Loop<T> loop_of() {
  if constexpr (Kind < Op::exp) {
    return simple_loop<Kind, T>;
  } else {
    return library_loop<Kind, T>;
  }
}

template <class T>
Loop<T> loop_for(Op op) {
  Loop<T> loop = nullptr;
  with_op<Op::add, std::is_integral_v<T> ? Op::modulo : Op::arctan2>(
      op, [&](auto kind) { loop = loop_of<T, decltype(kind)::value>(); });
  return loop;
}

/// Tiles run along the first axis or, if that is short, along the longest. Then the others vary first, since they
/// share its lines of cache.
class Tiles {
 public:
  explicit Tiles(const MapJob& job) : job_(job) {
    constexpr Index kShort = 16;
    if (job.extents[0] < kShort) axis_ = static_cast<int>(std::ranges::max_element(job.extents) - job.extents);
    std::ranges::copy(job.extents, counts_);
    counts_[axis_] = ceil_div(counts_[axis_], kTile);
  }

  Index count() const { return counts_[0] * counts_[1] * counts_[2] * counts_[3]; }
  void seek(Index tile) {
    for (int axis = 0; axis < job_.axes; tile /= counts_[axis++]) place_[axis] = tile % counts_[axis];
    place_[axis_] *= kTile;
  }
  int length() const { return static_cast<int>(std::min<Index>(kTile, job_.extents[axis_] - place_[axis_])); }
  Index step(const MapJob::Operand& operand) const { return operand.strides[axis_]; }
  Index start(const MapJob::Operand& operand) const {
    Index at = operand.offset;
    for (int axis = 0; axis < job_.axes; ++axis) at += place_[axis] * operand.strides[axis];
    return at;
  }

 private:
  const MapJob& job_;
  int axis_ = 0;
  Index counts_[MapJob::kAxes] = {};
  Index place_[MapJob::kAxes] = {};
};

template <class From, class To>
void convert_line(const MapJob::Operand& from, Index at, Index step, To* out, Index out_step, int count) {
  const From* const source = static_cast<const From*>(from.data);
  if (source != nullptr && step == 1 && out_step == 1) {
    for (int i = 0; i < count; ++i) out[i] = static_cast<To>(source[at + i]);
  } else if (out_step == 1 && source == nullptr) {
    const MapJob::Operand formula{.constant = from.constant};
    for (int i = 0; i < count; ++i) out[i] = static_cast<To>(formula.at<From>(at + i * step));
  } else {
    for (int i = 0; i < count; ++i) out[i * out_step] = static_cast<To>(from.at<From>(at + i * step));
  }
}

template <class From, class To>
void convert_tiles(const MapJob& job, Index begin, Index end) {
  Tiles tiles(job);
  for (Index tile = begin; tile < end; ++tile) {
    tiles.seek(tile);
    convert_line<From>(job.in[0], tiles.start(job.in[0]), tiles.step(job.in[0]),
                       static_cast<To*>(job.out.data) + tiles.start(job.out), tiles.step(job.out), tiles.length());
  }
}

template <class T>
void compute_tiles(const MapJob& job, Index begin, Index end) {
  const Loop<T> loop = loop_for<T>(job.op);
  T buffers[MapJob::kInputs + 1][kTile];
  const T* in[MapJob::kInputs];
  Tiles tiles(job);
  const auto longest = static_cast<int>(std::min<Index>(kTile, job.size()));
  for (int k = 0; k < MapJob::kInputs; ++k) {
    in[k] = buffers[k];
    if (job.in[k].data == nullptr) std::fill_n(buffers[k], longest, job.in[k].at<T>(job.in[k].offset));
  }
  for (Index tile = begin; tile < end; ++tile) {
    tiles.seek(tile);
    const int count = tiles.length();
    for (int k = 0; k < job.inputs; ++k) {
      const MapJob::Operand& operand = job.in[k];
      if (operand.data != nullptr && tiles.step(operand) == 1) {
        in[k] = static_cast<const T*>(operand.data) + tiles.start(operand);
      } else if (operand.data != nullptr || std::is_integral_v<T>) {
        convert_line<T>(operand, tiles.start(operand), tiles.step(operand), buffers[k], 1, count);
      }
    }
    T* const out = static_cast<T*>(job.out.data) + tiles.start(job.out);
    const Index step = tiles.step(job.out);
    loop(in, static_cast<T>(job.s), static_cast<T>(job.t), step == 1 ? out : buffers[MapJob::kInputs], count);
    if (step != 1) convert_line<T>({.data = buffers[MapJob::kInputs]}, 0, 1, out, step, count);
  }
}

void map_tiles(const MapJob& job, int threads) {
  void (*over_tiles)(const MapJob&, Index, Index) = job.out.dtype == DType::float32   ? compute_tiles<float>
                                                    : job.out.dtype == DType::float64 ? compute_tiles<double>
                                                                                      : compute_tiles<Index>;
  if (job.op == Op::convert) {
    with_element(job.in[0].dtype, [&]<class From>(From) {
      with_element(job.out.dtype, [&]<class To>(To) { over_tiles = convert_tiles<From, To>; });
    });
  }
  const int parts = threads_for(threads, static_cast<double>(job.size()) * (job.op >= Op::exp ? 16 : 2));
  parallel_ranges(parts, Tiles(job).count(),
                  [&](int /*part*/, Index begin, Index end) { over_tiles(job, begin, end); });
}

}  // namespace hr::ad::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hr::ad::cpu {

HWY_EXPORT(map_tiles);

void map(const MapJob& job, int threads) { HWY_DYNAMIC_DISPATCH(map_tiles)(job, threads); }

}  // namespace hr::ad::cpu
#endif
