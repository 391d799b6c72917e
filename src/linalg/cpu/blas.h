// The CPU's BLAS and LAPACK.
#pragma once

#include <cblas.h>
#include <lapacke.h>

#ifdef HEADRACE_SCIPY_OPENBLAS
#define HR_BLAS(name) scipy_##name
#else
#define HR_BLAS(name) name
#endif

namespace hr::linalg {

/// For every call, because threadpoolctl finds and changes all copies of OpenBLAS in a process.
inline void keep_blas_serial() {
#ifdef HEADRACE_SCIPY_OPENBLAS
  if (scipy_openblas_get_num_threads() != 1) scipy_openblas_set_num_threads(1);
#endif
}

}  // namespace hr::linalg
