// The order in which the training runs are eliminated.
#pragma once

#include "operators/support.h"

namespace hr::operators {

/// The right-hand sides to plan for where queries, and not the outputs, are solved for.
constexpr Index kQueryColumns = 256;

struct Rule {
  Ordering ordering = Ordering::automatic;
  /// Whether AMD and METIS, which break ties by position, get the runs as the user gave them, and not sorted.
  bool from_input = false;
  /// How many right-hand sides will follow, by which `automatic` judges.
  Index columns = 0;
  /// The bytes that must fit the budget together with the factor.
  Index beside = 0;
  /// Whether a GPU may eliminate a band in the sorted order from several places at once.
  bool splits = false;
};

struct Plan {
  Ordering ordering = Ordering::sorted;  ///< One of the first four.
  std::vector<int> order;                ///< Of the sorted runs. Empty if they stay as they are.
  linalg::TilePattern pattern;
};

/// The entries of the factor under each ordering that a rule tried, by name.
using Trials = std::map<std::string, Index>;

/// Refuses a factor that does not fit the budget. `trials` is filled only if it is given.
Plan plan_for(Bench& bench, const Inputs& inputs, const Parameters& parameters, const Rule& rule,
              Trials* trials = nullptr);

/// Of one of the first four orderings.
Index count_factor(Call& call, const Inputs& inputs, const Summary& summary, const Rule& rule);

}  // namespace hr::operators
