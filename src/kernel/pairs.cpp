#include "kernel/pairs.h"

#include <cmath>

#include "kernel/frame.h"
#include "kernel/settings.h"
#include "kernel/source.h"
#include "runtime/cpu/threads.h"
#include "runtime/plan.h"

namespace hr::kernel {
namespace {

constexpr Index kNumber = size_of(DType::float64);
constexpr Index kBytesBetweenPolls = Index{1} << 27;

void pair_dense(Call& call, const Kernel& kernel, const ArrayView& x, const ArrayView& z, const ArrayView& out) {
  constexpr Index kElementsBetweenPolls = Index{1} << 24;
  const Index d = x.cols();
  const auto dense = linalg::make_dense(call, call.device());
  Pipeline pipeline(call, call.device());
  const Index fixed = dense->workspace_bytes() + Frame::fixed_bytes(kernel, d) + kNumber;
  const Index per_row = pipeline.bytes_per_row({x, z, out}) + 2 * Frame::bytes_per_row(kernel, d) + 1;
  call.require_memory(fixed + per_row);
  const Index rows = std::min((call.device().available() - fixed) / per_row, 1 + kElementsBetweenPolls / d);

  const Frame frame(call, *dense, kernel, z);
  const auto engine = make_dense_engine(call, *dense, {profile_of(kernel, x.dtype), x.dtype, DType::float64, 1, d});
  pipeline.run(x.rows(), rows, {x, z}, {out}, [&](const Chunk& chunk) {
    call.watch(chunk.inputs[0]);
    engine->pair_up(frame.prepare(chunk.inputs[0]), frame.prepare(chunk.inputs[1]), frame.axes(), false,
                    chunk.outputs[0]);
    call.watch(chunk.outputs[0]);
  });
}

/// On the host: there is less to compute than to move.
void pair_sparse(Call& call, const Kernel& kernel, const Rows& x, const Rows& z, const ArrayView& out) {
  const auto bytes = [&](Index rows) {
    return Rows::copy_bytes(x.outline(rows)) + Rows::copy_bytes(z.outline(rows)) + rows * kNumber;
  };
  call.require_memory(bytes(1));
  const Index room = std::min(call.device().available(), kBytesBetweenPolls);
  const Index step = largest_that_fits(1, x.rows(), [&](Index rows) { return bytes(rows) <= room; });
  const std::vector<double> scales = scales_of(kernel);
  const Grid scale(ArrayView(scales.data(), {1, std::ssize(scales)}));
  const Profile profile = profile_of(kernel, x.dtype());
  for (Index first = 0; first < x.rows(); first += step) {
    call.poll();
    const Rows left = x.slice(first, step).compressed(call);
    const Rows right = z.slice(first, step).compressed(call);
    const Array values = call.host().allocate({left.rows()});
    parallel_for(threads_for(call.host().threads(), static_cast<double>(left.entries())), left.rows(), [&](Index i) {
      const double score = exact_score(is_distance(kernel.family), points_of(left), i, points_of(right), i, scale);
      values.as<double>()[i] = value_of(score, profile);
    });
    call.watch(left.data);
    call.watch(values);
    call.copy(values, out.slice_rows(first, step));
  }
}

void pair_custom(Call& call, const Kernel& kernel, const Rows& x, const Rows& z, const ArrayView& out) {
  constexpr Index kSide = 256;  // Of the blocks whose diagonals are taken.
  for (Index first = 0; first < x.rows(); first += kSide) {
    call.poll();
    const Array block = call_kernel_function(call, kernel, x.slice(first, kSide), z.slice(first, kSide));
    call.copy(block.diagonal(), out.slice_rows(first, kSide));
    call.watch(out.slice_rows(first, kSide));
    call.check_watched();
  }
}

}  // namespace

void pair_up(Call& call, const Kernel& kernel, const Rows& x, const Rows& z, const ArrayView& out) {
  if (kernel.family == Family::precomputed) {
    call.copy(x.data.diagonal(), out);
  } else if (kernel.family == Family::custom) {
    pair_custom(call, kernel, x, z, out);
  } else if (x.is_sparse() || z.is_sparse()) {
    pair_sparse(call, kernel, x, z, out);
  } else {
    pair_dense(call, kernel, x.data, z.data, out);
  }
}

double trace_of(Call& call, const Kernel& kernel, const Rows& x) {
  if (is_distance(kernel.family)) return static_cast<double>(x.rows());
  std::vector<double> values(x.rows());
  pair_up(call, kernel, x, x, ArrayView(values.data(), {x.rows()}));
  double trace = 0;
  for (const double value : values) trace += std::abs(value);
  return trace;
}

void over_compressed(Call& call, const Rows& x, Index bytes, const std::function<void(Index, const Rows&)>& task) {
  const Index room = std::min(bytes, kBytesBetweenPolls);
  const Index step =
      largest_that_fits(1, x.rows(), [&](Index rows) { return Rows::copy_bytes(x.outline(rows)) <= room; });
  for (Index first = 0; first < x.rows(); first += step) {
    call.poll();
    task(first, x.slice(first, step).compressed(call));
  }
}

}  // namespace hr::kernel
