"""Opening a model file of any kind."""

from __future__ import annotations

import os
import warnings
from typing import Any

from headrace import _core

#: The entry of a model's metadata in which `headrace fit` keeps a table's encoding.
TABLE_KEY = "table_encoding"


def _estimators() -> tuple[Any, ...]:
    from headrace.kernel import KernelLogistic, KernelRidge, KernelRidgeClassifier
    from headrace.operators import KernelOperator

    return KernelRidge, KernelRidgeClassifier, KernelLogistic, KernelOperator


def load(path: str | os.PathLike[str]) -> Any:
    """Open a model that ``save`` wrote, from Python or C++, on any machine. Loading runs no code from the file.

    Raises
    ------
    ValueError
        If the file is damaged, foreign, or from a later version.

    Examples
    --------
    >>> import pathlib, tempfile, headrace as hr
    >>> model = hr.kernel.KernelRidge().fit([[0.0], [1.0]], [3.0, 5.0])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     model.save(pathlib.Path(folder, "model.hr"))
    ...     hr.load(pathlib.Path(folder, "model.hr")).predict([[1.0]]).round(2)
    array([5.])
    """
    model = open_model(path)
    if TABLE_KEY in model.metadata_:
        warnings.warn(
            f"load: {path} was fitted by `headrace fit`, so it takes encoded features and gives the scaled target. "
            "`headrace predict` applies it to a table.",
            stacklevel=2,
        )
    return model


def open_model(path: str | os.PathLike[str]) -> Any:
    file = _core.ModelFile.load(path)
    for estimator in _estimators():
        if estimator._core_type.kind == file.kind:
            return estimator._from_file(file)
    raise ValueError(f"load: {path} holds a {file.kind[:60]!r}, which this headrace does not know; upgrade it.")
