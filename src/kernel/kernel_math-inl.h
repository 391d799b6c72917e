// The kernels' formulas, from a pair's score (see profile.h) to its value. T is a number or a Pack.
// Included inside the namespace of each target, which supplies exp2, sqrt, abs, fma, pow, tanh and select.

template <Family F, class T>
HR_MATH T distance_value(T score) {
  if constexpr (F == Family::gaussian) {
    return exp2(score);
  } else {
    constexpr double kLog2 = std::numbers::ln2;
    const T b = sqrt(abs(score));  // a / log 2. Rounding may leave the score a little above zero.
    if constexpr (F == Family::laplacian) return exp2(-b);
    if constexpr (F == Family::matern32) return fma(b, T(kLog2), T(1)) * exp2(-b);
    if constexpr (F == Family::matern52) return fma(fma(b, T(kLog2 * kLog2 / 3), T(kLog2)), b, T(1)) * exp2(-b);
  }
}

template <class T>
HR_MATH T whole_power(T base, int degree) {
  T power = (degree & 1) != 0 ? base : T(1);
  for (degree >>= 1; degree != 0; degree >>= 1) {
    base = base * base;
    if ((degree & 1) != 0) power = power * base;
  }
  return power;
}

template <class T>
HR_MATH T dot_value(T score, const Profile& profile) {
  const T s = fma(score, T(profile.gamma), T(profile.beta));
  if (profile.family == Family::sigmoid) return tanh(s);
  const T power = profile.whole_degree != 0 ? whole_power(s, profile.whole_degree) : pow(s, T(profile.degree));
  return select(T(profile.largest) < abs(power), T(HUGE_VAL), power);
}

/// For loops that are not hot.
template <class T>
HR_MATH T any_value(T score, const Profile& profile) {
  switch (profile.family) {
    case Family::gaussian:
      return distance_value<Family::gaussian>(score);
    case Family::laplacian:
      return distance_value<Family::laplacian>(score);
    case Family::matern32:
      return distance_value<Family::matern32>(score);
    case Family::matern52:
      return distance_value<Family::matern52>(score);
    default:
      return dot_value(score, profile);
  }
}

/// The derivative of a kernel's value by its score. The Laplacian's counts as zero where the two points are equal.
template <class T>
HR_MATH T any_slope(T score, const Profile& profile) {
  constexpr double kLog2 = std::numbers::ln2;
  if (profile.family == Family::gaussian) return T(kLog2) * exp2(score);
  if (is_distance(profile.family)) {
    const T b = sqrt(abs(score));
    if (profile.family == Family::laplacian) return select(score < T(0), T(kLog2 / 2) * exp2(-b) / b, T(0));
    if (profile.family == Family::matern32) return T(kLog2 * kLog2 / 2) * exp2(-b);
    return T(kLog2 * kLog2 / 6) * fma(b, T(kLog2), T(1)) * exp2(-b);
  }
  const T s = fma(score, T(profile.gamma), T(profile.beta));
  if (profile.family == Family::sigmoid) return T(profile.gamma) * (T(1) - tanh(s) * tanh(s));
  const T power = profile.whole_degree != 0 ? whole_power(s, profile.whole_degree - 1) : pow(s, T(profile.degree - 1));
  return T(profile.gamma * profile.degree) * power;
}
