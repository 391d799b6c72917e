// The start of a system's course, its outputs and its end: rare events, which are dealt with a system at a time.
// NVRTC reads this too, so it has no standard header.
#pragma once

#include "headrace/moments_cell.h"
#include "moments/balance_job.h"

namespace hr::moments::cell {

/// The target of a course that is asked for its rates alone: infinity.
HR_CELL double never() { return bits_as<double>(0x7ffULL << 52); }

/// Writes the outputs that a system has reached, and all its results if it has ended. Says whether it goes on.
HR_CELL bool attend(const Integration& job, int count, Index system, double* course) {
  const double* state = course + Course::kState;
  const bool invalid = course[Course::kStop] == static_cast<int>(Stop::invalid);
  if (job.rate_only) {
    if (!invalid && course[Course::kTime] < course[Course::kTarget]) return true;
    HR_UNROLL
    for (int a = 0; a < count; ++a) {
      const double rate = invalid ? not_a_number<double>() : state[a];
      if (!(abs(rate) <= (job.m.single ? kLargest<float> : kLargest<double>)) && job.flag != nullptr) *job.flag = 1;
      if (job.m.single) {
        job.final.row<float>(a)[system] = static_cast<float>(rate);
      } else {
        job.final.row<double>(a)[system] = rate;
      }
    }
    return false;
  }

  const double rounding = job.adapts ? 0 : 1e-9;
  auto output = static_cast<Index>(course[Course::kOutput]);
  for (; output < job.outputs && !invalid; ++output) {
    if (job.times[output] - course[Course::kTime] > rounding * min(job.first_step, job.times[output] - job.start))
      break;
    course[Course::kTime] = job.times[output];
    HR_UNROLL
    for (int a = 0; a < count; ++a) job.moments.row<double>(output * count + a)[system] = state[a];
  }
  if (output == job.outputs && !invalid) course[Course::kStop] = 0;
  if (output < job.outputs && course[Course::kStop] == 0) {
    course[Course::kOutput] = static_cast<double>(output);
    course[Course::kTarget] = job.times[output];
    return true;
  }

  for (Index row = output * count; row < job.outputs * count; ++row) {
    job.moments.row<double>(row)[system] = not_a_number<double>();
  }
  HR_UNROLL
  for (int a = 0; a < count; ++a) job.final.row<double>(a)[system] = invalid ? not_a_number<double>() : state[a];
  job.status[system] = static_cast<unsigned char>(course[Course::kStop]);
  job.t_end[system] = course[Course::kTime];
  job.next_step[system] = course[Course::kStep];
  job.steps[system] = static_cast<Index>(course[Course::kSteps]);
  job.evaluations[system] = static_cast<Index>(course[Course::kEvaluations]);
  if (course[Course::kStop] > 0 && job.flag != nullptr) *job.flag = 1;
  return false;
}

/// Starts a system's course, which then needs attention.
HR_CELL void set_out(const Integration& job, int count, Index system, double* course) {
  HR_UNROLL
  for (int field = 0; field < Course::kState; ++field) course[field] = 0;
  course[Course::kTime] = job.start;
  course[Course::kTarget] = job.rate_only ? never() : job.start;
  course[Course::kStep] = job.first_step;
  course[Course::kAtoms] = job.adapts ? 0 : Course::kAnyAtoms;
  double poison = 0;
  HR_UNROLL
  for (int a = 0; a < count; ++a) {
    course[Course::kState + a] = job.m[a * job.m_pitch + system];
    poison += 0 * course[Course::kState + a];
  }
  const double* m = course + Course::kState;
  const auto size_of = [&](double mean, double square) { return max(abs(mean / m[0]), root(abs(square / m[0]))); };
  const double second = job.closure.dims > 1 ? size_of(m[count > 5 ? 2 : 0], m[count > 5 ? 5 : 0]) : 0;
  const double first = size_of(m[1], count < 3 ? 0 : job.closure.dims > 1 ? m[count > 3 ? 3 : 0] : m[2]);
  const auto unit = [&](double own, double other) {
    constexpr double kSmall = 0.01;
    const double size = own > 0 ? own : other;
    return job.scales_atol && size > 0 && size < kSmall ? size : 1.0;
  };
  course[Course::kUnit] = unit(first, second);
  course[Course::kSecondUnit] = unit(second, first);
  const bool sound = -max(job.closure.min_mass, kLeastMass<double>) <= course[Course::kState] + poison;
  course[Course::kStop] = static_cast<int>(!sound ? Stop::invalid : job.max_steps > 0 ? Stop::none : Stop::max_steps);
}

}  // namespace hr::moments::cell
