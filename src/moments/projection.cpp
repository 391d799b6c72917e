// The public calls that give moments of any exponents.
#include <cmath>

#include "moments/closure.h"
#include "runtime/checks.h"

namespace hr::moments {
namespace {

/// By rows. The call must have been placed.
std::vector<double> read_exponents(Call& call, const ArrayView& exponents, Index dims, bool whole) {
  constexpr double kLargestGaussianOrder = 1000;
  if (exponents.ndim() != 2 || exponents.cols() != dims || is_complex(exponents.dtype)) {
    call.fail("exponents has shape {}; it must be real and (moments, {}), with a column for each direction.",
              exponents.shape.text(), dims);
  }
  std::vector<double> values(exponents.size());
  if (!values.empty()) call.copy(exponents, ArrayView(values.data(), exponents.shape));
  for (Index k = 0; k < std::ssize(values); ++k) {
    const double value = values[k];
    if (whole ? value >= 0 && value <= kLargestGaussianOrder && value == std::floor(value) : std::isfinite(value))
      continue;
    call.fail("exponents[{}, {}] is {}; it must be {}.", k / dims, k % dims, value,
              whole ? "a whole number from 0 to 1000" : "finite");
  }
  return values;
}

void require_alike(const Call& call, std::string_view name, const ArrayView& array, std::string_view other_name,
                   const ArrayView& other) {
  if (array.dtype == other.dtype && array.device == other.device) return;
  call.fail("{} is {} on {}, but {} is {} on {}; make them alike.", name, name_of(array.dtype), array.device.name(),
            other_name, name_of(other.dtype), other.device.name());
}

/// Fills in the nodes of a block's job. What it returns must live until the job has been queued.
using Source = std::function<Array(const Block&, Projection&)>;

/// `pass` has the inputs and the scratch. Says whether a job set the flag.
bool run(Call& call, Pass pass, const Projection& plan, const std::vector<double>& exponents, const Array& out,
         const Source& source) {
  if (out.size() == 0) return false;
  pass.outputs = {Field::of_rows(out)};
  pass.operations = 10 * static_cast<double>(std::max<Index>(plan.nodes, 1) * std::ssize(exponents));
  pass.constants = exponents;
  pass.work = [&](const Block& block) {
    Projection job = plan;
    job.single = out.dtype == DType::float32;
    job.cells = block.cells;
    job.exponents = block.constants;
    job.count = out.shape[0];
    job.out = block.outputs[0];
    job.flag = block.flag;
    const Array nodes = source(block, job);
    block.engine.project(job);
  };
  const bool flagged = run_pass(call, pass.outputs[0].cells(), [&](Call& /*worker*/) { return pass; });
  call.synchronize();
  return flagged;
}

Array project_factored(Call& call, const ArrayView& factored, const ArrayView& exponents) {
  require_floats(call, "q.factored", factored, 1, Shape::kMaxAxes, "(moments, cells...)");
  const std::optional<Closure> closure = factored_closure(factored.shape[0], factored.dtype);
  if (!closure) call.fail("q.factored has {} rows; it must have 3, 5, 6, 10 or 16.", factored.shape[0]);
  call.place({factored, exponents}, 0);
  const std::vector<double> powers = read_exponents(call, exponents, closure->dims, false);
  Array out = call.result(joined({exponents.rows()}, part_of(factored.shape, 1)), factored.dtype, factored.device);
  const Index rows = (1 + closure->dims) * closure->nodes;
  run(call, {.inputs = {Field::of_rows(factored)}, .scratch_bytes = rows * size_of(out.dtype)},
      {.dims = closure->dims, .nodes = closure->nodes}, powers, out, [&](const Block& block, Projection& job) {
        Array nodes = block.device.allocate({rows, block.cells}, out.dtype);
        const auto part = [&](Index k) { return Table{nodes.slice_rows(k * job.nodes, job.nodes).data, block.cells}; };
        Inversion expansion{*closure, Product::expanded, block.cells, block.inputs[0], job.weights = part(0)};
        for (int i = 0; i < job.dims; ++i) expansion.abscissas[i] = job.abscissas[i] = part(1 + i);
        block.engine.invert(expansion);
        return nodes;
      });
  return out;
}

[[noreturn]] void refuse_gaussians(Call& call, const ArrayView& mean, const ArrayView& sigma) {
  for (const bool of_sigma : {false, true}) {
    const Field field = Field::of_rows(of_sigma ? sigma : mean);
    inspect(call, field, [&](Index first, const Grid& values, Index cells) {
      for (Index k = 0; k < cells * field.rows; ++k) {
        const double value = values(k % field.rows, k / field.rows);
        if (std::isfinite(value) && !(of_sigma && value < 0)) continue;
        call.fail("{} has {}; means must be finite, and deviations finite and zero or more.",
                  field.name_of_cell(of_sigma ? "sigma" : "mean", first + k / field.rows), value);
      }
    });
  }
  call.fail("mean or sigma changed during the call.");
}

}  // namespace

Array project(const QuadratureView& quadrature, const ArrayView& exponents, const Context& context) {
  Call call("moments.project", context);
  if (quadrature.factored) return project_factored(call, quadrature.factored, exponents);
  const ArrayView& w = quadrature.weights;
  const ArrayView& x = quadrature.abscissas;
  require_floats(call, "weights", w, 1, Shape::kMaxAxes - 1, "(nodes, cells...)");
  if (x.ndim() == 0 || part_of(x.shape, 1) != w.shape || x.shape[0] < 1 || x.shape[0] > kMaxCoordinates) {
    call.fail(
        "abscissas has shape {} and weights {}; they must be (d, nodes, cells...) and (nodes, cells...), with d "
        "from 1 to {}.",
        x.shape.text(), w.shape.text(), kMaxCoordinates);
  }
  require_alike(call, "abscissas", x, "weights", w);
  call.place({w, x, exponents}, 0);
  const auto dims = static_cast<int>(x.shape[0]);
  const std::vector<double> powers = read_exponents(call, exponents, dims, false);
  Array out = call.result(joined({exponents.rows()}, part_of(w.shape, 1)), w.dtype, w.device);
  Pass pass{.inputs = {Field::of_rows(w)}};
  for (int i = 0; i < dims; ++i) pass.inputs.push_back(Field::of_rows(part_of(x, i)));
  run(call, pass, {.dims = dims, .nodes = w.shape[0]}, powers, out, [](const Block& block, Projection& job) {
    job.weights = block.inputs[0];
    std::copy_n(&block.inputs[1], job.dims, job.abscissas);
    return Array();
  });
  return out;
}

Array gaussian_moments(const ArrayView& mean, const ArrayView& sigma, const ArrayView& exponents,
                       const Context& context) {
  Call call("moments.gaussian_moments", context);
  require_floats(call, "mean", mean, 1, Shape::kMaxAxes, "(d, cells...)");
  if (sigma.shape != mean.shape || mean.shape[0] < 1 || mean.shape[0] > kMaxCoordinates) {
    call.fail("sigma has shape {} and mean {}; both must be (d, cells...), with d from 1 to {}.", sigma.shape.text(),
              mean.shape.text(), kMaxCoordinates);
  }
  require_alike(call, "sigma", sigma, "mean", mean);
  call.place({mean, sigma, exponents}, 0);
  const auto dims = static_cast<int>(mean.shape[0]);
  const std::vector<double> powers = read_exponents(call, exponents, dims, true);
  Array out = call.result(joined({exponents.rows()}, part_of(mean.shape, 1)), mean.dtype, mean.device);
  const auto source = [](const Block& block, Projection& job) {
    job.abscissas[0] = block.inputs[0];
    job.weights = block.inputs[1];
    return Array();
  };
  const Pass pass{.inputs = {Field::of_rows(mean), Field::of_rows(sigma)}, .has_flag = true};
  if (run(call, pass, {.gaussian = true, .dims = dims}, powers, out, source)) refuse_gaussians(call, mean, sigma);
  return out;
}

}  // namespace hr::moments
