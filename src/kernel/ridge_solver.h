// Solves (K'WK + penalty Kj) coef = K'WY.
#pragma once

#include "headrace/kernel_ridge.h"
#include "kernel/training_set.h"

namespace hr::kernel {

/// On checked options. `previous` is the last fit, or null. The result's `coef` is (m, t).
RidgeModel solve_ridge(Call& call, const RidgeOptions& options, const TrainingSet& data, const RidgeModel* previous);

}  // namespace hr::kernel
