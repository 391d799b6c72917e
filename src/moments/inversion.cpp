// The public calls that invert cells.
#include "moments/closure.h"
#include "runtime/checks.h"
#include "runtime/queueing.h"

namespace hr::moments {
namespace {

/// The arrays of one call: `out` or the weights, each direction's abscissas, the status and the nodes used.
struct Results {
  enum Place : std::uint8_t { kOut, kAbscissas, kStatus = 4, kUsed, kCount };
  std::vector<Field> fields = std::vector<Field>(kCount);
};

/// Nodes are three to seven times the size of the factored form, and the host's cores write them faster than the link
/// brings them. Only pinned results with few cores are better left to the copy engine.
bool expands_on_host(Call& worker, const Inversion& job, const Results& results) {
  constexpr int kThreadsThatBeatTheLink = 8;
  Link* const link = worker.device().link();
  if (link == nullptr || job.closure.wheeler || job.product != Product::nodes) return false;
  for (int k = 0; k <= job.closure.dims; ++k) {
    if (!results.fields[k].is_table_on(Device::cpu())) return false;
  }
  return worker.host().threads() >= kThreadsThatBeatTheLink ||
         !link->is_pinned(results.fields[Results::kOut].first_row);
}

Pass pass_for(Call& worker, const Inversion& plan, const Field& m, const Results& results, bool has_flag) {
  Pass pass{.operations = operations_of(plan.closure), .inputs = {m}, .outputs = results.fields, .has_flag = has_flag};
  if (expands_on_host(worker, plan, results)) {
    std::fill_n(pass.outputs.begin(), Results::kStatus, Field());
    pass.packed_rows = m.rows;
    pass.unpack = [&](Index first, Index cells, const Table& factored) {
      Inversion job{plan.closure, Product::expanded, cells, factored, results.fields[Results::kOut].table(first)};
      for (int i = 0; i < job.closure.dims; ++i)
        job.abscissas[i] = results.fields[Results::kAbscissas + i].table(first);
      make_engine(worker, worker.host())->invert(job);
    };
  }
  pass.work = [&](const Block& block) {
    const bool packs = block.packed.data != nullptr;
    Inversion job{plan.closure, packs ? Product::factored : plan.product, block.cells, block.inputs[0],
                  packs ? block.packed : block.outputs[Results::kOut]};
    std::copy_n(&block.outputs[Results::kAbscissas], std::size(job.abscissas), job.abscissas);
    job.status = block.outputs[Results::kStatus].row<std::uint8_t>(0);
    job.used = block.outputs[Results::kUsed].row<int>(0);
    job.flag = block.flag;
    block.engine.invert(job);
  };
  return pass;
}

/// Chooses the devices, and says whether the call must wait for them.
bool start(Call& call, const ArrayView& m, const Closure& closure, Errors errors) {
  // The factored methods run at the speed of memory, which no link has.
  call.place({m}, closure.wheeler ? operations_of(closure) * static_cast<double>(Field::of_rows(m).cells()) : 0);
  return settle_waiting(call, m, errors);
}

void run(Call& call, const ArrayView& m, const Inversion& plan, const Results& results, Errors errors, bool waits) {
  const Field moments = Field::of_rows(m);
  const bool flagged = run_pass(call, moments.cells(), [&](Call& worker) {
    return pass_for(worker, plan, moments, results, errors == Errors::raise);
  });
  if (flagged)
    refuse_invalid(call, moments, plan.closure, plan.product == Product::nodes ? Product::factored : plan.product);
  if (waits) call.synchronize();
}

/// A product that is one array of so many rows.
Array run_for_rows(Call& call, const ArrayView& m, const Inversion& plan, Index rows, Errors errors) {
  const bool waits = start(call, m, plan.closure, errors);
  Array out = call.result(joined({rows}, part_of(m.shape, 1)), m.dtype, m.device);
  Results results;
  results.fields[Results::kOut] = Field::of_rows(out);
  run(call, m, plan, results, errors, waits);
  return out;
}

/// Whether two places of an array could be one element.
bool repeats_elements(const ArrayView& array) {
  std::vector<std::pair<Index, Index>> axes;
  for (int axis = 0; axis < array.ndim(); ++axis) {
    if (array.shape[axis] > 1) axes.emplace_back(std::abs(array.strides[axis]), array.shape[axis]);
  }
  std::ranges::sort(axes);
  Index reach = 0;
  for (const auto& [stride, extent] : axes) {
    if (stride <= reach) return array.size() > 0;
    reach += stride * (extent - 1);
  }
  return false;
}

/// Hands out the results: the caller's arrays, once checked, or new ones.
class Outputs {
 public:
  Outputs(Call& call, const ArrayView& m, const QuadratureView& out)
      : call_(call), m_(m), given_(out.weights || out.abscissas || out.factored || out.status) {}

