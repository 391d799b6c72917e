"""Triangles with LAPACK's answers, and the layouts, workers and budgets that their tests share."""

import functools

import numpy as np
import pytest
import scipy.linalg

import headrace as hr
from oracle import relative_error, wide
from support import least_budget, normal

TOLERANCE = {np.float32: 1e-5, np.float64: 1e-13}
FILLER = 7.5  # Shows a stray write, which a NaN would hide: it stays NaN when it is added to.

# The operation, and the value of its own flag: clean, write_opposite or transpose.
OPERATIONS = [(name, flag) for name in ("cholesky", "lauum", "solve_triangular") for flag in (False, True)]
FLAGS = {"cholesky": "clean", "lauum": "write_opposite", "solve_triangular": "transpose"}

each_triangle = pytest.mark.parametrize("upper", [False, True], ids=["lower", "upper"])
each_team = pytest.mark.parametrize("workers", [1, 2, 3])


class Triangles:
    """A well-conditioned matrix and a triangle of order ``n``, both exact in float32."""

    def __init__(self, n):
        G = wide(normal(11, n, min(n, 300)))
        spd = wide((G @ G.T / max(n, 1) + np.eye(n)).astype(np.float32))
        self.n, self.inside = n, np.tri(n, dtype=bool)
        self.spd = np.where(self.inside, spd, spd.T)
        self.factor = np.linalg.cholesky(self.spd)
        self.lower = wide((self.factor * np.where(np.arange(n) % 3 == 1, -1, 1)).astype(np.float32))
        self.square = self.lower.T @ self.lower
        self.B = normal(12, n, 5)
        self.solutions = [scipy.linalg.solve_triangular(self.lower, wide(self.B), lower=True, trans=t) for t in "NT"]

    def operand(self, name, dtype, upper, filler=np.nan):
        lower = np.where(self.inside, self.spd if name == "cholesky" else self.lower, filler).astype(dtype)
        return np.ascontiguousarray(lower.T if upper else lower)

    def apply(self, operation, A, upper, **options):
        name, flag = operation
        operands = (A, self.B.astype(f"f{A.itemsize}")) if name == "solve_triangular" else (A,)
        return getattr(hr.linalg, name)(*operands, upper=upper, **{FLAGS[name]: flag}, **options)

    def check(self, operation, result, dtype, upper, filler=np.nan):
        name, flag = operation
        where = f"{name} of order {self.n}, {upper=}, {FLAGS[name]}={flag}"
        assert result.dtype == dtype, where
        if name == "solve_triangular":
            assert relative_error(result, self.solutions[flag != upper]) <= TOLERANCE[dtype], where
            return
        opposite = name == "lauum" and flag
        result = result.T if upper != opposite else result
        expected = self.factor if name == "cholesky" else self.square
        assert relative_error(result[self.inside], expected[self.inside]) <= TOLERANCE[dtype], where
        rest = self.lower.T[~self.inside] if opposite else 0 if flag else filler
        np.testing.assert_array_equal(result[~self.inside], rest, err_msg=where)


@functools.cache
def triangles(n):
    return Triangles(n)


def least_for(case, operation, A, upper, device):
    return least_budget(lambda memory: case.apply(operation, A, upper, device=device, memory=memory))


# Each takes the matrix from a frame of twice its order. The gaps must be neither read nor written.
LAYOUTS = {
    "leading-dimension": lambda frame, n: frame[1 : n + 1, 3 : n + 3],
    "leading-dimension-F": lambda frame, n: frame.T[3 : n + 3, 1 : n + 1],
    "gapped": lambda frame, n: frame[::2, 1::2],
    "gapped-F": lambda frame, n: frame.T[1::2, ::2],
    "rows-reversed": lambda frame, n: frame[:n, :n][::-1],
    "columns-reversed": lambda frame, n: frame[:n, :n][:, ::-1],
    "columns-reversed-F": lambda frame, n: frame.T[:n, :n][:, ::-1],
    "both-reversed": lambda frame, n: frame[::-2, ::-2],
}
