"""Random cells whose quadratures are known, since their moments are computed from them."""

import numpy as np

from headrace.bench._moments_oracle import Values, exponents, unpack


def random_factors(count: int, cells: int, seed: int = 0) -> Values:
    """Factored forms of `count` numbers: skewed, correlated and realizable, with means of about one deviation."""
    rng, powers = np.random.default_rng([seed, count]), exponents(count)
    dims = powers.shape[1]
    rows = [rng.uniform(0.5, 2, cells), *rng.uniform(-1, 1, (dims, cells))]
    for i in range(dims):
        rows += [*rng.uniform(-0.5, 0.5, (i, cells)), rng.uniform(0.7, 1.3, cells)]
    if powers.max() == 4:
        skew = rng.uniform(-1, 1, (dims, cells))
        rows += [*skew, *(skew**2 - 2 + rng.uniform(1, 3, (dims, cells)))]
    return np.array(rows)


def moments_of(factored: Values) -> Values:
    """Without forming the nodes: the cumulants of independent variables add."""
    mass, u, L, q, k = unpack(factored)
    rows = []
    for powers in exponents(len(factored)):
        match np.repeat(np.arange(len(u)), powers).tolist():
            case []:
                rows.append(np.ones_like(mass))
            case [i]:
                rows.append(u[i])
            case [i, j]:
                rows.append(u[i] * u[j] + (L[i] * L[j]).sum(axis=0))
            case [i, *_]:
                mean, squares = u[i], L[i] ** 2
                variance, third = squares.sum(axis=0), (squares * L[i] * q).sum(axis=0)
                if powers[i] == 3:
                    rows.append(third + mean * (3 * variance + mean**2))
                else:
                    fourth = (squares**2 * k).sum(axis=0) + 3 * variance**2
                    rows.append(fourth + mean * (4 * third + mean * (6 * variance + mean**2)))
    return np.asarray(mass * np.array(rows))


def random_cells(count: int, cells: int, seed: int = 0) -> Values:
    """For HyQMOM 2 or 3 or CHyQMOM, by the number of moments."""
    return moments_of(random_factors(count, cells, seed))


def gaussian_cells(count: int, mean: Values, sigma: Values) -> Values:
    """Of unit mass and independent directions, for `mean` and `sigma` (d, cells...)."""
    factored = np.zeros((count, *mean.shape[1:]))
    factored[0], factored[1 : 1 + len(mean)] = 1, mean
    factored[[len(mean) + (i + 1) * (i + 2) // 2 for i in range(len(mean))]] = sigma
    return moments_of(factored)


def random_sizes(count: int, cells: int, seed: int = 0) -> Values:
    """The first `count` moments of gamma distributions with a mean of about one."""
    rng = np.random.default_rng([seed, count])
    mass, shape, mean = rng.uniform(0.5, 2, cells), rng.uniform(2, 6, cells), rng.uniform(0.5, 1.5, cells)
    return np.cumprod([mass, *((shape + n) * mean / shape for n in range(count - 1))], axis=0)
