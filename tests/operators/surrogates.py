"""Generated runs of a simulation, and the comparisons that the tests of operators share."""

import functools
from dataclasses import dataclass

import numpy as np
import pytest
from dense_operator import Dense
from dense_stencils import scattered, vortices

import headrace as hr

KernelOperator, DivergenceFree = hr.operators.KernelOperator, hr.operators.DivergenceFree

HELD = {"density": 0.3, "nugget": 1e-4}
ORDERINGS = ("input", "sorted", "amd", "dissection", "fewest", "band", "auto")
EVALUATIONS = ("coefficients", "lagrange")

unlike_queries = pytest.mark.filterwarnings("ignore:.*unlike the training inputs")


@dataclass(frozen=True)
class Runs:
    X: np.ndarray
    Y: np.ndarray
    Xq: np.ndarray
    Yq: np.ndarray

    @property
    def validation(self):
        return self.Xq, self.Yq

    def fit(self, device, **options):
        """With nothing to select."""
        return KernelOperator(**{"shape": "fixed", **HELD, **options}, device=device).fit(self.X, self.Y)

    def select(self, device, **options):
        return KernelOperator(**options, device=device).fit(self.X, self.Y, validation=self.validation)

    def dense(self, **options):
        return Dense(self.X, **HELD | options)


@functools.cache
def runs(count=130, rank=2, values=7, queries=20, *, noise=0.0, seed=0):
    """Inputs that are linear in `rank` hidden parameters, in columns of unlike scales, and outputs that are not."""
    rng = np.random.default_rng([seed, count, rank, values])
    hidden = rng.uniform(-1, 1, (count + queries, rank)) * (1 + np.arange(rank)) ** -0.7
    hidden[count:] *= 0.85
    X = (hidden @ rng.standard_normal((rank, rank + 5)) + 3) * 10 ** rng.uniform(-2, 2, rank + 5)
    Y = np.sin(hidden @ rng.normal(0, 2, (rank, values)) + rng.uniform(0, 6, values)) + 0.5
    Y += noise * rng.standard_normal(Y.shape)
    X.flags.writeable = Y.flags.writeable = False
    return Runs(X[:count], Y[:count], X[count:], Y[count:])


def flows(d=2, times=None, count=70, size=90):
    """Nodes, and runs whose outputs are divergence-free velocities at them."""
    nodes, plain = scattered(size, d), runs(count, 2, 2, 9)
    modes = np.stack([vortices(nodes), vortices(nodes + 0.2)])
    if times is not None:
        modes = modes[:, :, None] * np.exp(-np.asarray(times))[:, None]
    return nodes, Runs(plain.X, np.tensordot(plain.Y, modes, 1), plain.Xq, np.tensordot(plain.Yq, modes, 1))


def taylor_green(count=60):
    rng = np.random.default_rng(3)
    start = vortices(scattered(40, 2))
    later = start[:, None] * np.exp(-0.2 * np.array([0.7, 0.8, 0.9, 1]))[:, None]
    amplitudes = np.concatenate([rng.uniform(0.5, 2, count), [0.6, 1.1, 1.9, 0.01, 30]])
    X, Y = np.multiply.outer(amplitudes, start), np.multiply.outer(amplitudes, later)
    return Runs(X[:count], Y[:count], X[count:], Y[count:])


def assert_close(found, expected, tolerance):
    """In the Frobenius norm."""
    found, expected = np.asarray(found), np.asarray(expected)
    assert found.shape == expected.shape
    miss, size = np.linalg.norm(found - expected), np.linalg.norm(expected)
    assert miss <= tolerance * size, f"off by {miss:.2e} of {size:.2e}"


def assert_same(found, expected):
    np.testing.assert_array_equal(found, expected, strict=True)


def parameters_of(model):
    return {name: getattr(model, f"{name}_") for name in ("radius", "nugget", "log_scales", "residual_ratio")}


def changed(array, index, value):
    array = np.array(array)
    array[index] = value
    return array
