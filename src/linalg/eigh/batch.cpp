#include "linalg/eigh/batch.h"

#include <algorithm>
#include <cmath>

#include "runtime/gpu.h"
#include "runtime/pipeline.h"
#include "runtime/plan.h"
#include "runtime/team.h"

namespace hr::linalg::spectral {
namespace {

/// Below so many bytes, a second chunk would cost more than the memory is worth.
constexpr Index kSlight = Index{1} << 20;

/// With all the batch's axes as one; nothing if no single stride describes them.
std::optional<ArrayView> collapsed(const ArrayView& array) {
  if (!array) return array;
  const int axes = array.ndim() - 2;
  Index count = 1;
  Index stride = array.shape[axes] * array.shape[axes + 1];
  for (int axis = axes - 1; axis >= 0; --axis) {
    if (array.shape[axis] == 1) continue;
    if (count == 1) stride = array.strides[axis];
    if (array.strides[axis] != count * stride) return std::nullopt;
    count *= array.shape[axis];
  }
  ArrayView view = array;
  view.shape = {count, array.shape[axes], array.shape[axes + 1]};
  view.strides = {stride, array.strides[axes], array.strides[axes + 1]};
  return view;
}

Index bytes_each(const ArrayView& stack) {
  return stack ? stack.shape[stack.ndim() - 2] * stack.shape[stack.ndim() - 1] * size_of(stack.dtype) : 0;
}

/// A contiguous stack as the pipeline moves it: one row of real numbers for each matrix.
ArrayView as_rows(const ArrayView& stack) {
  if (!stack) return {};
  const DType real = real_type(stack.dtype);
  return {stack.data, real, {stack.shape[0], bytes_each(stack) / size_of(real)}, stack.device};
}

/// One worker's part of a batch whose arrays have three axes, and are contiguous if they must travel.
class Share {
 public:
  Share(Call& call, const Batch& batch)
      : call_(call), batch_(batch), engine_(make_engine(call, call.device())), pipeline_(call, call.device()) {
    travels_ = batch.inputs[0].device != call.device().device();
    for (const auto* arrays : {&batch.inputs, &batch.outputs}) {
      for (const ArrayView& array : *arrays) {
        if (travels_ && array) rows_.push_back(as_rows(array));
      }
    }
  }

  Index bytes(Index count) const { return batch_.bytes(*engine_, count) + count * pipeline_.bytes_per_row(rows_); }

  void run(Index first, Index count, bool waits) {
    const Index chunk = chunk_for(count);
    const auto part = [](const std::vector<ArrayView>& arrays, Index from, Index length) {
      std::vector<ArrayView> parts;
      parts.reserve(arrays.size());
      for (const ArrayView& array : arrays) parts.push_back(array.slice_rows(from, length));
      return parts;
    };
    if (!travels_) {
      for (Index done = 0; done < count; done += chunk) {
        if (done > 0 && waits) call_.synchronize();
        call_.report(call_.name(), done, count);
        const Index length = std::min(chunk, count - done);
        batch_.work(*engine_, part(batch_.inputs, first + done, length), part(batch_.outputs, first + done, length));
      }
      return;
    }
    std::vector<ArrayView> inputs = part(batch_.inputs, first, count);
    std::vector<ArrayView> outputs = part(batch_.outputs, first, count);
    std::ranges::transform(inputs, inputs.begin(), as_rows);
    std::ranges::transform(outputs, outputs.begin(), as_rows);
    pipeline_.run(count, chunk, inputs, outputs, [&](const Chunk& rows) {
      call_.report(call_.name(), rows.first, count);
      batch_.work(*engine_, shaped(rows.inputs, batch_.inputs), shaped(rows.outputs, batch_.outputs));
    });
  }

 private:
  static std::vector<ArrayView> shaped(std::vector<ArrayView> rows, const std::vector<ArrayView>& like) {
    for (std::size_t k = 0; k < rows.size(); ++k) {
      if (!like[k]) continue;
      rows[k] = {rows[k].data, like[k].dtype, {rows[k].rows(), like[k].shape[1], like[k].shape[2]}, rows[k].device};
    }
    return rows;
  }

  /// The most matrices that should go at once, for Ctrl-C to be heard and for the caches or the link to keep up.
  Index longest_chunk() const {
    constexpr double kGpuWave = 4e12;
    constexpr double kCoreWave = 2e9;
    constexpr Index kCoreBytes = Index{2} << 20;
    constexpr Index kMostLanes = 32;
    constexpr Index kBusyGpu = 64;
    if (call_.device().device().is_gpu()) {
      const auto timely = static_cast<Index>(kGpuWave / batch_.operations);
      return travels_ ? std::min(timely, std::max(pipeline_.preferred_rows(rows_), kBusyGpu)) : timely;
    }
    const Index each = std::min(static_cast<Index>(kCoreWave / batch_.operations),
                                kCoreBytes / std::max<Index>(1, bytes_each(batch_.inputs[0])));
    return call_.host().threads() * (2 * each < kMostLanes ? std::max<Index>(each, 2) : round_up(each, kMostLanes));
  }

