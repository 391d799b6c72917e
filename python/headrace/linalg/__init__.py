"""Batched symmetric eigendecompositions and matrix functions, and triangular matrices of any size.

Each function takes NumPy, torch, CuPy or JAX arrays with any strides, and ``device=`` and ``memory=``; see
`headrace.config`.
"""

from headrace.linalg._eigh import eigh, eigh_backward, eigvalsh
from headrace.linalg._functions import inverse_root, inverse_root_backward, matrix_function, matrix_function_backward
from headrace.linalg._request import EighReport, EighStatus
from headrace.linalg._study import EighStudy, EighStudyRow, eigh_study
from headrace.linalg._triangles import cholesky, lauum, solve_triangular

__all__ = [
    "EighReport",
    "EighStatus",
    "EighStudy",
    "EighStudyRow",
    "cholesky",
    "eigh",
    "eigh_backward",
    "eigh_study",
    "eigvalsh",
    "inverse_root",
    "inverse_root_backward",
    "lauum",
    "matrix_function",
    "matrix_function_backward",
    "solve_triangular",
]
