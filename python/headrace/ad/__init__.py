"""Sparse forward derivatives of NumPy code, finite differences, and Newton's method.

Examples
--------
>>> import numpy as np
>>> import headrace as hr
>>> u = hr.ad.variable([1.0, 2.0, 3.0])
>>> (u[1:] * u[:-1]).to_csr().toarray()
array([[2., 1., 0.],
       [0., 3., 2.]])
>>> hr.ad.newton(lambda x: x**2 - 2, np.ones(1)).x.round(6)
array([1.414214])
"""

from headrace.ad import _numpy  # noqa: F401 (it registers NumPy's functions)
from headrace.ad._csr import Csr
from headrace.ad._dual import Dual
from headrace.ad._functions import array, compose, erf, matmul, scatter_add, variable, variables
from headrace.ad._grid import Dirichlet, diff2, diff_centered, diff_cross, diff_upwind, gradient, hessian, shift
from headrace.ad._newton import NewtonResult, minimize, newton
from headrace.ad._plan import Plan, compile
from headrace.ad._simplify import simplify

__all__ = [
    "Csr",
    "Dirichlet",
    "Dual",
    "NewtonResult",
    "Plan",
    "array",
    "compile",
    "compose",
    "diff2",
    "diff_centered",
    "diff_cross",
    "diff_upwind",
    "erf",
    "gradient",
    "hessian",
    "matmul",
    "minimize",
    "newton",
    "scatter_add",
    "shift",
    "simplify",
    "variable",
    "variables",
]