  Index chunk_for(Index count) const {
    constexpr Index kMostTimesTheInput = 4;
    const Index modest = std::max(kSlight, kMostTimesTheInput * count * bytes_each(batch_.inputs[0]));
    const Index chunk = largest_that_fits(1, std::min(count, longest_chunk()), [&](Index length) {
      return bytes(length) <= call_.device().available() && batch_.bytes(*engine_, length) <= modest;
    });
    return call_.device().device().is_gpu() ? ceil_div(count, ceil_div(count, chunk)) : chunk;
  }

  Call& call_;
  const Batch& batch_;
  std::unique_ptr<Engine> engine_;
  Pipeline pipeline_;
  bool travels_ = false;
  std::vector<ArrayView> rows_;
};

void run_stacks(Call& call, const Batch& batch, bool waits) {
  call.team().over_rows(batch.count, [&](int /*worker*/, Call& own, Index first, Index count) {
    Share(own, batch).run(first, count, waits);
    own.report(own.name(), count, count);
  });
}

}  // namespace

std::unique_ptr<Engine> make_engine(Call& call, Executor& device) {
  if (!device.device().is_gpu()) return make_cpu_engine(call);
  return std::unique_ptr<Engine>(gpu_function<decltype(headrace_cuda_eigh)>("headrace_cuda_eigh")(device));
}

double operations_for(Index order, bool jacobi) {
  const auto n = static_cast<double>(order);
  return n * n * (6 * n + 200) * (jacobi ? 12 : 1);
}

void run(Call& call, const Batch& batch, bool waits) {
  if (batch.count == 0 || batch.operations == 0) return;
  Team& team = call.team();
  Executor& holder = call.at(batch.inputs[0]);
  bool travels = false;
  for (int worker = 0; worker < team.size(); ++worker) travels |= team[worker].device().device() != holder.device();

  // An input that cannot be used where it lies is packed beside itself, a run of matrices at a time.
  Batch stacks = batch;
  std::vector<std::size_t> awkward;
  Index packed_bytes = 0;
  for (ArrayView& output : stacks.outputs) output = collapsed(output).value();
  for (std::size_t k = 0; k < batch.inputs.size(); ++k) {
    const ArrayView& input = batch.inputs[k];
    const std::optional<ArrayView> stack = collapsed(input);
    if (stack && (!travels || !input || stack->is_contiguous())) {
      stacks.inputs[k] = *stack;
      continue;
    }
    awkward.push_back(k);
    packed_bytes += bytes_each(input);
    const Shape shape{batch.count, input.shape[input.ndim() - 2], input.shape[input.ndim() - 1]};
    stacks.inputs[k] = {input.data, input.dtype, shape, input.device};
  }
  const auto least = [&](int worker) { return Share(team[worker], stacks).bytes(1); };
  team.require_memory([&](int worker) { return least(worker) + packed_bytes; });
  if (awkward.empty()) {
    run_stacks(call, stacks, waits);
    return;
  }

  constexpr Index kLongRun = Index{256} << 20;
  const Index spare = std::min(holder.available(), call.device().available()) - least(0) - packed_bytes;
  // Three packed inputs and four times one of them, for half the batch, are less than four times the input.
  const Index modest = std::clamp(kSlight / (2 * packed_bytes), std::max<Index>(1, batch.count / 2), batch.count);
  const Index length = std::min(modest, 1 + std::clamp<Index>(spare / 4, 0, kLongRun) / packed_bytes);
  const std::unique_ptr<Engine> packer = make_engine(call, holder);
  for (Index first = 0; first < batch.count; first += length) {
    Batch part = stacks;
    part.count = std::min(length, batch.count - first);
    for (ArrayView& input : part.inputs) input = input.slice_rows(first, length);
    for (ArrayView& output : part.outputs) output = output.slice_rows(first, length);
    std::vector<Array> packed;
    for (const std::size_t k : awkward) {
      packed.push_back(holder.allocate(part.inputs[k].shape, part.inputs[k].dtype));
      packer->gather(batch.inputs[k], first, packed.back());
      part.inputs[k] = packed.back();
    }
    run_stacks(call, part, waits);
  }
}

}  // namespace hr::linalg::spectral
