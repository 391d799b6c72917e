// A graph made ready to run: on the CPU over tiles of lanes, or as CUDA source.
#pragma once

#include <span>
#include <string>

#include "expr/graph.h"

namespace hr::expr {

/// Registers that each get one value: the variables first, by their numbers. Variables belong to stages, and a value is
/// computed in the last stage that it depends on. So what an inner loop does not change is not computed again.
class Program {
 public:
  Program() = default;
  /// `stages[i]` is that of variable i. Constants are in stage 0.
  Program(const Graph& graph, std::span<const Value> outputs, std::span<const int> stages);

  int registers() const { return registers_; }
  /// The register that holds an output.
  int output(int k) const { return outputs_[k]; }

  /// Computes a stage's values from those before. Register r is the `width` numbers from `registers + r * width` on,
  /// and `width` is a multiple of the vector length.
  void run(int stage, double* registers, int width) const;

  /// A struct with the same `registers`, `run<Stage>()` and `output<K>()`, for one thread.
  std::string cuda_source(std::string_view name) const;

  /// A node whose operands are registers.
  struct Step : Node {
    int result = 0;
  };

 private:
  std::vector<std::vector<Step>> stages_;
  std::vector<int> outputs_;
  int registers_ = 0;
};

}  // namespace hr::expr
