// 2^r for r in [-1/2, 1/2], for any number type with `fma`. Included inside the namespace of each target.
// The constant term is exactly one, so that 2^0 is exact.

// NOLINTBEGIN(modernize-use-std-numbers): fitted coefficients, one of which is merely near log 2

/// Minimax; relative error 9.2e-8.
template <class T>
HR_MATH T exp2_reduced_float32(T r) {
  T p = fma(T(1.3264735462e-3), r, T(9.6715157852e-3));
  p = fma(p, r, T(5.5507335812e-2));
  p = fma(p, r, T(2.4022242427e-1));
  p = fma(p, r, T(6.9314700365e-1));
  return fma(p, r, T(1));
}

/// Chebyshev; relative error 8.5e-18.
template <class T>
HR_MATH T exp2_reduced_float64(T r) {
  T p = fma(T(4.4549605981865186e-10), r, T(7.072585949269223e-09));
  p = fma(p, r, T(1.0178062445845774e-07));
  p = fma(p, r, T(1.321544258792169e-06));
  p = fma(p, r, T(1.525273382983612e-05));
  p = fma(p, r, T(1.540353044173605e-04));
  p = fma(p, r, T(1.3333558146416936e-03));
  p = fma(p, r, T(9.618129107606888e-03));
  p = fma(p, r, T(5.55041086648216e-02));
  p = fma(p, r, T(2.4022650695910097e-01));
  p = fma(p, r, T(6.931471805599453e-01));
  return fma(p, r, T(1));
}

// NOLINTEND(modernize-use-std-numbers)
