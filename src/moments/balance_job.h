// The integration of a batch of population balances. NVRTC reads this too, so it has no standard header.
#pragma once

#include "moments/jobs.h"

namespace hr::moments {

constexpr int kMaxParameters = 64;
constexpr int kMaxSettings = 7;  ///< Of a bubble.

/// How a balance's expressions are laid out as one program.
struct Formulas {
  /// `kSecond` is xdot, or the y of aggregation.
  enum Variable : unsigned char { kTime, kFirst, kSecond, kParameters };
  enum Stage : unsigned char { kOfSystem, kOfTime, kOfFirst, kOfSecond };
  enum Output : unsigned char { kLaw, kAggregation, kBreakage };

  bool aggregates = false;
  bool breaks = false;
  bool needs_positive = false;  ///< Whether a node with x <= 0 has no rate.
  int parameters = 0;
};

/// A number for each system, or one for all.
struct Numbers {
  const void* data = nullptr;
  double constant = 0;
  bool single = false;

  HR_CELL double operator[](Index i) const {
    return data == nullptr ? constant
           : single        ? static_cast<const float*>(data)[i]
                           : static_cast<const double*>(data)[i];
  }
};

struct Integration {
  Closure closure;
  Formulas formulas;
  Index systems = 0;
  Numbers m;  ///< Rows that are `m_pitch` apart.
  Index m_pitch = 0;
  Numbers parameters[kMaxParameters + kMaxSettings];

  /// Then only `final` is written: it gets dm/dt at `start`, in the type of `m`.
  bool rate_only = false;
  bool adapts = false;
  bool projects = false;
  int stages = 1;
  double start = 0;
  double first_step = 0;
  double rtol = 0;
  double atol = 0;
  bool scales_atol = false;  ///< By the initial size of each direction, where that is small.
  double max_steps = 0;
  const double* times = nullptr;
  Index outputs = 0;

  Table moments;
  Table final;
  unsigned char* status = nullptr;
  double* t_end = nullptr;
  double* next_step = nullptr;
  Index* steps = nullptr;
  Index* evaluations = nullptr;
  int* flag = nullptr;  ///< Set if any system stops, or any rate is not finite; may be absent.
};

/// Where a system has got to, as an array of numbers: counts too, so that they can be lanes. The moments come last.
struct Course {
  enum Field : unsigned char {
    kTime,
    kCarry,
    kAtoms,
    kUnit,
    kSecondUnit,
    kStep,
    kTarget,
    kOutput,
    kSteps,
    kEvaluations,
    kStop,
    kState
  };
  static constexpr int kAnyAtoms = 2 * kMaxGaussNodes;
};

/// A launch on a GPU ends after so many attempts, for the host to hear Ctrl-C. The courses wait in `saved` meanwhile.
struct Leg {
  Table saved;
  bool resumes = false;
  int attempts = 0;
  int* unfinished = nullptr;
};

}  // namespace hr::moments
