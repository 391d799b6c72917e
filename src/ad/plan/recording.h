// Calling a scheme with arrays that record.
#pragma once

#include "ad/plan/replay.h"
#include "headrace/ad_plan.h"

namespace hr::ad {

/// Of the first so many inputs, which are the unknowns, and of the rest, of which a constant is a number.
Recording record(std::string_view name, const Scheme& scheme, const std::vector<Tensor>& inputs,
                 std::size_t unknown_count, int order);

/// What a scheme gave, checked, and of one type among the unknowns of `like`.
States checked_results(std::string_view name, std::vector<Dual> results, const State& like);

}  // namespace hr::ad
