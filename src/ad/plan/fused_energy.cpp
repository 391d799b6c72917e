#include <algorithm>

#include "ad/plan/fused.h"

namespace hr::ad {
namespace {

using Kind = Step::Kind;

/// How many times a view has each element of its operand, if that is the same for all.
std::optional<double> copies_in(const Tensor& view, Index size) {
  Index copies = 1;
  for (int axis = 0; axis < view.ndim(); ++axis) copies *= view.strides[axis] == 0 ? view.shape[axis] : 1;
  return view.size() == copies * size ? std::optional(static_cast<double>(copies)) : std::nullopt;
}

/// The f with sum(step) = f sum(operand k) + the rest, if there is one.
std::optional<double> share_of(const Recording& recording, const Step& step, int k) {
  if (step.kind == Kind::total) return 1;
  if (step.kind == Kind::view) return copies_in(step.tensor, recording[step.operands[0]].frame.size());
  if (step.kind != Kind::formula) return std::nullopt;
  if (step.op == Op::add || step.op == Op::narrow) return 1;
  if (step.op == Op::subtract) return k == 0 ? 1 : -1;
  if (step.op == Op::negate) return -1;
  if (step.op != Op::multiply && (step.op != Op::divide || k == 1)) return std::nullopt;
  const Step& other = recording[step.operands[1 - k]];
  if (other.kind != Kind::constant || !other.is_uniform) return std::nullopt;
  return step.op == Op::multiply ? other.tensor.constant : 1 / other.tensor.constant;
}

/// The energy as a weighted sum of the elements of local steps, but for a constant.
std::map<int, double> terms_of(const Recording& recording) {
  std::map<int, double> weights;
  for (const int result : recording.results) weights[result] += 1;
  for (int i = recording.tape->size() - 1; i >= 0; --i) {
    const Step& step = recording[i];
    if (!weights.contains(i) || (step.varies && step.is_local)) continue;
    const double weight = weights.extract(i).mapped();
    for (int k = 0; step.varies && k < std::ssize(step.operands); ++k) {
      if (!recording[step.operands[k]].varies) continue;
      const std::optional<double> share = share_of(recording, step, k);
      if (!share)
        throw NotFusable{step.is_barrier() ? fmt::format("it has {}", step.name) : "it is no plain sum of local terms"};
      weights[step.operands[k]] += weight * *share;
    }
  }
  return weights;
}

}  // namespace

FusedEnergy::FusedEnergy(const Recording& recording, Index room)
    : recording_(recording), passes_(recording, room), pool_(passes_) {
  for (const auto& [step, weight] : terms_of(recording)) {
    passes_.cover(step, term_arrays_[step] = passes_.add_array(), 0, 0, weight);
  }
  const Index n = recording.tape->n_vars();
  for (Pass& pass : passes_.all()) {
    pool_.take(pass, recording.dtype());
    int derivative = 0;
    for (const Tensor& column : pass.columns) gradient_.add(column, Pool::places(pass, derivative++));
    for (const auto& [i, j] : pass.pairs) {
      const Tensor places = Pool::places(pass, derivative++);
      const auto add = [&](const Tensor& row, const Tensor& col) {
        const Tensor key = row * n + col;  // Negative if the row is.
        hessian_.add(key.is_ramp() ? key : choose(col < 0, col, key), places);
      };
      add(pass.columns[i], pass.columns[j]);
      if (i != j) add(pass.columns[j], pass.columns[i]);
    }
    pass.columns.clear();
  }
  gradient_places_ = gradient_.sort(recording.place, n);
  const Tensor keys = hessian_.sort(recording.place, n * n);
  const Tensor rows = keys / n;
  pattern_ = {starts_of(rows, n), Tensor::ramp(keys).dense(), keys - rows * n};
  passes_.compile();
}

std::optional<FusedEnergy::Result> FusedEnergy::operator()(const std::vector<Tensor>& inputs,
                                                           bool with_derivatives) const {
  const Frame frame{recording_.place, recording_.dtype()};
  const Tensor pool = Tensor::empty(frame.with(Shape{with_derivatives ? pool_.size() : 0}));
  Passes::Operands operands = passes_.operands(inputs);
  operands.arrays[pool_.array()] = pool.data();
  std::map<int, Tensor> terms;
  for (const auto& [step, array] : term_arrays_) {
    operands.arrays[array] = (terms[step] = Tensor::empty(recording_[step].frame)).data();
  }
  Engine& engine = engine_at(frame.place);
  const std::shared_ptr<int> alarm = engine.alarm(frame.place);
  const SweepJob job{operands.arrays, operands.numbers, with_derivatives, alarm.get()};
  engine.overlap(
      frame.place, [&] { passes_.run(frame.place, job, true); },
      [&](const Place& beside) { passes_.run(beside, job, false); });
  if (*alarm != 0) return std::nullopt;

  Result result;
  for (const State& part : replay(recording_, inputs, recording_.results, false, terms))
    result.values.push_back(part.value);
  if (!with_derivatives) return result;
  result.gradient = Tensor::full(frame.with(Shape{recording_.tape->n_vars()}), 0).dense();
  gradient_(pool, gradient_places_, result.gradient);
  result.hessian = {pattern_.starts, Tensor::empty(frame.with(pattern_.index.shape)), pattern_.index};
  hessian_(pool, pattern_.coef, result.hessian.coef);
  return result;
}

}  // namespace hr::ad
