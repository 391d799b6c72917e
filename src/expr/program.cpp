#include "expr/program.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>

namespace hr::expr {
namespace {

/// Only registers' numbers and constants' bits get into the source: none of the user's text does.
std::string cuda_value(const Program::Step& step) {
  constexpr std::array<std::string_view, 16> kForms{"",
                                                    "",
                                                    "{0} + {1}",
                                                    "{0} - {1}",
                                                    "{0} * {1}",
                                                    "{0} / {1}",
                                                    "::pow({0}, {1})",
                                                    "-{0}",
                                                    "::exp({0})",
                                                    "::log({0})",
                                                    "::sqrt({0})",
                                                    "::sin({0})",
                                                    "::cos({0})",
                                                    "::tanh({0})",
                                                    "::fabs({0})",
                                                    "{0} > 0 ? 1 : {0} < 0 ? -1 : {0}"};
  static_assert(kForms.size() == static_cast<std::size_t>(Op::sign) + 1);
  if (step.op == Op::constant) {
    return fmt::format("__longlong_as_double({:#x}ULL)", std::bit_cast<std::uint64_t>(step.value));
  }
  return fmt::format(fmt::runtime(kForms.at(static_cast<std::size_t>(step.op))), fmt::format("registers[{}]", step.a),
                     fmt::format("registers[{}]", step.b));
}

}  // namespace

Program::Program(const Graph& graph, std::span<const Value> outputs, std::span<const int> stages)
    : stages_(stages.empty() ? 1 : std::ranges::max(stages) + 1), registers_(static_cast<int>(stages.size())) {
  const std::vector<Node>& nodes = graph.nodes();
  std::vector<bool> needed(nodes.size());
  for (const Value value : outputs) needed[value.node] = true;
  for (auto i = std::ssize(nodes) - 1; i >= 0; --i) {
    if (needed[i] && !nodes[i].is_leaf()) needed[nodes[i].a] = needed[nodes[i].b] = true;
  }

  std::vector<int> home(nodes.size());
  std::vector<int> stage(nodes.size());
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    const Node& node = nodes[i];
    if (!needed[i]) continue;
    if (node.op == Op::variable) {
      home[i] = node.a;
      stage[i] = stages[node.a];
      continue;
    }
    home[i] = registers_++;
    if (!node.is_leaf()) stage[i] = std::max(stage[node.a], stage[node.b]);
    stages_[stage[i]].push_back({{node.op, home[node.a], home[node.b], node.value}, home[i]});
  }
  for (const Value value : outputs) outputs_.push_back(home[value.node]);
}

std::string Program::cuda_source(std::string_view name) const {
  std::string source = fmt::format("struct {} {{\n  double registers[{}];\n", name, registers_);
  source += "  template <int Stage>\n  __device__ __forceinline__ void run() {\n";
  for (std::size_t stage = 0; stage < stages_.size(); ++stage) {
    source += fmt::format("    if constexpr (Stage == {}) {{\n", stage);
    for (const Step& step : stages_[stage]) {
      source += fmt::format("      registers[{}] = {};\n", step.result, cuda_value(step));
    }
    source += "    }\n";
  }
  source += "  }\n  template <int K>\n  __device__ __forceinline__ double output() const {\n    return registers[";
  for (std::size_t k = 0; k < outputs_.size(); ++k) source += fmt::format("K == {} ? {} : ", k, outputs_[k]);
  return source + "0];\n  }\n};\n";
}

}  // namespace hr::expr
