#include "ad/solve/problem.h"

#include "ad/border.h"
#include "ad/derivatives.h"
#include "ad/plan/recording.h"
#include "ad/solve/linear.h"

namespace hr::ad {

Problem::Problem(Call& call, const System& function, const std::vector<ArrayView>& x0, int order,
                 const NewtonOptions& options)
    : call_(call), name_(order == 2 ? "minimize" : "newton"), function_(function), order_(order) {
  if (!function) call.fail("the function is empty.");
  if (x0.empty()) call.fail("x0 has no arrays.");
  DType dtype = DType::float32;
  for (const ArrayView& x : x0) {
    float_type(name_, "x0", x);
    if (x.dtype != DType::float32) dtype = DType::float64;
    if (x.device != x0[0].device) {
      call.fail("x0 has arrays on {} and {}; move them to one device.", x0[0].device.name(), x.device.name());
    }
    shapes_.push_back(x.shape);
  }
  call.place({x0[0]}, operations_saved(x0, dtype, options));
  const Place place = lasting_place(call, x0[0].device);
  std::vector<Tensor> parts;
  parts.reserve(x0.size());
  for (const ArrayView& x : x0) parts.push_back(receive(name_, x, place, dtype).flat());
  start_ = parts.size() == 1 ? parts[0] : concatenated(parts, 0);
  if (is_energy() && start_.size() > kPairBase)
    call.fail("x0 has more than the {} unknowns that order 2 allows.", kPairBase);
}

// Nothing, unless multigrid applies, since the host factors the rest. And nothing unless the function can be recorded:
// one that reads values would bring them over the link at every call, and might mix them with arrays on the CPU.
double Problem::operations_saved(const std::vector<ArrayView>& x0, DType dtype, const NewtonOptions& options) const {
  constexpr double kOperationsPerUnknown = 1e5;  // Of a few Newton steps, with some tens of cycles in all.
  constexpr Index kBreakEven = 60'000;           // Below so many unknowns, a GPU's time goes to its launches.
  const bool is_free = call_.context().devices.empty() && !x0[0].device.is_gpu();
  const bool iterates = options.solver != Solver::direct && options.solver != Solver::callable && x0.size() == 1 &&
                        LinearSolver::suits_multigrid(x0[0].shape);
  if (!is_free || !iterates || !options.compile || x0[0].size() <= kBreakEven) return 0;
  Tensor unknowns = Tensor::borrow({Device::cpu(), Device::cpu(), 1}, x0[0]);
  unknowns.dtype = dtype;
  try {
    if (recorded({unknowns}).results.size() > 1 && !is_energy()) return 0;
  } catch (const NotRecordable&) {
    return 0;
  }
  return kOperationsPerUnknown * static_cast<double>(x0[0].size() - kBreakEven);
}

Recording Problem::recorded(const std::vector<Tensor>& x) const {
  const Scheme scheme = [&](const std::vector<Dual>& u, const std::vector<Dual>& /*args*/) { return function_(u); };
  return record(name_, scheme, x, x.size(), order_);
}

std::vector<Tensor> Problem::split(const Tensor& x) const {
  std::vector<Tensor> parts;
  for (Index first = 0; const Shape& shape : shapes_) {
    parts.push_back(x.sliced(0, first, size_of(shape)).reshaped(shape));
    first += size_of(shape);
  }
  return parts;
}

void Problem::require_square(Index equations) const {
  if (!is_energy() && equations != start_.size()) {
    call_.fail("there are {} equations for {} unknowns; the system must be square.", equations, start_.size());
  }
}

std::optional<std::string> Problem::compile() {
  // Tables are made on the host. More than this would take longer than a solve's worth of operations.
  const Index room = std::max(Index{1} << 24, 8 * start_.size());
  try {
    recording_ = recorded(split(start_));
    require_square(recording_.rows());
    if (is_energy()) {
      energy_.emplace(recording_, room);
    } else {
      indices_ = system_.emplace(recording_, room).indices();
    }
    return std::nullopt;
  } catch (const NotRecordable& error) {
    return fmt::format("the function cannot be recorded: {}", error.what());
  } catch (const NotFusable& refusal) {
    recording_ = {};
    return fmt::format("the function cannot be fused: {}.", refusal.why);
  }
}

Evaluation Problem::operator()(const Tensor& x, bool with_derivatives) const {
  call_.poll();
  std::optional<Evaluation> fused;
  if (system_) fused = by_fused_system(x, with_derivatives);
  if (energy_) fused = by_fused_energy(x, with_derivatives);
  return fused ? *fused : by_operations(x, with_derivatives);
}

Evaluation Problem::by_operations(const Tensor& x, bool with_derivatives) const {
  std::vector<Dual> arguments;
  for (Index first = 0; const Tensor& part : split(x)) {
    const State own = unknowns(part, first, x.size(), order_);
    arguments.emplace_back(with_derivatives ? own : own.with(part));
    first += part.size();
  }
  const States states = checked_results(name_, function_(arguments), arguments[0].state());
  const State all = concrete(name_, joined_flat(states));
  require_square(all.size());
  Evaluation evaluation{.all = all.value, .residual = is_energy() && with_derivatives ? gradient_of(all) : all.value};
  for (const State& state : states) evaluation.parts.push_back(state.value);
  // The rows give way to their matrix.
  evaluation.jacobian = [this, kept = std::make_shared<std::variant<State, Entries>>(all)] {
    if (const State* own = std::get_if<State>(kept.get()))
      *kept = is_energy() ? hessian_of(name_, *own) : jacobian_of(*own);
    return std::get<Entries>(*kept);
  };
  return evaluation;
}

std::optional<Evaluation> Problem::by_fused_system(const Tensor& x, bool with_derivatives) const {
  Evaluation evaluation{.all = Tensor::empty(x.with(recording_.dtype()))};
  for (Index first = 0; const int result : recording_.results) {
    const Frame& frame = recording_[result].frame;
    evaluation.parts.push_back(evaluation.all.sliced(0, first, frame.size()).reshaped(frame.shape));
    first += frame.size();
  }
  const Tensor data = Tensor::empty(evaluation.all.with(Shape{with_derivatives ? system_->entries() : 0}));
  if (!(*system_)(split(x.dense()), evaluation.parts, with_derivatives ? &data : nullptr)) return std::nullopt;
  if (evaluation.parts.size() == 1) evaluation.all = evaluation.parts[0];
  evaluation.residual = evaluation.all;
  evaluation.is_finite = true;
  // The entries are handed over once. Making them again costs less than keeping them.
  evaluation.jacobian = [this, x, kept = std::make_shared<std::optional<Tensor>>(data)] {
    if (!*kept) return by_fused_system(x, true).value().jacobian();
    return Entries{system_->starts(), *std::exchange(*kept, std::nullopt), indices_};
  };
  return evaluation;
}

std::optional<Evaluation> Problem::by_fused_energy(const Tensor& x, bool with_derivatives) const {
  const std::optional<FusedEnergy::Result> found = (*energy_)(split(x.dense()), with_derivatives);
  if (!found) return std::nullopt;
  States parts;
  for (const Tensor& part : found->values) parts.push_back(State::constant(part));
  return Evaluation{found->values, joined_flat(parts).value, found->gradient,
                    [hessian = found->hessian] { return hessian; }};
}

std::optional<Shape> Problem::grid(const Evaluation& evaluation) const {
  if (shapes_.size() > 1) return std::nullopt;
  const Shape& equations = evaluation.all.shape;
  const bool agree = evaluation.parts.size() == 1 && (equations == shapes_[0] || equations.size() == 1);
  return is_energy() || agree ? std::optional(shapes_[0]) : std::nullopt;
}

std::vector<Array> Problem::delivered(const Tensor& x, const Context& context) const {
  std::vector<Array> arrays;
  for (const Tensor& part : split(x)) arrays.push_back(deliver(part, context));
  return arrays;
}

}  // namespace hr::ad
