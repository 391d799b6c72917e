"""Cells of every kind for every closure, and the checks that the tests of inversion share."""

import functools
from dataclasses import dataclass

import numpy as np
import pytest

import headrace as hr
from headrace.bench import _moments_data as data
from headrace.bench import _moments_oracle as oracle

NODE_TOLERANCE = {np.float32: 1e-4, np.float64: 1e-11}


@dataclass(frozen=True)
class Closure:
    method: str
    nodes: int
    count: int
    variant: str | None = None

    def __str__(self):
        return f"{self.method}{self.nodes}" + (f"-{self.variant}" if self.variant else "")

    @property
    def has_factors(self):
        return self.method != "qmom" and self.variant is None

    @property
    def exponents(self):
        return oracle.exponents(self.count) if self.has_factors else np.arange(self.count)[:, None]

    @property
    def dims(self):
        return self.exponents.shape[1]

    def invert(self, m, **options):
        return hr.moments.invert(m, self.method, variant=self.variant, **options)

    def realize(self, m, **options):
        return hr.moments.realize(m, self.method, variant=self.variant, **options)

    def exact(self, m, **options):
        return (oracle.invert if self.has_factors else oracle.wheeler)(m, **options)

    def cells(self, n, dtype=np.float64, seed=0):
        """Skewed, correlated and realizable. Those of the recurrence lie round zero, where it is well conditioned."""
        if self.has_factors:
            return data.random_cells(self.count, n, seed).astype(dtype)
        rng, atoms = np.random.default_rng([seed, self.count]), 2 * self.nodes + 2
        x = np.cos(np.pi * (np.arange(atoms)[:, None] + rng.uniform(0.2, 0.8, (atoms, n))) / atoms)
        return oracle.project(rng.uniform(0.2, 2, (atoms, n)) / atoms, x[None], self.exponents).astype(dtype)

    def damaged(self, n, dtype=np.float64):
        """Each moment is off by up to 0.1%, 30% or 150% of itself, so that many cells need repairs."""
        rng = np.random.default_rng([1, self.count])
        m = self.cells(n)
        m[1:] *= 1 + rng.choice([1e-3, 0.3, 1.5], n) * rng.uniform(-1, 1, (self.count - 1, n))
        return m.astype(dtype)

    def mixed(self, n, dtype=np.float64):
        """Sound, damaged, empty and cold cells side by side."""
        m = self.damaged(n, dtype)
        m[:, 3::7] = 0
        m[:, 5::11] = (0.5 ** self.exponents.sum(axis=1))[:, None]
        return m


FACTORED = [Closure("hyqmom", 2, 3), Closure("hyqmom", 3, 5)]
FACTORED += [Closure("chyqmom", 4, 6), Closure("chyqmom", 9, 10), Closure("chyqmom", 27, 16)]
HYQMOM2, HYQMOM3, CHYQMOM4, CHYQMOM9, CHYQMOM27 = FACTORED


def qmom(n):
    return Closure("qmom", n, 2 * n)


def recurrence(n):
    return Closure("hyqmom", n, 2 * n - 1, "recurrence")


def each(*closures):
    return pytest.mark.parametrize("closure", closures, ids=str)


each_factored = each(*FACTORED)
each_closure = each(*FACTORED, qmom(1), qmom(2), qmom(3), recurrence(3))
each_family = each(CHYQMOM9, qmom(3))


@functools.cache
def solved(closure, n, dtype):
    m = closure.cells(n, dtype)
    m.flags.writeable = False
    return m, closure.exact(m)


def fields(result):
    names = ("weights", "abscissas", "factored", "status", "nodes", "moments", "final", "t_end", "next_step")
    found = {name: getattr(result, name, None) for name in (*names, "times", "steps", "evaluations", "dt")}
    return {name: value for name, value in found.items() if value is not None}


def assert_same_bits(result, expected, get=np.asarray):
    """Of two results of the same call; `get` brings the arrays of the first to the host."""
    found, wanted = fields(result), fields(expected)
    assert found.keys() == wanted.keys() and found
    for name, value in found.items():
        on_host = value if isinstance(value, np.ndarray | int | float) else get(value)
        np.testing.assert_array_equal(on_host, wanted[name], name, strict=True)
