"""Moment inversion in plain float64 NumPy, with every node formed. Only the thresholds follow the input's type."""

import itertools
import math
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

Values: TypeAlias = NDArray[Any]

VACUUM, DEGENERATE, COVARIANCE, SHAPE, CAPPED, REDUCED, INVALID = 1, 2, 4, 8, 16, 32, 128

_POWERS = {
    3: "0 1 2",
    5: "0 1 2 3 4",
    6: "00 10 01 20 11 02",
    10: "00 10 01 20 11 02 30 03 40 04",
    16: "000 100 010 001 200 110 101 020 011 002 300 030 003 400 040 004",
}


@dataclass(frozen=True)
class Nodes:
    """Weights (K, cells...) and abscissas (d, K, cells...), with what else a method says of each cell."""

    weights: Values
    abscissas: Values
    status: Values
    factored: Values | None = None
    used: Values | None = None


def exponents(count: int) -> Values:
    """Those of HyQMOM 2 or 3 or of CHyQMOM, by the number of moments: (M, d)."""
    return np.array([[int(digit) for digit in word] for word in _POWERS[count].split()])


def row_of(count: int, powers: ArrayLike) -> int:
    return int(np.flatnonzero((exponents(count) == powers).all(axis=1))[0])


def project(weights: Values, abscissas: Values, powers: ArrayLike) -> Values:
    weights, abscissas, sums = np.asarray(weights, float), np.asarray(abscissas, float), []
    with np.errstate(all="ignore"):
        for row in np.asarray(powers).tolist():
            term = weights
            for x, power in zip(abscissas, row, strict=True):
                term = math.prod([x] * int(power), start=term) if power in range(5) else term * x**power
            sums.append(np.where(weights == 0, 0, term).sum(axis=0))
    return np.array(sums)


def error_scale(m: Values, order: int | None = None) -> Values:
    """What an error in each moment counts against: the mass times the powers of each direction's norm of `order`."""
    m, powers = np.asarray(m, float), exponents(len(m))
    order = order or int(powers.max())
    axes = np.eye(powers.shape[1], dtype=int)
    norms = np.array([abs(m[row_of(len(m), order * axis)] / m[0]) ** (1 / order) for axis in axes])
    return project(m[:1], norms[:, None], powers)


def _screen(m: Values, min_mass: float) -> tuple[Values, Values]:
    """Which cells are invalid, and which are a vacuum."""
    floor = max(min_mass, float(np.finfo(m.dtype).tiny / np.finfo(m.dtype).eps))
    mass = m[0].astype(float)
    invalid = ~np.isfinite(m).all(axis=0) | (mass < -floor)
    return invalid, ~invalid & (mass <= floor)


def _toward_gaussian(skew: Values, excess: Values, max_skewness: float) -> tuple[Values, Values, Values]:
    """A realizable skewness and excess kurtosis, and whether the cap took hold."""
    root = np.hypot(excess, np.sqrt(8) * skew)
    share = np.where(excess <= 0, 4 / (root - excess), (root + excess) / (2 * skew**2))
    share = np.where(excess + 2 >= skew**2, 1, share)
    capped = share * abs(skew) > max_skewness
    share = np.where(capped, max_skewness / abs(skew), share)
    return share * skew, np.maximum(share * excess, (share * skew) ** 2 - 2), capped


