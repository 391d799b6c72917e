"""Opening a model file of any kind."""

from __future__ import annotations

import os
from typing import Any

from headrace import _core
from headrace.kernel import KernelLogistic, KernelRidge, KernelRidgeClassifier
from headrace.operators import KernelOperator

_KINDS: dict[str, Any] = {
    KernelOperator._core_type.kind: KernelOperator,
    **{estimator._core_type.kind: estimator for estimator in (KernelRidge, KernelRidgeClassifier, KernelLogistic)},
}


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
    file = _core.ModelFile.load(path)
    if file.kind not in _KINDS:
        raise ValueError(f"load: {path} holds a {file.kind[:60]!r}, which this headrace does not know; upgrade it.")
    return _KINDS[file.kind]._from_file(file)
