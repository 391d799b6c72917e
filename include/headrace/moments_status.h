// What `hr::moments` says of each cell and each system. Includes nothing, so that any device compiler can read it.
#pragma once

namespace hr::moments {

/// The bits of a cell's status. `kVacuum` and `kInvalid` stand alone.
struct Status {
  static constexpr unsigned char kVacuum = 1;
  static constexpr unsigned char kDegenerate = 2;  ///< A direction has no spread of its own. This is no fault.
  static constexpr unsigned char kCovariance = 4;  ///< The second moments were repaired.
  static constexpr unsigned char kShape = 8;       ///< A moment of order three or more is not reproduced.
  static constexpr unsigned char kCapped = 16;     ///< The skewness was limited.
  static constexpr unsigned char kReduced = 32;    ///< Fewer nodes are used than were asked for.
  static constexpr unsigned char kInvalid = 128;   ///< Not finite, of negative mass, or with a result that overflows.
};

/// Why `evolve` left a system before the last time.
enum class Stop : unsigned char {
  none = 0,
  max_steps = 1,
  step_too_small = 2,
  not_finite = 3,  ///< The rates are not finite, the mass turns negative, or a bubble's radius is not positive.
  invalid = 128,   ///< The initial moments are not finite, or their mass is negative.
};

}  // namespace hr::moments
