// The coordinates in which a kernel's scores are computed.
#pragma once

#include "kernel/profile.h"
#include "linalg/dense.h"

namespace hr::kernel {

/// Distance kernels put the origin amid the centers, so that a shift of all the data changes nothing.
class Frame {
 public:
  /// Working memory: once, and for each row given to `prepare`.
  static Index fixed_bytes(const Kernel& kernel, Index features);
  static Index bytes_per_row(const Kernel& kernel, Index features);
  static bool whitens(const Kernel& kernel) { return is_distance(kernel.family) && kernel.sigma.shape.size() == 2; }
  /// Whether float32 would lose the kernel's scales.
  static bool needs_float64(const Kernel& kernel);

  /// `centers` may be on any of the call's devices.
  Frame(Call& call, linalg::Dense& dense, const Kernel& kernel, const ArrayView& centers);

  /// Points on the device, as an engine takes them: whitened under a matrix sigma, and otherwise untouched.
  Array prepare(const ArrayView& points) const;
  /// From prepared points to z.
  Axes axes() const { return {origin(), scale_}; }
  /// As a prepared point.
  const ArrayView& origin() const { return whitening_ ? zeros_ : median_; }

 private:
  linalg::Dense& dense_;
  Array median_, zeros_, scale_, whitening_;
};

}  // namespace hr::kernel
