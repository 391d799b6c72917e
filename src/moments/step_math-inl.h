// One Runge-Kutta step of moment equations, and its control. T is double, or a vector of systems.

/// The largest difference between `other` and `m`, in units of the tolerance for a step from `start` to `m`.
template <class Equations, class T>
HR_CELL T distance(const Integration& job, int count, const T* units, const T* start, const T* m, const T* other) {
  T before[Equations::kDims];
  T after[Equations::kDims];
  for (int i = 0; i < Equations::kDims; ++i) {
    const int square = Equations::square(i);
    before[i] = count > 2 ? root(select(T(0) < start[0], abs(start[square]) / start[0], T(0))) : T(0);
    after[i] = count > 2 ? root(select(T(0) < m[0], abs(m[square]) / m[0], T(0))) : T(0);
  }
  T largest(0);
  HR_UNROLL
  for (int a = 0; a < count; ++a) {
    const T scale = max(max(abs(start[a]), natural_size<Equations>(start[0], before, a)),
                        max(abs(m[a]), natural_size<Equations>(m[0], after, a)));
    const T tolerance = fma(T(job.rtol), scale, natural_size<Equations>(T(job.atol) * abs(start[0]), units, a));
    const T gap = abs(m[a] - other[a]);
    largest = max(largest, select(T(0) < gap, gap / tolerance, T(0)));
  }
  return largest;
}

/// Tries one step of each lane's course. RK23 is SSPRK3 with SSPRK2's result beside it.
template <class Equations, class T, class Law>
HR_CELL void attempt(const Integration& job, const Closure& closure, const Formulas& formulas, Law& law, T* course) {
  constexpr double kRounding = 1e-9;
  constexpr double kLargestResidue = 0.01;  // Of a moment's natural size.
  const T zero(0);
  const int count = Equations::count(closure);
  const T t = course[Course::kTime];
  const T planned = course[Course::kStep];
  const T rest = course[Course::kTarget] - t;
  const T h = min(planned, rest);
  const T units[] = {course[Course::kUnit], course[Course::kSecondUnit]};

  T start[Equations::kCapacity];
  T low[Equations::kCapacity];
  T y[Equations::kCapacity];
  HR_UNROLL
  for (int a = 0; a < count; ++a) y[a] = course[Course::kState + a];
  MaskOf<T> hopeless = T(1) < zero;
  Residue<T, Equations::kCapacity> residue(job.projects, course[Course::kAtoms]);
  MaskOf<T> was_clean = zero < T(1);
  T hidden_error = zero;
  // Atoms are looked at once more after the last stage, so that a run that goes on from the result finds them again.
  for (int stage = 0; stage < job.stages || any(residue.atoms < T(Course::kAnyAtoms)); ++stage) {
    law.set(Formulas::kTime, fma(T(stage == 2 ? 0.5 : stage > 0), h, t));
    law.template run<Formulas::kOfTime>();
    T rate[Equations::kCapacity];
    Equations::rates(closure, formulas, law, y, rate, residue);
    MaskOf<T> dropped = job.projects && stage < job.stages ? zero < T(1) : T(1) < zero;
    if (job.adapts && any(zero < residue.allowance)) {
      const MaskOf<T> has_residue = zero < residue.allowance;
      const T size = distance<Equations>(job, count, units, y, y, residue.realized);
      const MaskOf<T> is_explained = both(has_residue, size <= min(residue.allowance, T(kLargestResidue / job.rtol)));
      if (stage == 0) {
        dropped = either(dropped, is_explained);
        was_clean = either(opposite(has_residue), is_explained);
      } else if (stage == 1) {
        // A stage's residue spoils its rates, and both results alike, so their difference can miss it.
        const T change = T(job.rtol) * distance<Equations>(job, count, units, y, y, start);
        hidden_error = select(both(was_clean, T(residue.kOfShape) < residue.allowance), size * change, zero);
      } else if (stage == job.stages) {
        dropped = both(is_explained, residue.atoms < T(Course::kAnyAtoms));
      }
    }
    if (any(dropped)) {
      HR_UNROLL
      for (int a = 0; a < count; ++a) y[a] = select(dropped, residue.realized[a], y[a]);
    }
    if (stage == job.stages) break;
    if (stage == 0) hopeless = opposite(probe(rate, count) <= zero);
    const T share(stage_share(stage, job.stages));
    HR_UNROLL
    for (int a = 0; a < count; ++a) {
      if (stage == 0) start[a] = job.rate_only ? rate[a] : y[a];
      const T change = fma(h, rate[a], y[a] - start[a]);
      if (stage < 2) low[a] = fma(T(0.5), change, start[a]);
      y[a] = fma(share, change, start[a]);
    }
  }
  if (job.rate_only) {
    HR_UNROLL
    for (int a = 0; a < count; ++a) course[Course::kState + a] = start[a];
    course[Course::kTime] = course[Course::kTarget];
    return;
  }

  course[Course::kAtoms] = residue.atoms;
  const MaskOf<T> finite = T(-max(closure.min_mass, kLeastMass<double>)) <= y[0] + probe(y, count);
  const MaskOf<T> lands = rest <= planned * T(job.adapts ? 1 : 1 + kRounding);
  MaskOf<T> accepted = finite;
  T later = t + h;
  if (job.adapts) {
    const T error =
        select(finite, max(hidden_error, distance<Equations>(job, count, units, start, y, low)), T(kLargest<T>));
    const T factor = T(0.9) * exp(T(-1.0 / 3) * log(min(max(error, T(0.01)), T(100))));
    const T proposed = h * min(max(factor, T(0.3)), T(2));
    accepted = error <= T(1);
    course[Course::kStep] = select(both(accepted, lands), max(planned, proposed), proposed);
  } else {
    // Without the carry, many equal steps would miss an output by more than `kRounding`.
    later = t + (h - course[Course::kCarry]);
    course[Course::kCarry] = select(lands, zero, (later - t) - (h - course[Course::kCarry]));
    hopeless = opposite(finite);
  }
  HR_UNROLL
  for (int a = 0; a < count; ++a) course[Course::kState + a] = select(accepted, y[a], course[Course::kState + a]);
  course[Course::kTime] = select(accepted, select(lands, course[Course::kTarget], later), t);
  course[Course::kSteps] = select(accepted, course[Course::kSteps] + T(1), course[Course::kSteps]);
  course[Course::kEvaluations] = course[Course::kEvaluations] + T(job.stages);

  const T not_finite(static_cast<int>(Stop::not_finite));
  const T too_small = select(finite, T(static_cast<int>(Stop::step_too_small)), not_finite);
  const T exhausted = select(course[Course::kSteps] < T(job.max_steps), zero, T(static_cast<int>(Stop::max_steps)));
  const MaskOf<T> stalls = course[Course::kStep] <= T(16 * kEpsilon<T>) * abs(course[Course::kTime]);
  course[Course::kStop] = select(hopeless, not_finite, select(stalls, too_small, exhausted));
}

/// Whether a course has reached its target, or has stopped.
template <class T>
HR_CELL MaskOf<T> needs_attention(const T* course) {
  return either(course[Course::kTarget] <= course[Course::kTime], T(0) < course[Course::kStop]);
}
