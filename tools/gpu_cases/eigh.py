"""Decompositions, and the functions and gradients that are made of them."""

from functools import partial
from typing import Any

import numpy as np

import headrace as hr
from gpu_cases.part import BOTH, PORTABLE, Cases, Part, joined, largest_within

# Each order is just past the start of one kernel's range.
ORDERS = {
    "float32": (*range(1, 10), 13, 17, 25, 33, 49, 65, 97, 129),
    "float64": (*range(1, 10), 13, 17, 25, 33, 49, 65, 97, 129),
    "complex64": (*range(1, 6), 9, 17, 33, 65),
    "complex128": (*range(1, 6), 9, 17, 33),
}
JACOBI = 3, 4, 17, 33, 49, 65
# Products by sums and by tiles.
PRODUCTS = 5, 17


def matrices(n: int, dtype: str) -> Any:
    """One of full rank and, where that is quick, one that deflates and one that is diagonal."""
    x, y = np.random.default_rng(n).standard_normal((2, n, n))
    x = x + 1j * y if "complex" in dtype else x
    if n >= 100:
        return (x + x.conj().T)[None].astype(dtype)
    low = x[:, : n // 4 + 1]
    return np.stack([x + x.conj().T, low @ low.conj().T, np.eye(n)]).astype(dtype)


def decomposed(a: Any, **options: Any) -> Any:
    w, v = hr.linalg.eigh(a, **options)
    if not np.abs(a @ v - v * w[:, None, :]).max() <= 10 * a.shape[-1] * np.finfo(a.dtype).eps * np.abs(w).max():
        raise ArithmeticError("the vectors are wrong")
    return w


def one_sweep(a: Any) -> Any:
    """Devices order their rotations differently, but all keep the trace."""
    return hr.linalg.eigh(a[:2], method="jacobi", max_sweeps=1, errors="flag")[0].sum(axis=1)


def products(a: Any) -> Any:
    w, v = np.linalg.eigh(a)
    return joined(
        decomposed(a, basis=v),
        hr.linalg.eigh_backward(w[:1], v[:1], w[:1], a[:1]),
        hr.linalg.inverse_root(a, 2, eps=1.0),
        hr.linalg.inverse_root_backward(a[:1], 2, v[:1], eps=1.0),
    )


def direct(**orders: tuple[int, ...]) -> Cases:
    for dtype in orders:
        for n in orders[dtype]:
            yield f"order {n} in {dtype}", partial(decomposed, matrices(n, dtype))


def others(*dtypes: str) -> Cases:
    for dtype in dtypes:
        for n in JACOBI:
            yield f"Jacobi at order {n} in {dtype}", partial(one_sweep, matrices(n, dtype))
        for n in PRODUCTS:
            yield f"products of order {n} in {dtype}", partial(products, matrices(n, dtype))
        for n in 4, 17:
            yield from values(dtype, n, subset_by_index=(1, 2))


def values(dtype: str, n: int, **options: Any) -> Cases:
    yield f"values of order {n} in {dtype}", partial(hr.linalg.eigvalsh, matrices(n, dtype), **options)


part = partial(Part, agree=largest_within(1e-3))
PARTS = {
    # Merges too long for shared memory. Racecheck faults in a kernel of clusters that it was told to skip.
    "merges-float32": part(partial(values, "float32", 2049), settings=PORTABLE, raced="plan_mergesIfLb0"),
    "merges-float64": part(partial(values, "float64", 1225), settings=PORTABLE, raced="plan_mergesIdLb0"),
    # A few columns are streamed, and the largest reduction on chip takes the rest.
    "largest-float32": part(partial(direct, float32=(518,))),
    "largest-float64": part(partial(direct, float64=(518,))),
    "large": part(partial(direct, float32=(257,), float64=(257,))),
    "streamed-real": part(partial(direct, float32=(262,), float64=(134,)), settings=PORTABLE),
    "streamed-complex": part(partial(direct, complex64=(97,), complex128=(49,)), settings=BOTH),
    **{dtype: part(partial(direct, **{dtype: orders})) for dtype, orders in ORDERS.items()},
    "others-real": part(partial(others, "float32", "float64")),
    "others-complex": part(partial(others, "complex64", "complex128")),
}