def _factor(d: Values, tau: float, max_skewness: float) -> tuple[list[Values], Values]:
    """The factored form of moments of unit mass, less that mass, and its status."""
    powers = exponents(len(d))
    dims, axes = powers.shape[1], np.eye(powers.shape[1], dtype=int)
    u = [d[row_of(len(d), axis)] for axis in axes]
    d2 = [d[row_of(len(d), 2 * axis)] for axis in axes]
    L = np.zeros((dims, dims, *d.shape[1:]))
    q: list[Values] = []
    k: list[Values] = []
    status = np.zeros(d.shape[1:], int)
    for i in range(dims):
        variance = d2[i] - u[i] ** 2
        status |= COVARIANCE * (variance < -tau * d2[i])
        rest = variance = np.where(variance <= tau * abs(d2[i]), 0, variance)
        for j in range(i):
            mixed = d[row_of(len(d), axes[i] + axes[j])] - u[i] * u[j] - (L[i, :j] * L[j, :j]).sum(axis=0)
            L[i, j] = np.where(L[j, j] == 0, 0, np.clip(mixed / L[j, j], -np.sqrt(rest), np.sqrt(rest)))
            rest = np.where(abs(L[i, j]) < np.sqrt(rest), np.maximum(rest - L[i, j] ** 2, 0), 0)
            status |= COVARIANCE * (abs(mixed - L[i, j] * L[j, j]) > np.sqrt(tau * abs(d2[i])) * np.sqrt(abs(d2[j])))
        s = L[i, i] = np.where(rest > tau * abs(d2[i]), np.sqrt(rest), 0)
        status |= DEGENERATE * (s == 0)
        if powers.max() == 2:
            continue
        d3, d4 = (d[row_of(len(d), order * axes[i])] for order in (3, 4))
        third = d3 - 3 * u[i] * d2[i] + 2 * u[i] ** 3 - sum(L[i, j] ** 3 * q[j] for j in range(i))
        fourth = d4 - 4 * u[i] * d3 + 6 * u[i] ** 2 * d2[i] - 3 * u[i] ** 4 - 3 * variance**2
        fourth = fourth - sum(L[i, j] ** 4 * k[j] for j in range(i))
        noise3, noise4 = tau * np.sqrt(abs(d2[i])) * np.sqrt(abs(d4)), tau * abs(d4)
        skew, excess, capped = _toward_gaussian(
            np.where((s > 0) & (abs(third) > noise3), third / s**3, 0),
            np.where((s > 0) & (abs(fourth) > noise4), fourth / s**4, 0),
            max_skewness,
        )
        lost = (abs(skew * s**3 - third) > 8 * noise3) | (abs(excess * s**4 - fourth) > 8 * noise4)
        status |= CAPPED * capped | SHAPE * lost
        q.append(skew)
        k.append(excess)
    return [*u, *L[np.tril_indices(dims)], *q, *k], status


