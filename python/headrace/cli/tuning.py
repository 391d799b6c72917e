"""`headrace fit --tune`: sigma and the penalty, from a sample of the training rows."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

import headrace as hr
from headrace.cli.scoring import used_columns
from headrace.kernel import _tuning

Ridge = hr.kernel.KernelRidge | hr.kernel.KernelRidgeClassifier

# An evaluation takes several n m^2 flops: at these limits, a few seconds on one core.
_MOST_ROWS = 10_000
_MOST_CENTERS = 1_000
_MOST_STEPS = 30  # two variables settle in about ten


def choose_settings(model: Ridge, x: Any, y: NDArray[Any], notes: list[str]) -> dict[str, Any]:
    """Return the kernel and the penalty with the least leave-one-out error, searching from the model's own.

    That objective needs no scale for y and no estimate of its noise, and it sets no rows aside.
    """
    rows = _sample(y, classes=isinstance(model, hr.kernel.KernelRidgeClassifier))
    # The penalty is on the mean loss. Its product with the number of rows is the noise-to-signal ratio, which
    # carries over from a sample to all rows.
    share = len(rows) / len(y)
    count = min(len(rows), _MOST_CENTERS, model.centers or _MOST_CENTERS)
    sample = x[rows] if isinstance(x, np.ndarray) else dense_equivalent(x[rows], count)
    start: Any = type(model)(**model.get_params(deep=False))
    start.set_params(penalty=start.penalty / share, centers=np.arange(count))
    tuned, found = _tuning.choose_settings(start, sample, y[rows], objective="loocv", max_iter=_MOST_STEPS)
    if not found.converged:
        notes.append("tuning was still gaining when it stopped; to go on, pass its result as --sigma and --penalty")
    return {"kernel": tuned["kernel"], "penalty": tuned["penalty"] * share}


def _sample(y: NDArray[Any], *, classes: bool) -> NDArray[np.intp]:
    """Rows in a random order. Each class has one, however rare it is."""
    order = np.random.RandomState(0).permutation(len(y))
    chosen = np.arange(len(y)) < _MOST_ROWS
    if classes:
        chosen[np.unique(y[order], return_index=True)[1]] = True
    return order[chosen]


def dense_equivalent(x: Any, count: int) -> NDArray[np.float64]:
    """Dense rows, at most `count` + 1 wide, with the same norms as the CSR `x` and products with its first `count`.

    Every kernel of a row and a center is thus unchanged, however many features there are.
    """
    x = used_columns(x)
    if x.shape[1] <= count:
        return np.asarray(x.toarray())
    products = (x @ x[:count].T).toarray()
    squares, axes = np.linalg.eigh(products[:count])
    kept = squares > count * np.finfo(np.float64).eps * squares[-1]
    inside = products @ (axes[:, kept] / np.sqrt(squares[kept]))
    outside = np.sqrt(np.maximum(x.multiply(x).sum(axis=1) - (inside**2).sum(axis=1), 0))
    outside[:count] = 0
    return np.column_stack([inside, outside])