  Array take(std::string_view name, const ArrayView& array, std::initializer_list<Index> lead, DType dtype,
             bool needed = true) {
    const Shape shape = joined(lead, part_of(m_.shape, 1));
    if (!array && !(given_ && needed)) return call_.result(shape, dtype, m_.device);
    if (!array) call_.fail("out lacks the {}.", name);
    if (array.shape != shape || array.dtype != dtype || array.device != m_.device) {
      call_.fail("out has {} of shape {} in {} on {}; it needs {} in {} on {}.", name, array.shape.text(),
                 name_of(array.dtype), array.device.name(), shape.text(), name_of(dtype), m_.device.name());
    }
    const auto overlaps = [&](const ArrayView& other) { return may_overlap(array, other); };
    if (repeats_elements(array) || overlaps(m_) || std::ranges::any_of(taken_, overlaps)) {
      call_.fail("out has {} whose memory overlaps itself, m or another result; give each its own.", name);
    }
    taken_.push_back(array);
    return {array, nullptr};
  }

 private:
  Call& call_;
  const ArrayView& m_;
  bool given_;
  std::vector<ArrayView> taken_;
};

}  // namespace

Quadrature invert(const ArrayView& m, Method method, Form form, const InversionOptions& options,
                  const QuadratureView& out, const Context& context) {
  Call call("moments.invert", context);
  const Closure closure = closure_for(call, m, method, options);
  if (form == Form::factored && closure.wheeler) {
    call.fail("form is factored, which qmom and hyqmom's recurrence do not have; leave it out.");
  }
  const bool waits = start(call, m, closure, options.errors);

  Outputs outputs(call, m, out);
  Quadrature q;
  Results results;
  if (form == Form::factored) {
    q.factored = outputs.take("factored form", out.factored, {closure.moments}, m.dtype);
  } else {
    q.weights = outputs.take("weights", out.weights, {closure.nodes}, m.dtype);
    q.abscissas = outputs.take("abscissas", out.abscissas, {closure.dims, closure.nodes}, m.dtype);
    for (int i = 0; i < closure.dims; ++i)
      results.fields[Results::kAbscissas + i] = Field::of_rows(part_of(q.abscissas, i));
  }
  q.status = outputs.take("status", out.status, {}, DType::uint8);
  if (closure.wheeler) q.nodes = outputs.take("nodes", out.nodes, {}, DType::int32, false);
  results.fields[Results::kOut] = Field::of_rows(form == Form::factored ? q.factored : q.weights);
  results.fields[Results::kStatus] = Field::of_cells(q.status);
  results.fields[Results::kUsed] = Field::of_cells(q.nodes);
  run(call, m, {closure, form == Form::factored ? Product::factored : Product::nodes}, results, options.errors, waits);
  return q;
}

Array realize(const ArrayView& m, Method method, const InversionOptions& options, const Context& context) {
  Call call("moments.realize", context);
  const Closure closure = closure_for(call, m, method, options);
  return run_for_rows(call, m, {closure, Product::realized}, closure.moments, options.errors);
}

Array wave_speeds(const ArrayView& m, const InversionOptions& options, const Context& context) {
  Call call("moments.wave_speeds", context);
  InversionOptions recurrence = options;
  recurrence.variant = Variant::recurrence;
  recurrence.adaptive = false;
  return run_for_rows(call, m, {closure_for(call, m, Method::hyqmom, recurrence), Product::speeds}, 2, options.errors);
}

Array indices(Method method, int nodes) {
  const Context context;
  const Call call("moments.indices", context);
  const bool is_conditional = nodes == 4 || nodes == 9 || nodes == 27;
  if (method == Method::chyqmom ? !is_conditional
                                : nodes < (method == Method::qmom ? 1 : 2) || nodes > kMaxGaussNodes) {
    call.fail("nodes is {}; qmom has 1 to 16, hyqmom 2 to 16, and chyqmom 4, 9 or 27.", nodes);
  }
  const Closure closure = method == Method::chyqmom
                              ? *factored_closure(nodes == 4   ? 6
                                                  : nodes == 9 ? 10
                                                               : 16,
                                                  DType::float64)
                              : Closure{.moments = 2 * nodes - (method == Method::qmom ? 0 : 1), .wheeler = true};
  Array result = Array::empty({closure.moments, closure.dims}, DType::int64);
  std::ranges::copy(exponents_of(closure), result.as<Index>());
  return result;
}

}  // namespace hr::moments
