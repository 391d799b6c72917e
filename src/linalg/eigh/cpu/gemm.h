// One core's matrix product, in any of the four types.
#pragma once

#include "linalg/cpu/blas.h"
#include "linalg/eigh/scalars.h"

namespace hr::linalg::spectral::cpu {

/// Stored by columns, and taken as it is or as its adjoint.
template <class T>
struct Factor {
  const T* data;
  Index stride;
  bool adjoint = false;
};

/// out = alpha a b + beta out, where `out` is rows x cols and stored by columns.
template <class T>
void gemm(int rows, int cols, int depth, double alpha, Factor<T> a, Factor<T> b, double beta, T* out, Index stride) {
  const auto call = [&](auto routine, auto first, auto second) {
    const auto form = [](bool adjoint) { return adjoint ? CblasConjTrans : CblasNoTrans; };
    routine(CblasColMajor, form(a.adjoint), form(b.adjoint), rows, cols, depth, first, a.data, a.stride, b.data,
            b.stride, second, out, stride);
  };
  const std::array scalars{number<T>(alpha), number<T>(beta)};
  if constexpr (kDType<T> == DType::float32) {
    call(HR_BLAS(cblas_sgemm), scalars[0], scalars[1]);
  } else if constexpr (kDType<T> == DType::float64) {
    call(HR_BLAS(cblas_dgemm), scalars[0], scalars[1]);
  } else if constexpr (kDType<T> == DType::complex64) {
    call(HR_BLAS(cblas_cgemm), &scalars.front(), &scalars.back());
  } else {
    call(HR_BLAS(cblas_zgemm), &scalars.front(), &scalars.back());
  }
}

}  // namespace hr::linalg::spectral::cpu
