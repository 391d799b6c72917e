// From a user's kernel to the constants of its profile.
#pragma once

#include "kernel/sparse.h"
#include "runtime/call.h"

namespace hr::kernel {

/// Its reciprocal must be finite.
inline constexpr double kLeastSigma = 1e-300;

/// x is a float matrix with at least one feature.
void require_points(const Call& call, std::string_view name, const Matrix& x);

/// The kernel's settings are in range for points like x. What only an estimator can use passes only for one.
void require_valid(const Call& call, const Kernel& kernel, const Matrix& x, bool in_estimator = false);

Profile profile_of(const Kernel& kernel, DType data);

/// A kernel's value from a score, for loops that are not hot.
double value_of(double score, const Profile& profile);

/// What turns features into z: one number, or one for each. Not under a matrix sigma.
std::vector<double> scales_of(const Kernel& kernel);

/// For sparse points whose dot products have up to so many terms.
Doubt doubt_of(Family family, DType precision, Index terms);

/// |z - z'| over r, for a distance family.
double unit_of(Family family);

/// The |z|^2 up to which dot products in `precision` keep K within about 1e-5, or 1e-12.
double reach_of(Family family, DType precision, Index features);

}  // namespace hr::kernel
