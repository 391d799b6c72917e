// The public calls on batches of population balances.
#include <cmath>

#include "headrace/moments_cell.h"
#include "moments/closure.h"
#include "moments/model.h"
#include "runtime/checks.h"

namespace hr::moments {
namespace {

/// The field with these cells, repeated as in NumPy's broadcasting.
Field broadcast(Field field, const Shape& cells) {
  ArrayView& row = field.first_row;
  Shape strides = cells;
  for (int axis = 0; axis < cells.size(); ++axis) {
    const int own = axis - (cells.size() - row.ndim());
    strides[axis] = own >= 0 && row.shape[own] == cells[axis] ? row.strides[own] : 0;
  }
  row.shape = cells;
  row.strides = strides;
  return field;
}

void require_in_range(Call& call, const Model::Input& input) {
  const auto check = [&](double value, const auto& name) {
    if (input.range == Model::Range::positive && !(value > 0 && std::isfinite(value)))
      require_positive(call, name(), value);
    if (input.range == Model::Range::not_negative && value < 0) require_not_negative(call, name(), value);
    if (!std::isfinite(value)) require_finite(call, name(), value);
  };
  const auto* array = std::get_if<ArrayView>(&input.value);
  if (array == nullptr) return check(std::get<double>(input.value), [&] { return input.name; });
  const Field field = Field::of_cells(*array);
  const Extremes found = extremes_of(call, field);
  const int last_fault = Extremes::kNotFinite + static_cast<int>(input.range);
  if (*std::max_element(found.most + Extremes::kNotFinite, found.most + last_fault + 1) == 0) return;
  inspect(call, field, [&](Index first, const Grid& values, Index cells) {
    for (Index i = 0; i < cells; ++i) check(values(0, i), [&] { return field.name_of_cell(input.name, first + i); });
  });
}

/// A balance with its initial moments and parameters, as a batch of systems.
class Systems {
 public:
  Systems(Call& call, const Balance& balance, const ArrayView& m)
      : call_(call),
        closure_(closure_for(call, m, balance.method, balance.inversion)),
        model_(call, balance, closure_),
        m_(m),
        shape_(part_of(m.shape, 1)),
        raises_(balance.inversion.errors == Errors::raise) {
    for (const Model::Input& input : model_.inputs) {
      const auto* array = std::get_if<ArrayView>(&input.value);
      if (array == nullptr) continue;
      require_floats(call, input.name, *array, 0, Shape::kMaxAxes - 2, "a number, or one for each system");
      const std::optional<Shape> both = common_shape(shape_, array->shape);
      if (!both) {
        call.fail("{} has shape {}, but the systems have {}; give a number, or one for each.", input.name,
                  array->shape.text(), shape_.text());
      }
      shape_ = *both;
      if (array->device.is_gpu()) on_gpu_ = *array;
    }
  }

  Integration plan() const { return {.closure = closure_, .formulas = model_.formulas}; }

  /// For so many right-hand sides of each system.
  void place(double evaluations) {
    operations_ = evaluations * operations_of(plan(), model_.program);
    // Compiling for a GPU takes about as long as this does on a core.
    constexpr double kCompilation = 4e10;
    call_.place({m_, on_gpu_}, std::max(0.0, operations_ * static_cast<double>(moments().cells()) - kCompilation));
  }

  Array result(std::initializer_list<Index> lead, DType dtype) const {
    return call_.result(joined(lead, shape_), dtype, m_.device);
  }

