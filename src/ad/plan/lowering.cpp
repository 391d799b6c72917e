#include "ad/plan/lowering.h"

namespace hr::ad {

using expr::Value;
using Kind = Step::Kind;

Formula::Formula(const Recording& recording, int step, Region& region) : recording_(recording), region_(region) {
  const std::vector<bool> needed = recording.needed_for({step});
  for (int i = 0; i <= step; ++i) {
    const Step& own = recording[i];
    if (needed[i] && (i == step || !own.is_uniform) && own.frame.dtype == DType::float64) dtype_ = DType::float64;
  }
  value_ = at(step, 0, 0);
}

void Formula::require_small() const {
  constexpr std::size_t kMostNodes = 8000;  // Which NVRTC compiles in some seconds.
  if (graph_.nodes().size() > kMostNodes || known_.size() > 4 * kMostNodes) {
    throw NotFusable{fmt::format("a row takes more than {} operations", kMostNodes)};
  }
}

Value Formula::leaf(Leaf::Kind kind, int step, Places places) {
  const auto [entry, is_new] = leaf_numbers_.try_emplace({kind, step, places}, static_cast<int>(leaves_.size()));
  if (is_new) leaves_.push_back({kind, step, places});
  return graph_.variable(entry->second);
}

// NOLINTBEGIN(misc-no-recursion): down the tape, to `kMostDepth`
Value Formula::at(int step, Places places, int depth) {
  constexpr int kMostDepth = 500;
  if (places == Region::kNowhere) return graph_.constant(0);
  if (recording_[step].is_uniform) places = 0;
  if (const auto found = known_.find({step, places}); found != known_.end()) return found->second;
  if (depth > kMostDepth) throw NotFusable{fmt::format("it chains more than {} operations", kMostDepth)};
  require_small();
  return known_[{step, places}] = computed(step, places, depth + 1);
}

Value Formula::computed(int number, Places places, int depth) {
  const Step& step = recording_[number];
  switch (step.kind) {
    case Kind::number:
      return leaf(Leaf::Kind::number, number, 0);
    case Kind::constant:
      if (step.is_uniform) return graph_.constant(step.tensor.constant);
      places = region_.viewed(places, step.tensor);
      if (places == Region::kNowhere) return graph_.constant(0);
      return leaf(Leaf::Kind::load, readers_.try_emplace(step.tensor.memory.get(), number).first->second, places);
    case Kind::formula:
      return applied(step, places, depth);
    case Kind::view:
      return at(step.operands[0], step.is_uniform ? places : region_.viewed(places, step.tensor), depth);
    case Kind::overlay: {
      std::vector<Shape> parts;
      parts.reserve(step.operands.size());
      for (const int operand : step.operands) parts.push_back(recording_[operand].frame.shape);
      return assembled(step, places, region_.overlaid(places, step, parts), depth);
    }
    case Kind::gather:
      if (step.varies) return assembled(step, places, {region_.gathered(places, step)}, depth);
      break;
    default:
      if (step.is_barrier() && step.varies) throw NotFusable{fmt::format("it has {}", step.name)};
  }
  // An input, or what has no derivatives and can be made beforehand.
  return leaf(Leaf::Kind::load, number, places);
}

Value Formula::applied(const Step& step, Places places, int depth) {
  std::vector<Value> in;
  for (const int operand : step.operands) {
    const Step& own = recording_[operand];
    const bool is_as_is = own.is_uniform || own.frame.shape == step.frame.shape;
    in.push_back(at(operand,
                    is_as_is ? places : region_.viewed(places, Tensor::ramp(own.frame).broadcast(step.frame.shape)),
                    depth));
  }
  if (step.op == Op::select) return graph_.select(in[0], in[1], in[2]);
  // The power of a number is computed once, so it need not be multiplied out, which would round otherwise.
  if (step.op == Op::power && step.is_uniform) in[1] = graph_.opaque(in[1]);
  const Value result = step.op == Op::narrow ? in[0] : graph_.apply(step.op, in.front(), in.back());
  // Wider registers round at each step as float32 would, so that every branch is the one that it would take.
  const bool is_wider = dtype_ == DType::float64 || step.is_uniform || graph_.constant_in(result);
  return is_wider && step.frame.dtype == DType::float32 ? graph_.apply(Op::narrow, result) : result;
}

Value Formula::assembled(const Step& step, Places places, const std::vector<Places>& in_operands, int depth) {
  // Parts that are views of one array, as in a periodic grid, become one read of it.
  std::map<int, Places> sources;
  Index left = region_.count(places);
  for (std::size_t k = 0; k < in_operands.size(); ++k) {
    int source = step.operands[k];
    Places own = in_operands[k];
    for (; own != Region::kNowhere && recording_[source].kind == Kind::view; source = recording_[source].operands[0]) {
      own = region_.viewed(own, recording_[source].tensor);
    }
    if (own == Region::kNowhere) continue;
    left -= region_.count(own);
    if (const auto [entry, is_new] = sources.emplace(source, own); !is_new)
      entry->second = region_.joined(entry->second, own);
  }
  std::optional<Value> result;
  if (left > 0) result = graph_.constant(Tensor::full(step.frame, step.fill).constant);
  for (const auto& [source, own] : sources) {
    const Value part = at(source, own, depth);
    result = result ? graph_.select(leaf(Leaf::Kind::presence, 0, own), part, *result) : part;
  }
  return result.value_or(graph_.constant(0));
}
// NOLINTEND(misc-no-recursion)

}  // namespace hr::ad
