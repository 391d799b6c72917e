"""A model's predictions for LIBSVM rows, whose indices need not be those of the fit."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from headrace.io import LibsvmEncoding, LibsvmRows


def predict_rows(model: Any, encoding: LibsvmEncoding | None, rows: LibsvmRows) -> NDArray[Any]:
    """Predict every row. Without an encoding, the model was saved from Python."""
    from headrace.io import select_columns

    first, width = rows.first_index if encoding is None else encoding.first_index, model.n_features_in_
    x, unseen = select_columns(rows, first, width)
    if encoding is None:
        rows.notes.append(f"the model was saved from Python, so index {first} was taken for its first column")
    if not len(unseen):
        return np.asarray(model.predict(x))
    found = f"row {rows.row_of(unseen[0])} has index {rows.features.indices[unseen[0]]}"
    known = f"{first} to {first + width - 1}"
    if encoding is None:
        raise ValueError(f"{rows.path}: {found}, but the model takes only {known}; fit it again with that feature")
    rows.notes.append(f"{found}; features beyond {known} were all zero in the fit, and count as such")
    owners = np.searchsorted(rows.features.indptr, unseen, side="right") - 1
    return _predict_wider(model, x, np.sqrt(np.bincount(owners, rows.features.data[unseen] ** 2, len(rows))))


def _predict_wider(model: Any, x: Any, norms: NDArray[np.float64]) -> NDArray[Any]:
    """The centers are zero in the unseen features, so one more column with their `norms` gives the same kernel."""
    from scipy import sparse

    centers = model.centers_
    centers = sparse.csr_array(
        (centers.data, centers.indices, centers.indptr), shape=(centers.shape[0], x.shape[1] + 1)
    )
    wider = sparse.hstack([x, sparse.csr_array(norms[:, None])], format="csr")
    scores: NDArray[Any] = model.kernel_.mmv(wider, centers, model.coef_) + model.intercept_
    if not hasattr(model, "classes_"):
        return scores
    return np.asarray(model.classes_[(scores > 0).astype(np.intp) if scores.ndim == 1 else scores.argmax(axis=1)])