def unpack(factored: Values) -> tuple[Values, Values, Values, Values, Values]:
    """The mass, the means, the Cholesky factor as a square, the skewnesses and the excess kurtoses."""
    dims = exponents(len(factored)).shape[1]
    mass, u, lower, shape = np.split(np.asarray(factored, float), np.cumsum([1, dims, dims * (dims + 1) // 2]))
    L = np.zeros((dims, dims, *mass.shape[1:]))
    L[np.tril_indices(dims)] = lower
    return mass[0], u, L, shape[:dims], shape[dims:]


def _three_points(q: Values, k: Values, degenerate: Values) -> tuple[Values, Values]:
    product = np.maximum(3 + k - q**2, 1)
    gap = np.sqrt(q**2 + 4 * product)
    far = (abs(q) + gap) / 2
    low, high = np.where(q < 0, -far, -product / far), np.where(q < 0, product / far, far)
    chances = zip((0, 1, 0), (-1 / (low * gap), 1 - 1 / product, 1 / (high * gap)), strict=True)
    return np.array([low, 0 * low, high]), np.array([np.where(degenerate, *pair) for pair in chances])


def expand(factored: Values) -> tuple[Values, Values]:
    """The weights and abscissas of a factored form."""
    mass, u, L, q, k = unpack(factored)
    dims, one = len(u), np.ones_like(mass)
    two_points = np.array([-one, one]), np.array([one, one]) / 2
    rules = [_three_points(q[i], k[i], L[i, i] == 0) if len(q) else two_points for i in range(dims)]
    picks = np.array(list(itertools.product(range(3 if len(q) else 2), repeat=dims))).T
    xi = [points[pick] for (points, _), pick in zip(rules, picks, strict=True)]
    weights = mass * np.prod([chances[pick] for (_, chances), pick in zip(rules, picks, strict=True)], axis=0)
    return weights, np.array([u[i] + sum(L[i, j] * xi[j] for j in range(i + 1)) for i in range(dims)])


def invert(m: Values, *, max_skewness: float = 30, min_mass: float = 0) -> Nodes:
    """HyQMOM 2 or 3, or CHyQMOM 4, 9 or 27."""
    invalid, vacuum = _screen(m, min_mass)
    with np.errstate(all="ignore"):
        wide = m.astype(float)
        rows, status = _factor(np.where(vacuum, 0, wide / wide[0]), 32 * float(np.finfo(m.dtype).eps), max_skewness)
        factored = np.array([np.maximum(wide[0], 0), *rows])
        weights, abscissas = expand(factored)
        invalid = invalid | ~np.isfinite(abscissas.astype(m.dtype)).all(axis=(0, 1))
    weights, abscissas, factored = (np.where(invalid, np.nan, part) for part in (weights, abscissas, factored))
    return Nodes(weights, abscissas, np.where(invalid, INVALID, np.where(vacuum, VACUUM, status)), factored)


def _recurrence(m: Values, eps: float) -> tuple[list[float], list[float], int]:
    """The diagonal of one cell's Jacobi matrix and the squares beside it, as far as they can be trusted; a status.

    An odd number of moments leaves the last diagonal entry open, and it gets the mean of the others.
    """
    a, b = [m[1] / m[0]], [0.0]
    before, sigma = np.zeros(len(m)), m
    older, polynomial = np.zeros(len(m)), np.eye(len(m))[0]
    for k in range(1, (len(m) + 1) // 2):
        before, sigma = sigma, np.roll(sigma, -1) - a[-1] * sigma - b[-1] * before
        older, polynomial = polynomial, np.roll(polynomial, 1) - a[-1] * polynomial - b[-1] * older
        c, orders = abs(polynomial[: k + 1]), np.arange(k + 1)
        noise = 8 * eps * c @ abs(m[orders[:, None] + orders]) @ c
        if sigma[k] <= noise:
            return a, b[1:], REDUCED | SHAPE * bool(sigma[k] < -noise)
        b.append(sigma[k] / before[k - 1])
        a.append(sigma[k + 1] / sigma[k] - before[k] / before[k - 1] if 2 * k + 1 < len(m) else float(np.mean(a)))
    return a, b[1:], 0


def _gauss_rule(a: list[float], b: list[float]) -> tuple[Values, Values]:
    x, vectors = np.linalg.eigh(np.diag(a) + np.diag(np.sqrt(b), -1), UPLO="L")
    return vectors[0] ** 2, x


def wheeler(m: Values, *, min_mass: float = 0, adaptive: bool = False, rmin: float = 1e-8, eabs: float = 1e-8) -> Nodes:
    """QMOM for an even number of moments, and HyQMOM by the recurrence for an odd one."""
    count, cells = (len(m) + 1) // 2, m.shape[1:]
    weights, abscissas = np.zeros((count, *cells)), np.zeros((count, *cells))
    status, used = np.zeros(cells, int), np.zeros(cells, int)
    invalid, vacuum = _screen(m, min_mass)
    for cell in np.ndindex(cells):
        column = (slice(None), *cell)
        if invalid[cell]:
            weights[column], abscissas[column], status[cell] = np.nan, np.nan, INVALID
            continue
        own = m[column].astype(float)
        a, b, status[cell] = ([0.0], [], VACUUM) if vacuum[cell] else _recurrence(own, float(np.finfo(m.dtype).eps))
        w, x = _gauss_rule(a, b)
        while adaptive and len(x) > 1 and (w.min() <= rmin * w.max() or np.diff(x).min() <= eabs * abs(x).max()):
            a, b, status[cell] = a[:-1], b[:-1], status[cell] | REDUCED
            w, x = _gauss_rule(a, b)
        used[cell] = len(x)
        weights[column] = np.append(max(own[0], 0) * w, np.zeros(count - len(x)))
        abscissas[column] = np.append(x, np.full(count - len(x), x[-1]))
    return Nodes(weights, abscissas[None], status, used=used)


def wave_speeds(m: Values) -> Values:
    """Of one realizable cell of 2 n - 1 moments."""
    a, b, _ = _recurrence(m.astype(float), float(np.finfo(m.dtype).eps))
    b[-1] *= (2 * len(a) - 1) / (len(a) - 1)
    return _gauss_rule(a, b)[1][[0, -1]]


def node_error(weights: Values, abscissas: Values, expected: Nodes) -> float:
    """The largest: of a weight against its cell's mass, or of an abscissa against the largest of its direction."""
    in_weights = abs(weights - expected.weights) / expected.weights.sum(axis=0)
    in_abscissas = abs(abscissas - expected.abscissas) / abs(expected.abscissas).max(axis=1, keepdims=True)
    return float(np.maximum(in_weights.max(initial=0), in_abscissas.max(initial=0)))
