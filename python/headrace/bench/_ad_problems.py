"""Three non-linear equations on a square, whose exact solutions are known, as array code for any library."""

from collections.abc import Callable
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np

from headrace._processor import Array

At = Callable[[int, int], Array]
"""The solution at each node plus an offset."""

SUPERBASES = [
    base for s in (1, -1) for base in (((1, 0), (0, 1), (1, s)), ((1, 0), (1, s), (2, s)), ((0, 1), (1, s), (1, 2 * s)))
]


@dataclass(frozen=True, eq=False)
class Grid:
    """n x n unknowns, inside a ring of nodes that hold the exact solution."""

    h: float
    depth: int
    ring: Array
    source: Array
    exact: Array
    start: Array
    xp: ModuleType = np

    def around(self, u: Array) -> At:
        whole, n = self.xp.pad(u, self.depth) + self.ring, len(self.exact)
        first = self.depth
        return lambda i, j: whole[first + i : first + i + n, first + j : first + j + n] if i or j else u


def _second(at: At, i: int, j: int, h: float) -> Array:
    return (at(i, j) + at(-i, -j) - at(0, 0) * 2.0) * h**-2


def bratu(u: Array, grid: Grid) -> Array:
    at = grid.around(u)
    return -(_second(at, 1, 0, grid.h) + _second(at, 0, 1, grid.h)) - grid.xp.exp(u)


def minimal_surface(u: Array, grid: Grid) -> Array:
    at, h = grid.around(u), grid.h
    ux, uy = (at(1, 0) - at(-1, 0)) * (0.5 / h), (at(0, 1) - at(0, -1)) * (0.5 / h)
    uxy = (at(1, 1) + at(-1, -1) - at(1, -1) - at(-1, 1)) * (0.25 / h**2)
    return ux * uy * uxy * 2.0 - (uy**2 + 1.0) * _second(at, 1, 0, h) - (ux**2 + 1.0) * _second(at, 0, 1, h)


def monge_ampere(u: Array, grid: Grid) -> Array:
    """The monotone scheme of Benamou, Collino and Mirebeau."""
    at = grid.around(u)
    offsets = sorted({e for base in SUPERBASES for e in base})
    curvature = {e: grid.xp.maximum(_second(at, *e, grid.h), 0.0) for e in offsets}
    least = None
    for base in SUPERBASES:
        a, b, c = (curvature[e] for e in base)
        determinant = (a * b + b * c + c * a) * 0.5 - (a**2 + b**2 + c**2) * 0.25
        for p, q, r in (a, b, c), (b, c, a), (c, a, b):
            determinant = grid.xp.where(p >= q + r, q * r, determinant)
        least = determinant if least is None else grid.xp.minimum(least, determinant)
    return grid.source - least


@dataclass(frozen=True)
class Problem:
    scheme: Callable[[Array, Grid], Array]
    half_side: float
    depth: int
    solution: Callable[[Array, Array], Array]

    def grid(self, n: int, put: Callable[[Array], Array] = np.asarray) -> Grid:
        h = 2 * self.half_side / (n + 1)
        axis = -self.half_side + h * np.arange(1 - self.depth, n + self.depth + 1)
        inner = (slice(self.depth, -self.depth),) * 2
        ring = self.solution(axis[:, None], axis)
        exact, r2 = ring[inner].copy(), (axis[:, None] ** 2 + axis**2)[inner]
        ring[inner] = 0
        start = 2 * (r2 - 2) if self.scheme is monge_ampere else np.zeros((n, n))
        return Grid(h, self.depth, *map(put, (ring, (1 + r2) * np.exp(r2), exact, start)))

    def options(self, grid: Grid) -> dict[str, Any]:
        """Monge-Ampere's steps must keep the solution convex."""
        if self.scheme is not monge_ampere:
            return {}
        return {"damping": None, "admissible": lambda _, values: values < grid.source / 2, "max_iter": 200}


PROBLEMS = {
    "bratu": Problem(bratu, 0.5, 1, lambda x, y: np.log(8 / (1 + x**2 + y**2) ** 2)),
    "minimal_surface": Problem(minimal_surface, 1.0, 1, lambda x, y: np.log(np.cos(y) / np.cos(x))),
    "monge_ampere": Problem(monge_ampere, 1.0, 2, lambda x, y: np.exp((x**2 + y**2) / 2)),
}
