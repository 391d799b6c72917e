// A graph made ready to run: on the CPU over tiles of lanes, or as CUDA source.
#pragma once

#include <span>
#include <string>

#include "expr/graph.h"

namespace hr::expr {

/// Steps on registers, of which the variables have the first, by their numbers. Variables belong to stages, and a value
/// is computed in the last stage that it depends on. So what an inner loop does not change is not computed again.
/// A register is used again once a value that only its own stage reads is dead.
class Program {
 public:
  /// A node whose operands are registers.
  struct Step : Node {
    int result = 0;
  };

  Program() = default;
  /// `stages[i]` is that of variable i. Constants are in stage 0. Unless it `keeps_variables`, they must be set before
  /// each run of their stage.
  Program(const Graph& graph, std::span<const Value> outputs, std::span<const int> stages, bool keeps_variables = true);

  int registers() const { return registers_; }
  /// Of all stages.
  int steps() const;
  /// The register that holds an output.
  int output(int k) const { return outputs_[k]; }
  /// The registers of stage 0 that are outputs, or that later stages read.
  const std::vector<int>& invariants() const { return invariants_; }
  /// What a register of those holds, if it is a constant.
  std::optional<double> constant_in(int invariant) const;

  /// Computes a stage's values from those before. Register r is the `width` numbers from `registers + r * width` on,
  /// and `width` is a multiple of the vector length.
  void run(int stage, double* registers, int width) const;
  void run(int stage, float* registers, int width) const;

  /// A struct with the same `registers` of this type, `run<Stage>()` from `first_stage` on, and `output<K>()`, for one
  /// thread.
  std::string cuda_source(std::string_view name, std::string_view type = "double", int first_stage = 0) const;

 private:
  std::vector<std::vector<Step>> stages_;
  std::vector<int> outputs_;
  std::vector<int> invariants_;
  int registers_ = 0;
};

}  // namespace hr::expr
