// Any text is refused as input, or gives a formula that can be differentiated, run and written as CUDA.
#include <array>

#include "expr/parse.h"
#include "expr/program.h"
#include "headrace/error.h"

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name
extern "C" int LLVMFuzzerTestOneInput(const char* bytes, std::size_t size) {
  using namespace hr::expr;
  constexpr int kLanes = 8;
  Graph graph;
  const Names names{{"k", graph.variable(0)}, {"t", graph.variable(1)}, {"x", graph.variable(2)}};
  Value value;
  try {
    value = parse(graph, {bytes, size}, names);
  } catch (const hr::InputError&) {
    return 0;
  }
  const Program program(graph, std::array{value, graph.derivative(value, names.at("x"))}, std::array{0, 0, 1});
  std::vector<double> registers(static_cast<std::size_t>(program.registers()) * kLanes, 0.5);
  for (const int stage : {0, 1}) program.run(stage, registers.data(), kLanes);
  static_cast<void>(program.cuda_source("Formula"));
  return 0;
}
