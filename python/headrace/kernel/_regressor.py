"""Kernel ridge regression."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from headrace import _arrays, _core
from headrace._arrays import AnyArray
from headrace._errors import named, naming
from headrace._ranks import Comm, ranks_of
from headrace.kernel._base import Estimator
from headrace.kernel._kernels import optional_floats


def _r_squared(actual: NDArray[Any], predicted: NDArray[Any], weights: NDArray[np.float64]) -> float:
    if not np.isfinite(actual).all():
        raise ValueError(f"y{np.argwhere(~np.isfinite(actual))[0].tolist()} is NaN or infinite.")
    actual = actual.reshape(len(actual), -1)
    error = weights @ (actual - predicted.reshape(actual.shape)) ** 2
    spread = weights @ (actual - np.average(actual, axis=0, weights=weights)) ** 2
    # A constant target scores one if it is met exactly, and zero otherwise.
    return float(np.mean(1 - np.divide(error, spread, out=np.sign(error), where=spread > 0)))


class KernelRidge(Estimator):
    """Regression with f(x) = sum_j coef_j k(x, center_j), for up to billions of rows.

    It minimises the weighted mean of the squared errors plus `penalty` times the squared norm of f.

    Parameters
    ----------
    kernel
        A `Kernel`, or its name in lower case. Default: ``Gaussian("auto")``. Or a function ``f(rows, centers)`` that
        returns their block of K; or ``"precomputed"``, for X that is K itself, with `centers` its columns' rows.
    penalty
        Positive. scikit-learn's ``alpha`` is this times the sum of the weights. A list gives a path: the
        coefficients, predictions and scores gain a leading axis in its order.
    centers
        A count of rows to draw, an array of row indices, or an (m, d) array of points.
        Default: min(n, max(1000, 10 sqrt(n)), 20000) rows.
    jitter
        The centers' kernel matrix gains this times its trace on the diagonal. Default: 1e-6; 1e-13 in float64.
    tol, max_iter
        When to stop. Stopping short gives a `ConvergenceWarning`; ``tol=0`` takes exactly `max_iter` steps.
    preconditioner
        ``"centers"``, ``"sketch"``, or ``"auto"`` for whichever should be faster. All give the same model.
    fit_intercept
        Subtract the weighted mean of y, and add it back.
    warm_start
        Start from the last fit, if it had the same centers and as many targets.
    random_state
        Draws the centers, alike on every device.
    store_kernel
        Keep K between steps. ``"auto"`` does when that is faster and takes at most half of the budget.
    device, memory
        See `headrace.config`.
    callback
        Gets ``(step, coef, residual)`` after each step; returning True stops the fit.

    Examples
    --------
    >>> import numpy as np
    >>> X = np.random.default_rng(0).uniform(-3, 3, size=(2000, 2))
    >>> y = np.sin(X[:, 0]) * X[:, 1]
    >>> model = KernelRidge(centers=200, random_state=0).fit(X[:1500], y[:1500])
    >>> model.converged_, model.score(X[1500:], y[1500:]) > 0.999
    (True, True)
    """

    _core_type = _core.KernelRidge

    def fit(self, X: AnyArray, y: AnyArray, sample_weight: AnyArray = None, *, comm: Comm = None) -> Self:
        """Fit y, of shape (n,) or (n, t), on X, of shape (n, d). X sets the precision.

        With `comm`, an mpi4py communicator, each rank gives its own rows, and all get the model of all the rows.
        """
        with ranks_of(comm) as ranks:
            with ranks.together():
                try:
                    core, targets = self._prepare(X, y), _arrays.floats("y", y)
                except ValueError as error:
                    raise named(f"{type(self).__name__}.fit", error) from None
            ranks.require_same("the names of y's columns, or their order", tuple(map(str, getattr(y, "columns", ()))))
            self._fit(core, X, targets, sample_weight, ranks, one_column=targets.ndim == 1)
        self._warn_if_short()
        return self

    def predict(self, X: AnyArray) -> AnyArray:
        """Return f(X), shaped as y was, in X's type, device and precision."""
        return self._evaluate("predict", X).result

    def score(self, X: AnyArray, y: AnyArray, sample_weight: AnyArray = None) -> Any:
        """Return R^2, averaged over the targets."""
        with naming(f"{type(self).__name__}.score"):
            actual = np.atleast_1d(_arrays.to_numpy(_arrays.floats("y", y))).astype(np.float64)
            weights = optional_floats("sample_weight", sample_weight)
        return self._score(X, actual, weights, _r_squared)

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import RegressorTags, Tags, TargetTags

        targets = TargetTags(required=True, multi_output=True)
        return Tags("regressor", targets, regressor_tags=RegressorTags(), input_tags=self._input_tags())
