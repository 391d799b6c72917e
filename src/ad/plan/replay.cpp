#include "ad/plan/replay.h"

#include "ad/derivatives.h"

namespace hr::ad {
namespace {

using Kind = Step::Kind;

/// `result(step's number, operands)` for each step that is needed, in turn. Each is let go after its last use.
template <class Result>
States walk(const Recording& recording, const std::vector<int>& wanted, const std::map<int, Tensor>& known,
            const Result& result) {
  const Tape& tape = *recording.tape;
  const std::vector<bool> needed = recording.needed_for(wanted, known);
  std::vector<int> uses(tape.size());
  for (const int step : wanted) ++uses[step];
  for (int i = 0; i < tape.size(); ++i) {
    if (!needed[i] || known.contains(i)) continue;
    for (const int operand : tape[i].operands) ++uses[operand];
  }
  std::map<int, State> states;
  const auto taken = [&](const std::vector<int>& steps) {
    States all;
    for (const int step : steps) {
      all.push_back(states.at(step));
      if (--uses[step] == 0) states.erase(step);
    }
    return all;
  };
  for (int i = 0; i < tape.size(); ++i) {
    if (!needed[i]) continue;
    State& state = states[i] = known.contains(i) ? State::constant(known.at(i)) : result(i, taken(tape[i].operands));
    std::tie(state.n_vars, state.order, state.is_weak) = std::tuple(tape.n_vars(), tape.order(), false);
  }
  return taken(wanted);
}

/// A long row that is repeated in very many others, as a global maximum is over all its branches.
struct TooWide {};

void require_narrow(const Step& step, const States& operands) {
  constexpr double kMostEntries = 1 << 22;
  constexpr double kMostInARow = 256;
  const auto rows = static_cast<double>(step.frame.size());
  for (const State& operand : operands) {
    if (!operand.first.rest || step.frame.size() <= operand.size() || step.kind == Kind::overlay) continue;
    const double width = static_cast<double>(operand.first.rest->size()) / static_cast<double>(operand.size());
    if (width > kMostInARow && width * rows > kMostEntries) throw TooWide();
  }
}

// Coefficients are only ever added here, so none cancels.
std::optional<Entries> union_of_branches(const Recording& recording) {
  const std::vector<bool> needed = recording.needed_for(recording.results);
  std::map<int, Tensor> plain;
  for (int i = 0; i < recording.tape->size(); ++i) {
    const Step& step = recording[i];
    if (!step.varies) plain[i] = step.kind == Kind::constant ? step.tensor : Tensor::full(step.frame, 0);
    if (step.varies && needed[i] && step.kind == Kind::other && !step.widest) return std::nullopt;
  }
  const std::vector<Index> starts = recording.starts();
  const States results = walk(recording, recording.results, plain, [&](int i, const States& operands) {
    const Step& step = recording[i];
    const Tensor zeros = Tensor::full(step.frame, 0);
    if (step.kind == Kind::unknown) return unknowns(zeros, starts[step.number], 0, 0);
    // A constant mask is no branch. It may be all that keeps one long row from widening the others.
    const bool is_masked = step.op == Op::select && recording[step.operands[0]].kind == Kind::constant;
    if (!is_masked) require_narrow(step, operands);
    if (step.kind == Kind::other) return step.widest(operands);
    if (step.kind != Kind::formula || is_masked) return step.replay(operands);
    State sum = State::constant(zeros);
    for (int k = 0; k < std::ssize(operands); ++k) {
      if (step.carries(k)) sum.first = sum.first + operands[k].first.as_type(zeros.dtype).broadcast(zeros.shape);
    }
    return sum;
  });
  Entries pattern = jacobian_of(joined_flat(results));
  pattern.coef = Tensor::full(pattern.coef, 0);
  return pattern;
}

}  // namespace

Index Recording::rows() const {
  Index count = 0;
  for (const int step : results) count += (*this)[step].frame.size();
  return count;
}

std::vector<bool> Recording::needed_for(const std::vector<int>& wanted, const std::map<int, Tensor>& known) const {
  std::vector<bool> needed(tape->size());
  for (const int step : wanted) needed[step] = true;
  for (int i = tape->size() - 1; i >= 0; --i) {
    if (!needed[i] || known.contains(i)) continue;
    for (const int operand : (*this)[i].operands) needed[operand] = true;
  }
  return needed;
}

std::vector<Index> Recording::starts() const {
  std::vector<Index> firsts{0};
  for (int i = 0; i < tape->size() && (*this)[i].kind == Kind::unknown; ++i) {
    firsts.push_back(firsts.back() + (*this)[i].frame.size());
  }
  return firsts;
}

States replay(const Recording& recording, const std::vector<Tensor>& inputs, const std::vector<int>& wanted,
              bool with_derivatives, const std::map<int, Tensor>& known) {
  const std::vector<Index> starts = recording.starts();
  return walk(recording, wanted, known, [&](int i, const States& operands) {
    const Step& step = recording[i];
    if (step.kind == Kind::unknown && with_derivatives) return unknowns(inputs[step.number], starts[step.number], 0, 0);
    if (step.kind > Kind::constant) return step.replay(operands);
    return State::constant(step.kind == Kind::constant ? step.tensor : inputs[step.number]);
  });
}

std::optional<Entries> widest_pattern(const Recording& recording) {
  try {
    return union_of_branches(recording);
  } catch (const TooWide&) {
    return std::nullopt;
  }
}

State joined_flat(States parts) {
  if (parts.size() == 1) return parts[0];
  for (State& part : parts) part = part.reshaped({part.size()});
  return concatenated(parts, 0);
}

}  // namespace hr::ad
