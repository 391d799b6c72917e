#include "ad/plan/passes.h"

#include <algorithm>
#include <future>

namespace hr::ad {
namespace {

using expr::Value;
using Kind = Step::Kind;
using Leaf = Formula::Leaf;

constexpr std::size_t kMostPasses = 96;
/// A warp's rows must fit in shared memory.
constexpr std::size_t kMostDerivatives = 160;

int long_axes(const Shape& shape) { return shape.size() - static_cast<int>(std::ranges::count(shape, 1)); }

/// The shape with the most axes that a step's elements have on their way to it, in the same order: that of the grid,
/// for a scheme that flattens its result.
Shape grid_of(const Recording& recording, int last) {
  Shape best = recording[last].frame.shape;
  std::vector<bool> is_alike(last + 1);
  is_alike[last] = true;
  for (int i = last; i >= 0; --i) {
    const Step& step = recording[i];
    if (!is_alike[i]) continue;
    if (long_axes(step.frame.shape) > long_axes(best)) best = step.frame.shape;
    if (step.kind != Kind::formula && !(step.kind == Kind::view && step.tensor.is_contiguous())) continue;
    for (const int operand : step.operands) {
      if (recording[operand].frame.size() == step.frame.size()) is_alike[operand] = true;
    }
  }
  return best;
}

/// Joins the axes that all accesses run through as one.
Shape joined_axes(const Shape& shape, const std::vector<Access*>& accesses) {
  Extents extents;
  std::vector<int> innermost;
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) continue;
    const auto continues = [&](const Access* own) {
      return own->strides[innermost.back()] == own->strides[axis] * shape[axis];
    };
    if (extents.empty() || !std::ranges::all_of(accesses, continues)) {
      extents.push_back(1);
      innermost.emplace_back();
    }
    extents.back() *= shape[axis];
    innermost.back() = axis;
  }
  for (Access* access : accesses) {
    Extents strides(std::max<std::size_t>(innermost.size(), 1));
    std::ranges::transform(innermost, strides.begin(), [&](int axis) { return access->strides[axis]; });
    access->strides = Shape(strides);
  }
  return extents.empty() ? Shape{1} : Shape(extents);
}

/// A leaf that is an unknown, and the derivative by it.
struct Derivative {
  Value variable;
  Tensor column;
  Value slope;
};

/// By ascending column, if they are ramps that have such an order.
std::vector<Derivative> derivatives_of(Formula& formula, const Recording& recording, const Region& region,
                                       double weight) {
  const std::vector<Index> starts = recording.starts();
  std::vector<Value> variables;
  for (int k = 0; k < std::ssize(formula.leaves()); ++k) {
    const Leaf& leaf = formula.leaves()[k];
    if (leaf.kind == Leaf::Kind::load && recording[leaf.step].kind == Kind::unknown) {
      variables.push_back(formula.graph().variable(k));
    }
  }
  const auto slopes = formula.graph().gradient(weight * formula.value(), variables);
  std::vector<Derivative> all;
  for (std::size_t k = 0; k < variables.size(); ++k) {
    if (!slopes[k]) continue;
    const Leaf& leaf = formula.leaves()[formula.graph().nodes()[variables[k].node].in[0]];
    const Index start = starts[recording[leaf.step].number];
    const Tensor& places = region[leaf.places];
    const Tensor column = start == 0         ? places
                          : places.is_ramp() ? places + start
                                             : choose(places < 0, places, places + start);
    all.push_back({variables[k], column, *slopes[k]});
  }
  std::ranges::sort(all, {}, [](const Derivative& own) { return std::pair(own.column.offset, own.variable.node); });
  return all;
}

}  // namespace

int Passes::add_array(const Tensor& fixed) {
  arrays_.push_back(fixed);
  return static_cast<int>(arrays_.size()) - 1;
}

int Passes::array_of(int step) {
  if (!arrays_of_steps_.contains(step)) {
    Tensor whole = recording_[step].kind == Kind::constant ? recording_[step].tensor : Tensor();
    whole.offset = 0;  // The places have it.
    arrays_of_steps_[step] = add_array(whole);
  }
  return arrays_of_steps_[step];
}

std::optional<Tensor> Passes::box_in(const Tensor& rows, int step, std::vector<Tensor>& left) const {
  constexpr Index kLeastShare = 32;
  Box box(rows);
  const Formula trial(recording_, step, box);
  if (box.has_given_up() || box.count(0) * kLeastShare < rows.size()) return std::nullopt;
  left.insert(left.end(), box.shed().begin(), box.shed().end());
  return box[0];
}

void Passes::cover(int step, int array, Index offset, Index first_row, double weight) {
  // A box is a kernel of its own, which only many rows repay: an eighth of all or, in a large array, a 32nd.
  constexpr Index kLeastRows = 64;
  constexpr Index kManyRows = 1 << 15;
  const Target target{step, array, offset, first_row, weight};
  const Place host{Device::cpu(), Device::cpu(), recording_.place.threads};
  const Tensor whole = Tensor::ramp({host, DType::int64, grid_of(recording_, step)});
  std::vector<Tensor> others;
  for (std::vector<Tensor> left{whole}; !left.empty() && whole.size() > 0;) {
    const Tensor rows = left.back();
    left.pop_back();
    const Index least = std::clamp(kManyRows, whole.size() / 32, whole.size() / 8);
    const bool is_many = rows.size() >= std::max(kLeastRows, least) && passes_.size() < 2 * kMostPasses / 3;
    if (const std::optional<Tensor> inner = is_many ? box_in(rows, step, left) : std::nullopt) {
      Box box(*inner);
      add_pass(target, box);
      if (box.has_given_up() || !box.shed().empty()) throw std::logic_error("ad.compile: a box has not settled.");
    } else {
      others.push_back(rows.flat());
    }
  }
  if (others.empty()) return;
  List list(concatenated(others, 0), room_);
  add_pass(target, list);
}

