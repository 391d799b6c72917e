"""A small case of every GPU kernel behind the moment methods, held to the CPU's answer.

Run it as `compute-sanitizer --tool memcheck python tools/moments_kernels.py`, and with racecheck.
"""

import functools
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import headrace as hr
from headrace.bench import _moments_data as data

moments = hr.moments


def cases(dtype: type) -> Iterator[tuple[str, Callable[..., Any]]]:
    for count, method in (3, "hyqmom"), (5, "hyqmom"), (6, "chyqmom"), (10, "chyqmom"), (16, "chyqmom"):
        m = data.random_cells(count, 1028).astype(dtype)
        yield f"nodes of {count}", lambda m=m, method=method, **on: moments.invert(m, method, **on).abscissas
        yield f"realize {count}", functools.partial(moments.realize, m[:, :131], method)
    factored = moments.invert(m[:, :131], "chyqmom", form="factored")
    yield "project", functools.partial(moments.project, factored, [[1, 2, 0]])
    for nodes in 1, 3, 7:
        yield f"qmom {nodes}", functools.partial(moments.realize, data.random_sizes(2 * nodes, 131), "qmom")
    for shape in (131,), (33, 3), (3, 5, 37):
        grid = m[:, : math.prod(shape)].reshape(16, *shape)
        for boundary in "periodic", (m[:, 0], "outflow"):
            options: dict[str, Any] = {"dx": 1.0, "boundary": boundary}
            yield f"rate on {shape}", functools.partial(moments.flow_rhs, grid, **options)
            run = functools.partial(moments.flow, grid, times=[0.2], scheme="ssprk3", **options)
            yield f"flow on {shape}", lambda run=run, **on: run(**on).moments
    spring = functools.partial(moments.evolve, "-sin(x)", data.random_cells(6, 67), [0.1], method="chyqmom")
    yield "evolve", lambda **on: spring(**on).moments


def main() -> None:
    for dtype in np.float32, np.float64:
        for name, call in cases(dtype):
            if not np.allclose(call(device="cuda"), call(device="cpu"), rtol=1e-4, atol=1e-3):
                raise SystemExit(f"{name} is wrong in {dtype.__name__}")
            print(name, dtype.__name__, flush=True)


if __name__ == "__main__":
    main()
