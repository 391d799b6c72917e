"""The regression in dense NumPy and SciPy, formula by formula, sharing nothing with the library."""

import numpy as np
from scipy import linalg, special
from scipy.spatial.distance import cdist, pdist

EPS = 2.0**-52


def flat(array):
    array = np.asarray(array, float)
    return array.reshape(len(array), int(np.prod(array.shape[1:])))


def wendland(t):
    return np.maximum(1 - t, 0) ** 6 * (1 + 6 * t + 35 * t**2 / 3)


def matern(t):
    return (1 + t + t**2 / 3) * np.exp(-t)


def mean_error(found, truth):
    axes = (1, 3) if truth.ndim == 4 else tuple(range(1, truth.ndim))
    miss, size = (np.sqrt((part**2).sum(axes)) for part in (found - truth, truth))
    return (miss / np.where(size == 0, 1, size)).mean()


def count_factor(pattern):
    """The entries of the Cholesky factor of a matrix with this pattern, by eliminating its graph."""
    pattern = pattern.copy()
    for j in range(len(pattern)):
        below = j + 1 + np.flatnonzero(pattern[j + 1 :, j])
        pattern[np.ix_(below, below)] = True
    return int(np.tril(pattern).sum())


class Dense:
    def __init__(self, X, *, nugget, radius=None, density=None, log_scales=None, residual_ratio=1, **options):
        defaults = {"kernel": "wendland", "mean": "affine", "mean_dimension": 15, "principal_dimension": 3}
        vars(self).update(defaults | {"scaling": "column", "rank_tol": 1e-10} | options)
        X = flat(X)
        self.count, self.mu = len(X), X.mean(0)
        varies = np.ptp(X, axis=0) > 4 * EPS * abs(X).max(0)
        self.inverse = varies / np.where(varies & (self.scaling == "column"), X.std(0), 1)
        self.shift = ((X - self.mu) * self.inverse).mean(0)
        self.a = self.standard(X)
        _, s, vt = np.linalg.svd(self.a, full_matrices=False)
        self.rank = min(int((s > self.rank_tol * s[0]).sum()), self.count - 1)
        self.singular_values, self.v = s[: self.rank], vt[: self.rank].T
        self.n_z = min(self.rank, self.principal_dimension)
        self.z, self.zeta = self.split(self.a)
        sizes = [np.linalg.norm(part, axis=1).max() for part in (self.a, self.zeta)]
        self.delta = max(0.01 * sizes[0], 2.2 * sizes[1], 1e-8)
        self.has_residual = np.linalg.norm(self.zeta) > 1e-10 * max(np.linalg.norm(self.a), 1)
        self.log_scales = np.zeros(self.n_z) if log_scales is None else np.asarray(log_scales, float)
        self.nugget, self.residual_ratio = nugget, residual_ratio
        self.radius = radius or self.radius_for(density)

    def standard(self, X):
        return (flat(X) - self.mu) * self.inverse - self.shift

    def split(self, a):
        z = a @ self.v[:, : self.n_z]
        return z, a - z @ self.v[:, : self.n_z].T

    def radius_for(self, density):
        distances = np.sort(pdist(self.z * np.exp(self.log_scales)))
        return distances[(int(density * self.count**2) - self.count) // 2] * (1 - 1e-12)

    def scaled_distances(self, a):
        scales = np.exp(self.log_scales) / self.radius
        return cdist(self.split(a)[0] * scales, self.z * scales)

    def support(self):
        return self.scaled_distances(self.a) < 1

    def neighbors(self, X):
        return (self.scaled_distances(self.standard(X)) < 1).sum(1)

    def _gate(self, a):
        u = np.clip(2 - 2 * np.linalg.norm(self.split(a)[1], axis=1) / self.delta, 0, 1)
        return u**5 * (126 - 420 * u + 540 * u**2 - 315 * u**3 + 70 * u**4)

    def gate(self, X):
        return self._gate(self.standard(X))

    def _kernel(self, a):
        if self.kernel == "matern":
            return matern(cdist(a, self.a) / (self.radius * np.median(pdist(self.a))))
        s = self.residual_ratio * cdist(self.split(a)[1], self.zeta) / self.delta
        return self._gate(a)[:, None] * wendland(self.scaled_distances(a)) * matern(s)

    def _trend(self, a):
        if self.mean == "none":
            return np.empty((len(a), 0))
        v = self.v[:, : min(self.rank, self.mean_dimension, self.count - 2)]
        return np.column_stack([np.ones(len(a)), a @ v / (self.a @ v).std(0, ddof=1)])

    def _matrix(self):
        return self._kernel(self.a) + self.nugget * np.eye(self.count)

    def weights(self, X):
        """From the bordered system, which the library never forms."""
        a, P = self.standard(X), self._trend(self.a)
        bordered = np.block([[self._matrix(), P], [P.T, np.zeros((P.shape[1],) * 2)]])
        return np.linalg.solve(bordered, np.hstack([self._kernel(a), self._trend(a)]).T)[: self.count].T

    def predict(self, X, Y):
        return np.tensordot(self.weights(X), np.asarray(Y, float), 1)

    def objective(self, Y, density_penalty=0):
        P, L, Y = self._trend(self.a), np.linalg.cholesky(self._matrix()), flat(Y)
        Z = Y - P @ np.linalg.lstsq(P, Y)[0]
        white = linalg.solve_triangular(L, Z * self.count**0.5 / np.linalg.norm(Z), lower=True)
        Q, R = np.linalg.qr(linalg.solve_triangular(L, P, lower=True))
        nu, energy = self.count - P.shape[1], ((white - Q @ (Q.T @ white)) ** 2).sum()
        log_det = 2 * np.log(L.diagonal()).sum() + 2 * np.log(abs(R.diagonal())).sum()
        soft = special.expit((1 - self.scaled_distances(self.a)) / 0.03)
        share = (soft.sum() - soft.trace()) / (self.count * (self.count - 1))
        return (log_det / nu + np.log(energy / nu)) / 2 + density_penalty * share

    def set_theta(self, theta):
        self.radius, self.nugget = np.exp(theta[0]), np.exp(theta[1]) + 1e-12
        scales = np.log(2) * np.tanh([*theta[2 : self.n_z + 1], 0])
        self.log_scales = scales - scales.mean()
        self.residual_ratio = np.exp(theta[-1]) if self.has_residual else 1

    def gradient(self, figure, theta, step=1e-4):
        """Of ``figure()``, by central differences of the fourth order."""

        def at(moved):
            self.set_theta(moved)
            return figure()

        steps = step * np.eye(len(theta))
        slopes = [8 * (at(theta + h) - at(theta - h)) - at(theta + 2 * h) + at(theta - 2 * h) for h in steps]
        self.set_theta(theta)
        return np.array(slopes) / (12 * step)