void Passes::add_pass(const Target& target, Region& region) {
  if (passes_.size() == kMostPasses) throw NotFusable{fmt::format("it has more than {} separate parts", kMostPasses)};
  const Place& place = recording_.place;
  Formula formula(recording_, target.step, region);
  const std::vector<Derivative> derivatives = derivatives_of(formula, recording_, region, target.weight);

  Pass& pass = passes_.emplace_back();
  std::vector<Value> outputs{formula.value()};
  std::vector<Value> variables;
  pass.is_sorted = region[0].is_ramp();
  for (std::size_t k = 0; k < derivatives.size(); ++k) {
    outputs.push_back(derivatives[k].slope);
    variables.push_back(derivatives[k].variable);
    if (k > 0 && pass.is_sorted)
      pass.is_sorted = bounds_of(derivatives[k].column - derivatives[k - 1].column).first > 0;
  }
  for (int i = 0; recording_.tape->order() == 2 && i < std::ssize(derivatives); ++i) {
    formula.require_small();
    for (int j = i;
         const auto& slope : formula.graph().gradient(derivatives[i].slope, std::span(variables).subspan(i))) {
      if (slope) outputs.push_back(*slope);
      if (slope) pass.pairs.emplace_back(i, j);
      ++j;
    }
  }
  formula.require_small();
  if (outputs.size() > kMostDerivatives + 1) {
    throw NotFusable{fmt::format("a row has more than {} derivatives", kMostDerivatives)};
  }

  std::map<Places, int> tables;
  const auto access = [&](int array, DType dtype, Places places) {
    const Tensor& at = region[places];
    if (at.is_ramp()) return Access{array, dtype, at.offset, at.strides};
    if (!tables.contains(places)) tables[places] = add_array(at.at(place));
    return Access{array, dtype, 0, {1}, tables[places]};
  };
  Sweep& sweep = pass.sweep;
  std::vector<int> stages;
  for (const Leaf& leaf : formula.leaves()) {
    const auto variable = static_cast<int>(stages.size());
    const Step& step = recording_[leaf.step];
    stages.push_back(leaf.kind == Leaf::Kind::number ? 0 : 1);
    if (leaf.kind == Leaf::Kind::number) {
      sweep.numbers.push_back({step.number, variable});
    } else {
      const int array = leaf.kind == Leaf::Kind::load ? array_of(leaf.step) : Access::kNone;
      sweep.loads.push_back({access(array, step.frame.dtype, leaf.places), variable});
    }
  }
  sweep.dtype = formula.dtype();
  sweep.program = expr::Program(formula.graph(), outputs, stages, false);
  sweep.width = static_cast<int>(outputs.size()) - 1;

  const Tensor places = region[0] + target.offset;
  sweep.value = {target.array, recording_[target.step].frame.dtype, 0, places.strides};
  if (places.is_ramp()) {
    sweep.value.offset = places.offset;
  } else {
    sweep.value.table = add_array(places.at(place));
  }
  std::vector<Access*> accesses{&sweep.value};
  for (Access& load : sweep.loads) accesses.push_back(&load);
  sweep.extents = joined_axes(region.extents(), accesses);
  pass.rows = (region[0] + target.first_row).reshaped(sweep.extents).at(place);
  for (const Derivative& own : derivatives) pass.columns.push_back(own.column.reshaped(sweep.extents).at(place));
}

void Passes::compile() {
  const Place& place = recording_.place;
  std::vector<std::future<std::unique_ptr<Sweeper>>> pending;
  pending.reserve(passes_.size());
  for (const Pass& pass : passes_) {
    pending.push_back(std::async(place.device.is_gpu() ? std::launch::async : std::launch::deferred,
                                 [&] { return engine_at(place).prepare(place, pass.sweep); }));
  }
  try {
    for (auto& sweeper : pending) sweepers_.push_back(sweeper.get());
  } catch (const DeviceError& error) {
    throw NotFusable{fmt::format("its kernel could not be made ({})", error.what())};
  }
}

Passes::Operands Passes::operands(const std::vector<Tensor>& inputs) const {
  Operands all{std::vector<void*>(arrays_.size()), std::vector<double>(inputs.size())};
  std::ranges::transform(arrays_, all.arrays.begin(), &Tensor::data);
  std::ranges::transform(inputs, all.numbers.begin(), &Tensor::constant);
  std::vector<int> beforehand;
  for (const auto& [step, array] : arrays_of_steps_) {
    if (recording_[step].kind < Kind::number) all.arrays[array] = inputs[recording_[step].number].data();
    if (recording_[step].kind > Kind::constant) beforehand.push_back(step);
  }
  if (!beforehand.empty()) all.made = replay(recording_, inputs, beforehand, false);
  for (std::size_t k = 0; k < all.made.size(); ++k) {
    all.made[k].value = all.made[k].value.dense();
    all.arrays[arrays_of_steps_.at(beforehand[k])] = all.made[k].value.data();
  }
  return all;
}

void Passes::run(const Place& place, const SweepJob& job, bool sorted) const {
  for (std::size_t k = 0; k < passes_.size(); ++k) {
    if (passes_[k].is_sorted == sorted) sweepers_[k]->run(place, job);
  }
}

}  // namespace hr::ad
