"""Inversions, flows and balances."""

import math
from functools import partial
from typing import Any

import numpy as np

from gpu_cases.part import FLOATS, Cases, Part, each_within
from headrace import moments
from headrace.bench import _moments_data as data

# By the number of moments.
METHODS = {3: "hyqmom", 5: "hyqmom", 6: "chyqmom", 10: "chyqmom", 16: "chyqmom"}
AGREE = each_within(1e-4, 1e-3)


def abscissas(m: Any, method: str) -> Any:
    return moments.invert(m, method).abscissas


def flowed(m: Any, **options: Any) -> Any:
    return moments.flow(m, times=[0.2], scheme="ssprk3", **options).moments


def evolved(dynamics: str | None, m: Any, **options: Any) -> Any:
    return moments.evolve(dynamics, m, [0.1], **options).moments


def cells(dtype: str) -> Cases:
    for count, method in METHODS.items():
        m = data.random_cells(count, 1028).astype(dtype)
        yield f"nodes of {count}", partial(abscissas, m, method)
        yield f"realize {count}", partial(moments.realize, m[:, :131], method)
        yield f"rate of {count}", partial(moments.flow_rhs, m[:, :131], dx=1.0)
    factored = moments.invert(m[:, :131], "chyqmom", form="factored", device="cpu")
    yield "project", partial(moments.project, factored, [[1, 2, 0]])
    for nodes in range(1, 8):
        yield f"qmom {nodes}", partial(moments.realize, data.random_sizes(2 * nodes, 131), "qmom")
    for shape in (131,), (33, 3), (3, 5, 37):
        grid = m[:, : math.prod(shape)].reshape(16, *shape)
        for boundary in "periodic", (m[:, 0], "outflow"):
            yield f"rate on {shape}", partial(moments.flow_rhs, grid, dx=1.0, boundary=boundary)
            yield f"flow on {shape}", partial(flowed, grid, dx=1.0, boundary=boundary)


def balances() -> Cases:
    """Their kernels are compiled as they run."""
    yield "factored", partial(evolved, "-sin(x)", data.random_cells(6, 67), method="chyqmom")
    for dtype in FLOATS:
        bubble = moments.LinearBubble(r0=np.linspace(1, 2, 67, dtype=dtype))
        m = data.gaussian_cells(6, np.outer([1, 0], np.ones(67)), np.full((2, 67), 0.1)).astype(dtype)
        yield f"parameters in {dtype}", partial(moments.evolve_rhs, bubble, m, method="chyqmom")
    sizes = data.random_sizes(4, 67)
    yield "sizes", partial(evolved, None, sizes, method="qmom", aggregation="x + y", breakage="x")


PARTS = {"balances": Part(balances, AGREE), **{dtype: Part(partial(cells, dtype), AGREE) for dtype in FLOATS}}
