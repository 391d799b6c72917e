// What the host makes of a prepared curve.
#pragma once

#include "period/axis.h"

namespace hr::period {

/// Gives a curve its grid, or the status that says why it cannot have it.
void assign_grid(const Request& request, const Axis& axis, Curve& curve);

Route route_for(const Call& call, const Request& request, const Axis& axis, const Curve& curve, double fdot,
                bool on_gpu);

/// Throws, for a curve whose status is not ok. `number` is its place in a batch.
[[noreturn]] void refuse(const Call& call, const Request& request, const Curve& curve, std::optional<Index> number);

}  // namespace hr::period
