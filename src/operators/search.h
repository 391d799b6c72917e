// Selecting the kernel's parameters by the error on validation runs.
#pragma once

#include "operators/objectives.h"

namespace hr::operators {

/// Whether the options leave anything to select for these inputs.
bool has_choice(const OperatorOptions& options, const Inputs& inputs);

/// What the options give, and elsewhere where a search starts. The radius is that for their density, if they have one.
Parameters given_parameters(Bench& bench, const OperatorOptions& options, const Inputs& inputs, KernelKind kernel,
                            Mean mean);

struct Selection {
  Candidate winner;
  std::vector<Candidate> candidates;
  Index skipped = 0;  ///< For lack of memory.
};

Selection select(Bench& bench, const Training& training, const Validation& validation);

}  // namespace hr::operators
