"""What a user would write on NumPy, torch, CuPy or JAX, named by `xp`: no round-off thresholds, vacuum or status."""

import itertools
import math
from typing import Any

from headrace._processor import Array
from headrace.bench._moments_oracle import exponents, row_of

_EIGH_BATCH = 16_384  # cuSOLVER asks for a quarter of a megabyte of workspace for each matrix.
_TINY = 1e-12


def _shape(xp: Any, q: Array, k: Array, max_skewness: float) -> tuple[Array, Array]:
    """Slides a skewness and an excess kurtosis towards zero until they are realizable."""
    square = q * q
    share = xp.clip(4 / (xp.sqrt(k * k + 8 * square) - k + _TINY), None, 1)
    if math.isfinite(max_skewness):
        share = xp.minimum(share, max_skewness / (abs(q) + _TINY))
    q = share * q
    return q, xp.maximum(share * k, q * q - 2)


def invert(xp: Any, m: Array, max_skewness: float = 30) -> tuple[Array, Array]:
    """CHyQMOM's weights (K, cells) and abscissas (d, K, cells)."""
    dims, shaped, unit = exponents(len(m)).shape[1], exponents(len(m)).max() == 4, m / m[0]

    def moment(*directions: int) -> Array:
        return unit[row_of(len(m), [directions.count(i) for i in range(dims)])]

    L: list[list[Array]] = []
    cumulants: list[tuple[Array, Array]] = []
    points: list[tuple[Any, ...]] = []
    weights, abscissas = [m[0]], []
    for i in range(dims):
        u = moment(i)
        row: list[Array] = []
        rest = variance = moment(i, i) - u * u
        for j in range(i):
            mixed = moment(i, j) - u * moment(j)
            for ours, theirs in zip(row, L[j], strict=False):
                mixed = mixed - ours * theirs
            row.append(mixed / L[j][j])
            rest = rest - row[j] * row[j]
        rest = xp.clip(rest, _TINY, None)
        L.append([*row, xp.sqrt(rest)])
        chances: tuple[Any, ...] = (0.5, 0.5)
        if shaped:
            third = moment(i, i, i) - u * (u * u + 3 * variance)
            fourth = moment(i, i, i, i) - 3 * variance * variance - u * (4 * third + u * (u * u + 6 * variance))
            for entry, (q, k) in zip(row, cumulants, strict=True):
                cube = entry * entry * entry
                third, fourth = third - cube * q, fourth - cube * entry * k
            q, k = _shape(xp, third / (rest * L[i][i]), fourth / (rest * rest), max_skewness)
            cumulants.append((q, k))
            product = 3 + k - q * q
            gap = xp.sqrt(q * q + 4 * product)
            low = (q - gap) / 2
            high = low + gap
            chances = (-1 / (low * gap), 1 - 1 / product, 1 / (high * gap))
        points.append((low, None, high) if shaped else (-1, 1))
        weights = [weight * chance for weight, chance in itertools.product(weights, chances)]
        places = [u]
        for entry, rule in zip(L[i], points, strict=True):
            shifts = [None if xi is None else entry * xi for xi in rule]
            places = [place if shift is None else place + shift for place, shift in itertools.product(places, shifts)]
        abscissas += [place for place in places for _ in range(len(chances) ** (dims - 1 - i))]
    return xp.stack(weights), xp.stack(abscissas).reshape(dims, len(weights), -1)


def _sums(xp: Any, weights: Array, v: Array, count: int) -> Array:
    terms: dict[tuple[int, ...], Array] = {(): weights}
    for powers in exponents(count)[1:].tolist():
        factors = tuple(i for i, power in enumerate(powers) for _ in range(power))
        terms[factors] = terms[factors[:-1]] * v[factors[-1]]
    return xp.stack([term.sum(0) for term in terms.values()])


def flow_stage(xp: Any, m: Array, dt_over_dx: float) -> Array:
    """An Euler step on a periodic line of cells."""
    w, v = invert(xp, m, math.inf)
    rightward, leftward = (_sums(xp, w * xp.clip(v[0], *side), v, len(m)) for side in ((0, None), (None, 0)))
    flux = rightward + xp.roll(leftward, -1, 1)
    return _sums(xp, w, v, len(m)) + dt_over_dx * (xp.roll(flux, 1, 1) - flux)


def wheeler(xp: Any, m: Array) -> tuple[Array, Array]:
    """QMOM's weights (K, cells) and abscissas (1, K, cells), by the library's batched `eigh`."""
    count, zero = len(m) // 2, xp.zeros_like(m[0])
    a, b, before, sigma = m[1] / m[0], zero, xp.zeros_like(m), m
    entries: dict[tuple[int, ...], Array] = {(0, 0): a}
    for k in range(1, count):  # Row l of `sigma` is that of order k + l.
        before, sigma = sigma, sigma[2:] - a * sigma[1:-1] - b * before[2 : len(sigma)]
        a, b = sigma[1] / sigma[0] - before[1] / before[0], sigma[0] / before[0]
        entries[k, k] = a
        entries[k, k - 1] = entries[k - 1, k] = xp.sqrt(b)
    jacobi = xp.stack([entries.get(place, zero) for place in itertools.product(range(count), repeat=2)], 1)
    jacobi = jacobi.reshape(-1, count, count)
    parts = [xp.linalg.eigh(jacobi[first : first + _EIGH_BATCH]) for first in range(0, len(jacobi), _EIGH_BATCH)]
    x, first_row = xp.concatenate([x for x, _ in parts]), xp.concatenate([vectors[:, 0] for _, vectors in parts])
    return m[0] * (first_row * first_row).T, x.T[None]


def rayleigh_plesset_rate(xp: Any, m: Array, pressure: Array, inv_re: float) -> Array:
    """dm/dt for four nodes, with a polytropic index of 1.4 and no surface tension."""
    w, (R, V) = invert(xp, m)
    force = w * (R**-4.2 - 4 * inv_re * V / R - pressure - 1.5 * V * V) / R
    rows = [force.sum(0), 2 * m[4], m[5] + (force * R).sum(0), 2 * (force * V).sum(0)]
    return xp.stack([xp.zeros_like(m[0]), m[2], *rows])
