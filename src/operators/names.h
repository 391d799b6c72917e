// The names of the options' values, in the order of their enumerations. Model files hold them, so they never change.
#pragma once

#include "headrace/operators.h"
#include "runtime/names.h"

namespace hr::operators {

constexpr auto names_of(KernelKind /*any*/) { return std::array{"wendland", "matern", "auto"}; }
constexpr auto names_of(KernelShape /*any*/) { return std::array{"fixed", "trainable", "auto"}; }
constexpr auto names_of(Mean /*any*/) { return std::array{"none", "affine", "auto"}; }
constexpr auto names_of(Search /*any*/) { return std::array{"fast", "published"}; }
constexpr auto names_of(Policy /*any*/) { return std::array{"accuracy", "compression"}; }
constexpr auto names_of(Scaling /*any*/) { return std::array{"column", "none"}; }
constexpr auto names_of(Evaluation /*any*/) { return std::array{"coefficients", "lagrange"}; }
constexpr auto names_of(Ordering /*any*/) {
  return std::array{"input", "sorted", "amd", "dissection", "fewest", "band", "auto"};
}
constexpr auto names_of(FieldKernel /*any*/) { return std::array{"phs", "multiscale"}; }
constexpr auto names_of(Center /*any*/) { return std::array{"point", "nearest"}; }
constexpr auto names_of(TimeInterpolation /*any*/) { return std::array{"polynomial", "spline"}; }

}  // namespace hr::operators
