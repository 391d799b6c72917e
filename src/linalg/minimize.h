// L-BFGS within bounds.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "headrace/array.h"

namespace hr::linalg {

using Differentiable = std::function<double(std::span<const double> point, std::span<double> gradient)>;

struct Minimum {
  std::vector<double> point;  ///< The best one seen.
  Index n_iter = 0;
  bool converged = false;  ///< False if the steps ran out.
};

/// `function` returns a value in which a gain of 1e-4 in three steps counts as nil. Where it
/// throws `NumericalError`, other than at the start, the point counts as infinitely bad.
Minimum minimize(const Differentiable& function, const std::vector<double>& start, const std::vector<double>& lower,
                 const std::vector<double>& upper, Index max_iter);

}  // namespace hr::linalg
