// Reconstruction: weights applied to fields.
#include <fmt/ranges.h>

#include <algorithm>

#include "operators/arrays.h"
#include "operators/stencil/state.h"
#include "runtime/checks.h"
#include "runtime/pipeline.h"
#include "runtime/plan.h"

namespace hr::operators {
namespace {

using State = Reconstruction::State;

/// The shape of the result.
Shape check_values(const Call& call, const State& state, const ArrayView& values, bool keeps_times, bool jacobian) {
  const Index dims = state.field->domain.dims;
  const Index times = std::ssize(state.field->options.times);
  std::vector<Index> own{state.field->nodes.rows(), dims};
  if (times > 0) own.insert(own.begin() + 1, times);
  const std::string expected = fmt::format("(..., {})", fmt::join(own, ", "));
  const auto count = static_cast<int>(own.size());
  require_floats(call, "values", values, count, Shape::kMaxAxes - 1, expected);
  if (!std::equal(own.begin(), own.end(), values.shape.end() - count)) {
    call.fail("values has shape {}; it must be {}.", values.shape.text(), expected);
  }
  if (!values.is_contiguous() && values.size() > 0) call.fail("values is not in C order; pass a contiguous copy.");
  std::vector<Index> axes(values.shape.begin(), values.shape.end() - count);
  axes.push_back(state.count());
  if (times > 0 && keeps_times) axes.push_back(times);
  axes.insert(axes.end(), jacobian ? 2 : 1, dims);
  return Shape(axes);
}

Array reconstruct(std::string_view name, State& state, const ArrayView& values, std::optional<double> time,
                  bool jacobian, const Context& context) {
  Call call(name, context);
  const DivergenceFree::State& field = *state.field;
  const Shape shape = check_values(call, state, values, !time, jacobian);
  const std::vector<double> time_weights = time ? field.time_weights(call, *time) : std::vector<double>();
  const int dims = field.domain.dims;
  const int outputs = jacobian ? dims * dims : dims;
  const int times = std::max(1, static_cast<int>(field.options.times.size()));
  const int fields_each = time ? 1 : times;
  const Index length = field.nodes.size();
  const Index count = values.size() / (length * times);
  call.place({values, context.devices.empty() && !values.device.is_gpu() ? state.home() : ArrayView()},
             2.0 * static_cast<double>(size_of(shape)) * state.size * dims);
  call.watch(values.flat());
  Array result = double_result(call, shape, values.device);

  if (result.size() > 0) {
    const State::Placed placed = state.place(call, jacobian);
    Executor& device = call.device();
    const std::unique_ptr<stencil::Engine> engine = stencil::make_engine(call);
    const Array shares = time ? device.row(time_weights) : Array();
    const ArrayView from(values.data, values.dtype, {count, length * times}, values.device);
    const ArrayView to(result.data, result.dtype, {count, result.size() / count}, result.device);
    Pipeline pipeline(call, device);
    const auto pitch_for = [&](Index rows) { return round_up(rows * fields_each, stencil::Engine::kLanes); };
    const auto needs = [&](Index rows) {
      return rows * pipeline.bytes_per_row({from, to}) + 8 * length * pitch_for(rows);
    };
    call.require_memory(needs(1));
    const Index most = std::min(
        {count, pipeline.preferred_rows({from, to}), ceil_div(device.device().is_gpu() ? 256 : 64, fields_each)});
    const Index chunk_rows = largest_that_fits(1, most, [&](Index rows) { return needs(rows) <= device.available(); });
    const Array packed = device.allocate({length, pitch_for(chunk_rows)});
    pipeline.run(count, chunk_rows, {from}, {to}, [&](const Chunk& chunk) {
      engine->apply(
          {chunk.inputs[0], dims, times, shares.as<double>(), packed.as<double>(), packed.cols()}, length,
          {dims, outputs, state.size, state.count(), placed.stencils.as<int>(), placed.stencil_of.as<int>(),
           jacobian ? nullptr : placed.node_at.as<int>(), placed.weights.at(jacobian ? 1 : 0)->as<double>(),
           packed.as<double>(), packed.cols(), chunk.rows * fields_each, fields_each, chunk.outputs[0].as<double>()});
    });
  }
  if (call.saw_not_finite()) Table(call, "values", values).require_finite(call);
  return result;
}

}  // namespace

Array Reconstruction::operator()(const ArrayView& values, std::optional<double> time, const Context& context) const {
  return reconstruct("Reconstruction", *state_, values, time, false, context);
}

Array Reconstruction::jacobian(const ArrayView& values, std::optional<double> time, const Context& context) const {
  return reconstruct("Reconstruction.jacobian", *state_, values, time, true, context);
}

const std::vector<Index>& Reconstruction::sensitive() const { return state_->sensitive; }

Array Reconstruction::indices() const {
  const State& state = *state_;
  const DivergenceFree::State& field = *state.field;
  Array indices = Array::empty({state.count(), state.size}, DType::int64);
  std::vector<int> row(state.size);
  for (Index k = 0; k < state.count(); ++k) {
    if (state.is_global) {
      const double* center = state.points.as<double>() + k * field.domain.dims;
      if (field.options.center == Center::nearest) {
        field.neighbors->find(center, {row.data(), 1});
        center = field.nodes.as<double>() + Index{row[0]} * field.domain.dims;
      }
      field.neighbors->find(center, row);
    } else {
      std::copy_n(state.stencils.begin() + Index{state.stencil_of[k]} * state.size, state.size, row.begin());
    }
    std::ranges::copy(row, indices.as<Index>() + k * state.size);
  }
  return indices;
}

Array Reconstruction::rank(const Context& context) const {
  Call call("Reconstruction.rank", context);
  call.place({context.devices.empty() ? state_->home() : ArrayView()}, 0);
  Array ranks = Array::empty({state_->count()}, DType::int64);
  std::ranges::copy(state_->ranks(call), ranks.as<Index>());
  return ranks;
}

Index Reconstruction::n_polynomials() const { return std::ssize(state_->field->basis); }

}  // namespace hr::operators