  /// `attach` points a block's job at its outputs. Says whether the call must raise, for a system that has stopped.
  bool run(const Integration& plan, std::span<const double> times, const std::vector<Field>& outputs,
           const std::function<void(const std::vector<Table>&, Integration&)>& attach) {
    Pass pass{
        .operations = operations_, .inputs = {moments()}, .outputs = outputs, .constants = times, .has_flag = raises_};
    for (const Model::Input& input : model_.inputs) {
      const auto* array = std::get_if<ArrayView>(&input.value);
      pass.inputs.push_back(array == nullptr ? Field() : broadcast(Field::of_cells(*array), shape_));
    }
    pass.work = [&](const Block& block) {
      Integration job = plan;
      job.systems = block.cells;
      job.m = {block.inputs[0].data, 0, m_.dtype == DType::float32};
      job.m_pitch = block.inputs[0].pitch;
      for (int k = 0; k < job.formulas.parameters; ++k) {
        const auto* number = std::get_if<double>(&model_.inputs[k].value);
        job.parameters[k] = {block.inputs[1 + k].data, number != nullptr ? *number : 0,
                             pass.inputs[1 + k].first_row.dtype == DType::float32};
      }
      job.times = block.constants;
      job.outputs = std::ssize(times);
      job.flag = block.flag;
      attach(block.outputs, job);
      block.engine.evolve(job, model_.program);
    };
    const auto pass_for = [&](Call& worker) {
      Pass own = pass;
      own.scratch_bytes = worker.device().device().is_gpu() ? course_bytes(closure_) : 0;
      return own;
    };
    const auto check = [&] {
      for (const Model::Input& input : model_.inputs) require_in_range(call_, input);
    };
    bool flagged = false;
    plan_all({check, [&] { flagged = run_pass(call_, moments().cells(), pass_for); }});
    call_.synchronize();
    if (flagged) refuse_invalid(call_, Field::of_rows(m_), closure_);
    return flagged;
  }

 private:
  Field moments() const { return broadcast(Field::of_rows(m_), shape_); }

