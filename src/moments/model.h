// A balance's expressions and built-in laws, as one program with its parameters.
#pragma once

#include "headrace/moments_evolve.h"
#include "moments/engine.h"

namespace hr::moments {

struct Model {
  /// Each excludes one more of the faults that `Extremes` finds.
  enum class Range : std::uint8_t { finite, not_negative, positive };
  struct Input {
    std::string name;  ///< As a message has it.
    Parameter value;
    Range range = Range::finite;
  };

  /// Checks all but the parameters' values.
  Model(const Call& call, const Balance& balance, const Closure& closure);

  Formulas formulas;
  std::vector<Input> inputs;  ///< In the order of the program's variables.
  expr::Program program;
};

}  // namespace hr::moments
