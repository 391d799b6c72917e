// A system in each thread, with its course in registers. NVRTC compiles this with a balance's program.
#pragma once

#include "moments/course.h"

namespace hr::moments::cell {

#include "moments/wheeler_math-inl.h"
// After the quadrature, which it uses.
#include "moments/balance_math-inl.h"
#include "moments/step_math-inl.h"

template <class Program>
struct Law : Program {
  __device__ void set(int variable, double value) { this->registers[variable] = value; }
};

template <class Equations, class Program, int Moments>
__device__ __forceinline__ void run_course(const Integration& job, const Formulas formulas, const Leg& leg) {
  constexpr int kFields = Course::kState + Moments;
  constexpr double kEnded = -1;
  const Index system = blockIdx.x * Index{blockDim.x} + threadIdx.x;
  if (system >= job.systems || (leg.resumes && leg.saved.row<double>(Course::kStop)[system] == kEnded)) return;
  Closure closure = job.closure;
  closure.moments = Moments;

  double course[kFields];
  if (leg.resumes) {
#pragma unroll
    for (int field = 0; field < kFields; ++field) course[field] = leg.saved.row<double>(field)[system];
  } else {
    set_out(job, Moments, system, course);
  }
  Law<Program> law;
#pragma unroll
  for (int k = 0; k < formulas.parameters; ++k) law.set(Formulas::kParameters + k, job.parameters[k][system]);
  law.template run<Formulas::kOfSystem>();

  bool goes_on = leg.resumes || attend(job, Moments, system, course);
  for (int k = 0; goes_on && k < leg.attempts; ++k) {
    attempt<Equations>(job, closure, formulas, law, course);
    if (needs_attention(course)) goes_on = attend(job, Moments, system, course);
  }
  if (job.rate_only) return;
  if (goes_on) *leg.unfinished = 1;
  if (!goes_on) course[Course::kStop] = kEnded;
#pragma unroll
  for (int field = 0; field < kFields; ++field) leg.saved.row<double>(field)[system] = course[field];
}

}  // namespace hr::moments::cell
