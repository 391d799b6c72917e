"""Scores on held-out rows, and the linear model that stands beside them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]

_BLOCK_VALUES = 1 << 22  # 32 MB of float64 at a time, whatever the size of the table

# One-hot columns are collinear. This share of the mean variance picks the least-norm solution and changes no other.
_RIDGE = 1e-10

_WIDEST_DIRECT = 512  # sparse features; beyond these an iteration is cheaper than the Gram matrix
_MOST_STEPS = 300  # of that iteration, each two passes over the entries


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


def used_columns(x: Any) -> Any:
    """The CSR `x` without the columns that have no entry, at a cost that does not depend on their number."""
    used, indices = np.unique(x.indices, return_inverse=True)
    return type(x)((x.data, indices, x.indptr), shape=(x.shape[0], max(1, len(used))))


def least_squares_bytes(n: int, d: int) -> int:
    """The most memory that `least_squares` holds beside dense rows: a Gram matrix twice, and a copy of wide rows."""
    return 8 * (2 * min(n, d) ** 2 + (n * d if n < d else 0))


def least_squares(x: Any, y: NDArray[Any], x_new: Any) -> NDArray[np.float64]:
    """Fit `y`, of shape (n, t), by a linear function of `x` with an intercept, in float64, and predict at `x_new`.

    The rows are dense or CSR.
    """
    if isinstance(x, np.ndarray):
        return _direct(x, y, x_new)
    from scipy import sparse

    both = used_columns(sparse.vstack([x, x_new], format="csr"))
    sizes = abs(both[: len(y)]).max(axis=0).toarray().ravel()
    both.data = both.data / np.where(sizes > 0, sizes, 1)[both.indices]  # both solvers need columns of like size
    solve = _direct if both.shape[1] <= _WIDEST_DIRECT else _iterative
    return solve(both[: len(y)], y, both[len(y) :])


def _iterative(x: Any, y: NDArray[Any], x_new: Any) -> NDArray[np.float64]:
    from scipy.sparse.linalg import LinearOperator, lsqr

    x_mean, y_mean = x.mean(axis=0), y.mean(axis=0, dtype=np.float64)
    centered = LinearOperator(
        x.shape, lambda w: x @ w - x_mean @ w, lambda u: x.T @ u - x_mean * u.sum(), dtype=x.dtype
    )
    weights = np.column_stack([lsqr(centered, column, iter_lim=_MOST_STEPS)[0] for column in (y - y_mean).T])
    return np.asarray(x_new @ weights - x_mean @ weights + y_mean)


def _direct(x: Any, y: NDArray[Any], x_new: Any) -> NDArray[np.float64]:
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
    return np.concatenate([(x_new[i : i + step] - x_mean) @ weights + y_mean for i in range(0, x_new.shape[0], step)])


def least_squares_classes(x: Any, classes: NDArray[np.intp], x_new: Any) -> NDArray[np.intp]:
    """Classify by `least_squares` on one column of +1 and -1 for each class."""
    signs = np.full((len(classes), classes.max() + 1), -1, dtype=np.int8)
    signs[np.arange(len(classes)), classes] = 1
    predicted: NDArray[np.intp] = least_squares(x, signs, x_new).argmax(axis=1)
    return predicted


def _solve(gram: Floats, right: Floats) -> Floats:
    gram[np.diag_indices_from(gram)] += _RIDGE * gram.trace() / len(gram) or 1.0
    return np.linalg.solve(gram, right)
