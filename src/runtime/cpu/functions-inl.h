// Elementary functions of float64 vectors that are right for any argument, from SLEEF.
// Highway's foreach_target.h includes this once for each target.
#if defined(HEADRACE_FUNCTIONS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef HEADRACE_FUNCTIONS_INL_H
#undef HEADRACE_FUNCTIONS_INL_H
#else
#define HEADRACE_FUNCTIONS_INL_H
#endif

#include "runtime/cpu/pack-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hr::HWY_NAMESPACE {

// In the "finz" forms, a lane's result does not depend on how large the other lanes' arguments are.
// NOLINTBEGIN(readability-identifier-naming)
#if HWY_TARGET == HWY_AVX3
extern "C" __m512d Sleef_finz_expd8_u10avx512f(__m512d);
extern "C" __m512d Sleef_finz_logd8_u10avx512f(__m512d);
extern "C" __m512d Sleef_finz_sind8_u10avx512f(__m512d);
extern "C" __m512d Sleef_finz_cosd8_u10avx512f(__m512d);
extern "C" __m512d Sleef_finz_expm1d8_u10avx512f(__m512d);
extern "C" __m512d Sleef_finz_tand8_u10avx512f(__m512d);
extern "C" __m512d Sleef_finz_asind8_u10avx512f(__m512d);
extern "C" __m512d Sleef_finz_acosd8_u10avx512f(__m512d);
extern "C" __m512d Sleef_finz_atand8_u10avx512f(__m512d);
HWY_INLINE Pack<double> through(__m512d (*function)(__m512d), Pack<double> a) {
  a.lanes.raw = function(a.lanes.raw);
  return a;
}
HWY_INLINE Pack<double> exp(Pack<double> a) { return through(Sleef_finz_expd8_u10avx512f, a); }
HWY_INLINE Pack<double> log(Pack<double> a) { return through(Sleef_finz_logd8_u10avx512f, a); }
HWY_INLINE Pack<double> sin(Pack<double> a) { return through(Sleef_finz_sind8_u10avx512f, a); }
HWY_INLINE Pack<double> cos(Pack<double> a) { return through(Sleef_finz_cosd8_u10avx512f, a); }
HWY_INLINE Pack<double> expm1(Pack<double> a) { return through(Sleef_finz_expm1d8_u10avx512f, a); }
HWY_INLINE Pack<double> tan(Pack<double> a) { return through(Sleef_finz_tand8_u10avx512f, a); }
HWY_INLINE Pack<double> asin(Pack<double> a) { return through(Sleef_finz_asind8_u10avx512f, a); }
HWY_INLINE Pack<double> acos(Pack<double> a) { return through(Sleef_finz_acosd8_u10avx512f, a); }
HWY_INLINE Pack<double> atan(Pack<double> a) { return through(Sleef_finz_atand8_u10avx512f, a); }
#elif HWY_TARGET == HWY_AVX2
extern "C" __m256d Sleef_finz_expd4_u10avx2(__m256d);
extern "C" __m256d Sleef_finz_logd4_u10avx2(__m256d);
extern "C" __m256d Sleef_finz_sind4_u10avx2(__m256d);
extern "C" __m256d Sleef_finz_cosd4_u10avx2(__m256d);
extern "C" __m256d Sleef_finz_expm1d4_u10avx2(__m256d);
extern "C" __m256d Sleef_finz_tand4_u10avx2(__m256d);
extern "C" __m256d Sleef_finz_asind4_u10avx2(__m256d);
extern "C" __m256d Sleef_finz_acosd4_u10avx2(__m256d);
extern "C" __m256d Sleef_finz_atand4_u10avx2(__m256d);
HWY_INLINE Pack<double> through(__m256d (*function)(__m256d), Pack<double> a) {
  a.lanes.raw = function(a.lanes.raw);
  return a;
}
HWY_INLINE Pack<double> exp(Pack<double> a) { return through(Sleef_finz_expd4_u10avx2, a); }
HWY_INLINE Pack<double> log(Pack<double> a) { return through(Sleef_finz_logd4_u10avx2, a); }
HWY_INLINE Pack<double> sin(Pack<double> a) { return through(Sleef_finz_sind4_u10avx2, a); }
HWY_INLINE Pack<double> cos(Pack<double> a) { return through(Sleef_finz_cosd4_u10avx2, a); }
HWY_INLINE Pack<double> expm1(Pack<double> a) { return through(Sleef_finz_expm1d4_u10avx2, a); }
HWY_INLINE Pack<double> tan(Pack<double> a) { return through(Sleef_finz_tand4_u10avx2, a); }
HWY_INLINE Pack<double> asin(Pack<double> a) { return through(Sleef_finz_asind4_u10avx2, a); }
HWY_INLINE Pack<double> acos(Pack<double> a) { return through(Sleef_finz_acosd4_u10avx2, a); }
HWY_INLINE Pack<double> atan(Pack<double> a) { return through(Sleef_finz_atand4_u10avx2, a); }
#else
HWY_INLINE Pack<double> through(double (*function)(double), Pack<double> a) {
  return by_lane(a, a, [=](double x, double /*unused*/) { return function(x); });
}
HWY_INLINE Pack<double> exp(Pack<double> a) { return through(::exp, a); }
HWY_INLINE Pack<double> log(Pack<double> a) { return through(::log, a); }
HWY_INLINE Pack<double> sin(Pack<double> a) { return through(::sin, a); }
HWY_INLINE Pack<double> cos(Pack<double> a) { return through(::cos, a); }
HWY_INLINE Pack<double> expm1(Pack<double> a) { return through(::expm1, a); }
HWY_INLINE Pack<double> tan(Pack<double> a) { return through(::tan, a); }
HWY_INLINE Pack<double> asin(Pack<double> a) { return through(::asin, a); }
HWY_INLINE Pack<double> acos(Pack<double> a) { return through(::acos, a); }
HWY_INLINE Pack<double> atan(Pack<double> a) { return through(::atan, a); }
#endif
// NOLINTEND(readability-identifier-naming)

}  // namespace hr::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