  Call& call_;
  Closure closure_;
  Model model_;
  const ArrayView& m_;
  Shape shape_;
  bool raises_;
  ArrayView on_gpu_;
  double operations_ = 0;
};

void require_options(const Call& call, const EvolveOptions& options) {
  require_finite(call, "t_start", options.t_start);
  if (options.dt.has_value() == (options.scheme == Scheme::rk23)) {
    call.fail("dt is {}", options.dt
                              ? "given, but rk23 chooses its steps; pass first_step, or a scheme with fixed ones."
                              : "missing; a scheme with fixed steps needs it.");
  }
  require_positive(call, "dt", options.dt.value_or(1));
  require_positive(call, "first_step", options.first_step);
  require_not_negative(call, "rtol", options.rtol);
  require_not_negative(call, "atol", options.atol.value_or(0));
  if (options.rtol == 0 && options.atol == 0.0) call.fail("rtol and atol are both 0, which no step can meet.");
  if (options.max_steps < 0) call.fail("max_steps is {}; it must be zero or more.", options.max_steps);
}

[[noreturn]] void refuse_rates(Call& call, const Field& rates) {
  Census census;
  inspect(call, rates, [&](Index first, const Grid& values, Index cells) {
    for (Index i = 0; i < cells; ++i) {
      double poison = 0;
      for (Index row = 0; row < rates.rows; ++row) poison += 0 * values(row, i);
      census.note(poison != 0, first + i);
    }
  });
  call.fail<NumericalError>(
      "{} of {} systems have rates that are not finite, the first being {}: a node is outside the domain of the "
      R"(dynamics, or a rate overflows. Pass errors="flag" to get the others.)",
      census.count, rates.cells(), Field::of_cells(rates.first_row).name_of_cell("system", census.first));
}

[[noreturn]] void refuse_stopped(Call& call, const Evolution& result) {
  const Field statuses = Field::of_cells(result.status);
  std::vector<std::uint8_t> stops(statuses.cells());
  const auto flat = [&](const Array& array) {
    return ArrayView(array.data, array.dtype, {statuses.cells()}, array.device);
  };
  call.copy(flat(result.status), ArrayView(stops.data(), {statuses.cells()}));
  Census census;
  for (Index i = 0; i < std::ssize(stops); ++i) census.note(stops[i] != 0, i);
  double t_end = 0;
  call.copy(flat(result.t_end).slice_rows(census.first, 1), ArrayView(&t_end, {1}));
  const auto stop = static_cast<Stop>(stops[census.first]);
  call.fail<NumericalError>(
      R"({} of {} systems stopped early, the first being {} at t = {}: {}. Pass errors="flag" to get the other results.)",
      census.count, statuses.cells(),
      result.status.ndim() == 0 ? "the only one" : statuses.name_of_cell("system", census.first), t_end,
      stop == Stop::max_steps        ? "it reached max_steps, to which each output time adds a step"
      : stop == Stop::step_too_small ? "its step is lost in rounding, as where a solution blows up"
                                     : "its rates are not finite, or its mass or a radius is no longer positive");
}

}  // namespace

Array evolve_rhs(const Balance& balance, const ArrayView& m, double t, const Context& context) {
  Call call("moments.evolve_rhs", context);
  Systems systems(call, balance, m);
  require_finite(call, "t", t);
  systems.place(1);
  Integration plan = systems.plan();
  plan.rate_only = true;
  plan.start = t;
  plan.max_steps = 1;
  if (plan.closure.single) plan.closure.min_mass = std::max(plan.closure.min_mass, cell::kLeastMass<float>);
  Array rate = systems.result({m.shape[0]}, m.dtype);
  const auto attach = [](const std::vector<Table>& tables, Integration& job) { job.final = tables[0]; };
  if (systems.run(plan, {}, {Field::of_rows(rate)}, attach)) refuse_rates(call, Field::of_rows(rate));
  return rate;
}

Evolution evolve(const Balance& balance, const ArrayView& m, std::span<const double> times,
                 const EvolveOptions& options, const Context& context) {
  constexpr double kUsualSteps = 500;
  Call call("moments.evolve", context);
  Systems systems(call, balance, m);
  require_options(call, options);
  require_times(call, times, options.t_start);

  Integration plan = systems.plan();
  plan.closure.single = false;
  plan.adapts = options.scheme == Scheme::rk23;
  plan.projects = options.project;
  plan.stages = stages_of(options.scheme);
  plan.start = options.t_start;
  plan.first_step = options.dt.value_or(std::max(options.first_step, 0x1p-44 * std::abs(options.t_start)));
  plan.rtol = options.rtol;
  plan.closure.doubt = plan.adapts ? std::min(options.rtol, 1e-4) : 0;
  plan.atol = options.atol.value_or(1e-12);
  plan.scales_atol = !options.atol;
  plan.max_steps = static_cast<double>(options.max_steps);
  const double steps = options.dt && !times.empty() ? (times.back() - options.t_start) / *options.dt : kUsualSteps;
  systems.place(plan.stages * std::max(1.0, std::min(steps, plan.max_steps)));

  const Index count = m.shape[0];
  Evolution result{systems.result({std::ssize(times), count}, DType::float64),
                   systems.result({count}, DType::float64),
                   systems.result({}, DType::uint8),
                   systems.result({}, DType::float64),
                   systems.result({}, DType::float64),
                   systems.result({}, DType::int64),
                   systems.result({}, DType::int64)};
  const ArrayView rows(result.moments.data, DType::float64,
                       joined({std::ssize(times) * count}, part_of(result.final.shape, 1)), m.device);
  std::vector<Field> outputs{Field::of_rows(rows), Field::of_rows(result.final)};
  for (const Array* array : {&result.status, &result.t_end, &result.next_step, &result.steps, &result.evaluations}) {
    outputs.push_back(Field::of_cells(*array));
  }
  const auto attach = [](const std::vector<Table>& tables, Integration& job) {
    job.moments = tables[0];
    job.final = tables[1];
    job.status = tables[2].row<std::uint8_t>(0);
    job.t_end = tables[3].row<double>(0);
    job.next_step = tables[4].row<double>(0);
    job.steps = tables[5].row<Index>(0);
    job.evaluations = tables[6].row<Index>(0);
  };
  if (systems.run(plan, times, outputs, attach)) refuse_stopped(call, result);
  return result;
}

}  // namespace hr::moments
