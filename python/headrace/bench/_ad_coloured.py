"""The baseline for Jacobians: one tangent for each colour, under JAX's compiler, with the pattern given."""

import itertools
from collections.abc import Callable
from dataclasses import replace
from types import ModuleType
from typing import Any

import numpy as np

import headrace as hr
from headrace._processor import Array
from headrace.bench._ad_problems import Problem


def _offsets(problem: Problem) -> Array:
    """(K, 2), from the middle row of a small grid."""
    side = 2 * problem.depth + 1
    grid = problem.grid(side)
    plan = hr.ad.compile(problem.scheme, grid.start, grid, device="cpu")
    first, end = plan.indptr[side**2 // 2 :][:2]
    return np.stack(np.divmod(plan.indices[first:end], side), axis=1) - problem.depth


def coloured_jacobian(jax: ModuleType, problem: Problem, n: int, on_gpu: bool) -> Callable[[], Any]:
    """Return a call that gives the residual, and an entry for each node and offset."""
    jnp, offsets = jax.numpy, _offsets(problem)
    # Node (i, j) has the colour (slope i + j) mod count, for the least count that tells a row's nodes apart.
    for count, slope in itertools.product(range(len(offsets), 64), range(64)):
        shifts = ((slope * offsets[:, 0] + offsets[:, 1]) % count).astype(np.int32)
        if len(np.unique(shifts)) == len(offsets):
            break
    device = jax.devices("gpu" if on_gpu else "cpu")[0]
    grid = problem.grid(n, lambda array: jax.device_put(array, device))

    def differentiate(u: Array, ring: Array, source: Array) -> tuple[Array, Array]:
        own = replace(grid, ring=ring, source=source, xp=jnp)
        i, j = jnp.indices(u.shape, jnp.int32, sparse=True)
        colours = (slope * i + j) % count
        values, linear = jax.linearize(lambda v: problem.scheme(v, own), u)
        seeds = jax.nn.one_hot(colours, count, dtype=u.dtype, axis=0)
        sums = jax.vmap(linear, out_axes=2)(seeds)
        return values, jnp.take_along_axis(sums, (colours[:, :, None] + shifts) % count, axis=2)

    compiled = jax.jit(differentiate)
    return lambda: jax.block_until_ready(compiled(grid.exact, grid.ring, grid.source))
