// Krylov methods in float64, preconditioned by a V-cycle. They stop when the true residual is `rtol` times that of
// zero, both as it is and with each row divided by its size; or when it is as small as rounding lets it be.
#pragma once

#include "ad/solve/linear.h"
#include "ad/solve/multigrid.h"

namespace hr::ad {

Solution bicgstab(Call& call, const GridOperator& a, const Multigrid& cycle, const Tensor& b, double rtol);
/// For a symmetric matrix. It finds it indefinite only if it meets a direction of negative curvature.
Solution conjugate_gradients(Call& call, const GridOperator& a, const Multigrid& cycle, const Tensor& b, double rtol);

}  // namespace hr::ad
