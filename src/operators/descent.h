// A fixed number of steps downhill within a box.
#pragma once

#include "operators/objectives.h"
#include "operators/space.h"

namespace hr::operators {

enum class Method : std::uint8_t { adam, lbfgs };

/// The box's sides in the radius.
struct Radii {
  double least = 1;
  double most = 1;
};

/// Nothing where it has no value. It may set parameters that follow from the others.
using Figure = std::function<std::optional<Score>(Parameters&)>;

/// The best parameters at which `figure` had a value.
std::optional<Parameters> descend(const Space& space, const Parameters& from, Radii radii, Method method,
                                  int evaluations, const Figure& figure);

}  // namespace hr::operators
