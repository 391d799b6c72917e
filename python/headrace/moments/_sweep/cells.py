"""The cells that a sweep inverts, and the check of what it gets."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from headrace import _arrays
from headrace._arrays import AnyArray
from headrace.moments._inversion import indices, invert, project
from headrace.moments._results import Quadrature, Status

_DISTINCT_CELLS = 4099  # They repeat. A prime, so that a chunk in the wrong place does not pass for the right one.
_BLOCK_CELLS = 8 * _DISTINCT_CELLS  # Filled or verified at a time.
_TOLERANCE = 2000  # In roundings of the sum that makes a moment.


class Cells:
    """The moments of random quadratures, and the proof that an inversion has them."""

    def __init__(self, method: str, nodes: int, dtype: str, form: str) -> None:
        self.method, self.form = method, form
        self.exponents = np.asarray(indices(method, nodes))
        weights, abscissas = _random_quadratures(nodes, self.exponents.shape[1])
        terms = weights * np.prod(abscissas ** self.exponents[:, :, None, None], axis=1)
        repeats = _BLOCK_CELLS // _DISTINCT_CELLS
        self.moments = np.tile(terms.sum(axis=1), repeats).astype(dtype)
        self._allowed = np.tile(_TOLERANCE * np.finfo(dtype).eps * np.abs(terms).sum(axis=1), repeats).astype(dtype)

        one = invert(self.moments[:, :1], method, form=form)
        out = (one.factored, one.status) if form == "factored" else (one.weights, one.abscissas, one.status)
        #: The type, and the shape of one cell, of the moments and then of each part of the result.
        self.layout = [(array.dtype.name, array.shape[:-1]) for array in (self.moments, *out)]
        self.bytes_per_cell = sum(np.dtype(name).itemsize * math.prod(shape) for name, shape in self.layout)

    def fill(self, m: NDArray[Any]) -> None:
        for first in range(0, m.shape[1], _BLOCK_CELLS):
            m[:, first : first + _BLOCK_CELLS] = self.moments[:, : m.shape[1] - first]

    def verify(self, out: Sequence[AnyArray]) -> None:
        count = out[-1].shape[0]
        for first in range(0, count, _BLOCK_CELLS):
            *parts, status = (_arrays.to_numpy(array[..., first : first + _BLOCK_CELLS]) for array in out)
            weights, abscissas, factored = (None, None, *parts) if self.form == "factored" else (*parts, None)
            q = Quadrature(weights, abscissas, status, factored, None)
            error = np.abs(project(q, self.exponents, device="cpu") - self.moments[:, : len(status)])
            wrong = ~(error <= self._allowed[:, : len(status)])
            # Many nodes in one direction are beyond the precision. The status says so, and mass and mean still hold.
            wrong[2:] &= (status & Status.REDUCED) == 0
            if wrong.any():
                cell = first + int(wrong.any(axis=0).argmax())
                raise np.linalg.LinAlgError(
                    f"moments.sweep: the nodes of cell {cell:,} of {count:,} do not have its moments, so the times of "
                    "this size are not kept. The fault is in headrace or the device; please report it."
                )


def _random_quadratures(nodes: int, dims: int) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Perturbed Gauss-Hermite rules in independent directions, mixed by a lower triangular matrix and shifted."""
    rng, points, n = np.random.default_rng(0), round(nodes ** (1 / dims)), _DISTINCT_CELLS
    x, w = np.polynomial.hermite_e.hermegauss(points)
    rules = x[:, None] + rng.uniform(-0.2, 0.2, (dims, points, n))
    shares = (w / w.sum())[:, None] * rng.uniform(0.6, 1.4, (dims, points, n))
    picks = np.arange(dims)[:, None], np.indices([points] * dims).reshape(dims, -1)
    mixing = (np.eye(dims) + np.tri(dims, k=-1) / 2)[:, :, None] * rng.uniform(0.5, 1.5, (dims, dims, n))
    abscissas = rng.uniform(-0.5, 0.5, (dims, 1, n)) + np.einsum("ijc,jkc->ikc", mixing, rules[picks])
    return shares[picks].prod(axis=0), abscissas
