// From a user's kernel to the constants of its profile.
#pragma once

#include "kernel/profile.h"
#include "runtime/call.h"

namespace hr::kernel {

/// Its reciprocal must be finite.
inline constexpr double kLeastSigma = 1e-300;

/// x is a float matrix with at least one feature.
void require_points(const Call& call, std::string_view name, const ArrayView& x);

/// The kernel's settings are in range for points of so many features. "auto" passes only if it is allowed.
void require_valid(const Call& call, const Kernel& kernel, Index features, bool allow_auto = false);

Profile profile_of(const Kernel& kernel, DType data);

/// |z - z'| over r, for a distance family.
double unit_of(Family family);

/// The |z|^2 up to which dot products in `precision` keep K within about 1e-5, or 1e-12.
double reach_of(Family family, DType precision, Index features);

}  // namespace hr::kernel
