"""Scores on held-out rows, and the linear model that stands beside them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]

_BLOCK_VALUES = 1 << 22  # 32 MB of float64 at a time, whatever the size of the table

# One-hot columns are collinear. This share of the mean variance picks the least-norm solution and changes no other.
_RIDGE = 1e-10


def hold_out(rows: NDArray[np.intp], classes: Floats | None = None) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Split `rows` into training rows and a random fifth, both in order. Each class keeps a row to train on."""
    order = np.random.RandomState(0).permutation(len(rows))  # the one generator whose stream NumPy has frozen
    if classes is not None:
        order = np.delete(order, np.unique(classes[order], return_index=True)[1])
    held = np.zeros(len(rows), dtype=bool)
    held[order[: len(rows) // 5]] = True
    return rows[~held], rows[held]


def rmse(predicted: Floats, actual: Floats) -> float:
    """The root of the mean squared error, without overflow in the squares."""
    return float(np.hypot.reduce(predicted - actual, initial=0.0) / np.sqrt(len(actual)))


def least_squares(x: Floats, y: NDArray[Any], x_new: Floats) -> NDArray[np.float64]:
    """Fit `y`, of shape (n, t), by a linear function of `x` with an intercept, in float64, and predict at `x_new`."""
    x_mean, y_mean = x.mean(axis=0, dtype=np.float64), y.mean(axis=0, dtype=np.float64)
    (n, d), t = x.shape, y.shape[1]
    step = max(1, _BLOCK_VALUES // (d + t))
    weights: Floats
    if n < d:  # the same solution, from the smaller of the two Gram matrices
        centered = x - x_mean
        weights = centered.T @ _solve(centered @ centered.T, y - y_mean)
    else:
        gram, moments = np.zeros((d, d)), np.zeros((d, t))
        for start in range(0, n, step):
            block = x[start : start + step] - x_mean
            gram += block.T @ block
            moments += block.T @ (y[start : start + step] - y_mean)
        weights = _solve(gram, moments)
    return np.concatenate([(x_new[i : i + step] - x_mean) @ weights + y_mean for i in range(0, len(x_new), step)])


def least_squares_classes(x: Floats, classes: NDArray[np.intp], x_new: Floats) -> NDArray[np.intp]:
    """Classify by `least_squares` on one column of +1 and -1 for each class."""
    signs = np.full((len(x), classes.max() + 1), -1, dtype=np.int8)
    signs[np.arange(len(x)), classes] = 1
    predicted: NDArray[np.intp] = least_squares(x, signs, x_new).argmax(axis=1)
    return predicted


def _solve(gram: Floats, right: Floats) -> Floats:
    gram[np.diag_indices_from(gram)] += _RIDGE * gram.trace() / len(gram) or 1.0
    return np.linalg.solve(gram, right)
