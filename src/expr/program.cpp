#include "expr/program.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>

namespace hr::expr {
namespace {

/// Only registers' numbers and constants' bits get into the source: none of the user's text does.
std::string cuda_value(const Program::Step& step) {
  static const std::map<Op, std::string_view> kForms{{Op::convert, "{0}"},
                                                     {Op::add, "{0} + {1}"},
                                                     {Op::subtract, "{0} - {1}"},
                                                     {Op::multiply, "{0} * {1}"},
                                                     {Op::divide, "{0} / {1}"},
                                                     {Op::less, "{0} < {1}"},
                                                     {Op::less_equal, "{0} <= {1}"},
                                                     {Op::equal, "{0} == {1}"},
                                                     {Op::not_equal, "{0} != {1}"},
                                                     {Op::select, "{0} != 0 ? {1} : {2}"},
                                                     {Op::beats, "({0} > {1}) | ({0} != {0})"},
                                                     {Op::loses, "({0} < {1}) | ({0} != {0})"},
                                                     {Op::negate, "-{0}"},
                                                     {Op::narrow, "float({0})"},
                                                     {Op::sign, "{0} > 0 ? 1 : {0} < 0 ? -1 : ::fabs({0})"}};
  constexpr std::array kFunctions{"sqrt", "floor", "ceil",  "trunc", "rint", "exp",  "expm1", "log",  "log1p",
                                  "cbrt", "sin",   "cos",   "tan",   "sinh", "cosh", "tanh",  "asin", "acos",
                                  "atan", "asinh", "acosh", "atanh", "erf",  "pow",  "hypot", "atan2"};
  static_assert(kFunctions.size() == static_cast<int>(Op::constant) - static_cast<int>(Op::sqrt));
  if (step.op == Op::constant) {
    return fmt::format("__longlong_as_double({:#x}ULL)", std::bit_cast<std::uint64_t>(step.value));
  }
  const auto operand = [&](int k) { return fmt::format("registers[{}]", step.in.at(k)); };
  if (const auto form = kForms.find(step.op); form != kForms.end()) {
    return fmt::format(fmt::runtime(form->second), operand(0), operand(1), operand(2));
  }
  const char* name =
      step.op == Op::abs ? "fabs" : kFunctions.at(static_cast<int>(step.op) - static_cast<int>(Op::sqrt));
  return fmt::format("::{}({}{})", name, operand(0), operands_of(step.op) == 2 ? ", " + operand(1) : "");
}

/// When a node is computed, and how long it is wanted.
struct Life {
  static constexpr int kUnused = -1;
  static constexpr int kForever = std::numeric_limits<int>::max();

  int stage = 0;
  int last_reader = kUnused;
};

std::vector<Life> lives_of(const std::vector<Node>& nodes, std::span<const Value> outputs,
                           std::span<const int> stages) {
  std::vector<Life> lives(nodes.size());
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    if (nodes[i].op == Op::variable) lives[i].stage = stages[nodes[i].in[0]];
    for (const int operand : nodes[i].operands()) lives[i].stage = std::max(lives[i].stage, lives[operand].stage);
  }
  for (const Value value : outputs) lives[value.node].last_reader = Life::kForever;
  for (int i = static_cast<int>(nodes.size()) - 1; i >= 0; --i) {
    if (lives[i].last_reader == Life::kUnused) continue;
    for (const int operand : nodes[i].operands()) {
      Life& life = lives[operand];
      life.last_reader = std::max(life.last_reader, life.stage == lives[i].stage ? i : Life::kForever);
    }
  }
  return lives;
}

}  // namespace

Program::Program(const Graph& graph, std::span<const Value> outputs, std::span<const int> stages, bool keeps_variables)
    : stages_(std::max(2, stages.empty() ? 0 : std::ranges::max(stages) + 1)),
      registers_(static_cast<int>(stages.size())) {
  const std::vector<Node>& nodes = graph.nodes();
  std::vector<Life> lives = lives_of(nodes, outputs, stages);
  std::vector<int> home(nodes.size());
  std::vector<std::vector<int>> spare(stages_.size());
  for (int i = 0; i < std::ssize(nodes); ++i) {
    const Node& node = nodes[i];
    if (lives[i].last_reader == Life::kUnused) continue;
    std::vector<int>& free = spare[lives[i].stage];
    for (const int operand : node.operands()) {
      if (lives[operand].last_reader != i || (keeps_variables && nodes[operand].op == Op::variable)) continue;
      lives[operand].last_reader = Life::kUnused;
      free.push_back(home[operand]);
    }
    if (node.op == Op::variable) {
      home[i] = node.in[0];
    } else {
      if (free.empty()) free.push_back(registers_++);
      home[i] = free.back();
      free.pop_back();
      Step step{node, home[i]};
      for (int& operand : step.in) operand = node.is_leaf() ? home[i] : home[operand];
      stages_[lives[i].stage].push_back(step);
    }
    if (lives[i].stage == 0 && lives[i].last_reader == Life::kForever) invariants_.push_back(home[i]);
  }
  for (const Value value : outputs) outputs_.push_back(home[value.node]);
}

int Program::steps() const {
  std::size_t count = 0;
  for (const std::vector<Step>& stage : stages_) count += stage.size();
  return static_cast<int>(count);
}

std::optional<double> Program::constant_in(int invariant) const {
  const auto last =
      std::find_if(stages_[0].rbegin(), stages_[0].rend(), [&](const Step& step) { return step.result == invariant; });
  return last != stages_[0].rend() && last->op == Op::constant ? std::optional(last->value) : std::nullopt;
}

std::string Program::cuda_source(std::string_view name, std::string_view type, int first_stage) const {
  std::string source = fmt::format("struct {} {{\n  {} registers[{}];\n", name, type, registers_);
  source += "  template <int Stage>\n  __device__ __forceinline__ void run() {\n";
  for (std::size_t stage = first_stage; stage < stages_.size(); ++stage) {
    source += fmt::format("    if constexpr (Stage == {}) {{\n", stage);
    for (const Step& step : stages_[stage]) {
      source += fmt::format("      registers[{}] = {};\n", step.result, cuda_value(step));
    }
    source += "    }\n";
  }
  source += "  }\n  template <int K>\n  __device__ __forceinline__ auto output() const {\n    return registers[";
  for (std::size_t k = 0; k < outputs_.size(); ++k) source += fmt::format("K == {} ? {} : ", k, outputs_[k]);
  return source + "0];\n  }\n};\n";
}

}  // namespace hr::expr
